#include "tests/support/rows.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "tools/cli/io/rows.h"

namespace kbt::testing {
namespace {

// Rounds toward zero, so that a finite value stays finite.
uint16_t ToFloat16(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value);
  const float size = std::abs(value);
  uint32_t half = ((bits & 0x7FFFFFFF) >> 13) - ((127 - 15) << 10);
  if (size < 0x1p-14f) half = static_cast<uint32_t>(size * 0x1p24f);
  if (size > 65504) half = std::isinf(size) ? 0x7C00 : 0x7BFF;
  if (std::isnan(size)) half = 0x7E00;
  return static_cast<uint16_t>((bits >> 16 & 0x8000) | half);
}

}  // namespace

double Dice::Normal() {
  double sum = -6;
  for (int i = 0; i < 12; ++i) sum += Between(0, 1);
  return sum;
}

const std::vector<std::vector<float>>& RealRows() {
  static const auto* const rows =
      new auto(io::Rows::FromFile("tests/data/gpt2/logits.npy").value().ReadAll().value());
  return *rows;
}

std::vector<float> MakeRow(Shape shape, size_t size, Dice& dice) {
  const std::vector<float>& real = RealRows()[dice.Below(RealRows().size())];
  const double offset = dice.OneOf({0.0, 0.0, -30.0, 12.5});
  const double step = dice.OneOf({1e-4, 0.01, 1.0});
  const size_t values = dice.OneOf<size_t>({2, 3, 20});
  const auto logit = [&](size_t i) -> double {
    switch (shape) {
      case Shape::kReal:
        return real[i % real.size()];
      case Shape::kPeaked:
        return offset + 2 * dice.Normal() + (dice.Below(size) < 8 ? dice.Between(5, 20) : 0);
      case Shape::kFlat:
        return offset + step * dice.Normal();
      case Shape::kConstant:
        return offset;
      case Shape::kTied:
        return offset + 0.5 * static_cast<double>(dice.Below(values));
      case Shape::kZeros:
        return dice.OneOf({0.0, -0.0, 0.0, -0.0, -1e-6, -1.0});
      case Shape::kRising:
        return offset + step * static_cast<double>(i);
      case Shape::kFalling:
        return offset - step * static_cast<double>(i);
      case Shape::kMostlyDead:
        return dice.Below(size) < values ? dice.Normal() : -INFINITY;
      case Shape::kFinitelyMasked:
        return dice.Below(size) < values ? dice.Normal()
                                         : dice.OneOf({-4999.0, -5001.0, -1e4, -1e9});
      case Shape::kHuge:
        return dice.Chance(0.01) ? dice.OneOf({FLT_MAX, -FLT_MAX})
                                 : dice.Between(-1, 1) * dice.OneOf({1.0, 1e10, 3e38});
    }
    return 0;
  };
  std::vector<float> row(size);
  for (size_t i = 0; i < size; ++i) row[i] = static_cast<float>(logit(i));
  return row;
}

TypedRow::TypedRow(std::span<const float> values, DType type, size_t offset_bytes)
    : offset_(offset_bytes), size_(values.size()), type_(type) {
  const size_t width = type == DType::kFloat32 ? 4 : 2;
  bytes_.resize(offset_ + size_ * width);
  for (size_t i = 0; i < size_; ++i) {
    const auto half = type == DType::kFloat16
                          ? ToFloat16(values[i])
                          : static_cast<uint16_t>(std::bit_cast<uint32_t>(values[i]) >> 16);
    std::memcpy(&bytes_[offset_ + i * width],
                width == 4 ? static_cast<const void*>(&values[i]) : &half, width);
  }
}

}  // namespace kbt::testing
