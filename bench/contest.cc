#include "bench/contest.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "bench/baselines.h"
#include "sampler/sampler.h"
#include "sampler/simd.h"
#include "tests/reference/reference.h"
#include "tests/support/rows.h"
#include "tools/cli/io/rows.h"

namespace kbt::bench {
namespace {

using benchmark::DoNotOptimize;
using testing::Dice;

std::optional<std::vector<uint32_t>> MaskOf(double density, size_t vocab_size) {
  if (density == 0) return std::nullopt;
  Dice dice(2);
  std::vector<uint32_t> words((vocab_size + 31) / 32);
  for (size_t id = 0; id < vocab_size; ++id)
    words[id / 32] |= uint32_t{dice.Chance(density)} << id % 32;
  return words;
}

// With a history, every sampler is fed one fixed text, so that all do the same work throughout.
Draw CheckedDraw(const Setting& setting, const Rotation& rotation) {
  const Options options = setting.options();
  const std::vector<Token> text = setting.Text(rotation.size());
  const std::span<const Token> prompt = std::span(text).first(setting.history);
  const auto mask = MaskOf(setting.mask_density, rotation.size());
  Sampler sampler = Sampler::Create(options).value();

  // The reference's time is quadratic in a repeating text, so it gets only the end of a long one.
  const std::span<const Token> ending = prompt.last(std::min<size_t>(prompt.size(), 4096));
  internal::Reference reference(options, {ending.begin(), ending.end()});
  Sampler checked = sampler;
  checked.SetPrompt(ending).IgnoreError();
  sampler.SetPrompt(prompt).IgnoreError();
  for (size_t i = (rotation.distinct() - 1) % 4; i < rotation.distinct(); i += 4) {
    if (checked.Sample(rotation.Row(i), mask).value() !=
        reference.Sample(rotation.Row(i), mask).value().token) {
      throw std::runtime_error(setting.name + ": the token is not the reference's");
    }
  }
  return [=, &rotation, logprobs = Logprobs(), at = setting.history](size_t i,
                                                                     benchmark::State&) mutable {
    const Token token =
        (setting.logprobs > 0
             ? sampler.Peek(rotation.Row(i), mask, {setting.scale, setting.logprobs}, logprobs)
             : sampler.Peek(rotation.Row(i), mask))
            .value();
    sampler.Push(setting.history > 0 ? text[at++ % text.size()] : token).IgnoreError();
  };
}

double Percentile99(const Draw& draw, Rotation& rotation, benchmark::State& state) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> micros(2000);
  for (double& each : micros) {
    const Clock::time_point start = Clock::now();
    draw(rotation.Next(), state);
    each = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
  std::ranges::sort(micros);
  return micros[micros.size() * 99 / 100];
}

void Require(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

Source FromFile(const std::string& path) {
  absl::StatusOr<io::Rows> file = io::Rows::FromFile(path);
  Require(file.status());
  const absl::StatusOr<Rows> rows = file->ReadAll();
  Require(rows.status());
  benchmark::AddCustomContext(absl::StrCat("rows of ", rows->at(0).size()), path);
  return {absl::StrCat(rows->at(0).size()), Lazy<Rows>([=] { return *rows; })};
}

void PrintHelp() {
  benchmark::PrintDefaultHelp();
  std::puts(
      "          [--rows=<file.npy>]...  Real logits, in place of synthetic ones\n"
      "          [--simd=<target>]  A lower instruction set, such as AVX2");
}

}  // namespace

Track TrackOf(const std::string& name, const Lazy<Rows>& rows, DType type, size_t megabytes) {
  return {(type == DType::kFloat32 ? "f32/" : "bf16/") + name,
          Lazy<Rotation>([=] { return Rotation(*rows, megabytes, type); })};
}

Contender Kbt(const Setting& setting) {
  return [=](const Rotation& rotation) { return CheckedDraw(setting, rotation); };
}

Draw Read(const Rotation& rotation) {
  return [&, read = BareReadFor(SimdTarget())](size_t i, benchmark::State&) {
    DoNotOptimize(read(rotation.Floats(i).data(), rotation.Floats(i).size()));
  };
}

Draw Textbook(const Rotation& rotation) {
  return [&, dice = Dice(3), weights = std::vector<float>()](size_t i, benchmark::State&) mutable {
    DoNotOptimize(SoftmaxAndDraw(rotation.Row(i), static_cast<float>(dice.Between(0, 1)), weights));
  };
}

void Enter(const std::string& name, const Contender& contender, const Track& track, bool p99) {
  const Lazy<Draw> lazy([=] { return contender(*track.rotation); });
  benchmark::RegisterBenchmark(name + "/" + track.name, [=](benchmark::State& state) {
    Rotation& rotation = *track.rotation;
    const Draw& draw = *lazy;
    while (state.KeepRunningBatch(static_cast<int64_t>(rotation.distinct()))) {
      for (size_t i = 0; i < rotation.distinct(); ++i) draw(rotation.Next(), state);
    }
    state.SetItemsProcessed(state.iterations());
    state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(rotation.row_bytes()));
    if (p99) state.counters["p99_us"] = Percentile99(draw, rotation, state);
  })->Unit(benchmark::kMicrosecond);
}

int Main(int argc, char** argv, std::initializer_list<size_t> sizes,
         const std::function<void(const std::vector<Source>&)>& enter) try {
  // Paths are relative to where `bazel run` was typed.
  if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY"))
    std::filesystem::current_path(folder);
  char min_time[] = "--benchmark_min_time=0.2s";  // It comes first, so the user's own wins.
  std::vector<char*> arguments(argv, argv + argc + 1);
  arguments.insert(arguments.begin() + 1, min_time);
  benchmark::Initialize(&++argc, arguments.data(), PrintHelp);

  std::vector<Source> sources;
  for (int i = 1; i < argc; ++i) {
    absl::string_view flag = arguments[i];
    if (absl::ConsumePrefix(&flag, "--rows=")) {
      sources.push_back(FromFile(std::string(flag)));
    } else if (absl::ConsumePrefix(&flag, "--simd=")) {
      Require(SetSimdTarget(flag));
    } else {
      throw std::runtime_error(absl::StrCat(flag, " is not a flag; --help lists them"));
    }
  }
  if (sources.empty()) {
    for (const size_t size : sizes)
      sources.push_back({absl::StrCat(size), Lazy<Rows>([=] { return SyntheticRows(size); })});
  }
  benchmark::AddCustomContext("simd", std::string(SimdTarget()));
  enter(sources);
  const size_t matched = benchmark::RunSpecifiedBenchmarks();
  benchmark::ClearRegisteredBenchmarks();
  benchmark::Shutdown();
  return matched == 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

}  // namespace kbt::bench
