#include "sampler/logits.h"

#include <bit>
#include <cstring>

namespace kbt {
namespace {

float FromFloat16(uint32_t bits) {
  const uint32_t sign = (bits & 0x8000) << 16;
  const uint32_t magnitude = bits & 0x7FFF;
  if (magnitude < 0x400) {  // Subnormal: a count of the smallest step.
    const float value = static_cast<float>(magnitude) * 0x1p-24f;
    return sign != 0 ? -value : value;
  }
  const uint32_t rebias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  return std::bit_cast<float>(sign | ((magnitude << 13) + (rebias << 23)));
}

}  // namespace

float Logits::Widen(const void* data, size_t i, DType type) {
  uint16_t bits;
  std::memcpy(&bits, static_cast<const char*>(data) + i * sizeof(bits), sizeof(bits));
  return type == DType::kFloat16 ? FromFloat16(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
}

std::vector<uint32_t> PackMask(std::span<const Token> allowed, std::vector<uint32_t> words) {
  words.clear();
  for (const Token token : allowed) {
    const auto id = static_cast<size_t>(token);
    if (id >= kMaxVocabSize) continue;  // No row has it.
    if (id / 32 >= words.size()) words.resize(id / 32 + 1);
    words[id / 32] |= 1u << id % 32;
  }
  return words;
}

}  // namespace kbt
