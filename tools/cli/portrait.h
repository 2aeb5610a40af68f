// All that `kbt explain` says about one row, before it is laid out for a terminal, JSON or a page.

#ifndef KBT_TOOLS_CLI_PORTRAIT_H_
#define KBT_TOOLS_CLI_PORTRAIT_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/boltzmann/ensemble.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"

namespace kbt::cli {

struct Quantity {
  std::string_view key;
  std::string_view name;
  double Thermodynamics::* value;
  std::string_view meaning;
};
inline constexpr Quantity kQuantities[] = {
    {"log_z", "ln Z", &Thermodynamics::log_z, "the log of the sum of all weights"},
    {"free_energy", "free energy", &Thermodynamics::free_energy,
     "minus a soft maximum of the logits"},
    {"mean_energy", "mean energy", &Thermodynamics::mean_energy, "minus the expected logit"},
    {"entropy", "entropy", &Thermodynamics::entropy, "how uncertain the draw is, in nats"},
    {"perplexity", "perplexity", &Thermodynamics::perplexity, "the effective number of choices"},
    {"heat_capacity", "heat capacity", &Thermodynamics::heat_capacity,
     "how fast that number grows with T"},
};

// The row after masks and edits, and before any cut.
class Portrait {
 public:
  struct Rung {
    Token id;
    double energy;
    std::string label;
  };

  struct State : Thermodynamics {
    std::vector<double> probabilities;  // Of the ladder.
    double rest = 0;

    Json ToJson() const;
  };

  static absl::StatusOr<Portrait> Of(const Job& job, size_t row, Logits logits, size_t rungs);

  absl::StatusOr<std::vector<State>> StatesAt(std::span<const double> temperatures) const;
  Json ToJson() const;  // What does not depend on the temperature shown.

  size_t row = 0;
  size_t live_tokens = 0;
  Explanation step;
  std::vector<Rung> ladder;
  std::optional<double> melting_point;
};

}  // namespace kbt::cli

#endif  // KBT_TOOLS_CLI_PORTRAIT_H_
