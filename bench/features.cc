// All that //bench leaves out: rarer settings, long histories, hostile rows, other calls, batches
// and shards.

#include <cmath>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "bench/contest.h"
#include "bench/serving.h"
#include "sampler/boltzmann/ensemble.h"
#include "sampler/c/kbt.h"
#include "sampler/sampler.h"
#include "sampler/softmax.h"
#include "tests/support/rows.h"

namespace kbt::bench {
namespace {

using benchmark::DoNotOptimize;
using testing::Shape;

void EnterSettings(const std::vector<Setting>& settings, const Track& track, bool p99 = false) {
  for (const Setting& setting : settings) Enter("kbt/" + setting.name, Kbt(setting), track, p99);
}

// Shapes that defeat one shortcut or another.
void EnterHostileRows() {
  for (const auto& [name, shape] : {std::pair("flat", Shape::kFlat),
                                    {"constant", Shape::kConstant},
                                    {"rising", Shape::kRising},
                                    {"tied", Shape::kTied}}) {
    const Track track = TrackOf(name, Lazy<Rows>([shape] {
                                  testing::Dice dice(1);
                                  Rows rows(16);
                                  for (auto& row : rows) row = MakeRow(shape, 128'256, dice);
                                  return rows;
                                }));
    Enter("read", Read, track);
    EnterSettings(PlainSettings(), track, true);
    EnterSettings(HostileSettings(), track, true);
  }
}

void ServeNothing(const char* dialect, const char* defaults = nullptr) {
  constexpr char kRequest[] =
      R"({"model": "m", "max_tokens": 256, "temperature": 0.7, "top_p": 0.9, "presence_penalty": 0.5})";
  kbt_sampler* sampler = nullptr;
  if (kbt_sampler_from_request(kRequest, dialect, nullptr, defaults, &sampler) != KBT_OK)
    throw std::runtime_error(kbt_last_error());
  kbt_sampler_free(sampler);
}

void EnterOtherCalls(const Track& track) {
  const auto enter = [&](const std::string& name, const std::function<void(Logits)>& call) {
    const Contender contender = [=](const Rotation& rotation) {
      return [&, call](size_t i, benchmark::State&) { call(rotation.Row(i)); };
    };
    Enter("kbt/" + name, contender, track);
  };
  static constexpr Token kText[] = {11};
  enter("score", [sampler = Sampler::Create({.seed = 1}).value()](Logits row) {
    DoNotOptimize(sampler.Score({&row, 1}, kText, Scale::kRaw).value().entropies[0]);
  });
  enter("score_tokens",
        [](Logits row) { DoNotOptimize(ScoreTokens({&row, 1}, kText).value()[0]); });
  enter("softmax", [](Logits row) { DoNotOptimize(Softmax(row).value()[0]); });
  enter("measure", [](Logits row) { DoNotOptimize(Measure(row).value().entropy); });
  enter("melting_point", [](Logits row) { DoNotOptimize(MeltingPoint(row).value().temperature); });
  enter("create", [](Logits) { ServeNothing("openai"); });
  std::string defaults = R"({"kbt": {"banned_sequences": [[0, 0])";
  for (int i = 1; i < 50'000; ++i) absl::StrAppend(&defaults, ", [", i % 200, ", ", i / 200, "]");
  enter("create_under_bans",
        [text = defaults + "]}}"](Logits) { ServeNothing("openai", text.c_str()); });

  // Min-p 0.05, built in and as a stage of the caller's.
  enter("top_k_min_p", [sampler = Sampler::Create({.top_k = 40, .min_p = 0.05}).value()](
                           Logits row) mutable { DoNotOptimize(sampler.Peek(row).value()); });
  const kbt::Draw own = {.stage = [](std::span<const Token>, std::span<double> logits) {
    const double least = logits[0] + std::log(0.05);
    for (double& logit : logits) logit = logit < least ? -INFINITY : logit;
  }};
  enter("top_k_own_stage",
        [own, sampler = Sampler::Create({.top_k = 40}).value()](Logits row) mutable {
          DoNotOptimize(sampler.Peek(row, own).value());
        });
  enter("dry_turn", [dry = Lazy<Sampler>([] {
                       Sampler made = Sampler::Create({.dry_multiplier = 0.8}).value();
                       made.SetPrompt(Prose(32'000, 131'072)).IgnoreError();
                       return made;
                     }),
                     text = Prose(50'000, 1 << 20), at = size_t{0}](Logits) mutable {
    (*dry).AppendPrompt(std::span(text).subspan(at = (at + 16) % text.size(), 16)).IgnoreError();
  });
  enter("dry_prompt",
        [dry = Sampler::Create({.dry_multiplier = 0.8}).value(),
         prompt = Prose(32'000, 131'072)](Logits) mutable { dry.SetPrompt(prompt).IgnoreError(); });
}

void EnterAll(const std::vector<Source>& sources) {
  for (const Source& source : sources) {
    for (const DType type : {DType::kFloat32, DType::kBFloat16}) {
      const Track track = TrackOf(source.name, source.rows, type);
      Enter("read", Read, track);
      for (const auto& settings : {CommonSettings(), FeatureSettings(), RepeatSettings()})
        EnterSettings(settings, track);
      EnterOtherCalls(track);
    }
    for (const auto& [where, megabytes] : {std::pair("/near", 1), {"/memory", 1024}}) {
      const Track other = TrackOf(source.name + where, source.rows, DType::kFloat32, megabytes);
      Enter("read", Read, other);
      EnterSettings(PlainSettings(), other);
    }
  }
  EnterHostileRows();
  EnterBatches(sources.back());
  EnterShards(sources.back());
}

}  // namespace
}  // namespace kbt::bench

int main(int argc, char** argv) {
  return kbt::bench::Main(argc, argv, {262'144}, kbt::bench::EnterAll);
}
