// Cases that chance would never make, where a shortcut without its margin picks the wrong token.

#ifndef KBT_TESTS_SUPPORT_CLOSE_CALLS_H_
#define KBT_TESTS_SUPPORT_CLOSE_CALLS_H_

#include "tests/support/cases.h"

namespace kbt::testing {

// The first draw is won or lost by `gap`, by a token whose noise makes every bound tight.
Case PhotoFinish(Dice& dice, double gap = 1e-9);

// The first winner lies a relative `gap` inside or outside the nucleus.
Case EdgeOfTheNucleus(Dice& dice, double gap = 1e-8);

// On a row long enough to be weighed partly in float32, the threshold of mirostat 2, epsilon or
// typical-p lies `gap` to one side or the other of a token.
Case EdgeOfALongSum(Dice& dice, double gap = 1e-12);

}  // namespace kbt::testing

#endif  // KBT_TESTS_SUPPORT_CLOSE_CALLS_H_
