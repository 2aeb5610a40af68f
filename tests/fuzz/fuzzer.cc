// libFuzzer's entry, for the target that KBT_FUZZ_TARGET names.

#include <cstdint>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const name = std::getenv("KBT_FUZZ_TARGET");
  kbt::fuzz::Targets().at(name ? name : "")({reinterpret_cast<const char*>(data), size});
  return 0;
}
