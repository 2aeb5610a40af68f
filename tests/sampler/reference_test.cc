// The fast path gives the reference's tokens and distribution, on every target.

#include "tests/reference/reference.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cfloat>
#include <numeric>

#include "sampler/dialects.h"
#include "tests/support/cases.h"
#include "tests/support/close_calls.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using internal::Reference;

void ExpectSameDistribution(const Distribution& got, const Distribution& wanted) {
  ASSERT_EQ(got.ids.size(), wanted.ids.size());
  ASSERT_EQ(got.ids, wanted.ids);
  for (size_t i = 0; i < got.ids.size(); ++i) {
    const double p = wanted.probabilities[i];
    if (std::abs(got.probabilities[i] - p) > 1e-9 * p + 1e-300)
      FAIL() << "rank " << i << ": " << got.probabilities[i] << " for " << p;
  }
}

Distribution ById(const Distribution& ranked) {
  std::vector<size_t> places(ranked.ids.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [&](size_t i) { return ranked.ids[i]; });
  Distribution sorted;
  for (const size_t i : places) {
    sorted.ids.push_back(ranked.ids[i]);
    sorted.probabilities.push_back(ranked.probabilities[i]);
  }
  return sorted;
}

// Returns how many tokens were drawn before an error, which must be the reference's too.
size_t ExpectSameSteps(const Case& c, size_t steps, Dice&) {
  const Logits logits = c.row.logits();
  SCOPED_TRACE(ToJson(c.options) + ", size " + std::to_string(logits.size()));
  Reference reference(c.options, c.prompt);
  std::vector<absl::StatusOr<Reference::Drawn>> wanted;
  while (wanted.size() < steps && (wanted.empty() || wanted.back().ok())) {
    wanted.push_back(reference.Sample(logits, c.mask));
  }
  OnEveryTarget([&] {
    Sampler sampler = Make(c.options, c.prompt);
    for (const auto& step : wanted) {
      SCOPED_TRACE(sampler.output().size());
      if (step.ok() && (&step == &wanted.front() || &step == &wanted.back())) {
        ExpectSameDistribution(sampler.Probabilities(logits, c.mask).value(), step->kept);
        if (logits.size() < 5000) {
          Distribution kept;
          ASSERT_EQ(sampler.Peek(logits, c.mask, kept).value(), step->token);
          ExpectSameDistribution(kept, ById(step->kept));
          ExpectSameDistribution(sampler.Probabilities(logits, c.mask, Listing::kById).value(),
                                 kept);
        }
      }
      const absl::StatusOr<Token> token = sampler.Sample(logits, c.mask);
      ASSERT_EQ(token.status().code(), step.status().code()) << token.status();
      ASSERT_EQ(token.value_or(-1), step.ok() ? step->token : -1);
    }
  });
  return wanted.size() - (wanted.back().ok() ? 0 : 1);
}

class FlushToZero {
 public:
  FlushToZero() {
    std::fegetenv(&saved_);
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040);  // Results, and inputs too.
#elif defined(__aarch64__)              // WebAssembly cannot flush.
    std::fenv_t flushing = saved_;
    flushing.__fpcr |= 1 << 24;
    std::fesetenv(&flushing);
#endif
  }
  ~FlushToZero() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

TEST(Reference, StagesOnEveryShape) {
  CheckCases(ExpectSameSteps, 4000, 4, [](uint64_t seed, Dice& dice) {
    const Row row = MakeRow(static_cast<Shape>(seed % kShapes), AwkwardSize(dice), dice);
    return Case{InAnyType(row, dice), RandomStages(dice, dice.OneOf({0.1, 0.2, 0.4}))};
  });
}

TEST(Reference, EveryLengthAcrossTheFirstBlockEdges) {
  CheckCases(ExpectSameSteps, 530, 2, [](uint64_t seed, Dice& dice) {
    Row row = MakeRow(Shape::kFlat, 1 + seed % 530, dice);
    row.back() += 6;  // Where a dropped tail would lose it.
    return Case{InAnyType(row, dice), RandomStages(dice, 0.1)};
  });
}

TEST(Reference, WholeRealRows) {
  CheckCases(ExpectSameSteps, 64, 3, [](uint64_t seed, Dice& dice) {
    return Case{InAnyType(RealRows()[seed % RealRows().size()], dice), RandomStages(dice, 0.15)};
  });
}

TEST(Reference, LongRowsOfEveryShape) {
  CheckCases(ExpectSameSteps, 60, 2, [](uint64_t seed, Dice& dice) {
    const Row row = MakeRow(static_cast<Shape>(seed % kShapes), 16000 + dice.Below(54000), dice);
    return Case{InAnyType(row, dice), RandomStages(dice, 0.2)};
  });
}

// Here the pruning does most, and a bound that is a little too tight loses a close call.
TEST(Reference, ManyRacesOnOneRow) {
  CheckCases(ExpectSameSteps, 20, 300, [](uint64_t seed, Dice& dice) {
    const Options options = {.temperature = dice.Between(0.7, 2),
                             .top_p = seed % 2 ? 1 : dice.Between(0.3, 1),
                             .seed = seed};
    return Case{{MakeRow(seed % 4 < 2 ? Shape::kReal : Shape::kFlat, 1500, dice), DType::kFloat32},
                options};
  });
}

TEST(Reference, CloseCalls) {
  CheckCases(ExpectSameSteps, 1000, 1, [](uint64_t seed, Dice& dice) {
    return seed % 2 ? PhotoFinish(dice) : EdgeOfTheNucleus(dice);
  });
}

TEST(Reference, CloseCallsOfEstimatedSums) {
  CheckCases(ExpectSameSteps, 280, 1, [](uint64_t, Dice& dice) { return EdgeOfALongSum(dice); });
}

TEST(Reference, CloseCallsOfAChosenTemperature) {
  CheckCases(ExpectSameSteps, 100, 1,
             [](uint64_t, Dice& dice) { return EdgeOfATemperature(dice); });
}

TEST(Reference, CutsAfterAChosenTemperature) {
  CheckCases(ExpectSameSteps, 200, 4, [](uint64_t, Dice& dice) {
    Options o = RandomPrefixCuts(dice);
    o.order.clear();
    if (dice.Chance(0.5)) {
      o.dynatemp_range = dice.Between(0, 2);
    } else {
      o.temperature = 1;
      o.target_entropy = dice.Between(0, 7);
    }
    return EditedCase(300 + dice.Below(1500), o, dice);
  });
}

TEST(Reference, ANewTurnIsAsAWholeNewPrompt) {
  const auto run = [](const Case& c, size_t steps, Dice& dice) {
    SCOPED_TRACE(ToJson(c.options));
    Sampler sampler = Make(c.options, c.prompt);
    Ids text = c.prompt;
    for (size_t drawn = 0; drawn < steps;) {
      const Ids more =
          RandomText(Favourites(c.row.logits(), 50, dice), dice.OneOf<size_t>({0, 3, 300}), dice);
      EXPECT_THAT(sampler.AppendPrompt(more), IsOk());
      text.insert(text.end(), more.begin(), more.end());
      Reference reference(c.options, text);
      for (const size_t end = drawn + 4; drawn < end; ++drawn) {
        const auto wanted = reference.Sample(c.row.logits(), c.mask);
        EXPECT_EQ(sampler.Sample(c.row.logits(), c.mask).value_or(-1),
                  wanted.ok() ? wanted->token : -1);
        if (!wanted.ok()) return drawn;
        text.push_back(wanted->token);
      }
    }
    return steps;
  };
  CheckCases(run, 300, 12,
             [](uint64_t, Dice& dice) { return EditedCase(50, RandomPrefixCuts(dice), dice); });
}

TEST(Reference, PenaltiesOnManyTokens) {
  CheckCases(ExpectSameSteps, 200, 3, [](uint64_t, Dice& dice) {
    Case c = EditedCase(600, RandomStages(dice, 0.1), dice);
    c.options.repetition_penalty = dice.OneOf({1.3, 0.7, 1e30});
    c.options.repetition_window = kWholeHistory;
    c.options.repetition_sees_prompt = true;
    for (int i = 0; i < 400; ++i) c.prompt.push_back(static_cast<Token>(dice.Below(700)));
    return c;
  });
}

TEST(Reference, RoundNumbersDoNotLandOnTheEdgeOfTheTolerance) {
  CheckCases(ExpectSameSteps, 300, 2, [](uint64_t seed, Dice& dice) {
    Options options = {.temperature = 1e10 + dice.OneOf({0.0, dice.Between(0, 2)}), .seed = seed};
    (seed % 2 ? options.typical_p : options.epsilon_cutoff) = dice.OneOf({0.25, 0.5});
    return Case{InAnyType(Row{0, dice.OneOf({1.0f, 2.0f})}, dice), options};
  });
}

TEST(Reference, EditsHistoriesMasksAndPadding) {
  CheckCases(ExpectSameSteps, 3000, 8, [](uint64_t, Dice& dice) {
    const size_t size = AwkwardSize(dice) % 1100 + 1;
    return EditedCase(size, RandomStages(dice, 0.1), dice);
  });
}

// Hosts turn this mode on for speed, and some libraries do so as they load.
TEST(Reference, FlushToZeroChangesNothing) {
  size_t drawn = 0;
  for (uint64_t seed = 0; seed < Cases(2000) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const size_t size = AwkwardSize(dice);
    const Case c = EditedCase(size, RandomStages(dice, 0.2), dice);
    const auto wanted = Reference(c.options, c.prompt).Sample(c.row.logits(), c.mask);
    drawn += wanted.ok();
    const FlushToZero mode;
    const volatile float least_normal = FLT_MIN;
    ASSERT_EQ(std::bit_cast<uint32_t>(least_normal / 2), 0);
    OnEveryTarget([&] {
      const auto token = Make(c.options, c.prompt).Sample(c.row.logits(), c.mask);
      ASSERT_EQ(token.value_or(-1), wanted.ok() ? wanted->token : -1) << ToJson(c.options);
    });
  }
  EXPECT_GT(drawn, Cases(2000) / 2);
}

TEST(Reference, ShortListIsTheRowWithTheRestDead) {
  for (uint64_t seed = 0; seed < Cases(500) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Row row(AwkwardSize(dice), -kInf);
    const Row listed = MakeRow(static_cast<Shape>(seed % kShapes),
                               1 + dice.Below(std::min<size_t>(row.size(), 300)), dice);
    Ids ids;
    while (ids.size() < listed.size()) {
      const auto id = static_cast<Token>(dice.Below(row.size()));
      if (std::ranges::count(ids, id) > 0) continue;
      row[id] = listed[ids.size()];
      ids.push_back(id);
    }
    Options options = RandomStages(dice, 0.15);
    if (options.mirostat == 1 || dice.Chance(0.5)) options.vocab_size = std::ssize(row);
    AddRandomEdits(options, Favourites(row, row.size(), dice), dice);
    const std::vector<uint32_t> words = RandomMask(row.size(), dice);
    const Mask mask = dice.Chance(0.3) ? Mask(words) : std::nullopt;
    const auto type = static_cast<DType>(dice.Below(3));
    const TypedRow full(row, type);
    const TypedRow values(listed, type);

    Reference reference(options);
    Sampler sampler = Make(options);
    for (int step = 0; step < 4; ++step) {
      const auto wanted = reference.Sample(full.logits(), mask);
      const auto token = sampler.Sample(Logits::ShortList(ids, values.logits()), mask);
      ASSERT_EQ(token.status().code(), wanted.status().code()) << token.status();
      ASSERT_EQ(token.value_or(-1), wanted.ok() ? wanted->token : -1);
    }
  }
}

}  // namespace
}  // namespace kbt::testing
