#include "sampler/logits.h"

#include <bit>
#include <cstring>

namespace kbt {
namespace {

template <class T>
T LoadUnaligned(const void* data, size_t i) {
  T value;
  std::memcpy(&value, static_cast<const char*>(data) + i * sizeof(T), sizeof(T));
  return value;
}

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

float Logits::operator[](size_t i) const {
  if (type_ == DType::kFloat32) return LoadUnaligned<float>(data_, i);
  const uint32_t bits = LoadUnaligned<uint16_t>(data_, i);
  return type_ == DType::kFloat16 ? FromFloat16(bits) : std::bit_cast<float>(bits << 16);
}

}  // namespace kbt
