// The command's readers: .npy files, text as people save it, and vocabularies.

#include <cstring>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "sampler/dialects.h"
#include "tests/support/shell.h"
#include "tests/support/testing.h"
#include "tools/cli/io/rows.h"

namespace kbt::testing {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using Rows = std::vector<Row>;

absl::StatusOr<Rows> Read(std::string_view contents) {
  absl::StatusOr<io::Rows> rows = io::Rows::FromFile(TempFile("rows", contents));
  return rows.ok() ? rows->ReadAll() : rows.status();
}

template <class T>
std::string Bytes(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string Npy(std::string_view type, std::string_view shape, std::string_view data,
                std::string_view fortran = "False") {
  const std::string header = absl::StrCat("{'descr': '", type, "', 'fortran_order': ", fortran,
                                          ", 'shape': ", shape, ", }\n");
  return absl::StrCat("\x93NUMPY\1\0"s, std::string{static_cast<char>(header.size()), 0}, header,
                      data);
}

const Rows kTwoRows = {{3, -1, 0.25f}, {-kInf, 2, 1000.5f}};

TEST(Npy, ReadsEachTypeAndShape) {
  const std::string floats = Bytes<float>({3, -1, 0.25, -kInf, 2, 1000.5});
  EXPECT_EQ(Read(Npy("<f4", "(2, 3)", floats)).value(), kTwoRows);
  EXPECT_EQ(Read(Npy("<f4", "(1, 2, 3)", floats)).value(), kTwoRows);
  EXPECT_EQ(Read(Npy("<f8", "(2, 3)", Bytes<double>({3, -1, 0.25, -kInf, 2, 1000.5}))).value(),
            kTwoRows);
  EXPECT_THAT(Read(Npy("<f2", "(2,)", Bytes<uint16_t>({0x4200, 0xBC00}))).value(),
              ElementsAre(Row{3, -1}));
  EXPECT_THAT(Read(Npy(">f4", "(1,)", "\x40\x40\0\0"s)).value(), ElementsAre(Row{3}));
}

TEST(Npy, NamesWhatIsWrong) {
  const std::string floats = Bytes<float>({1, 2, 3, 4});
  const std::pair<std::string, std::string_view> cases[] = {
      {Npy("<f4", "(2, 3)", floats), "truncated in row 1"},
      {Npy("<f4", "(4611686018427387904, 4)", floats), "truncated in row 1"},
      {Npy("<f4", "(3,)", floats), "more data follows"},
      {Npy("<f4", "(99999999999,)", floats), "the limit is 16777216"},
      {Npy("<c8", "(2,)", floats), "type is <c8"},
      {Npy("<U1", "(4,)", floats), "holds text"},
      {Npy("<f4", "(4294967296, 4294967296, 2)", floats), "malformed"},
      {Npy("<f4", "()", floats), "shape"},
      {Npy("<f4", "(-4,)", floats), "malformed"},
      {Npy("<f4", "(0,)", ""), "empty"},
      {Npy("<f4", "(2, 1)", floats, "True"), "more data follows"},
      {Npy("<f8", "(1, 2)", Bytes<double>({0, -1e300})), "row 0, token 1: -1e+300 is beyond"},
      {Npy("<f4", "(4,)", floats).substr(0, 30), "header is truncated"},
      {"\x93NUMPY\2\0\xFF\xFF\xFF\xFF"s, "header claims"},
  };
  for (const auto& [file, words] : cases) EXPECT_THAT(Read(file), IsRefused(words));
}

TEST(Text, EveryUsualFormGivesTheCleanResult) {
  const char* const forms[] = {
      "3,-1,0.25\n-inf,2,1000.5\n",
      "3, -1, .25\n-Infinity, +2, 1.0005e3",
      "\uFEFF3,-1,0.25\r\n\r\n-inf,2,1000.5\r\n,,\r\n",
      "3 -1   0.25\r  -inf 2 1000.5 \r",
      "3\t-1\t0,25\n-inf\t2\t1000,5\n",
      "sep=;\n3;-1;0,25;\n-inf;2;1000,5;\n",
      "\"3\",\"-1\",\"0,25\"\n\"-inf\",\"2\",\"1000,5\"\n",
      "Logits of run 7\n\nyes,no,maybe\n3,\u22121,0.25\n-inf,2,1000.5\n",
      "# saved on 2 May\n# a b c\n3 -1 0.25\n-inf 2 1000.5\n",
      ",a,b,c\n0,3,-1,0.25\n1,-inf,2,1000.5\n",
      ",0,1,2\n0,3,-1,0.25\n1,-inf,2,1000.5\n",
      "V1 V2 V3\n\"1\" 3 -1 0.25\n\"2\" -inf 2 1000.5\n",
      "\"a\nb\",\"c\"\"\n\n\",d\n3,-1,0.25\n-inf,2,1000.5\n",
      "[3, -1, 0.25]\n[-inf, 2, 1000.5]\n",
      "[[3, -1, 0.25], [-inf, 2, 1000.5,],]",
      "[np.float32(3.0), np.float32(-1.0), np.float64(0.25)]\n[-inf, 2, 1000.5]",
      "[[ 3.   -1.\n  0.25]\n [-inf  2. 1000.5]]",
      "tensor([[3., -1., 0.2500],\n        [-inf, 2., 1000.5]], grad_fn=<AddBackward0>)",
      "array([[3., -1., 0.25], [-inf, 2., 1000.5]], dtype=float32)",
  };
  for (const char* form : forms)
    EXPECT_EQ(Read(form).value_or(Rows()), kTwoRows) << form << "\n" << Read(form).status();
}

TEST(Text, NamesTheLineAndTheCause) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"", "no rows"},
      {"a,b\n", "no rows of numbers"},
      {"[]", "the row is empty"},
      {"1,2,3\n4,5\n", "line 2 has 2 cells, but line 1 has 3"},
      {"1,2\n3,4,5\n6,7,8\n", "line 2 has 3 cells, but line 1 has 2"},
      {"1,,3\n", "line 1, column 2 is empty"},
      {"1,,3\n4,5,6\n", "line 1, column 2 is empty"},
      {"x,2,3\n4,5,6\n", "line 1, column 1: \"x\" is not a number"},
      {"1,2\nend,here\n", "line 2"},
      {"1,2\n3,1e999\n", "\"1e999\" is not a number"},
      {"1,1e39\n", "column 2: 1e+39 is beyond"},
      {"1,234\t5\n", "decimals or thousands"},
      {"1.234;0,5\n", "use one decimal mark"},
      {"\"1,2\n", "line 1: a quote is not closed"},
      {"\"a\n1,2\n\"3\",4\n", "line 1: a quote is not closed"},
      {"\"a\nb\",c\n1,2\n3,x\n", "line 4"},
      {"[1, 2, ..., 9]", "shortened in print"},
      {"[1, 2", "brackets"},
      {"[[[1], [2]], [[3], [4]]]", "several matrices"},
      {",1,5\n,2,3\n", "line 1, column 1 is empty"},
      {"0,1,2\n3.0,1.0,0.2\n", "column numbers or a row"},
      {"[1, 2] 3", "\"3\" stands outside"},
      {"1\0,\0"s, "UTF-8"},
  };
  for (const auto& [text, words] : cases) EXPECT_THAT(Read(text), IsRefused(words)) << text;
}

TEST(Labels, ABlankCellAboveThemIsNoLabelAndOneAmongThemIsMissing) {
  const auto classes = [](const char* text, size_t rows) {
    const absl::StatusOr<io::Table> labels = io::Table::Parse(text, rows);
    return labels.ok() ? io::Classify(io::LabelsOf(*labels)) : labels.status();
  };
  EXPECT_THAT(classes("A report\n\"\"\nlabel\nno\nyes\nno\n", 3).value().labels,
              ElementsAre(0, 1, 0));
  EXPECT_THAT(classes("no\n\"\"\nyes\nno\n", 4).status(), IsRefused("line 2: the label is empty"));
  EXPECT_THAT(classes("no\n\"\"\nyes\nno\n", 3).status(), IsRefused("3 rows but 4 labels"));
  EXPECT_THAT(classes(",label\n0,no\n1,\n2,yes\n", 3).status(),
              IsRefused("line 3: the label is empty"));
}

TEST(Files, KeepTheirPermissionsWhenWrittenAgain) {
  namespace fs = std::filesystem;
  const std::string path = TempFile("private", "old");
  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  TempFile("private", "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(Vocabulary, FollowsTheDecoderThatAFileDeclares) {
  const auto texts = [](std::string_view decoder) {
    const char* model = R"({"model": {"vocab": {"Ċ": 0, "▁a": 1}}, "decoder": )";
    return ReadVocabulary(absl::StrCat(model, decoder, "}")).value().texts;
  };
  EXPECT_THAT(texts(R"({"type": "Sequence", "decoders": [{"type": "ByteLevel"}]})"),
              ElementsAre("\n", "▁a"));
  EXPECT_THAT(texts(R"({"type": "Metaspace"})"), ElementsAre("Ċ", " a"));
  EXPECT_THAT(texts(R"({"type": "WordPiece"})"), ElementsAre("Ċ", "▁a"));
}

TEST(Vocabulary, DecodesEachFamilyOfTokenizer) {
  EXPECT_THAT(ReadVocabulary(R"({"Ġcat": 0, "Ċ": 1, "Ã©": 3})").value().texts,
              ElementsAre(" cat", "\n", "", "é"));
  EXPECT_THAT(
      ReadVocabulary(
          R"({"model": {"vocab": [["▁é", -1], ["<0x0A>", -2]]}, "decoder": {"type": "ByteFallback"}, "added_tokens": [{"id": 2, "content": "</s>"}, {"id": 3, "content": "▁▁"}]})")
          .value()
          .texts,
      ElementsAre(" é", "\n", "</s>", "  "));
  EXPECT_THAT(ReadVocabulary(R"({"model": {"vocab": {"model": 0, "##é": 1}}})").value().texts,
              ElementsAre("model", "##é"));
  EXPECT_THAT(ReadVocabulary(R"({"▁a": 0})").status(), IsRefused("tokenizer.json"));
  EXPECT_THAT(ReadVocabulary(R"({"a": -1})").status(), IsRefused("text and id"));
  EXPECT_THAT(ReadVocabulary(R"({"a": 99999999999})").status(), IsRefused("text and id"));
  EXPECT_THAT(ReadVocabulary(R"({"model": {}})").status(), IsRefused("no vocabulary"));
}

}  // namespace
}  // namespace kbt::testing
