// The published vectors, which pin the tokens of a seed.

#include <fstream>

#include "nlohmann/json.hpp"
#include "sampler/dialects.h"
#include "sampler/internal/edit/history.h"
#include "sampler/internal/rules/noise.h"
#include "tests/reference/reference.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using nlohmann::json;

std::vector<json> VectorsWith(const char* key) {
  std::vector<json> vectors;
  std::ifstream file("tests/data/vectors.jsonl");
  for (std::string line; std::getline(file, line);) {
    if (json vector = json::parse(line); vector.contains(key)) vectors.push_back(std::move(vector));
  }
  return vectors;
}

Row RowOf(const json& vector) {
  Row row;
  for (const json& z : vector["logits"])
    row.push_back(z.is_string() ? std::stof(z.get<std::string>()) : z.get<float>());
  return row;
}

Options OptionsOf(const json& vector) { return ReadOptions(vector["options"].dump()).value(); }

TEST(Vectors, Noise) {
  const std::vector<json> vectors = VectorsWith("clocks");
  ASSERT_EQ(vectors.size(), 3);
  for (const json& v : vectors) {
    const internal::Noise noise(v["seed"], v["sequence"],
                                internal::History(v["history"].get<Ids>()).digest());
    EXPECT_EQ(noise.key(), v["key"].get<uint64_t>());
    for (size_t i = 0; i < v["ids"].size(); ++i)
      EXPECT_DOUBLE_EQ(noise.Variate(v["ids"][i]), v["clocks"][i]);
  }
}

TEST(Vectors, Tokens) {
  const std::vector<json> vectors = VectorsWith("tokens");
  ASSERT_EQ(vectors.size(), 25);
  for (const json& v : vectors) {
    SCOPED_TRACE(v["name"].get<std::string>());
    const Row row = RowOf(v);
    const auto expect_kept = [&](const Distribution& kept) {
      EXPECT_EQ(kept.ids, v["ids"].get<Ids>());
      EXPECT_THAT(kept.probabilities, AreNear(v["probabilities"], 1e-9));
    };
    internal::Reference reference(OptionsOf(v), v["prompt"]);
    expect_kept(internal::Reference(reference).Sample(row).value().kept);
    for (const Token token : v["tokens"]) EXPECT_EQ(reference.Sample(row).value().token, token);
    OnEveryTarget([&] {
      Sampler sampler = Make(OptionsOf(v), v["prompt"]);
      expect_kept(sampler.Probabilities(row).value());
      EXPECT_EQ(Draw(sampler, row, 24), v["tokens"].get<Ids>());
    });
  }
}

TEST(Vectors, Errors) {
  const std::vector<json> vectors = VectorsWith("error");
  ASSERT_EQ(vectors.size(), 3);
  for (const json& v : vectors) {
    const std::string name = v["error"];
    const auto fails = Fails(name == "bad_logit" ? kBadLogit : kNoCandidate, name);
    EXPECT_THAT(internal::Reference(OptionsOf(v)).Sample(RowOf(v)).status(), fails);
    OnEveryTarget([&] { EXPECT_THAT(Make(OptionsOf(v)).Sample(RowOf(v)), fails); });
  }
}

}  // namespace
}  // namespace kbt::testing
