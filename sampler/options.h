// Everything a request can ask of a sampler. docs/options.md gives each range and formula.

#ifndef KBT_SAMPLER_OPTIONS_H_
#define KBT_SAMPLER_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "sampler/logits.h"

namespace kbt {

// The stages that narrow a row, in their default order.
enum class Stage : uint8_t {
  kTemperature,  // Also dynamic temperature and target_entropy.
  kTopNSigma,
  kTopH,
  kTopK,
  kTopP,
  kMinP,
  kTypicalP,
  kEpsilonCutoff,
  kEtaCutoff,
  kXtc,
  kMirostat,   // Only ever last.
  kAdaptiveP,  // Only ever last.
};

// As in JSON and flags: "top_k".
std::string_view StageName(Stage stage);

// A bias is added to the logit. One of -infinity is a ban.
struct TokenBias {
  Token id = 0;
  double bias = 0;
  bool operator==(const TokenBias&) const = default;
};

// Biases the last of `ids` whenever the history ends in the others.
struct SequenceBias {
  std::vector<Token> ids;
  double bias = 0;
  bool operator==(const SequenceBias&) const = default;
};

// As a window: all of the history.
inline constexpr int64_t kWholeHistory = -1;

// The defaults draw from softmax(logits). A step edits the row in float32 (bans, bias,
// repetition, frequency, presence, DRY), narrows it stage by stage in double, and draws.
// Tokens rank by logit, then by lower id. Each stage sees probabilities renormalised over what
// the one before left, and keeps at least one token.
//
// Designated initialisers depend on the order of these fields, so new ones go at the end.
struct Options {
  double temperature = 1;  // 0 keeps the first rank alone.
  int64_t top_k = 0;       // Keeps the first k ranks; 0 keeps all.
  double top_p = 1;        // Keeps a token if the mass ranked before it is under top_p.
  double min_p = 0;        // Keeps tokens at least min_p times as likely as the best.

  // The same seed, sequence and history give the same draw. For several samples of one prompt,
  // or to retry a draw, change `sequence`. With no seed, the system gives one.
  std::optional<uint64_t> seed = {};
  uint64_t sequence = 0;

  int64_t vocab_size = 0;         // Entries from here on are padding; 0 takes the whole row.
  std::vector<Stage> order = {};  // Empty for the default. It must name every stage that is on.

  // More ways to narrow.
  bool top_k_keeps_ties = false;  // Also keep tokens that tie with the k-th.
  int64_t min_keep = 1;           // For top-p, min-p, typical-p, epsilon, eta and XTC.
  double top_n_sigma = 0;
  double top_h = 0;
  double typical_p = 1;
  double epsilon_cutoff = 0;
  double eta_cutoff = 0;
  double xtc_probability = 0;
  double xtc_threshold = 0.1;
  double dynatemp_range = 0;
  double dynatemp_exponent = 1;

  // Stages that learn from their own draws.
  int64_t mirostat = 0;  // Version 1 or 2.
  double mirostat_tau = 5;
  double mirostat_eta = 0.1;
  std::optional<double> adaptive_target = {};
  double adaptive_decay = 0.9;

  // Biases and bans.
  std::vector<TokenBias> logit_bias = {};
  std::vector<SequenceBias> sequence_bias = {};
  std::optional<std::vector<Token>> allowed_token_ids = {};  // An empty list allows nothing.
  std::vector<std::vector<Token>> banned_sequences = {};
  bool banned_sequences_see_prompt = true;
  std::vector<Token> banned_first_token_ids = {};
  int64_t no_repeat_ngram_size = 0;
  std::vector<Token> eos_token_ids = {};  // Banned until both lengths below are reached.
  int64_t min_new_tokens = 0;
  int64_t min_length = 0;  // Counts the prompt too.

  // Penalties. Each counts the last `window` tokens of the output, or of prompt and output.
  double repetition_penalty = 1;
  int64_t repetition_window = kWholeHistory;
  bool repetition_sees_prompt = true;
  double frequency_penalty = 0;
  int64_t frequency_window = kWholeHistory;
  bool frequency_sees_prompt = false;
  double presence_penalty = 0;
  int64_t presence_window = kWholeHistory;
  bool presence_sees_prompt = false;

  // DRY penalises the token that would prolong a repeat.
  double dry_multiplier = 0;
  double dry_base = 1.75;
  int64_t dry_allowed_length = 2;
  int64_t dry_window = kWholeHistory;
  bool dry_sees_prompt = true;
  std::vector<std::vector<Token>> dry_sequence_breakers = {};

  // In place of a temperature: at each step, the one that gives this entropy, in nats. If the
  // tokens allow no such entropy, the nearest that they do.
  std::optional<double> target_entropy = {};

  bool operator==(const Options&) const = default;
};

// Names the first setting that is out of range or contradicts another.
absl::Status Validate(const Options& options);

}  // namespace kbt

#endif  // KBT_SAMPLER_OPTIONS_H_
