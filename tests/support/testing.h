// GoogleTest helpers for kbt's types.

#ifndef KBT_TESTS_SUPPORT_TESTING_H_
#define KBT_TESTS_SUPPORT_TESTING_H_

#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sampler/sampler.h"
#include "sampler/simd.h"
#include "tests/support/cases.h"

namespace kbt::testing {

using Row = std::vector<float>;
using Ids = std::vector<Token>;

inline constexpr float kInf = INFINITY;

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <class T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER(IsOk, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).ok();
}

MATCHER_P2(Fails, code, words, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).code() == code && StatusOf(arg).message().find(words) != std::string::npos;
}

inline auto IsRefused(std::string_view words) { return Fails(kBadArgument, words); }

inline auto AreNear(const std::vector<double>& values, double tolerance) {
  return ::testing::Pointwise(::testing::DoubleNear(tolerance), values);
}

inline Sampler Make(const Options& options, const Ids& prompt = {}) {
  Sampler sampler = Sampler::Create(options).value();
  EXPECT_THAT(sampler.SetPrompt(prompt), IsOk());
  return sampler;
}

inline Ids Draw(Sampler& sampler, Logits row, size_t count) {
  Ids tokens(count);
  for (Token& token : tokens) token = sampler.Sample(row).value();
  return tokens;
}

// The row whose softmax is proportional to these weights.
inline Row LogOf(Row weights) {
  for (float& weight : weights) weight = std::log(weight);
  return weights;
}

// Runs seeded cases until one fails, and makes sure that most of them drew tokens. `run` takes a
// case for so many steps, and returns how many tokens it drew.
template <class MakeCase>
void CheckCases(size_t (*run)(const Case&, size_t, Dice&), uint64_t count, size_t steps,
                MakeCase make) {
  size_t drawn = 0;
  for (uint64_t seed = 0; seed < Cases(count) && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("case " + std::to_string(seed));
    Dice dice(seed);
    drawn += run(make(seed, dice), steps, dice);
  }
  EXPECT_GT(drawn, Cases(count) * steps / 2);
}

// Calls `check` once on each target that this CPU runs.
template <class Check>
void OnEveryTarget(Check check) {
  for (const std::string_view target : SimdTargets()) {
    SCOPED_TRACE(target);
    ASSERT_THAT(SetSimdTarget(target), IsOk());
    check();
  }
  ASSERT_THAT(SetSimdTarget(SimdTargets().front()), IsOk());
}

}  // namespace kbt::testing

#endif  // KBT_TESTS_SUPPORT_TESTING_H_
