// All that //bench leaves out: rarer settings, long histories, hostile rows, other calls, batches
// and shards.

#include <stdexcept>

#include "bench/contest.h"
#include "bench/serving.h"
#include "sampler/boltzmann/ensemble.h"
#include "sampler/c/kbt.h"
#include "sampler/sampler.h"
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

void ServeNothing(const char* dialect) {
  constexpr char kRequest[] =
      R"({"model": "m", "max_tokens": 256, "temperature": 0.7, "top_p": 0.9, "presence_penalty": 0.5})";
  kbt_sampler* sampler = nullptr;
  if (kbt_sampler_create(kRequest, dialect, nullptr, &sampler) != KBT_OK)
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
  enter("measure", [](Logits row) { DoNotOptimize(Measure(row).value().entropy); });
  enter("melting_point", [](Logits row) { DoNotOptimize(MeltingPoint(row).value().temperature); });
  enter("create", [](Logits) { ServeNothing("openai"); });
  enter("dry_prompt",
        [dry = Sampler::Create({.dry_multiplier = 0.8}).value(),
         prompt = Prose(32'000, 131'072)](Logits) mutable { dry.SetPrompt(prompt).IgnoreError(); });
}

void EnterAll(const std::vector<Source>& sources) {
  for (const Source& source : sources) {
    const Track track = TrackOf(source.name, source.rows);
    Enter("read", Read, track);
    EnterSettings(FeatureSettings(), track);
    EnterSettings(RepeatSettings(), track);
    EnterOtherCalls(track);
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
