#include "sampler/internal/rules/option_table.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <ranges>
#include <type_traits>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/noise.h"
#include "sampler/internal/rules/policy.h"
#include "sampler/internal/rules/rank.h"

namespace kbt::internal {
namespace {

constexpr Bounds kAny;
constexpr Bounds kUnit{0, 1};
constexpr Bounds kTemperature{kColdest, kHottest, true};
constexpr Bounds kNotNegative{0};
constexpr Bounds kWindow{kWholeHistory};
constexpr Bounds kFloat{-1e38, 1e38};  // Edits are done in float32.

const Options& Defaults() {
  static const auto* const defaults = new Options;  // Outlives every thread.
  return *defaults;
}

using enum Role;

#define KBT_FIELD(name) #name, &Options::name
constexpr Field kFields[] = {
    // Temperature.
    {KBT_FIELD(temperature), kStage, kTemperature, "Divides the logits; 0 is greedy."},
    {KBT_FIELD(dynatemp_range),
     kTemperatureFromRow,
     {0, 1e38},
     "Moves the temperature this far up or down, with the row's entropy; 0 is off."},
    {KBT_FIELD(dynatemp_exponent), kStage, kNotNegative,
     "The power of the relative entropy that dynamic temperature follows."},
    {KBT_FIELD(target_entropy), kTemperatureFromRow, kNotNegative,
     "Picks the temperature that gives this entropy, in nats, or comes nearest."},
    // Cuts.
    {KBT_FIELD(top_k), kStage, kNotNegative, "Keeps the k best tokens; 0 is off."},
    {KBT_FIELD(top_k_keeps_ties), kStage, kAny, "Top-k also keeps tokens that tie with the k-th."},
    {KBT_FIELD(top_p), kStage, kUnit,
     "Keeps a token if the mass ranked before it is under this; 1 is off."},
    {KBT_FIELD(min_p), kStage, kUnit,
     "Keeps tokens with p at least this times the best p; 0 is off."},
    {KBT_FIELD(top_n_sigma), kStage, kNotNegative,
     "Keeps logits within this many standard deviations of the best; 0 is off."},
    {KBT_FIELD(top_h), kStage, kUnit,
     "Keeps the best tokens that hold this share of the top 100's entropy; 0 is off."},
    {KBT_FIELD(typical_p), kStage, kUnit,
     "Keeps this much mass, nearest the mean logit first; 1 is off."},
    {KBT_FIELD(epsilon_cutoff), kStage, kUnit, "Keeps tokens with p at least this; 0 is off."},
    {KBT_FIELD(eta_cutoff), kStage, kUnit,
     "Keeps p >= min(eta, sqrt(eta) * exp(-entropy)); 0 is off."},
    {KBT_FIELD(xtc_probability), kStage, kUnit,
     "How often XTC drops all but the last token that reaches its threshold."},
    {KBT_FIELD(xtc_threshold), kStage, kUnit, "The p that makes a token one of XTC's top choices."},
    {KBT_FIELD(min_keep), kStage, kNotNegative,
     "Top-p, min-p, typical-p, epsilon, eta and XTC leave at least this many."},
    {KBT_FIELD(order), kStage, kAny, "The order of the stages; empty is the default order."},
    // Stages that learn from their draws.
    {KBT_FIELD(mirostat),
     kStage,
     {0, 2},
     "The version of mirostat, which holds surprise steady; 0 is off."},
    {KBT_FIELD(mirostat_tau), kStage, {0, 1e38}, "Mirostat's target surprise, in bits."},
    {KBT_FIELD(mirostat_eta), kStage, {0, 1e38}, "Mirostat's learning rate."},
    {KBT_FIELD(adaptive_target), kStage, kUnit,
     "Turns on adaptive-p, which favours tokens near this p."},
    {KBT_FIELD(adaptive_decay), kStage, {0, 0.99}, "How long adaptive-p remembers its draws."},
    // The noise.
    {KBT_FIELD(seed), kNoise, kAny, "Fixes the draws; without one, the system gives a seed."},
    {KBT_FIELD(sequence), kNoise, kAny, "Picks one of the independent runs of a seed."},
    {KBT_FIELD(watermark_key), kNoise, kAny, "A secret that marks the text, for kbt detect."},
    {KBT_FIELD(watermark_fingerprint), kRecord, kAny, ""},
    // Limits, bans and biases.
    {KBT_FIELD(vocab_size),
     kRow,
     {0, kMaxVocabSize},
     "Entries from here on are padding; 0 takes all."},
    {KBT_FIELD(mask_floor), kRow, {-3.5e38, 1e38}, "A logit at or under this is dead, as -inf is."},
    {KBT_FIELD(allowed_token_ids), kEdit, kAny, "Bans every other token."},
    {KBT_FIELD(logit_bias), kEdit, kAny, "Added to the logits of these ids; -inf bans."},
    {KBT_FIELD(sequence_bias), kEdit, kAny,
     "Added to a sequence's last id when the history ends in the others."},
    {KBT_FIELD(banned_sequences), kEdit, kAny,
     "Bans a sequence's last id when the history ends in the others."},
    {KBT_FIELD(banned_sequences_see_prompt), kEditDetail, kAny,
     "A banned sequence may start in the prompt."},
    {KBT_FIELD(banned_first_token_ids), kEdit, kAny, "Banned as the first token of the output."},
    {KBT_FIELD(skips_absent_ids), kEditDetail, kAny,
     "A bias or ban on an id beyond the row is passed over, and is no error."},
    {"host_policy", &Options::host_options, kRecord, kAny, ""},
    // Lengths.
    {KBT_FIELD(eos_token_ids), kEditDetail, kAny,
     "They end a turn, and are banned until min_new_tokens and min_length are reached."},
    {KBT_FIELD(min_new_tokens), kEdit, kNotNegative, "The least length of the output."},
    {KBT_FIELD(min_length), kEdit, kNotNegative, "The least length of prompt and output together."},
    {KBT_FIELD(reasoning_budget),
     kEdit,
     {-1},
     "Forces a reasoning block to end after this many tokens; -1 is unlimited."},
    {KBT_FIELD(reasoning_start), kEditDetail, kAny, "The tokens that open a reasoning block.",
     /*ids_need_logits=*/false},
    {KBT_FIELD(reasoning_end), kEditDetail, kAny, "The tokens that close it."},
    {KBT_FIELD(reasoning_other_ends), kEditDetail, kAny,
     "More sequences that close it, and are never forced.", /*ids_need_logits=*/false},
    {KBT_FIELD(reasoning_message), kEditDetail, kAny,
     "Forced before the end, once the budget is spent."},
    {KBT_FIELD(reasoning_opening), kEditDetail, kAny,
     "The tokens that the turn began with, which are searched in place of the prompt.",
     /*ids_need_logits=*/false},
    {KBT_FIELD(reasoning_fragments), kEditDetail, kAny,
     "An id and then its bytes, for each token that splits a character.",
     /*ids_need_logits=*/false},
    // Repetition.
    {KBT_FIELD(break_loops), kEdit, kAny,
     "Gets the output out of a loop, and changes nothing before one."},
    {KBT_FIELD(loops_may_end_turn), kEditDetail, kAny,
     "A loop that relapses is ended with one of eos_token_ids."},
    {KBT_FIELD(repetition_penalty),
     kEdit,
     {1e-37, 1e38},
     "Divides a seen token's logit if positive, else multiplies it; 1 is off."},
    {KBT_FIELD(repetition_window), kEditDetail, kWindow,
     "How many recent tokens it sees; -1 is all."},
    {KBT_FIELD(repetition_sees_prompt), kEditDetail, kAny, "Repetition counts the prompt."},
    {KBT_FIELD(frequency_penalty), kEdit, kFloat,
     "Subtracted once for each time a token was seen."},
    {KBT_FIELD(frequency_window), kEditDetail, kWindow,
     "How many recent tokens it sees; -1 is all."},
    {KBT_FIELD(frequency_sees_prompt), kEditDetail, kAny, "Frequency counts the prompt."},
    {KBT_FIELD(presence_penalty), kEdit, kFloat, "Subtracted once from each token that was seen."},
    {KBT_FIELD(presence_window), kEditDetail, kWindow,
     "How many recent tokens it sees; -1 is all."},
    {KBT_FIELD(presence_sees_prompt), kEditDetail, kAny, "Presence counts the prompt."},
    {KBT_FIELD(no_repeat_ngram_size), kEdit, kNotNegative,
     "No run of this many tokens occurs twice; 0 is off."},
    {KBT_FIELD(dry_multiplier),
     kEdit,
     {0, 1e38},
     "Subtracts multiplier * base^(length - allowed) from what prolongs a repeat; 0 is off."},
    {KBT_FIELD(dry_base),
     kEditDetail,
     {1, 1e38},
     "How fast DRY grows with the length of the repeat."},
    {KBT_FIELD(dry_allowed_length), kEditDetail, kNotNegative,
     "The shortest repeat that DRY acts on."},
    {KBT_FIELD(dry_window), kEditDetail, kWindow, "How many recent tokens it sees; -1 is all."},
    {KBT_FIELD(dry_sees_prompt), kEditDetail, kAny, "DRY looks for repeats in the prompt."},
    {KBT_FIELD(dry_sequence_breakers), kEditDetail, kAny,
     "Token sequences that no repeat reaches across.", /*ids_need_logits=*/false},
    {KBT_FIELD(dry_breaker_sets), kEditDetail, kAny,
     "More breakers: any id of a set's first list, then any sequence of its second.",
     /*ids_need_logits=*/false},
    {KBT_FIELD(dry_before_penalties), kEditDetail, kAny,
     "DRY runs before repetition, frequency and presence."},
    {KBT_FIELD(penalties_before_biases), kEditDetail, kAny,
     "SGLang's order: frequency, presence, repetition, and then biases and finite masks."},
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
    {Stage::kTemperature, "temperature", StageInfo::kPrefixCut,
     [](const Options& o) {
       return o.temperature != 1 || o.dynatemp_range > 0 || o.target_entropy;
     }},
    {Stage::kTopNSigma, "top_n_sigma", StageInfo::kOther,
     [](const Options& o) { return o.top_n_sigma > 0; }},
    {Stage::kTopH, "top_h", StageInfo::kOther, [](const Options& o) { return o.top_h > 0; }},
    {Stage::kTopK, "top_k", StageInfo::kPrefixCut, [](const Options& o) { return o.top_k > 0; }},
    {Stage::kTopP, "top_p", StageInfo::kPrefixCut, [](const Options& o) { return o.top_p < 1; }},
    {Stage::kMinP, "min_p", StageInfo::kPrefixCut, [](const Options& o) { return o.min_p > 0; }},
    {Stage::kTypicalP, "typical_p", StageInfo::kOther,
     [](const Options& o) { return o.typical_p < 1; }},
    {Stage::kEpsilonCutoff, "epsilon_cutoff", StageInfo::kOther,
     [](const Options& o) { return o.epsilon_cutoff > 0; }},
    {Stage::kEtaCutoff, "eta_cutoff", StageInfo::kOther,
     [](const Options& o) { return o.eta_cutoff > 0; }},
    {Stage::kXtc, "xtc", StageInfo::kOther, [](const Options& o) { return o.xtc_probability > 0; }},
    {Stage::kCustom, "custom", StageInfo::kOther, [](const Options&) { return false; }},
    {Stage::kMirostat, "mirostat", StageInfo::kLast,
     [](const Options& o) { return o.mirostat > 0; }},
    {Stage::kAdaptiveP, "adaptive_p", StageInfo::kLast,
     [](const Options& o) { return o.adaptive_target.has_value(); }},
};
static_assert(std::ranges::is_partitioned(kStages,
                                          [](const StageInfo& info) {
                                            return info.kind != StageInfo::kLast;
                                          }),
              "a stage follows one that must come last");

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
  if (field.ids_need_logits)
    std::visit([&](auto member) { ForEachId(options.*member, visit); }, field.member);
}

template <class T>
uint64_t Mix(uint64_t digest, const T& value) {
  if constexpr (std::is_same_v<T, double>) {
    return Word(digest, std::bit_cast<uint64_t>(value));
  } else if constexpr (std::is_same_v<T, HostOptions>) {
    return value.policy ? Word(digest, value.policy->digest) : digest;
  } else if constexpr (std::is_scalar_v<T>) {
    return Word(digest, static_cast<uint64_t>(value));
  } else if constexpr (requires { *value; }) {
    return value ? Mix(digest, *value) : digest;
  } else if constexpr (std::ranges::range<T>) {
    for (const auto& item : value) digest = Mix(digest, item);
    return Word(digest, value.size());
  } else {
    const auto& [first, second] = value;
    return Mix(Mix(digest, first), second);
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
  if (Contain(value)) return absl::OkStatus();
  // The fewest digits that give the number back. std::to_chars would need iOS 16.3.
  std::string got;
  double read = 0;
  for (int digits = 15; digits <= 17 && !(absl::SimpleAtod(got, &read) && read == value); ++digits)
    got = absl::StrFormat("%.*g", digits, value);
  return Refuse(name, " must be ", ToString(), "; got ", got);
}

absl::Status CheckTemperature(double temperature) {
  return kTemperature.Check("temperature", temperature);
}

std::span<const Field> Fields() { return kFields; }

const Field* FindField(std::string_view name) {
  const Field* field = std::ranges::find(kFields, name, &Field::name);
  return field == std::end(kFields) ? nullptr : field;
}

void CopyField(const Field& field, const Options& from, Options& to) {
  std::visit([&](auto member) { to.*member = from.*member; }, field.member);
}

void ClearField(const Field& field, Options& options) { CopyField(field, Defaults(), options); }

bool IsSet(const Options& options, const Field& field) {
  return std::visit([&](auto member) { return options.*member != Defaults().*member; },
                    field.member);
}

std::span<const StageInfo> Stages() { return kStages; }

const StageInfo* FindStage(Stage stage) {
  const StageInfo* info = std::ranges::find(kStages, stage, &StageInfo::stage);
  return info == std::end(kStages) ? nullptr : info;
}

absl::StatusOr<Stage> StageNamed(std::string_view name, std::string_view shown) {
  const StageInfo* info = std::ranges::find(kStages, name, &StageInfo::name);
  if (info != std::end(kStages)) return info->stage;
  const auto names =
      absl::StrJoin(kStages, ", ", [](std::string* s, StageInfo i) { *s += i.name; });
  return Refuse(shown, " is not a stage (", names, "); edits, bans and masks always come first");
}

std::vector<Stage> DefaultOrder() {
  std::vector<Stage> order(std::size(kStages));
  std::ranges::transform(kStages, order.begin(), &StageInfo::stage);
  std::erase(order, Stage::kCustom);
  return order;
}

std::vector<Stage> ActiveStages(const Options& options) {
  std::vector<Stage> stages;
  for (const StageInfo& info : kStages) {
    if (info.is_on(options)) stages.push_back(info.stage);
  }
  if (!options.order.empty())
    std::ranges::sort(stages, {},
                      [&](Stage stage) { return std::ranges::find(options.order, stage); });
  return stages;
}

size_t PlaceOfCustomStage(const Options& options, std::span<const Stage> stages) {
  const std::span before(options.order.begin(), std::ranges::find(options.order, Stage::kCustom));
  return std::ranges::count_if(stages, [&](Stage stage) {
    return FindStage(stage)->kind != StageInfo::kLast &&
           (options.order.empty() || std::ranges::count(before, stage) > 0);
  });
}

std::string_view BeyondPrefixCuts(const Options& options, std::span<const Stage> stages) {
  for (const Field& field : kFields) {
    if (field.role == kTemperatureFromRow && IsSet(options, field)) return field.name;
  }
  for (const Stage stage : stages) {
    if (FindStage(stage)->kind != StageInfo::kPrefixCut) return FindStage(stage)->name;
  }
  return "";
}

absl::Status CheckPrefixCuts(const Options& options, std::span<const Stage> stages,
                             std::string_view where) {
  const std::string_view name = BeyondPrefixCuts(options, stages);
  if (name.empty()) return absl::OkStatus();
  return Refuse(name, " is not offered ", where, "; only temperature, top_k, top_p and min_p are");
}

std::string_view FirstEdit(const Options& options) {
  for (const Field& field : kFields) {
    if (field.role == kEdit && IsSet(options, field)) return field.name;
  }
  return PolicyOf(options) ? FirstEdit(PolicyOf(options)->limits) : "";
}

absl::Status CheckIds(const Options& options, size_t vocab_size) {
  if (options.skips_absent_ids) vocab_size = kMaxVocabSize;
  const Policy* policy = PolicyOf(options);
  if (policy && std::cmp_greater_equal(policy->highest_id, vocab_size))
    return CheckIds(policy->limits, vocab_size);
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
    if (field.role == kNoise || field.name == "watermark_fingerprint") continue;
    std::visit([&](auto member) { digest = Mix(Word(digest, 0), options.*member); }, field.member);
  }
  return digest;
}

Token HighestId(const Options& options) {
  if (options.skips_absent_ids) return -1;
  Token highest = PolicyOf(options) ? PolicyOf(options)->highest_id : -1;
  for (const Field& field : kFields) {
    ForEachId(options, field, [&](Token id) { highest = std::max(highest, id); });
  }
  return highest;
}

}  // namespace kbt::internal
