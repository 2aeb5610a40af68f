#include "sampler/options.h"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <variant>

#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/option_table.h"
#include "sampler/internal/rules/policy.h"
#include "sampler/internal/rules/watermark.h"
#include "sampler/results.h"

namespace kbt {
namespace {

using internal::Field;
using internal::Refuse;
using internal::Stages;

absl::Status CheckBias(double bias, const Field& field) {
  if (bias == -INFINITY || std::abs(bias) <= 1e38) return absl::OkStatus();
  return Refuse(field.name, " must be from -1e38 to 1e38, or -inf to ban; got ", bias);
}

absl::Status CheckSequence(const std::vector<Token>& ids, const Field& field) {
  return ids.empty() ? Refuse(field.name, " has an empty sequence") : absl::OkStatus();
}

template <class T>
absl::Status CheckValue(const T& value, const Field& field) {
  if constexpr (std::is_same_v<T, double> || std::is_same_v<T, int64_t>) {
    return field.bounds.Check(field.name, static_cast<double>(value));
  } else if constexpr (std::is_same_v<T, std::optional<double>>) {
    if (value) return CheckValue(*value, field);
  } else if constexpr (std::is_same_v<T, std::vector<TokenBias>>) {
    for (const TokenBias& entry : value) KBT_RETURN_IF_ERROR(CheckBias(entry.bias, field));
  } else if constexpr (std::is_same_v<T, std::vector<SequenceBias>>) {
    for (const SequenceBias& entry : value) {
      KBT_RETURN_IF_ERROR(CheckSequence(entry.ids, field));
      KBT_RETURN_IF_ERROR(CheckBias(entry.bias, field));
    }
  } else if constexpr (std::is_same_v<T, std::vector<std::vector<Token>>>) {
    for (const std::vector<Token>& ids : value) KBT_RETURN_IF_ERROR(CheckSequence(ids, field));
  }
  return absl::OkStatus();
}

absl::Status CheckOrder(const Options& options) {
  const std::vector<Stage>& order = options.order;
  if (order.empty()) return absl::OkStatus();
  const internal::StageInfo* last = nullptr;
  for (const Stage stage : order) {
    const internal::StageInfo* info = internal::FindStage(stage);
    if (info == nullptr) return Refuse("order has an unknown stage");
    if (info->kind == internal::StageInfo::kLast) {
      last = info;
    } else if (last) {
      return Refuse("order has ", info->name, " after ", last->name, ", which must come last");
    }
  }
  for (const internal::StageInfo& info : Stages()) {
    const auto times = std::ranges::count(order, info.stage);
    if (times > 1) return Refuse("order names ", info.name, " twice");
    if (times == 0 && info.is_on(options)) {
      return Refuse(info.name, " is set, but order leaves it out");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckReasoning(const Options& o) {
  if (!internal::FollowsBlocks(o)) return absl::OkStatus();
  if (o.reasoning_end.empty())
    return Refuse("reasoning_budget needs reasoning_end, the tokens that close a block");
  if (o.reasoning_start.empty())
    return Refuse("reasoning_budget needs reasoning_start, the tokens that open a block");
  if (o.reasoning_start == o.reasoning_end)
    return Refuse("reasoning_start and reasoning_end must differ");
  if (std::max({o.reasoning_start.size(), o.reasoning_end.size(), o.reasoning_message.size()}) >
      internal::kLongestTag) {
    return Refuse("reasoning_start, reasoning_end and reasoning_message may each have at most ",
                  internal::kLongestTag, " tokens");
  }
  size_t others = 0;
  for (const std::vector<Token>& end : o.reasoning_other_ends) {
    if (end == o.reasoning_start) return Refuse("reasoning_other_ends has reasoning_start");
    others += end.size();
  }
  if (others > internal::kLongestTag)
    return Refuse("reasoning_other_ends may have at most ", internal::kLongestTag,
                  " tokens in all");
  for (const std::vector<Token>& fragment : o.reasoning_fragments) {
    const auto is_byte = [](Token value) { return value >= 0 && value < 256; };
    if (fragment.size() < 2 || !std::all_of(fragment.begin() + 1, fragment.end(), is_byte))
      return Refuse("reasoning_fragments: token ", fragment[0], " needs bytes, from 0 to 255");
  }
  return absl::OkStatus();
}

}  // namespace

bool HostOptions::operator==(const HostOptions& other) const {
  return policy == other.policy ||
         (policy && other.policy && policy->record == other.policy->record);
}

std::string_view StageName(Stage stage) {
  const internal::StageInfo* info = internal::FindStage(stage);
  return info ? info->name : "unknown";
}

absl::StatusOr<Scale> ScaleNamed(std::string_view name) {
  if (name == "raw") return Scale::kRaw;
  if (name == "tempered") return Scale::kTempered;
  if (name == "final") return Scale::kFinal;
  return Refuse("the scale must be raw, tempered or final; got ", name);
}

absl::Status Validate(const Options& options) {
  for (const Field& field : internal::Fields()) {
    KBT_RETURN_IF_ERROR(
        std::visit([&](auto member) { return CheckValue(options.*member, field); }, field.member));
  }
  KBT_RETURN_IF_ERROR(CheckOrder(options));
  KBT_RETURN_IF_ERROR(CheckReasoning(options));
  if (options.watermark_key)
    KBT_RETURN_IF_ERROR(internal::CheckWatermarkKey(*options.watermark_key));
  if (options.watermark_fingerprint &&
      options.watermark_fingerprint != internal::KeyFingerprint(options)) {
    return Refuse("watermark_key is not the key that these options were stored with");
  }
  if (options.mirostat > 0 && options.adaptive_target) {
    return Refuse("mirostat and adaptive_target both pick the token; set only one");
  }
  if (options.target_entropy && (options.temperature != 1 || options.dynatemp_range > 0)) {
    return Refuse(
        "target_entropy picks the temperature; leave temperature at 1 and dynatemp_range at 0");
  }
  if ((options.min_new_tokens > 0 || options.min_length > 0) && options.eos_token_ids.empty()) {
    return Refuse(options.min_new_tokens > 0 ? "min_new_tokens" : "min_length",
                  " needs eos_token_ids, the tokens to hold back");
  }
  return internal::CheckIds(options, internal::IdLimit(options));
}

}  // namespace kbt
