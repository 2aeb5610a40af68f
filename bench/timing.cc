#include "bench/timing.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "benchmark/benchmark.h"

namespace kbt::bench {
namespace {

class Medians : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context&) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.aggregate_name == "median")
        micros[run.run_name.function_name] = run.GetAdjustedRealTime();
    }
  }

  std::map<std::string, double> micros;
};

}  // namespace

void InitTiming(int& argc, char** argv) {
  char interleave[] = "--benchmark_enable_random_interleaving";
  char min_time[] = "--benchmark_min_time=0.02s";
  char* defaults[] = {argv[0], interleave, min_time};
  int count = std::size(defaults);
  benchmark::Initialize(&count, defaults);
  benchmark::Initialize(&argc, argv);
}

std::map<std::string, double> Time(const Contenders& contenders, size_t rows, size_t batch) {
  size_t row = 0;  // Shared, so that no contender starts on rows that it has just seen.
  for (const auto& [name, handle] : contenders) {
    const auto body = [&, &handle = handle](benchmark::State& state) {
      while (state.KeepRunningBatch(static_cast<int64_t>(batch))) {
        for (size_t i = 0; i < batch; ++i, row = row + 1 == rows ? 0 : row + 1) handle(row);
      }
    };
    benchmark::RegisterBenchmark(name, body)->Repetitions(7)->Unit(benchmark::kMicrosecond);
  }
  Medians medians;
  benchmark::RunSpecifiedBenchmarks(&medians);
  benchmark::ClearRegisteredBenchmarks();
  return medians.micros;
}

double Percentile99(const std::function<void(size_t)>& handle, size_t rows) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> micros(2000);
  for (size_t i = 0; i < micros.size(); ++i) {
    const Clock::time_point start = Clock::now();
    handle(i % rows);
    micros[i] = std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
  std::ranges::sort(micros);
  return micros[micros.size() * 99 / 100];
}

}  // namespace kbt::bench
