// Made-up heads, ordinary and hostile, and states for them.

#ifndef KBT_TESTS_HEAD_HEADS_H_
#define KBT_TESTS_HEAD_HEADS_H_

#include <cmath>
#include <vector>

#include "sampler/head/head.h"
#include "tests/support/testing.h"

namespace kbt::testing {

enum class Kind : uint8_t {
  kGaussian,
  kSkewed,  // As real heads are: a large mean row, and scales that vary by row and by column.
  kZeroRows,
  kDuplicates,
  kDeadDimensions,
  kOutliers,
  kLowRank,
  kSparse,
};
inline constexpr size_t kKinds = static_cast<size_t>(Kind::kSparse) + 1;

inline Row Gaussians(size_t count, double deviation, Dice& dice) {
  Row values(count);
  for (float& value : values) value = static_cast<float>(deviation * dice.Normal());
  return values;
}

inline Row MakeWeights(Kind kind, size_t rows, size_t width, Dice& dice) {
  constexpr size_t kRank = 3;
  Row all = Gaussians(rows * width, 1, dice);
  const Row basis = Gaussians(kRank * width, 1, dice);
  for (size_t i = 0; i < rows; ++i) {
    const Row own = Gaussians(kRank, 1, dice);
    const size_t earlier = dice.Below(i + 1);
    for (size_t j = 0; j < width; ++j) {
      float& w = all[i * width + j];
      if (kind == Kind::kSkewed) w = 3 * basis[j] + w * std::exp((basis[width + j] + own[0]) / 2);
      if (kind == Kind::kZeroRows && own[0] > 0) w = 0;
      if (kind == Kind::kDuplicates && own[0] > 0) w = all[earlier * width + j];
      if (kind == Kind::kDeadDimensions && basis[j] > 0) w = j % 2 == 0 ? 0 : 1;
      if (kind == Kind::kOutliers && (j == 3 || i == 5 || dice.Chance(1e-4))) w *= 1000;
      if (kind == Kind::kSparse && !dice.Chance(0.03)) w = 0;
      if (kind == Kind::kLowRank)
        w = own[0] * basis[j] + own[1] * basis[width + j] + own[2] * basis[2 * width + j];
    }
  }
  return all;
}

// Its logits spread by about 3, and it often has a huge entry, as real states do.
inline Row MakeState(size_t width, Dice& dice) {
  Row state = Gaussians(width, 3 / std::sqrt(width), dice);
  if (dice.Chance(0.3)) state[dice.Below(width)] *= 30;
  return state;
}

inline Head MakeHead(const Row& weights, size_t width, const HeadOptions& options = {}) {
  return Head::Create({weights.data(), weights.size() / width, width, DType::kFloat32}, options)
      .value();
}

inline Row WholeRow(const Head& head, const Row& state) {
  Row row(head.rows());
  EXPECT_THAT(head.Logits(state, row), IsOk());
  return row;
}

}  // namespace kbt::testing

#endif  // KBT_TESTS_HEAD_HEADS_H_
