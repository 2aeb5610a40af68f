// What the fuzzer runs. Each target takes any bytes, and aborts if kbt breaks a promise on them.
// seeds/ has a folder of inputs for each.

#ifndef KBT_TESTS_FUZZ_TARGETS_H_
#define KBT_TESTS_FUZZ_TARGETS_H_

#include <cstdlib>
#include <iostream>
#include <map>
#include <string_view>

namespace kbt::fuzz {

// A target returns whether kbt accepted the input.
using Target = bool (*)(std::string_view bytes);
const std::map<std::string_view, Target>& Targets();

bool Calls(std::string_view bytes);

inline void Require(bool holds, std::string_view promise) {
  if (holds) return;
  std::cerr << "broken promise: " << promise << '\n';
  std::abort();
}

}  // namespace kbt::fuzz

#endif  // KBT_TESTS_FUZZ_TARGETS_H_
