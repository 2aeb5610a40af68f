// kbt explain, fit, predict and calibrate, run as a user runs them.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "tests/support/shell.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using nlohmann::json;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

std::vector<json> Objects(std::string_view command) {
  std::vector<json> objects;
  for (const std::string_view line : absl::StrSplit(Output(command), '\n', absl::SkipEmpty()))
    objects.push_back(json::parse(line));
  return objects;
}

json Object(std::string_view command) { return Objects(command).at(0); }

TEST(Explain, SpeaksOfATailOnlyWhereThereIsOne) {
  for (const char* logits : {"5,4.9,0", "20,0", "3,1,0.2"})
    EXPECT_THAT(Output(absl::StrCat("kbt explain --logits ", logits)), Not(HasSubstr("tail")));
  EXPECT_THAT(Output("kbt explain tests/data/gpt2/logits.npy --row 4"),
              HasSubstr("tail takes over"));
}

TEST(Explain, TakesEnergiesAndKelvin) {
  // Hydrogen's first two levels, in the Sun's photosphere and in a hot star.
  const json atom =
      Object("kbt explain --json --energies -13.6,-3.4 --unit eV --kelvin 5800,30000");
  EXPECT_NEAR(atom["kelvin"], 5800, 1e-9);
  EXPECT_NEAR(atom["probabilities"][1], 1.3708e-9, 1e-12);
  EXPECT_NEAR(atom["states"][1]["probabilities"][1], 0.018973, 1e-5);
  const json far = Object("kbt explain --json --energies 0,1,9000 --unit eV --kelvin 298,1e12");
  EXPECT_NEAR(far["states"][1]["probabilities"][2], 1 / 3.0, 1e-4);
  for (const auto& [flags, cause] :
       {std::pair("--energies 0,1 --unit eV", "--kelvin"),
        {"--energies 0,1 --kelvin 1", "--unit"},
        {"--logits 0,1 --kelvin 1", "need --energies"},
        {"--energies 0,1 --unit J --kelvin 1 --temperature 2", "--temperature does not go"}})
    EXPECT_THAT(Shell(absl::StrCat("kbt explain ", flags, " 2>&1")).out, HasSubstr(cause));
}

TEST(Explain, TakesAGapOfThousandsForAnEnergy) {
  for (const char* flags : {"", " --temperature 2479"}) {
    const json row = Object(absl::StrCat("kbt explain --json --logits 0,-6000", flags));
    EXPECT_EQ(row["tokens"][1]["energy"], 6000);
    EXPECT_NEAR(row["melting_point"], 2500.7, 0.1);
  }
  EXPECT_GT(Object("kbt explain --json --logits 0,-3000,-6000 --temperature 2479")["melting_point"],
            1500);
}

TEST(Detect, ReadsAServersTokensAndSaysIfTheyAreTooFew) {
  for (const char* reply :
       {R"({"tokens": [1, 2, 3]})", R"({"tokens": [{"id": 1, "piece": "a"}]})"}) {
    EXPECT_THAT(Output(absl::StrCat("echo '", reply, "' | kbt detect - --watermark-key k")),
                ::testing::StartsWith("too short to tell"));
  }
  ExpectRefusal("echo '{\"error\": 1}' | kbt detect - --watermark-key k", "no list named");
}

std::string FitCommand(std::string_view table) {
  return absl::StrCat("kbt fit --json ", TempFile("table", table));
}

TEST(Explain, GivesTheChoicesBeforeAndAfterTheCutAtEachTemperature) {
  const json row = Object("kbt explain --json --logits 2,2,0,0 --min-p 0.2 --temperatures 0,1000");
  EXPECT_NEAR(row["choices_after_cut"], 2, 1e-9);
  EXPECT_NEAR(row["entropy_before_cut"], 1.058481, 1e-6);
  EXPECT_EQ(row["states"][0]["choices_after_cut"], 1);
  EXPECT_NEAR(row["states"][1]["choices_after_cut"], 4, 1e-4);
  EXPECT_EQ(row["states"][1]["cuts"].back()["tokens_after"], 4);
  const json hot = Object("kbt explain --json --logits 0,-3000,-6000,-9000 --temperatures 10000");
  EXPECT_NEAR(hot["states"][0]["probabilities"][0], 0.3709, 1e-4);
  EXPECT_EQ(hot["states"][0]["kept"], 4);
  EXPECT_EQ(Object("kbt explain --json --logits 0,-6000 --target-entropy 0.5")["live_tokens"], 1);
  EXPECT_THAT(Output("printf '1 0\\n2 0\\n' | kbt explain - --temperatures 0.1,9"),
              ::testing::ContainsRegex("past melting point +0 of 2 +2 of 2"));
  const json xtc = Object("kbt explain --json --logits 1,0.9,0.8,-9 --xtc-probability 1 --seed 1");
  EXPECT_EQ(xtc["first_kept_rank"], 3);
}

TEST(Explain, WithTokensFollowsTheTextsHistory) {
  const json text = Object(
      "yes '0 0 -20' | head -6 | kbt explain - --json --tokens 0,0,0,0,0,2 "
      "--presence-penalty 5")["settings"][0];
  EXPECT_NEAR(text["repetition"], 1.0 / 6, 1e-12);
  EXPECT_NEAR(text["from_tail"], 1.0 / 6, 1e-12);
  EXPECT_NEAR(text["choices"], std::exp((std::log(2) + 5 * 0.040180) / 6), 1e-5);
}

TEST(Calibrate, ASavedFitIsAppliedAndJudgedOnOtherLabels) {
  TempFile("rows", "0 4\n0 4\n0 4\n0 4\n0 -4\n0 -4\n0 -4\n0 -4\n");
  TempFile("labels", "spam spam spam ham ham ham ham spam");
  TempFile("new", "0 4\n0 4\n");
  TempFile("hams", "ham\nham\n");
  for (const std::string method : {"", " --platt"}) {
    const json fit =
        Object("kbt calibrate $TMP/rows --labels $TMP/labels --json --save $TMP/fit" + method);
    EXPECT_NEAR(fit["base_rate_loss"], std::log(2), 1e-12);
    EXPECT_THAT(fit["verdict"].get<std::string>(), HasSubstr("NOT clearly better"));
    const json applied = Object("kbt calibrate $TMP/new --load $TMP/fit --json");
    EXPECT_NEAR(method.empty() ? applied["probabilities"][1] : applied["probability"], 0.75, 1e-4);
    const json judged = Object("kbt calibrate $TMP/new --load $TMP/fit --labels $TMP/hams --json");
    EXPECT_NEAR(judged["loss_after"], std::log(4), 1e-3);
  }
  TempFile("eggs", "ham\neggs\n");
  EXPECT_THAT(Shell("kbt calibrate $TMP/new --load $TMP/fit --labels $TMP/eggs 2>&1").out,
              HasSubstr("but the fit's classes are"));
}

TEST(Fit, ChoosesOrLeavesOutColumns) {
  const json whole = Object(FitCommand("x,y\n1,0\n2,1\n3,0\n4,1\n"));
  const std::string wide = FitCommand("id,x,z,y\na,1,5,0\nb,2,5,1\nc,3,6,0\nd,4,9,1\n");
  EXPECT_EQ(Object(wide + " --ignore id,3"), whole);
  EXPECT_EQ(Object(wide + " --columns x --save $TMP/model"), whole);
  EXPECT_EQ(Object("echo 6,7,8 | kbt predict $TMP/model - --columns 2 --json")["features"],
            json({7}));
  EXPECT_THAT(Shell(wide + " --columns x,y 2>&1").out, HasSubstr("which is the label"));
}

TEST(Explain, JsonHasTheEnsembleAndTheCuts) {
  const json row =
      Object("kbt explain --json --logits 3,1,0.2 --temperature 1.7 --top-k 2 --temperatures 0,1");
  const std::vector<double> quantities = {row["log_z"],         row["free_energy"],
                                          row["mean_energy"],   row["entropy"],
                                          row["heat_capacity"], row["melting_point"]};
  EXPECT_THAT(quantities,
              AreNear({2.170825, -3.690402, -2.229801, 0.859177, 0.427212, 0.892028}, 1e-6));
  EXPECT_EQ(row["cuts"][1]["stage"], "top_k");
  EXPECT_NEAR(row["cuts"][1]["mass"], 0.128326, 1e-6);
  EXPECT_EQ(row["states"][0]["probabilities"], json({1, 0, 0}));
  EXPECT_NEAR(row["states"][1]["entropy"], 0.547737, 1e-6);
}

TEST(Explain, FollowsEditsAndAChosenTemperature) {
  const json row = Object(
      "kbt explain --json --logits 3,1,0.2,9,nan --vocab-size 4 --logit-bias 3=-inf "
      "--target-entropy 1");
  EXPECT_EQ(row["live_tokens"], 3);
  EXPECT_NEAR(row["temperature"], 2.719353, 1e-6);
  EXPECT_EQ(Objects("kbt explain --json tests/data/gpt2/logits.npy").size(), 8);
  EXPECT_THAT(Output("kbt explain --logits 4 --temperature 0"), HasSubstr("all equal"));
}

TEST(Explain, TokenTextStaysText) {
  TempFile("vocab.json", R"({"model": {"vocab": {"\u001b[2J": 0, "</script>": 1}}})");
  EXPECT_THAT(Output("kbt explain --logits 2,1 --vocab $TMP/vocab.json"),
              AllOf(HasSubstr("\\x1b[2J"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(
      Output(absl::StrCat("kbt fit --l2 1 ", TempFile("table", "\x1b[2Jx,y\n1,\x1b[Ha\n2,b\n"))),
      Not(HasSubstr("\x1b")));
}

TEST(Fit, TwoClustersAreSeparatedAndClassified) {
  const json fit = Object("kbt fit tests/data/two_clusters.csv --json | tee $TMP/model.json");
  EXPECT_EQ(fit["separated"], true);
  EXPECT_EQ(fit["converged"], false);
  EXPECT_EQ(fit["accuracy"], 1);
  const std::vector<json> rows =
      Objects("kbt predict $TMP/model.json tests/data/two_clusters.csv --json");
  const std::vector<json> labels = Objects("tail -n +2 tests/data/two_clusters.csv | cut -d, -f3");
  ASSERT_EQ(rows.size(), 20);
  for (size_t i = 0; i < rows.size(); ++i) {
    EXPECT_EQ(rows[i]["label"], labels[i]);
    EXPECT_NEAR(rows[i]["probability"], labels[i], 1e-4);
  }
}

TEST(Fit, TwoClustersWithL2) {
  const json fit = Object("kbt fit tests/data/two_clusters.csv --json --l2 1");
  EXPECT_EQ(fit["converged"], true);
  EXPECT_THAT(fit["weights"].get<std::vector<double>>(), AreNear({0.139030, -0.378716}, 1e-6));
  EXPECT_NEAR(fit["bias"], 13.8929, 1e-4);
  for (const char* l2 : {"0.02", "0.01", "1e-5", "1e-10", "1e6"}) {
    EXPECT_EQ(
        Object(absl::StrCat("kbt fit tests/data/two_clusters.csv --json --l2 ", l2))["converged"],
        true)
        << l2;
  }
}

TEST(Fit, EveryUsualFormGivesTheCleanResult) {
  const json clean = Object(FitCommand("0.5,0\n1,1\n2,0\n3,1\n"));
  ASSERT_GT(clean["weights"][0], 0);
  const char* const forms[] = {
      "x,label\n0.5,0\n1,1\n2,0\n3,1",
      "\uFEFFdose;ok\r\n0,5;-1\r\n\r\n1;+1\r\n2;-1\r\n3;1\r\n;\r\n",
      "Trial of 2024\n\nx\ty\n0.5\tFALSE\n1\ttrue\n2\tFalse\n3\tTrue\n",
      "Results, second run, final\nx,y\n0.5,no\n1,YES\n2,No\n3,yes\n",
      "Results,\nx,y\n0.5,0.0\n1,1.0\n2,0\n3,1\n",
      "  0.5  cat\n  1    dog\n  2    Cat\n  3    dog\n",
      ("\"dose, in mg\",\"kind\"\n\"0.5\",\"a, b\"\n\"1\",\"c \"\"d\"\"\"\n"
       "\"2\",\"a, b\"\n\"3\",\"c \"\"d\"\"\"\n"),
      ",x,y\n0,0.5,0\n1,1,1\n2,2,0\n3,3,1\n",
      "Title\n,x,y\n0,0.5,0\n1,1,1\n2,2,0\n3,3,1\n",
      "PM2.5,spam\n0.5,ham\n1,spam\n2,ham\n3,spam\n",
      "0.5,incorrect\n1,correct\n2,incorrect\n3,correct\n",
      ",x,y,\n,0.5,0,\n,1,1,\n,2,0,\n,3,1,\n",
  };
  for (const char* form : forms) {
    const json fit = Object(FitCommand(form));
    EXPECT_EQ(fit["weights"], clean["weights"]) << form;
    EXPECT_EQ(fit["rows"], 4) << form;
  }
  EXPECT_EQ(Object(FitCommand("0.5,b\n1,a\n2,b\n3,a\n") + " --positive A")["weights"],
            clean["weights"]);
  for (const char* column : {"Y", "1"}) {
    EXPECT_EQ(Object(FitCommand("y,x\n0,0.5\n1,1\n0,2\n1,3\n") + " --label " + column)["weights"],
              clean["weights"]);
  }
}

TEST(Fit, NoRowIsDroppedInSilence) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"x,y\n1,0\n,1\n", "line 3, column \"x\" is empty"},
      {"x,y\n1,0\n2,\n3,1\n", "line 3: the label is empty"},
      {"x,y\n1,a\n2,a\n", "lines 2 to 3 have only one class"},
      {"1,a\n2,b\n3,c\n", "line 3: \"c\" is a third class"},
      {"1,2,0\n3,1\n4,5,1\n6,7,0\n", "line 2 has 2 cells"},
      {"x,z,y\nNA,1\n4,5,1\n6,7,0\n", "line 2 has 2 cells"},
      {"x,y\nNA,no\n1,yes\n2,no\n", "line 2, column \"x\": \"NA\" is not a number"},
      {"NA,NA\n1,yes\n2,no\n", "line 1, column 1: \"NA\" is not a number"},
      {"x,y\n1,no\n2,NA\n", "line 3: the label is empty"},
      {"x;y\n1.200;0\n950;1\n", "decimals or thousands"},
      {"x;y\n1,200;0\n950;1\n", "decimals or thousands"},
      {"x,y,z\n# 5,5,1\n1,2,0\n", "line 2"},
      {",no\n1,yes\n2,no\n", "line 1, column 1 is empty"},
      {"x,y\n1,0\nnan,1\n", "line 3, column \"x\": \"nan\" is not finite"},
      {"x,y\n1,0\n2,1\ntotal,1\n", "line 4"},
      {"1\n2\n", "features and a label"},
  };
  for (const auto& [table, words] : cases) ExpectRefusal(FitCommand(table), words);
}

TEST(Fit, AFailedWriteIsAnError) {
  ExpectRefusal("kbt fit tests/data/two_clusters.csv --save /dev/full", "No space left");
  ExpectRefusal("kbt fit tests/data/two_clusters.csv --html $TMP/no/such/page.html",
                "cannot write");
}

TEST(Predict, FindsItsColumnsAndRescalesByTemperature) {
  TempFile(
      "m.json",
      R"({"format": "kbt.logistic", "version": 1, "weights": [2, -1], "bias": 1, "features": ["a", "b"], "classes": ["no", "yes"]})");
  const auto predict = [](std::string_view table) {
    return absl::StrCat("kbt predict --json $TMP/m.json ", TempFile("table", table));
  };
  for (const char* table : {"3,4\n", "3,4,No\n", "id,B,a\nfirst,4,3\n"})
    EXPECT_EQ(Object(predict(table))["log_odds"], 3) << table;
  const json warm = Object(predict("3,4\n") + " --temperature 2");
  EXPECT_EQ(warm["log_odds"], 1.5);
  EXPECT_EQ(warm["class"], "yes");
  ExpectRefusal(predict("3,4,5\n"), "takes 2 features");
  ExpectRefusal(predict(",4,1\n"), "column 1 is empty");
  ExpectRefusal(predict("yes,3,4\n"), "takes 2 features");
  ExpectRefusal(predict("a,c\n3,4\n"), "no column named \"b\"");
  ExpectRefusal(predict("3,4\n") + " --temperature 0", "temperature");
}

TEST(Calibrate, TokensAndLogOdds) {
  const auto calibrate = [](std::string_view rows, std::string_view labels) {
    return absl::StrCat("kbt calibrate --json ", TempFile("rows", rows), " --labels ",
                        TempFile("labels", labels));
  };
  const char* four = "2 0\n2 0\n2 0\n2 0\n";
  for (const char* labels :
       {"0\n0\n0\n1\n", "token\n0\n0\n0\n1\n", "[0, 0, 0, 1]", "no,no,no,yes",
        "['no', 'no', 'no', 'yes']", "true label\nnot spam\nnot spam\nnot spam\nspam\n"}) {
    EXPECT_NEAR(Object(calibrate(four, labels))["temperature"], 1.8205, 1e-4);
  }
  ExpectRefusal(calibrate(four, "0 0 0 0"), "no finite positive temperature");
  ExpectRefusal(calibrate(four, "0 1"), "4 rows but 2 labels");

  const char* answers = "answer\nno\nno\nyes\nno\nyes\nyes\n";
  const double slope = std::log(2) / 3;
  EXPECT_NEAR(Object(calibrate("-3\n-3\n-3\n3\n3\n3\n", answers) + " --platt")["slope"], slope,
              1e-6);
  EXPECT_NEAR(Object(calibrate("3 0\n3 0\n3 0\n0 3\n0 3\n0 3\n", answers) + " --platt")["slope"],
              slope, 1e-6);
  EXPECT_NEAR(Object(calibrate("0 9 3\n0 9 3\n0 9 3\n3 9 0\n3 9 0\n3 9 0\n", answers) +
                     " --yes 0 --no 2")["slope"],
              slope, 1e-6);
}

}  // namespace
}  // namespace kbt::testing
