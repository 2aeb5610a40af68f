#ifndef KBT_SAMPLER_BOLTZMANN_INTERNAL_SPECTRUM_H_
#define KBT_SAMPLER_BOLTZMANN_INTERNAL_SPECTRUM_H_

#include "sampler/logits.h"

namespace kbt::internal {

// The temperature of the highest peak of the heat capacity, for a valid row with this top logit,
// which is `least_gap` above the next lower one. It leaves out the finite masks at `masked_at`.
double MeltingTemperature(Logits logits, double top, double least_gap, double masked_at);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_BOLTZMANN_INTERNAL_SPECTRUM_H_
