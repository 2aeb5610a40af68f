#ifndef KBT_SAMPLER_BOLTZMANN_INTERNAL_SPECTRUM_H_
#define KBT_SAMPLER_BOLTZMANN_INTERNAL_SPECTRUM_H_

#include "sampler/logits.h"

namespace kbt::internal {

// The temperature of the highest peak of the heat capacity, for a valid row with this top logit,
// which is `least_gap` above the next lower one.
double MeltingTemperature(Logits logits, double top, double least_gap);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_BOLTZMANN_INTERNAL_SPECTRUM_H_
