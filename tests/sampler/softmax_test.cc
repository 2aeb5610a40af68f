#include "sampler/softmax.h"

#include <algorithm>
#include <bit>

#include "tests/support/rows.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::ElementsAre;

TEST(Softmax, MatchesLongDoubleOnEveryShape) {
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Dice dice(seed);
    Row values = MakeRow(static_cast<Shape>(seed % kShapes), 1 + dice.Below(1000), dice);
    values[0] = std::max(values[0], -1e4f);
    const TypedRow typed(values, static_cast<DType>(dice.Below(3)), dice.Below(8));
    const Logits row = typed.logits();
    const double temperature = dice.OneOf({1e-100, 0.01, 0.7, 1.0, 30.0, 1e100});
    long double top = -INFINITY;
    for (size_t i = 0; i < row.size(); ++i) top = std::max<long double>(top, row[i]);
    const auto weight = [&](size_t i) { return std::exp((row[i] - top) / temperature); };
    long double z = 0;
    for (size_t i = 0; i < row.size(); ++i) z += weight(i);

    OnEveryTarget([&] {
      const auto log_z = static_cast<double>(top / temperature + std::log(z));
      EXPECT_NEAR(LogSumExp(row, temperature).value(), log_z, 1e-14 * (1 + std::abs(log_z)));
      const std::vector<double> got = Softmax(row, temperature).value();
      for (size_t i = 0; i < row.size(); ++i) {
        const auto p = static_cast<double>(weight(i) / z);
        ASSERT_NEAR(got[i], p, 1e-12 * p + 1e-300) << "case " << seed;
      }
    });
  }
}

TEST(Softmax, AtZeroTheFirstRankHasItAll) {
  EXPECT_THAT(Softmax(Row{1, 3, 3}, 0).value(), ElementsAre(0, 1, 0));
}

TEST(Softmax, AShortListKeepsItsOrder) {
  EXPECT_THAT(Softmax(Logits::ShortList(Ids{900, 4}, LogOf({1, 3}))).value(),
              AreNear({0.25, 0.75}, 1e-7));
}

TEST(Softmax, FailsAsTheSamplerDoes) {
  EXPECT_THAT(Softmax(Row{1, NAN}), Fails(kBadLogit, "token 1"));
  EXPECT_THAT(LogSumExp(Row{-kInf}), Fails(kNoCandidate, "no_candidate"));
  EXPECT_THAT(Softmax(Row{1}, -1), IsRefused("temperature"));
  EXPECT_THAT(LogSumExp(Row{1}, 0), IsRefused("temperature 0"));
}

TEST(Logits, EveryFloat16IsReadAsIeee754Defines) {
  for (uint32_t bits = 0; bits < 1 << 16; ++bits) {
    const int exponent = static_cast<int>(bits >> 10 & 31);
    const double fraction = bits & 1023;
    double size =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
    const Float16 row[] = {{static_cast<uint16_t>(bits)}};
    ASSERT_THAT(Logits(row)[0],
                ::testing::NanSensitiveFloatEq(static_cast<float>(bits >> 15 ? -size : size)));
  }
}

}  // namespace
}  // namespace kbt::testing
