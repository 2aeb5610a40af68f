// Cases that chance would never make, where a shortcut without its margin picks the wrong token.

#ifndef KBT_TESTS_SUPPORT_CLOSE_CALLS_H_
#define KBT_TESTS_SUPPORT_CLOSE_CALLS_H_

#include "tests/support/cases.h"

namespace kbt::testing {

// The first draw is won or lost by `gap`, by a token whose noise makes every bound tight.
Case PhotoFinish(Dice& dice, double gap = 1e-9);

// The first winner lies a relative `gap` inside or outside the nucleus.
Case EdgeOfTheNucleus(Dice& dice, double gap = 1e-8);

// On a row long enough to be summed in float32, the threshold of a cut that needs a sum lies `gap`
// to one side or the other of a token.
Case EdgeOfALongSum(Dice& dice, double gap = 1e-12);

// A dynamic temperature, or that of a target entropy, lies `gap` from where the winner changes.
Case EdgeOfATemperature(Dice& dice, double gap = 1e-9);

}  // namespace kbt::testing

#endif  // KBT_TESTS_SUPPORT_CLOSE_CALLS_H_
