// A row reduced to a few hundred weighted energy levels, which have its heat capacity at every
// temperature. Searching them costs little beside one pass over the row.

#ifndef KBT_SAMPLER_BOLTZMANN_INTERNAL_SPECTRUM_H_
#define KBT_SAMPLER_BOLTZMANN_INTERNAL_SPECTRUM_H_

#include <vector>

#include "sampler/logits.h"

namespace kbt::internal {

class Spectrum {
 public:
  // Of a valid row with this top logit, which is `least_gap` above the next lower one.
  Spectrum(Logits logits, double top, double least_gap);

  // The temperature of the highest peak of the heat capacity.
  double MeltingPoint() const;

 private:
  struct Line {
    double gap;    // Its energy above the ground state.
    double count;  // The tokens that it stands for; not a whole number.
  };

  struct Heat {
    double capacity;
    double slope;      // By ln T.
    double curvature;  // Likewise.
  };
  Heat HeatAt(double log_temperature) const;
  double PeakBetween(double low, double high) const;  // All three are logs of T.

  std::vector<Line> lines_;  // By rising gap, from 0.
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_BOLTZMANN_INTERNAL_SPECTRUM_H_
