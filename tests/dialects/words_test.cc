// Text in place of ids, in kbt's own options.

#include "absl/strings/str_cat.h"
#include "sampler/dialects.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

// NOLINTNEXTLINE(performance-enum-size): they stand for ids.
enum : Token { kByteO, kNewline, kSpace, kOak, kSpacedOak, kOa, kO, kA, kK, kEnd, kThink };

// As SentencePiece's, its tokenizer puts a space before any text.
const Vocabulary kPieces = {{"o", "\n", " ", "oak", " oak", "oa", "o", "a", "k", "</s>", "<think>"},
                            {kEnd},
                            [](std::string_view text) {
                              return text == "oak"    ? Ids{kSpacedOak}
                                     : text == " oak" ? Ids{kSpace, kSpacedOak}
                                                      : Ids{kSpace};
                            }};

Options Read(std::string_view json) { return ReadOptions(json, Dialect::kKbt, &kPieces).value(); }

TEST(Words, ABanCoversBothFormsAndEachTwin) {
  for (const char* word : {"oak", " oak"}) {
    EXPECT_THAT(Read(absl::StrCat(R"({"banned_sequences": [")", word, "\"]}")).banned_sequences,
                UnorderedElementsAre(Ids{kOak}, Ids{kSpacedOak}));
  }
  EXPECT_THAT(Read(R"({"banned_sequences": ["\n", [7]]})").banned_sequences,
              ElementsAre(Ids{kNewline}, Ids{7}));
  EXPECT_THAT(Read(R"({"banned_sequences": ["ko"]})").banned_sequences,
              ::testing::IsSupersetOf({Ids{kK, kO}, Ids{kK, kByteO}}));
}

TEST(Words, AnyOtherOptionTakesOnlyWhatWasNamed) {
  EXPECT_EQ(Read(R"({"logit_bias": {" oak": 2, "8": 1}})").logit_bias,
            (std::vector<TokenBias>{{kSpacedOak, 2}, {kK, 1}}));
  const Options o =
      Read(R"({"reasoning_budget": 1, "reasoning_start": "<think>oak", "min_length": 1,
      "reasoning_end": "koa", "sequence_bias": [["oak oak", 1]], "allowed_token_ids": ["o", 3]})");
  EXPECT_THAT(o.reasoning_start, ElementsAre(kThink, kOak));
  EXPECT_THAT(o.reasoning_end, ElementsAre(kK, kOa));
  EXPECT_THAT(o.sequence_bias[0].ids, ElementsAre(kOak, kSpacedOak));
  EXPECT_EQ(o.allowed_token_ids, (Ids{kByteO, kO, 3}));
  EXPECT_THAT(o.eos_token_ids, ElementsAre(kEnd));
}

TEST(Words, MayStandInTheDefaultsAndInARequest) {
  const char* own = R"({"banned_sequences": ["oak"], "min_new_tokens": 2})";
  const auto read = [](std::string_view overrides, const Vocabulary* vocabulary) {
    return ReadRequest(R"({"kbt": {"logit_bias": {"1": 9}}})", Dialect::kOpenAi, vocabulary,
                       absl::StrCat(R"({"kbt_overrides": )", overrides, "}"));
  };
  const Row row(kPieces.texts.size());
  const auto kept = [&](const Options& o) { return Make(o).Probabilities(row)->ids; };
  const Ids ids = kept(read(own, &kPieces).value().options);
  EXPECT_THAT(ids, ElementsAre(kNewline, kByteO, kSpace, kOa, kO, kA, kK, kThink));
  EXPECT_EQ(kept(read(ResolveText(own, kPieces).value(), nullptr).value().options), ids);
  EXPECT_THAT(read(own, nullptr), IsRefused("banned_sequences: text needs"));
  EXPECT_THAT(
      ReadOptions(R"({"kbt": {"eos_token_ids": ["a"]}})", Dialect::kVllm, &kPieces)->eos_token_ids,
      ElementsAre(kA));
}

TEST(Words, RefusalsNameTheText) {
  const auto read = [](std::string_view json) {
    return ReadOptions(json, Dialect::kKbt, &kPieces);
  };
  EXPECT_THAT(read(R"({"banned_sequences": ["elm"]})"), IsRefused("\"elm\" has no tokens"));
  EXPECT_THAT(read(R"({"banned_sequences": [""]})"), IsRefused("has no tokens"));
  EXPECT_THAT(read(R"({"eos_token_ids": ["ka"]})"), IsRefused("2 tokens, not one"));
  for (const char* ban : {"\"-inf\"", "-1e9", "-100"}) {
    EXPECT_THAT(read(absl::StrCat(R"({"logit_bias": {"ka": )", ban, "}}")),
                IsRefused("use banned_sequences"));
  }
  EXPECT_THAT(read(R"({"logit_bias": {" 7": 1}})"), IsRefused("\" 7\" has no tokens"));
  EXPECT_EQ(read(R"({"logit_bias": {"kkk": 2}})").value(),
            read(absl::StrCat(R"({"logit_bias": {")", kK, R"(": 2}})")).value());
  EXPECT_THAT(read(absl::StrCat(R"({"reasoning_end": ")", std::string(1025, 'o'), "\"}")),
              IsRefused("at most 1024 bytes"));
}

TEST(Requests, SamplingKeysInAnUnknownObjectAreRefusedAndDataIsNot) {
  EXPECT_THAT(ReadOptions(R"({"search": {"do_sample": true, "top_k": 1}})", Dialect::kTransformers),
              IsRefused("\"search\" has top_k"));
  EXPECT_THAT(ReadOptions(R"({"a": {"b": {"temperature": 0.5}}})", Dialect::kOpenAi),
              IsRefused("\"a\" has temperature"));
  EXPECT_THAT(ReadOptions(R"({"metadata": {"temperature": 21}, "tools": [{"top_k": 3}], "user": 1,
      "format": {"properties": {"temperature": {"maximum": 50}}}})",
                          Dialect::kOpenAi),
              IsOk());
}

TEST(Requests, ABiasThatOverflowsAFloatActsAsInLlamaCpp) {
  const Options o =
      ReadOptions(R"({"logit_bias": [[1, 1e39], [2, -1e39]]})", Dialect::kLlamaCpp).value();
  EXPECT_EQ(o.logit_bias, (std::vector<TokenBias>{{1, 1e38}, {2, -kInf}}));
}

}  // namespace
}  // namespace kbt::testing
