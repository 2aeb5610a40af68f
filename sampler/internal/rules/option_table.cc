#include "sampler/internal/rules/option_table.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <ranges>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/clocks.h"
#include "sampler/internal/rules/rank.h"

namespace kbt::internal {
namespace {

constexpr Bounds kAny;
constexpr Bounds kUnit{0, 1};
constexpr Bounds kTemperature{kColdest, kHottest, true};
constexpr Bounds kNotNegative{0};
constexpr Bounds kWindow{kWholeHistory};
constexpr Bounds kFloat{-1e38, 1e38};  // Edits are done in float32.

#define KBT_FIELD(name) #name, &Options::name
constexpr Field kFields[] = {
    {KBT_FIELD(temperature), kTemperature, "Divides the logits; 0 is greedy."},
    {KBT_FIELD(top_k), kNotNegative, "Keeps the k best tokens; 0 is off."},
    {KBT_FIELD(top_p), kUnit,
     "Keeps a token if the mass ranked before it is under this; 1 is off."},
    {KBT_FIELD(min_p), kUnit, "Keeps tokens with p at least this times the best p; 0 is off."},
    {KBT_FIELD(seed), kAny, "Fixes the draws; without one, the system gives a seed."},
    {KBT_FIELD(sequence), kAny, "Picks one of the independent runs of a seed."},
    {KBT_FIELD(vocab_size), {0, kMaxVocabSize}, "Entries from here on are padding; 0 takes all."},
    {KBT_FIELD(order), kAny, "The order of the stages; empty is the default order."},
    {KBT_FIELD(top_k_keeps_ties), kAny, "Top-k also keeps tokens that tie with the k-th."},
    {KBT_FIELD(min_keep), kNotNegative,
     "Top-p, min-p, typical-p, epsilon, eta and XTC leave at least this many."},
    {KBT_FIELD(top_n_sigma), kNotNegative,
     "Keeps logits within this many standard deviations of the best; 0 is off."},
    {KBT_FIELD(top_h), kUnit,
     "Keeps the best tokens that hold this share of the top 100's entropy; 0 is off."},
    {KBT_FIELD(typical_p), kUnit, "Keeps this much mass, nearest the mean logit first; 1 is off."},
    {KBT_FIELD(epsilon_cutoff), kUnit, "Keeps tokens with p at least this; 0 is off."},
    {KBT_FIELD(eta_cutoff), kUnit, "Keeps p >= min(eta, sqrt(eta) * exp(-entropy)); 0 is off."},
    {KBT_FIELD(xtc_probability), kUnit,
     "How often XTC drops all but the last token that reaches its threshold."},
    {KBT_FIELD(xtc_threshold), kUnit, "The p that makes a token one of XTC's top choices."},
    {KBT_FIELD(dynatemp_range),
     {0, 1e38},
     "Moves the temperature this far up or down, with the row's entropy; 0 is off."},
    {KBT_FIELD(dynatemp_exponent), kNotNegative,
     "The power of the relative entropy that dynamic temperature follows."},
    {KBT_FIELD(mirostat),
     {0, 2},
     "The version of mirostat, which holds surprise steady; 0 is off."},
    {KBT_FIELD(mirostat_tau), {0, 1e38}, "Mirostat's target surprise, in bits."},
    {KBT_FIELD(mirostat_eta), {0, 1e38}, "Mirostat's learning rate."},
    {KBT_FIELD(adaptive_target), kUnit, "Turns on adaptive-p, which favours tokens near this p."},
    {KBT_FIELD(adaptive_decay), {0, 0.99}, "How long adaptive-p remembers its draws."},
    {KBT_FIELD(logit_bias), kAny, "Added to the logits of these ids; -inf bans."},
    {KBT_FIELD(sequence_bias), kAny,
     "Added to a sequence's last id when the history ends in the others."},
    {KBT_FIELD(allowed_token_ids), kAny, "Bans every other token."},
    {KBT_FIELD(banned_sequences), kAny,
     "Bans a sequence's last id when the history ends in the others."},
    {KBT_FIELD(banned_sequences_see_prompt), kAny, "A banned sequence may start in the prompt."},
    {KBT_FIELD(banned_first_token_ids), kAny, "Banned as the first token of the output."},
    {KBT_FIELD(no_repeat_ngram_size), kNotNegative,
     "No run of this many tokens occurs twice; 0 is off."},
    {KBT_FIELD(eos_token_ids), kAny, "Banned until min_new_tokens and min_length are reached."},
    {KBT_FIELD(min_new_tokens), kNotNegative, "The least length of the output."},
    {KBT_FIELD(min_length), kNotNegative, "The least length of prompt and output together."},
    {KBT_FIELD(repetition_penalty),
     {1e-37, 1e38},
     "Divides a seen token's logit if positive, else multiplies it; 1 is off."},
    {KBT_FIELD(repetition_window), kWindow, "How many recent tokens it sees; -1 is all."},
    {KBT_FIELD(repetition_sees_prompt), kAny, "Repetition counts the prompt."},
    {KBT_FIELD(frequency_penalty), kFloat, "Subtracted once for each time a token was seen."},
    {KBT_FIELD(frequency_window), kWindow, "How many recent tokens it sees; -1 is all."},
    {KBT_FIELD(frequency_sees_prompt), kAny, "Frequency counts the prompt."},
    {KBT_FIELD(presence_penalty), kFloat, "Subtracted once from each token that was seen."},
    {KBT_FIELD(presence_window), kWindow, "How many recent tokens it sees; -1 is all."},
    {KBT_FIELD(presence_sees_prompt), kAny, "Presence counts the prompt."},
    {KBT_FIELD(dry_multiplier),
     {0, 1e38},
     "Subtracts multiplier * base^(length - allowed) from what prolongs a repeat; 0 is off."},
    {KBT_FIELD(dry_base), {1, 1e38}, "How fast DRY grows with the length of the repeat."},
    {KBT_FIELD(dry_allowed_length), kNotNegative, "The shortest repeat that DRY acts on."},
    {KBT_FIELD(dry_window), kWindow, "How many recent tokens it sees; -1 is all."},
    {KBT_FIELD(dry_sees_prompt), kAny, "DRY looks for repeats in the prompt."},
    {KBT_FIELD(dry_sequence_breakers), kAny, "Token sequences that no repeat reaches across."},
    {KBT_FIELD(target_entropy), kNotNegative,
     "Picks the temperature that gives this entropy, in nats, or comes nearest."},
};
#undef KBT_FIELD

// A field that the table lacks would be dropped from JSON in silence, so count them.
struct AnyValue {
  template <class T>
  operator T() const;
};
template <size_t... I>
constexpr bool TakesValues(std::index_sequence<I...>) {
  return requires { Options{(void(I), AnyValue{})...}; };
}
static_assert(!TakesValues(std::make_index_sequence<std::size(kFields) + 1>{}),
              "Options has a field that kFields lacks");

constexpr StageInfo kStages[] = {
    {Stage::kTemperature, "temperature",
     [](const Options& o) {
       return o.temperature != 1 || o.dynatemp_range > 0 || o.target_entropy;
     }},
    {Stage::kTopNSigma, "top_n_sigma", [](const Options& o) { return o.top_n_sigma > 0; }},
    {Stage::kTopH, "top_h", [](const Options& o) { return o.top_h > 0; }},
    {Stage::kTopK, "top_k", [](const Options& o) { return o.top_k > 0; }},
    {Stage::kTopP, "top_p", [](const Options& o) { return o.top_p < 1; }},
    {Stage::kMinP, "min_p", [](const Options& o) { return o.min_p > 0; }},
    {Stage::kTypicalP, "typical_p", [](const Options& o) { return o.typical_p < 1; }},
    {Stage::kEpsilonCutoff, "epsilon_cutoff",
     [](const Options& o) { return o.epsilon_cutoff > 0; }},
    {Stage::kEtaCutoff, "eta_cutoff", [](const Options& o) { return o.eta_cutoff > 0; }},
    {Stage::kXtc, "xtc", [](const Options& o) { return o.xtc_probability > 0; }},
    {Stage::kMirostat, "mirostat", [](const Options& o) { return o.mirostat > 0; }},
    {Stage::kAdaptiveP, "adaptive_p",
     [](const Options& o) { return o.adaptive_target.has_value(); }},
};

template <class T, class Visit>
void ForEachId(const T& value, const Visit& visit) {
  if constexpr (std::is_same_v<T, Token>) {
    visit(value);
  } else if constexpr (std::is_same_v<T, TokenBias>) {
    visit(value.id);
  } else if constexpr (std::is_same_v<T, SequenceBias>) {
    ForEachId(value.ids, visit);
  } else if constexpr (requires { *value; }) {
    if (value) ForEachId(*value, visit);
  } else if constexpr (std::ranges::range<T>) {
    for (const auto& item : value) ForEachId(item, visit);
  }
}

template <class Visit>
void ForEachId(const Options& options, const Field& field, const Visit& visit) {
  std::visit([&](auto member) { ForEachId(options.*member, visit); }, field.member);
}

template <class T>
uint64_t Mix(uint64_t digest, const T& value) {
  if constexpr (std::is_same_v<T, uint64_t>) {
    return digest;
  } else if constexpr (std::is_same_v<T, double>) {
    return Word(digest, std::bit_cast<uint64_t>(value));
  } else if constexpr (std::is_scalar_v<T>) {
    return Word(digest, static_cast<uint64_t>(value));
  } else if constexpr (requires { *value; }) {
    return value ? Mix(digest, *value) : digest;
  } else if constexpr (std::ranges::range<T>) {
    for (const auto& item : value) digest = Mix(digest, item);
    return Word(digest, value.size());
  } else {
    const auto& [tokens, bias] = value;
    return Mix(Mix(digest, tokens), bias);
  }
}

}  // namespace

std::string Bounds::ToString() const {
  if (low == kAny.low) return "";
  if (high == kAny.high) return absl::StrCat("at least ", low);
  const std::string top = high == kMaxVocabSize ? absl::StrCat(kMaxVocabSize) : absl::StrCat(high);
  return absl::StrCat(or_zero ? "0, or " : "", "from ", low, " to ", top);
}

absl::Status Bounds::Check(std::string_view name, double value) const {
  return Contain(value) ? absl::OkStatus() : Refuse(name, " must be ", ToString(), "; got ", value);
}

absl::Status CheckTemperature(double temperature) {
  return kTemperature.Check("temperature", temperature);
}

std::span<const Field> Fields() { return kFields; }

std::span<const StageInfo> Stages() { return kStages; }

std::vector<Stage> ActiveStages(const Options& options) {
  std::vector<Stage> stages = options.order;
  if (stages.empty()) {
    for (const StageInfo& info : kStages) stages.push_back(info.stage);
  }
  std::erase_if(stages, [&](Stage s) { return !kStages[static_cast<size_t>(s)].is_on(options); });
  return stages;
}

absl::Status CheckIds(const Options& options, size_t vocab_size) {
  absl::Status status;
  for (const Field& field : kFields) {
    ForEachId(options, field, [&](Token id) {
      if (status.ok()) status = CheckId(id, vocab_size, field.name);
    });
  }
  return status;
}

uint64_t Digest(const Options& options) {
  uint64_t digest = 0;
  for (const Field& field : kFields) {
    std::visit([&](auto member) { digest = Mix(Word(digest, 0), options.*member); }, field.member);
  }
  return digest;
}

Token HighestId(const Options& options) {
  Token highest = -1;
  for (const Field& field : kFields) {
    ForEachId(options, field, [&](Token id) { highest = std::max(highest, id); });
  }
  return highest;
}

}  // namespace kbt::internal
