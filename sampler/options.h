// Everything a request can ask of a sampler. docs/options.md gives each range and formula.

#ifndef KBT_SAMPLER_OPTIONS_H_
#define KBT_SAMPLER_OPTIONS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "sampler/logits.h"

namespace kbt {

// The stages that narrow a row. docs/options.md has their default order. New ones go at the end.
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
  kCustom,     // The place of a draw's own stage, if it has one. By default, before those two.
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

// Stands for the DRY breakers that are any one of `firsts` followed by any one of `tails`. A tail
// may be empty. A breaker given as text becomes thousands of sequences, which this keeps small.
struct BreakerSet {
  std::vector<Token> firsts;
  std::vector<std::vector<Token>> tails;
  bool operator==(const BreakerSet&) const = default;
};

namespace internal {
struct Policy;
}

// A host's limits and overrides, which all the options that were read under them share.
struct HostOptions {
  std::shared_ptr<const internal::Policy> policy = {};
  bool operator==(const HostOptions& other) const;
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
  // Divides the logits; 0 keeps the first rank alone.
  double temperature = 1;
  // Keeps the first k ranks; 0 keeps all. Fan et al., arXiv:1805.04833.
  int64_t top_k = 0;
  // Keeps a token if the mass ranked before it is under top_p. Holtzman et al., arXiv:1904.09751.
  double top_p = 1;
  // Keeps tokens at least min_p times as likely as the best. Nguyen et al., arXiv:2407.01082.
  double min_p = 0;

  // The same seed, sequence and history give the same draw. With no seed, the system gives one.
  std::optional<uint64_t> seed = {};
  // Picks one of a seed's independent runs: for several samples of one prompt, or to retry a draw.
  uint64_t sequence = 0;

  int64_t vocab_size = 0;         // Entries from here on are padding; 0 takes the whole row.
  std::vector<Stage> order = {};  // Empty for the default. It must name every stage that is on.

  bool top_k_keeps_ties = false;  // Also keep tokens that tie with the k-th.
  int64_t min_keep = 1;  // Top-p, min-p, typical-p, epsilon, eta and XTC leave at least this many.

  // Keeps logits within this many standard deviations of the best; 0 is off. Tang et al.,
  // arXiv:2411.07641.
  double top_n_sigma = 0;
  // Keeps the best tokens that hold this share of the top 100's entropy; 0 is off. Baghaei
  // Potraghloo et al., arXiv:2509.02510.
  double top_h = 0;
  // Keeps this much mass, taking first the tokens whose surprise is nearest the entropy; 1 is off.
  // Meister et al., arXiv:2202.00666.
  double typical_p = 1;

  // Both are off at 0. Hewitt et al., arXiv:2210.15191.
  double epsilon_cutoff = 0;  // Keeps tokens at least this likely.
  double eta_cutoff = 0;      // Keeps p >= min(eta, sqrt(eta) * exp(-entropy)).

  // XTC, "exclude top choices", drops all but the least likely of the tokens that reach a
  // threshold. From text-generation-webui, pull request 6335.
  double xtc_probability = 0;  // The share of steps on which it acts.
  double xtc_threshold = 0.1;  // The probability that makes a token a top choice.

  // Dynamic temperature rises with the row's entropy. From llama.cpp, pull request 4972.
  double dynatemp_range = 0;     // How far it may go above or below `temperature`; 0 is off.
  double dynatemp_exponent = 1;  // The power of the relative entropy that it follows.

  // Mirostat moves a cut so that the drawn tokens' surprise, -log2 p, stays near a target. Basu et
  // al., arXiv:2007.14966.
  int64_t mirostat = 0;       // Version 1 or 2; 0 is off.
  double mirostat_tau = 5;    // The target, in bits.
  double mirostat_eta = 0.1;  // The learning rate.

  // Adaptive-p favours tokens near a probability, and corrects for its past draws. From llama.cpp,
  // pull request 17927.
  std::optional<double> adaptive_target = {};  // That probability; none is off.
  double adaptive_decay = 0.9;                 // The weight that past draws keep at each step.

  std::vector<TokenBias> logit_bias = {};        // Added at every step.
  std::vector<SequenceBias> sequence_bias = {};  // Added after the tokens that lead up to them.
  // Bans every other token, so an empty list allows nothing.
  std::optional<std::vector<Token>> allowed_token_ids = {};
  // Bans the last id of each whenever the history ends in its others.
  std::vector<std::vector<Token>> banned_sequences = {};
  bool banned_sequences_see_prompt = true;         // A banned sequence may start in the prompt.
  std::vector<Token> banned_first_token_ids = {};  // Banned while the output is empty.
  // No run of this many tokens occurs twice; 0 is off. Paulus et al., arXiv:1705.04304. This ban,
  // and then the least lengths, yield at a step where they would leave no token.
  int64_t no_repeat_ngram_size = 0;
  std::vector<Token> eos_token_ids =
      {};  // They end a turn, and are banned until both lengths below are reached.
  int64_t min_new_tokens = 0;  // Of the output.
  int64_t min_length = 0;      // Of the prompt and the output together.

  // Divides the logit of a token that was seen if it is positive, and otherwise multiplies it; 1 is
  // off. Keskar et al., arXiv:1909.05858, with the rule for signs from transformers.
  double repetition_penalty = 1;
  int64_t repetition_window = kWholeHistory;  // How many of the latest tokens it sees.
  bool repetition_sees_prompt = true;         // If not, it sees only the output.

  // These two are from OpenAI's API.
  double frequency_penalty = 0;              // Subtracted once for each time a token was seen.
  int64_t frequency_window = kWholeHistory;  // How many of the latest tokens it sees.
  bool frequency_sees_prompt = false;        // If not, it sees only the output.
  double presence_penalty = 0;               // Subtracted once from each token that was seen.
  int64_t presence_window = kWholeHistory;   // How many of the latest tokens it sees.
  bool presence_sees_prompt = false;         // If not, it sees only the output.

  // DRY, "don't repeat yourself", subtracts multiplier * base^(length - allowed_length) from a
  // token that would prolong a repeat of that length. From text-generation-webui, pull request
  // 5677.
  double dry_multiplier = 0;           // 0 is off.
  double dry_base = 1.75;              // How fast the penalty grows.
  int64_t dry_allowed_length = 2;      // The shortest repeat that it acts on.
  int64_t dry_window = kWholeHistory;  // How many of the latest tokens it sees.
  bool dry_sees_prompt = true;         // If not, it sees only the output.
  std::vector<std::vector<Token>> dry_sequence_breakers = {};  // No repeat reaches across one.

  // In place of a temperature: at each step, the one that gives this entropy, in nats. If the
  // tokens allow no such entropy, the nearest that they do. This one is kbt's own.
  std::optional<double> target_entropy = {};

  // A logit at or under this is dead, as -inf is. A mask such as -1e9 needs no option: a logit that
  // is 5,000 or more under the best, and has no weight at the temperature, is always dead.
  std::optional<double> mask_floor = {};
  // Pass over a bias or ban on an id beyond the row, as llama.cpp does. If not, it is an error.
  bool skips_absent_ids = false;
  bool dry_before_penalties = false;  // DRY runs before repetition, frequency and presence.
  // SGLang's order: frequency, presence and repetition, and then the biases and finite masks.
  bool penalties_before_biases = false;
  std::vector<BreakerSet> dry_breaker_sets = {};  // More breakers, in a shorter form.

  // Once a block has this many tokens, the message and then the end are forced; -1 is unlimited. A
  // forced step has no other edit. If a mask forbids its token, it fails with kNoCandidate.
  int64_t reasoning_budget = -1;
  std::vector<Token> reasoning_start = {};    // Such as the tokens of "<think>".
  std::vector<Token> reasoning_end = {};      // Such as those of "</think>".
  std::vector<Token> reasoning_message = {};  // Such as those of "Time to answer."

  // A secret, in UTF-8, that marks the text for DetectWatermark. Nothing that kbt writes holds it.
  // The scheme is Aaronson's; see docs/provenance.md.
  std::optional<std::string> watermark_key = {};

  std::vector<std::vector<Token>> reasoning_other_ends = {};  // These close a block too.
  // The tokens that the model's turn began with, such as "<think>\n". A block is looked for in them
  // and not in the prompt, which may quote a start.
  std::optional<std::vector<Token>> reasoning_opening = {};
  // For each token that starts or ends inside a character: its id, and then its bytes. A spent
  // budget waits for the character's end. ReadRequest takes them from a Vocabulary.
  std::vector<std::vector<Token>> reasoning_fragments = {};

  // kbt sets these two. Pass them on as they are.
  //
  // What stored options hold in place of the key. A sampler that has it does not draw until it is
  // given that key.
  std::optional<std::string> watermark_fingerprint = {};
  // From the defaults that a request was read with. They bind every draw and every update. The
  // host's bans, biases and allowed ids are only in here, and the lists above are the request's.
  HostOptions host_options = {};

  // Changes nothing until the output loops. It then closes a reasoning block, or else steers the
  // text out of the loop, and ends the turn if it relapses. This one is kbt's own.
  bool break_loops = false;
  bool loops_may_end_turn = true;  // Turn it off if the engine goes on after an end token.

  bool operator==(const Options&) const = default;
};

// Names the first setting that is out of range or contradicts another.
absl::Status Validate(const Options& options);

}  // namespace kbt

#endif  // KBT_SAMPLER_OPTIONS_H_
