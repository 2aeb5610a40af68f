// The kbt command, run as a user runs it. docs_test runs the examples in the manual.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "sampler/version.h"
#include "tests/support/rows.h"
#include "tests/support/shell.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using nlohmann::json;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Command, ProbsGivesTheTableOfThreeTemperatures) {
  EXPECT_THAT(Output("kbt probs --logits 3,1,0.2 --temperature 0.3"),
              AllOf(HasSubstr("99.86"), HasSubstr("0.13"), HasSubstr("0.01")));
  EXPECT_THAT(Output("kbt probs --logits 3,1,0.2"),
              AllOf(HasSubstr("83.60"), HasSubstr("11.31"), HasSubstr("5.08")));
  EXPECT_THAT(Output("kbt probs --logits 3,1,0.2 --temperature 1.7"),
              AllOf(HasSubstr("66.62"), HasSubstr("20.54"), HasSubstr("12.83")));
}

TEST(Command, NeverPrintsAKey) {
  for (const char* command :
       {"options --watermark-key hunter2", "sample --logits 1 --watermark_key=hunter2",
        "detect - --watermark_key hunter2", "--watermark-key hunter2 options",
        "fit --watermark-key=hunter2", "options --options watermark_key=hunter2",
        R"(options --options '{"kbt": "{\"watermark_key\": \"hunter2\"}"}')",
        "explain --logits 1,2 --tokens 1 --json --watermark-key hunter2"}) {
    const std::string said = Shell(std::string("kbt ") + command + " 2>&1 </dev/null").out;
    EXPECT_THAT(said, AllOf(Not(HasSubstr("hunter2")), Not(""))) << command;
  }
  const std::string draw = "kbt sample --logits 0,0,0,0 --draws 20 --seed 1 ";
  Output("kbt options --watermark-key hunter2 > $TMP/stored.json");
  ExpectRefusal(draw + "--options $TMP/stored.json", "give it again");
  EXPECT_EQ(Output(draw + "--options $TMP/stored.json --watermark-key hunter2"),
            Output(draw + "--watermark-key hunter2"));
}

TEST(Command, DetectGivesAVerdictAndAPlace) {
  const std::string draw = "kbt sample --logits 0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0 --seed 1 --draws ";
  Output(draw + "300 > $TMP/prompt");
  Output(draw + "80 --prompt $TMP/prompt --watermark-key k > $TMP/answer");
  const std::string detect = "cat $TMP/prompt $TMP/answer | kbt detect - --watermark-key k ";
  EXPECT_THAT(Output(detect),
              AllOf(::testing::StartsWith("marked, in tokens "), HasSubstr(" of 380")));
  EXPECT_NEAR(json::parse(Output(detect + "--json"))["begin"].get<double>(), 300, 8);
  EXPECT_THAT(Output(detect + "--leave-out $TMP/answer"), ::testing::StartsWith("no mark found"));

  const std::string servers = R"('{"watermark_key": "k", "banned_sequences": ["delve"]}')";
  EXPECT_EQ(Output("cat $TMP/prompt $TMP/answer | kbt detect - --options " + servers),
            Output(detect));
}

TEST(Command, NoOutputReplacesAnInput) {
  const std::string scores = "2\n-1\n1\n0.5\n";
  TempFile("s.txt", scores);
  TempFile("l.txt", "1\n0\n0\n1\n");
  for (const char* target : {"s.txt", "./l.txt", "$TMP/link"}) {
    ExpectRefusal(
        std::string("cd $TMP && ln -sf s.txt link && kbt calibrate s.txt --labels l.txt --save ") +
            target,
        "would replace");
  }
  ExpectRefusal("cd $TMP && kbt explain s.txt --html s.txt", "would replace");
  ExpectRefusal("kbt fit tests/data/two_clusters.csv --save $TMP/x --html $TMP/x", "would replace");
  EXPECT_EQ(Output("cat $TMP/s.txt"), scores);
}

TEST(Command, ATokenIsNoFormulaAndIdsAreNoMask) {
  TempFile("vocab.json", R"({"=1+1": 0, "b": 1})");
  EXPECT_EQ(Output("kbt sample --logits 99,0 --vocab $TMP/vocab.json"), "0\t\"'=1+1\"\n");
  const std::string sample = "kbt sample tests/data/gpt2/logits.npy --mask ";
  ExpectRefusal(sample + "10539,5230", "looks like token ids");
  EXPECT_THAT(Output(sample + "0x4"), ::testing::StartsWith("2\n2\n"));
}

TEST(Command, ABudgetFinishesACharacterOfItsVocabulary) {
  // In this spelling, the first two tokens are E2 82 and AC.
  TempFile("bytes.json",
           R"({"\u00e2\u0124": 0, "\u00ac": 1, "<think>": 2, "</think>": 3, "\u0120a": 4})");
  EXPECT_EQ(
      Output(
          "kbt sample --logits 0,99,0,0,0 --vocab $TMP/bytes.json --prompt 2 --output 0 --draws 2 "
          "--reasoning-budget 1 --reasoning-start 2 --reasoning-end 3 | cut -f1"),
      "1\n3\n");
}

TEST(Command, AHistoryMayBeInFiles) {
  TempFile("prompt.txt", "5\r\n17\r\n");
  TempFile("9", "[3, 4]");
  const auto drawn = [](const std::string& history) {
    return Output("cd $TMP && kbt sample --logits 0,0,0,0,0 --seed 1 --draws 20 " + history);
  };
  EXPECT_EQ(drawn("--prompt prompt.txt --output ./9"), drawn("--prompt 5,17 --output 3,4"));
  EXPECT_NE(drawn("--prompt 9"), drawn("--prompt ./9"));
  ExpectRefusal("kbt sample --logits 1 --prompt absent.txt", "takes token ids");
}

TEST(Command, SampleGivesTheLibrarysTokensOnEveryTarget) {
  Sampler sampler = Make({.top_p = 0.9, .seed = 7, .repetition_penalty = 1.1}, {5, 17});
  std::string wanted;
  for (const Row& row : RealRows()) wanted += absl::StrJoin(Draw(sampler, row, 3), "\n") + "\n";
  const std::string command =
      "kbt sample --top-p 0.9 --seed 7 --repetition-penalty 1.1 --prompt 5,17 --draws 3 ";
  EXPECT_EQ(Output("cat tests/data/gpt2/logits.npy | " + command + "-"), wanted);
  for (const std::string_view target : SimdTargets()) {
    EXPECT_EQ(Output(absl::StrCat(command, "tests/data/gpt2/logits.npy --simd ", target)), wanted);
  }
}

TEST(Command, PathsAreRelativeToWhereBazelRunWasTyped) {
  TempFile("here.txt", "0 9\n");
  EXPECT_EQ(Output("BUILD_WORKING_DIRECTORY=$TMP kbt sample here.txt --temperature 0"), "1\n");
}

TEST(Command, TakesNegativeValuesMasksShortListsAndSwitches) {
  const auto ids = [](const std::string& flags) {
    return json::parse(Output("kbt probs --json " + flags))["ids"].get<Ids>();
  };
  EXPECT_EQ(ids("--logits -1,0.5,-inf"), (Ids{1, 0}));
  EXPECT_EQ(ids("--logits -inf,0"), (Ids{1}));
  EXPECT_EQ(ids("--logits 3,2,1 --mask 0x5"), (Ids{0, 2}));
  EXPECT_EQ(ids("--logits 3,2,1 --mask -2"), (Ids{1, 2}));
  EXPECT_EQ(ids("--logits 1,2 --ids 70000,9"), (Ids{9, 70000}));
  EXPECT_EQ(ids("--logits 1,1,1 --top-k 1 --top-k-keeps-ties"), (Ids{0, 1, 2}));
  EXPECT_EQ(ids("--logits 1,1 --dialect vllm --top-k 1 --top-k-keeps-ties=false"), (Ids{0}));
  EXPECT_EQ(ids("--logits 1,1 --prompt 1 --output 0 --presence-penalty 1"), (Ids{1, 0}));
}

TEST(Command, FlagsOverrideAnOptionsFile) {
  EXPECT_EQ(Output("kbt options --top-k 3 --top-p 0.5 > $TMP/o.json; kbt options --options "
                   "$TMP/o.json --top-k 4"),
            "{\"top_k\":4,\"top_p\":0.5,\"version\":4}\n");
}

TEST(Command, FlagsBuildOnWhatADialectRead) {
  const auto options = [](const std::string& flags) {
    return json::parse(Output("kbt options " + flags));
  };
  EXPECT_EQ(
      options(R"(--dialect transformers --options '{"top_p": 0.9}' --temperature 0.7)")["top_p"],
      0.9);
  EXPECT_EQ(options(R"(--dialect transformers --options '{"eos_token_id": 2}' --min-new-tokens 5)")
                ["eos_token_ids"],
            json({2}));
  EXPECT_EQ(
      options(
          R"(--dialect vllm --options '{"min_tokens": 1, "stop_token_ids": [4]}' --eos-token-ids 2)")
          ["eos_token_ids"],
      json({4, 2}));
  EXPECT_EQ(
      options(
          R"(--dialect llama.cpp --options '{"ignore_eos": true}' --eos-token-ids 2)")["logit_bias"]
                                                                                      [0][1],
      "-inf");
}

TEST(Command, Logprobs) {
  const json step =
      json::parse(Output("kbt sample --logits 3,1,0.2 --top-k 1 --logprobs 2 --named-logprobs 2"));
  EXPECT_EQ(step["token"], 0);
  EXPECT_EQ(step["rank"], 1);
  EXPECT_NEAR(step["logprob"], std::log(0.8360188), 1e-7);
  EXPECT_EQ(step["top_logprobs"][1]["id"], 1);
  EXPECT_NEAR(step["named_logprobs"][0]["logprob"], std::log(0.05083836), 1e-7);
}

TEST(Command, TellsASeedThatRepeatsTheRun) {
  const std::string command = "kbt sample --logits 0,0,0,0 --draws 40";
  const Outcome first = Shell(command);
  EXPECT_EQ(Output(command + " " + first.err.substr(first.err.find("--seed"))), first.out);
}

TEST(Command, TokenTextStaysText) {
  TempFile("vocab.json", R"({"model": {"vocab": {"\u001b[2J": 0, "a\nb\u202e": 1}}})");
  EXPECT_THAT(
      Output("kbt probs --logits 1,1 --vocab $TMP/vocab.json"),
      AllOf(HasSubstr(R"("\x1b[2J")"), HasSubstr(R"("a\nb\xe2\x80\xae")"), Not(HasSubstr("\x1b"))));
}

TEST(Command, HelpAndVersion) {
  EXPECT_THAT(Output("kbt --help"), AllOf(HasSubstr("probs"), HasSubstr("Examples:")));
  EXPECT_THAT(Output("kbt sample --help"), AllOf(HasSubstr("--dry-base"), HasSubstr("Examples:")));
  EXPECT_THAT(Output("kbt --version"), AllOf(HasSubstr(kVersion), HasSubstr(SimdTarget())));
}

TEST(Command, ARefusalIsOneLineThatNamesTheCause) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"printf '1 2\\n3 nan\\n' | kbt sample -", "row 1: bad_logit: token 1 is NaN"},
      {"kbt sample --logits -inf,-inf", "row 0: no_candidate"},
      {"kbt sample --logits ''", "no rows"},
      {"kbt sample --logits 1 --temperature nan", "temperature must be"},
      {"kbt sample --logits 1 --top-k -1", "top_k must be"},
      {"kbt sample --logits 1 --draws -1", "--draws"},
      {"kbt sample --logits 1 --prompt 1.5", "not a token id"},
      {"kbt sample --logits 1 --prompt 'Write a poem'", "takes token ids"},
      {"echo 'Once upon a time' | kbt detect - --watermark-key k", "the token ids: -: "},
      {"kbt sample --logits 1 --topk 4", "--topk"},
      {"kbt sample --logits 1 --top-k 4 --top-k 5", "--top-k"},
      {"kbt sample --logits 1 --simd mmx", "mmx"},
      {"kbt sample --logits 1 --scale loud", "--scale"},
      {"kbt sample --logits 1 --mask 5x", "--mask"},
      {"kbt sample --logits 1 --options '{\"num_beams\": 4}' --dialect transformers", "num_beams"},
      {"kbt sample --logits 1 2", "not both"},
      {"kbt sample \"$(printf 'no\\nfile')\"", "cannot open no\\nfile"},
      {"kbt sample tests", "Is a directory"},
      {"head -c 300000 tests/data/gpt2/logits.npy | kbt sample -", "truncated in row 1"},
      {"kbt sample --logits 1 --seed 1 > /dev/full", "No space left"},
      {"kbt sample", "ROWS"},
      {"seq 3 | kbt sample -", "one column"},
      {"kbt sample --logits 1,2 --prompt \"$(printf 'l0\\n1')\"", "--prompt"},
      {"kbt", "name a command"},
      {"kbt smaple", "smaple"},
  };
  for (const auto& [command, words] : cases) ExpectRefusal(command, words);
}

}  // namespace
}  // namespace kbt::testing
