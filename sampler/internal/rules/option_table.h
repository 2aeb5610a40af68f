// One row for each field of Options and each Stage. Validation, JSON, flags, --help and
// docs/options.md all follow from these tables.

#ifndef KBT_SAMPLER_INTERNAL_RULES_OPTION_TABLE_H_
#define KBT_SAMPLER_INTERNAL_RULES_OPTION_TABLE_H_

#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sampler/options.h"

namespace kbt::internal {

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

struct Field {
  template <class... T>
  using MemberOf = std::variant<T Options::*...>;

  std::string_view name;
  MemberOf<double, int64_t, uint64_t, bool, std::optional<double>, std::optional<uint64_t>,
           std::vector<Stage>, std::vector<Token>, std::optional<std::vector<Token>>,
           std::vector<std::vector<Token>>, std::vector<TokenBias>, std::vector<SequenceBias>>
      member;
  Bounds bounds;
  std::string_view help;
};

std::span<const Field> Fields();

struct StageInfo {
  Stage stage;
  std::string_view name;
  bool (*is_on)(const Options&);
};

// In the default order, so a Stage is its own index.
std::span<const StageInfo> Stages();

// The stages that are on, in the order in which they run. Requires valid options.
std::vector<Stage> ActiveStages(const Options& options);

// What ids must stay below, until a row tells more.
inline size_t IdLimit(const Options& options) {
  return options.vocab_size > 0 ? static_cast<size_t>(options.vocab_size) : kMaxVocabSize;
}

// Refuses a token id, in any option, that is negative or not below `vocab_size`.
absl::Status CheckIds(const Options& options, size_t vocab_size);

// A hash of all but the seed and the sequence, the same in every process.
uint64_t Digest(const Options& options);

// The highest token id in any option, or -1.
Token HighestId(const Options& options);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_OPTION_TABLE_H_
