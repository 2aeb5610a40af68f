// What a sampler can report beside the token.

#ifndef KBT_SAMPLER_RESULTS_H_
#define KBT_SAMPLER_RESULTS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/logits.h"
#include "sampler/options.h"

namespace kbt {

enum class Listing : uint8_t { kByRank, kById };

// The tokens that a step keeps, and the chance that it draws each.
struct Distribution {
  std::vector<Token> ids;
  std::vector<double> probabilities;
};

// What one stage did. Adaptive-p, which rewrites and does not cut, has none.
struct Cut {
  Stage stage = Stage::kTemperature;
  size_t tokens_before = 0;
  size_t tokens_after = 0;
  double mass = 0;  // The share that it removed, of the distribution that it saw.
};

struct Explanation {
  std::vector<float> logits;  // By id, after masks and edits; -inf for the dead.
  double temperature = 1;     // As the options set it or chose it.
  std::vector<Cut> cuts;      // In the order in which the stages ran.
  std::string note = {};      // Says how many finite logits counted as masks, if any did.

  // In nats, at that temperature: of all live tokens, and of those that the draw is made from.
  // Before the cut, tied maxima share the probability even at a temperature of 0.
  double entropy_before_cut = 0;
  double entropy_after_cut = 0;
  // Their exponentials: how many equally likely tokens would be as uncertain.
  double choices_before_cut = 1;
  double choices_after_cut = 1;
  size_t first_kept_rank = 1;  // The cuts keep consecutive ranks, from this one.
};

// The distribution that a logprob is taken from.
enum class Scale : uint8_t {
  kRaw,       // The model's own: before masks, edits and temperature.
  kTempered,  // After masks, edits and temperature, but before any cut.
  kFinal,     // The one that the token was drawn from. Only this includes a custom stage.
};

// "raw", "tempered" or "final".
absl::StatusOr<Scale> ScaleNamed(std::string_view name);

struct LogprobRequest {
  Scale scale = Scale::kRaw;
  size_t top = 0;                     // How many of the best tokens to list.
  std::span<const Token> named = {};  // Tokens to score, wherever they rank.
};

struct TokenLogprob {
  Token id = 0;
  double logprob = 0;  // Natural log; -inf for a token that the scale leaves out.
};

// Pass the same object at each step, and its vectors stop allocating.
struct Logprobs {
  Token token = 0;  // The one drawn.
  double logprob = 0;
  size_t rank = 0;                  // On this scale; the best has rank 1.
  std::vector<TokenLogprob> top;    // Best first. Shorter than asked if the scale has fewer.
  std::vector<TokenLogprob> named;  // In the order of LogprobRequest::named.
};

// Of a given text, with an entry for each token.
struct Scores {
  std::vector<double> logprobs;   // On the scale that was asked for, as a draw reports them.
  std::vector<double> entropies;  // Of that scale's distribution, in nats, to 4e-5.
  std::vector<Token> drawn;       // What the seed would have drawn at that step.
};

}  // namespace kbt

#endif  // KBT_SAMPLER_RESULTS_H_
