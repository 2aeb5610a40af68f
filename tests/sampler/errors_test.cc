// Bad input gets an error that names its cause.

#include <sys/mman.h>

#include "tests/support/rows.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

const Row kRow = {3, 1, 0.2f};

TEST(BadLogit, IsFoundAtEveryPlaceInEveryTypeAndNamed) {
  OnEveryTarget([] {
    Sampler sampler = Make({.temperature = 0});
    for (const DType type : {DType::kFloat32, DType::kFloat16, DType::kBFloat16}) {
      for (const float bad : {NAN, -NAN, kInf}) {
        for (size_t id = 0; id < 550; ++id) {
          Row row(550, id % 2 ? 1 : -1);
          row[id] = bad;
          const std::string words =
              "token " + std::to_string(id) + (bad == kInf ? " is +inf" : " is NaN");
          ASSERT_THAT(sampler.Sample(TypedRow(row, type).logits()), Fails(kBadLogit, words));
        }
      }
    }
  });
}

TEST(BadLogit, DoesNotMatterInADeadToken) {
  const Row row = {NAN, 1, kInf};
  const std::vector<uint32_t> only_1 = {0b010};
  EXPECT_EQ(Make({}).Sample(row, only_1).value(), 1);
  EXPECT_EQ(Make({.allowed_token_ids = Ids{1}}).Sample(row).value(), 1);
  EXPECT_EQ(Make({.logit_bias = {{0, -kInf}}, .banned_sequences = {{2}}}).Sample(row).value(), 1);
}

TEST(BadLogit, CanComeFromAnEdit) {
  EXPECT_THAT(Make({.logit_bias = {{1, 1e38}}}).Sample(Row{0, 3e38f}),
              Fails(kBadLogit, "token 1 is +inf after its edits"));
}

TEST(NoCandidate, HasItsOwnCode) {
  const auto no_candidate = Fails(kNoCandidate, "no_candidate");
  EXPECT_THAT(Make({}).Sample(Row(1000, -kInf)), no_candidate);
  EXPECT_THAT(Make({}).Sample(kRow, std::vector<uint32_t>{0b11000}), no_candidate);
  EXPECT_THAT(Make({}).Sample(kRow, std::vector<uint32_t>{}), no_candidate);
  EXPECT_THAT(Make({.allowed_token_ids = Ids{}}).Sample(kRow), no_candidate);
  EXPECT_THAT(Make({.banned_first_token_ids = {0, 1, 2}}).Sample(kRow), no_candidate);
}

TEST(BadRow, IsRefused) {
  EXPECT_THAT(Make({}).Sample(Row{}), IsRefused("empty"));
  EXPECT_THAT(Make({}).Sample(Logits(nullptr, 3, DType::kFloat32)), IsRefused("null"));
  EXPECT_THAT(Make({.vocab_size = 4}).Sample(kRow), IsRefused("3 logits, fewer than vocab_size 4"));
  EXPECT_THAT(Make({}).Sample(Logits(kRow.data(), kMaxVocabSize + 1, DType::kFloat32)),
              IsRefused("limit"));
}

TEST(BadShortList, IsRefused) {
  const auto sample = [](const Options& options, const Ids& ids) {
    return Make(options).Sample(Logits::ShortList(ids, kRow));
  };
  EXPECT_THAT(sample({}, {7, 9, 7}), IsRefused("token 7 twice"));
  EXPECT_THAT(sample({}, {7, 9}), IsRefused("2 ids but 3 logits"));
  EXPECT_THAT(sample({}, {7, -9, 8}), IsRefused("token -9"));
  EXPECT_THAT(sample({.vocab_size = 9}, {7, 9, 8}), IsRefused("token 9, outside"));
  EXPECT_THAT(sample({.mirostat = 1}, {7, 9, 8}), IsRefused("vocab_size"));
}

TEST(BadOptions, AreNamed) {
  using enum Stage;
  const std::pair<Options, std::string_view> cases[] = {
      {{.temperature = NAN}, "temperature must be 0, or from 1e-100 to 1e+100; got nan"},
      {{.temperature = -1}, "temperature"},
      {{.temperature = 1e-101}, "temperature"},
      {{.temperature = INFINITY}, "temperature"},
      {{.top_k = -1}, "top_k must be at least 0; got -1"},
      {{.top_p = 1.5}, "top_p must be from 0 to 1"},
      {{.min_p = -0.1}, "min_p"},
      {{.vocab_size = kMaxVocabSize + 1}, "vocab_size must be from 0 to 16777216"},
      {{.top_n_sigma = INFINITY}, "top_n_sigma"},
      {{.mirostat = 3}, "mirostat"},
      {{.adaptive_target = NAN}, "adaptive_target"},
      {{.mirostat = 2, .adaptive_target = 0.5}, "set only one"},
      {{.logit_bias = {{0, INFINITY}}}, "logit_bias"},
      {{.logit_bias = {{0, NAN}}}, "logit_bias"},
      {{.logit_bias = {{-1, 1}}}, "logit_bias has token -1"},
      {{.vocab_size = 3, .allowed_token_ids = Ids{3}}, "allowed_token_ids has token 3"},
      {{.banned_sequences = {{}}}, "banned_sequences has an empty sequence"},
      {{.min_new_tokens = 2}, "needs eos_token_ids"},
      {{.repetition_penalty = 0}, "repetition_penalty"},
      {{.frequency_window = -2}, "frequency_window"},
      {{.dry_base = 0.5}, "dry_base"},
      {{.order = {kTopK, kTopK}}, "top_k twice"},
      {{.top_p = 0.5, .order = {kTopK}}, "top_p is set, but order leaves it out"},
      {{.order = {kMirostat, kTopK}}, "come last"},
  };
  for (const auto& [options, words] : cases)
    EXPECT_THAT(Sampler::Create(options).status(), IsRefused(words));
}

TEST(BadIds, AreRefusedAsSoonAsTheVocabularyIsKnown) {
  Options options = {.logit_bias = {{3, 1}}};
  EXPECT_THAT(Make(options).Sample(kRow), IsRefused("logit_bias has token 3"));
  options.skips_absent_ids = true;
  EXPECT_THAT(Make(options).Sample(kRow), IsOk());
  EXPECT_THAT(Make({}).Push(-1), IsRefused("a row that failed"));
}

TEST(BadPrompt, IsRefusedPastTheLimitWithoutBeingRead) {
  const size_t bytes = (kMaxHistory + 1) * sizeof(Token);
  void* unreadable = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(unreadable, MAP_FAILED);
  EXPECT_THAT(Make({}).SetPrompt({static_cast<Token*>(unreadable), kMaxHistory + 1}),
              IsRefused("the limit is 268435456"));
  munmap(unreadable, bytes);
}

TEST(BadRewind, CannotReachThePrompt) {
  Sampler sampler = Make({}, {0, 1});
  Draw(sampler, kRow, 1);
  EXPECT_THAT(sampler.Rewind(2), IsRefused("cannot rewind 2 tokens: the output has only 1"));
}

}  // namespace
}  // namespace kbt::testing
