// Where a token's bytes lie among the characters of a text in UTF-8.

#ifndef KBT_SAMPLER_INTERNAL_RULES_UTF8_H_
#define KBT_SAMPLER_INTERNAL_RULES_UTF8_H_

#include <bit>
#include <cstdint>
#include <string_view>

namespace kbt::internal {

constexpr bool StartsInsideCharacter(std::string_view bytes) {
  return !bytes.empty() && std::countl_one(static_cast<uint8_t>(bytes[0])) == 1;
}

// A character's first byte has as many leading ones as it has bytes.
constexpr bool EndsInsideCharacter(std::string_view bytes) {
  for (int count = 1; count <= 3 && !bytes.empty(); ++count, bytes.remove_suffix(1)) {
    const int ones = std::countl_one(static_cast<uint8_t>(bytes.back()));
    if (ones != 1) return ones > count && ones <= 4;
  }
  return false;
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_UTF8_H_
