// Rows to test with: real ones, and shapes chosen to be awkward.

#ifndef KBT_TESTS_SUPPORT_ROWS_H_
#define KBT_TESTS_SUPPORT_ROWS_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <span>
#include <vector>

#include "sampler/logits.h"

namespace kbt::testing {

// The distributions of <random> differ between standard libraries; these do not.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t Word() { return engine_(); }
  size_t Below(size_t limit) { return engine_() % limit; }
  double Between(double low, double high) {
    return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
  }
  bool Chance(double p) { return Between(0, 1) < p; }
  double Normal();

  template <class T>
  T OneOf(std::initializer_list<T> values) {
    return values.begin()[Below(values.size())];
  }

 private:
  std::mt19937_64 engine_;
};

// Eight steps of GPT-2, from certain to uncertain.
const std::vector<std::vector<float>>& RealRows();

enum class Shape : uint8_t {
  kReal,  // A stretch of a real row, repeated if need be.
  kPeaked,
  kFlat,
  kConstant,
  kTied,
  kZeros,  // -0 and +0, and a few around them.
  kRising,
  kFalling,
  kMostlyDead,
  kFinitelyMasked,  // Some logits lie just beyond the gap that makes a mask, and some just short.
  kHuge,
};
inline constexpr size_t kShapes = static_cast<size_t>(Shape::kHuge) + 1;

std::vector<float> MakeRow(Shape shape, size_t size, Dice& dice);

// A row cut down to a type, and placed so that it ends where its allocation ends, where a
// sanitizer sees any read beyond it.
class TypedRow {
 public:
  TypedRow(std::span<const float> values, DType type, size_t offset_bytes = 0);
  Logits logits() const { return {bytes_.data() + offset_, size_, type_}; }

 private:
  std::vector<char> bytes_;
  size_t offset_;
  size_t size_;
  DType type_;
};

}  // namespace kbt::testing

#endif  // KBT_TESTS_SUPPORT_ROWS_H_
