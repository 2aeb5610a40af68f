// One row for each field of Options and each Stage. Validation, JSON, flags, --help, the dialects'
// orders, what shards and GPUs offer, and docs/options.md all follow from these tables.
//
// To add a stage:
// 1. Append its options to Options, and its name to Stage. Released programs depend on the order.
// 2. In option_table.cc, add a row to kFields for each option, and one of kind kOther to kStages,
//    at the stage's default place. Shards and GPUs then refuse it by name.
// 3. Define it in tests/reference/reference.cc, and write it in draw/stages.cc with the calls of
//    Candidates.
// 4. Turn it on in RandomStages, in tests/support/cases.cc, so that the property tests compare the
//    two.
// 5. Describe it in docs/options.md. //tests/docs:docs_test prints the new table.

#ifndef KBT_SAMPLER_INTERNAL_RULES_OPTION_TABLE_H_
#define KBT_SAMPLER_INTERNAL_RULES_OPTION_TABLE_H_

#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/options.h"

namespace kbt::internal {

// Of a reasoning block's tags and message. Each token of a history is compared with the tags.
inline constexpr size_t kLongestTag = 256;

// Whether a sampler needs to know where reasoning blocks start and end.
inline bool FollowsBlocks(const Options& o) {
  return o.reasoning_budget >= 0 ||
         (o.break_loops && !o.reasoning_start.empty() && !o.reasoning_end.empty());
}

// The values that a number may take. NaN and the infinities are never among them.
struct Bounds {
  double low = std::numeric_limits<double>::lowest();
  double high = std::numeric_limits<double>::max();
  bool or_zero = false;

  bool Contain(double value) const {
    return (value >= low && value <= high) || (or_zero && value == 0);
  }
  std::string ToString() const;  // "from 0 to 1"; empty if there is nothing to say.
  absl::Status Check(std::string_view name, double value) const;
};

absl::Status CheckTemperature(double temperature);

// The part that an option plays in a step.
enum class Role : uint8_t {
  kRow,         // It says which logits count.
  kEdit,        // It changes logits before any stage.
  kEditDetail,  // It steers an edit, and does nothing alone.
  kStage,       // It steers the stages.
  // It makes the temperature depend on the whole row, which shards and GPUs do not offer.
  kTemperatureFromRow,
  // It picks the noise. The shards' fingerprint has the noise itself, so it leaves this out.
  kNoise,
  kRecord,  // kbt sets it, so it is no flag or keyword.
};

struct Field {
  template <class... T>
  using MemberOf = std::variant<T Options::*...>;

  std::string_view name;
  MemberOf<double, int64_t, uint64_t, bool, std::optional<double>, std::optional<uint64_t>,
           std::vector<Stage>, std::vector<Token>, std::optional<std::vector<Token>>,
           std::vector<std::vector<Token>>, std::vector<TokenBias>, std::vector<SequenceBias>,
           std::vector<BreakerSet>, std::optional<std::string>, HostOptions>
      member;
  Role role;
  Bounds bounds;
  std::string_view help;
  // Whether its ids are edited. If not, they are only looked for in the history, which has any id.
  bool ids_need_logits = true;
};

std::span<const Field> Fields();
const Field* FindField(std::string_view name);  // Null if there is none.

void CopyField(const Field& field, const Options& from, Options& to);
void ClearField(const Field& field, Options& options);   // To its default.
bool IsSet(const Options& options, const Field& field);  // To other than its default.

struct StageInfo {
  Stage stage;
  std::string_view name;
  enum Kind : uint8_t {
    kPrefixCut,  // PrefixCuts has it, so shards and GPUs offer it.
    kOther,
    kLast,  // It learns from the draw, so it must see the final distribution.
  } kind;
  bool (*is_on)(const Options&);
};

// In the default order, which need not be that of the enum.
std::span<const StageInfo> Stages();
const StageInfo* FindStage(Stage stage);  // Null for a value that names none.
// An error lists the stages, and calls the wrong name `shown`.
absl::StatusOr<Stage> StageNamed(std::string_view name, std::string_view shown);
std::vector<Stage> DefaultOrder();  // Without kCustom, which no order needs.

// The stages that are on, in the order in which they run. Requires valid options.
std::vector<Stage> ActiveStages(const Options& options);

// How many of those run before a draw's own stage.
size_t PlaceOfCustomStage(const Options& options, std::span<const Stage> stages);

// The name of an option or an active stage that PrefixCuts lacks; empty if there is none.
std::string_view BeyondPrefixCuts(const Options& options, std::span<const Stage> stages);

// Refuses that one, as not offered `where`.
absl::Status CheckPrefixCuts(const Options& options, std::span<const Stage> stages,
                             std::string_view where);

// From here on, the options include their host's limits.

// The name of the first edit that is on; empty if there is none.
std::string_view FirstEdit(const Options& options);

// What ids must stay below, until a row tells more.
inline size_t IdLimit(const Options& options) {
  return options.vocab_size > 0 ? static_cast<size_t>(options.vocab_size) : kMaxVocabSize;
}

// Refuses an id that needs a logit, and is negative or not below `vocab_size`.
absl::Status CheckIds(const Options& options, size_t vocab_size);

// A hash of all but the options that pick the noise, the same in every process.
uint64_t Digest(const Options& options);

// The highest id that a row must have a logit for, or -1.
Token HighestId(const Options& options);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_OPTION_TABLE_H_
