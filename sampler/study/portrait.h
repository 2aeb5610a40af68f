// One row's best tokens, and what its settings keep of them at any temperature, before that is laid
// out for a terminal, JSON or a page.

#ifndef KBT_SAMPLER_STUDY_PORTRAIT_H_
#define KBT_SAMPLER_STUDY_PORTRAIT_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/boltzmann/ensemble.h"
#include "sampler/boltzmann/units.h"
#include "sampler/sampler.h"
#include "sampler/study/page.h"

namespace kbt::study {

// The tail is the tokens that the model itself, at T = 1, finds 1,000 times less likely than its
// best. It counts if it holds this share of the probability.
inline constexpr double kTailGap = 6.907755278982137;
inline constexpr double kTailLeftIn = 0.05;

// A row at one temperature. The ensemble is that before any cut.
struct RowState : Thermodynamics {
  std::vector<double> probabilities;  // Of the ladder.
  double rest = 0;
  std::vector<Cut> cuts = {};
  double entropy_after_cut = 0;
  double choices_after_cut = 1;
  size_t first_kept_rank = 1;
  size_t kept = 0;
  std::optional<double> kelvin = {};

  Json ToJson() const;
};

struct Quantity {
  std::string_view key;
  std::string_view name;
  double RowState::* value;
  std::string_view meaning;
};
inline constexpr Quantity kQuantities[] = {
    {"log_z", "ln Z", &RowState::log_z, "the log of the sum of all weights"},
    {"free_energy", "free energy", &RowState::free_energy, "minus a soft maximum of the logits"},
    {"mean_energy", "mean energy", &RowState::mean_energy, "minus the expected logit"},
    {"heat_capacity", "heat capacity", &RowState::heat_capacity, "d ln(perplexity) / d ln T"},
    {"entropy", "entropy before cut", &RowState::entropy, "how uncertain the row is, in nats"},
    {"perplexity", "choices before cut", &RowState::perplexity, "its perplexity, exp(entropy)"},
    {"entropy_after_cut", "entropy after cut", &RowState::entropy_after_cut,
     "how uncertain the draw is"},
    {"choices_after_cut", "choices after cut", &RowState::choices_after_cut,
     "the tokens that it effectively chooses among"},
};

// The row after masks and edits. It borrows the sampler, the logits and the mask.
class Portrait {
 public:
  struct Rung {
    Token id;
    double energy;
    std::string label = {};
  };

  static absl::StatusOr<Portrait> Of(const Sampler& sampler, Logits logits, Mask mask,
                                     size_t rungs);

  absl::StatusOr<std::vector<RowState>> StatesAt(std::span<const double> temperatures) const;
  bool TailTakesOver() const;  // At the melting point. A short row may have no tail.
  Json ToJson() const;         // What does not depend on the temperature shown.

  // For the study's page, in lists and to four digits, since there is one for each token of a text:
  //
  //   least: the best token's energy, to three places
  //   rungs: [id, rank, energy above that], for the best tokens and the drawn one
  //   stops: [T, -ln p of the best, entropy before, after, first rank kept, [[stage, left,
  //   mass]...]]
  absl::StatusOr<Json> ToShortJson(Token drawn) const;

  const Sampler& sampler;
  Logits logits;
  Mask mask;
  size_t row = 0;
  size_t live_tokens = 0;
  Explanation step = {};
  std::vector<Rung> ladder = {};
  std::optional<double> melting_point = {};
  std::optional<EnergyUnit> unit = {};  // Set it if the row is a physical system.
};

}  // namespace kbt::study

#endif  // KBT_SAMPLER_STUDY_PORTRAIT_H_
