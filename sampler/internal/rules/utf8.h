// Whether bytes are UTF-8, and where a token's bytes lie among the characters of a text.

#ifndef KBT_SAMPLER_INTERNAL_RULES_UTF8_H_
#define KBT_SAMPLER_INTERNAL_RULES_UTF8_H_

#include <bit>
#include <cstdint>
#include <string_view>

namespace kbt::internal {

constexpr bool IsUtf8(std::string_view text) {
  constexpr uint32_t kLeastOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  for (size_t i = 0; i < text.size();) {
    const auto lead = static_cast<uint8_t>(text[i++]);
    const int length = std::countl_one(lead);
    if (length == 1 || length > 4) return false;
    uint32_t point = lead & (0x7F >> length);
    for (int more = length - 1; more > 0; --more, ++i) {
      if (i == text.size() || (text[i] & 0xC0) != 0x80) return false;
      point = point << 6 | (text[i] & 0x3F);
    }
    if (point < kLeastOfLength[length] || point > 0x10FFFF || point - 0xD800 < 0x800) return false;
  }
  return true;
}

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
