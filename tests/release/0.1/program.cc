// Touches each header of the C++ API, and opens what this release stored.

#include <algorithm>
#include <fstream>
#include <iostream>

#include "sampler/batch.h"
#include "sampler/boltzmann/ensemble.h"
#include "sampler/boltzmann/heat_bath.h"
#include "sampler/dialects.h"
#include "sampler/sampler.h"
#include "sampler/saved.h"
#include "sampler/shards.h"
#include "sampler/simd.h"
#include "sampler/softmax.h"
#include "sampler/two_token/calibration.h"
#include "sampler/two_token/logistic.h"
#include "sampler/two_token/yes_no.h"
#include "sampler/version.h"

namespace {

using Ids = std::vector<kbt::Token>;

int failures = 0;
#define EXPECT(condition) (void)((condition) || (++failures, std::cerr << #condition "\n"))

bool Near(double a, double b) { return std::abs(a - b) < 1e-5; }

std::string Stored(const std::string& name) {
  std::ifstream file("tests/release/0.1/" + name);
  return {std::istreambuf_iterator<char>(file), {}};
}

const std::vector<float> kRow = {3, 1, 0.2f};

void OptionsKeepTheirOrderAndDefaults() {
  const kbt::Options all = {.temperature = 1,
                            .top_k = 0,
                            .top_p = 1,
                            .min_p = 0,
                            .seed = {},
                            .sequence = 0,
                            .vocab_size = 0,
                            .order = {},
                            .top_k_keeps_ties = false,
                            .min_keep = 1,
                            .top_n_sigma = 0,
                            .top_h = 0,
                            .typical_p = 1,
                            .epsilon_cutoff = 0,
                            .eta_cutoff = 0,
                            .xtc_probability = 0,
                            .xtc_threshold = 0.1,
                            .dynatemp_range = 0,
                            .dynatemp_exponent = 1,
                            .mirostat = 0,
                            .mirostat_tau = 5,
                            .mirostat_eta = 0.1,
                            .adaptive_target = {},
                            .adaptive_decay = 0.9,
                            .logit_bias = {},
                            .sequence_bias = {},
                            .allowed_token_ids = {},
                            .banned_sequences = {},
                            .banned_sequences_see_prompt = true,
                            .banned_first_token_ids = {},
                            .no_repeat_ngram_size = 0,
                            .eos_token_ids = {},
                            .min_new_tokens = 0,
                            .min_length = 0,
                            .repetition_penalty = 1,
                            .repetition_window = kbt::kWholeHistory,
                            .repetition_sees_prompt = true,
                            .frequency_penalty = 0,
                            .frequency_window = kbt::kWholeHistory,
                            .frequency_sees_prompt = false,
                            .presence_penalty = 0,
                            .presence_window = kbt::kWholeHistory,
                            .presence_sees_prompt = false,
                            .dry_multiplier = 0,
                            .dry_base = 1.75,
                            .dry_allowed_length = 2,
                            .dry_window = kbt::kWholeHistory,
                            .dry_sees_prompt = true,
                            .dry_sequence_breakers = {},
                            .target_entropy = {}};
  EXPECT(all == kbt::Options() && kbt::Validate(all).ok());
  EXPECT(kbt::ReadOptions(kbt::ToJson(all), kbt::Dialect::kKbt).value() == all);
}

void Sampling() {
  kbt::Sampler sampler = kbt::Sampler::Create({.temperature = 1.7, .seed = 2}).value();
  const kbt::LogitMatrix rows(kRow.data(), 1, 3, kbt::DType::kFloat32);
  kbt::Logprobs logprobs;
  kbt::Slot slots[] = {{&sampler}};
  const auto alone = [](std::span<const std::byte> mine, std::span<std::byte> all) {
    std::ranges::copy(mine, all.begin());
    return absl::OkStatus();
  };
  EXPECT(kbt::SetSimdTarget(kbt::SimdTargets().back()).ok() && kbt::kStreamVersion == 1);
  EXPECT(sampler.Sample(kRow).ok() && sampler.Push(sampler.Peek(kRow).value()).ok());
  EXPECT(sampler.Sample(kRow, {}, {.scale = kbt::Scale::kRaw, .top = 1}, logprobs).ok());
  EXPECT(kbt::SampleBatch(rows, slots).ok() && sampler.Verify(rows, {}).ok());
  EXPECT(kbt::UpdateOptions(sampler, R"({"vocab_size": 3})").ok());
  EXPECT(kbt::SampleShards(rows, slots, {.offset = 0, .ranks = 1, .all_gather = alone}).ok());
  EXPECT(sampler.Sample(kRow).ok() && sampler.Sample(kRow).ok());
  EXPECT(std::ranges::equal(sampler.output(), Ids{1, 0, 2, 0, 0, 0, 0, 1}));
  EXPECT(logprobs.token == sampler.output()[2] && Near(logprobs.top[0].logprob, -0.179104));
  EXPECT(Near(sampler.Branch(1).Probabilities(kRow)->probabilities[0], 0.666231));
  EXPECT(sampler.Explain(kRow)->cuts[0].stage == kbt::Stage::kTemperature);
  EXPECT(sampler.Rewind(9).code() == kbt::kBadArgument);
}

void Analysis() {
  const std::vector<float> two = {2, 0};
  EXPECT(Near(kbt::Softmax(kRow).value()[0], 0.836019));
  EXPECT(Near(kbt::LogSumExp(kRow).value(), 3.179104));
  EXPECT(Near(kbt::Measure(kRow)->entropy, 0.547737));
  EXPECT(Near(kbt::MeltingPoint(kRow)->temperature, 0.892028));
  EXPECT(Near(kbt::TemperatureForEntropy(kRow, 0.547737).value(), 1));
  EXPECT(kbt::CountStates(kRow, {.oscillators = 100})->probabilities[0] > 0.8);
  EXPECT(Near(kbt::ScoreYesNo(kRow, Ids{0}, Ids{1})->probability, kbt::Sigmoid(2)));
  EXPECT(Near(
      kbt::CalibrateTemperature(std::vector<kbt::Logits>(4, two), Ids{0, 0, 0, 1})->temperature,
      1.820478));
}

void StoredThingsOpen() {
  kbt::Sampler sampler = kbt::Load(Stored("sampler.json")).value();
  const std::vector<float> row = {3, 1, 0.2f, 2, 2.5f};
  EXPECT(sampler.Rewind(2).ok());
  for (const kbt::Token token : {0, 0, 1, 0, 0, 3, 4, 0, 1, 0})
    EXPECT(sampler.Sample(row).value() == token);
  const kbt::LogisticModel model = kbt::LogisticModel::FromJson(Stored("model.json")).value();
  EXPECT(Near(model.Predict(std::vector{41.0, 104.0})->log_odds, -19.793310));
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): that fails the test.
  OptionsKeepTheirOrderAndDefaults();
  Sampling();
  Analysis();
  StoredThingsOpen();
  return failures;
}
