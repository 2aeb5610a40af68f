#include "sampler/shards.h"

#include <algorithm>
#include <barrier>
#include <ctime>
#include <stdexcept>
#include <thread>

#include "bench/serving.h"

namespace kbt::bench {
namespace {

double ThreadMicros() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return 1e6 * static_cast<double>(now.tv_sec) + 1e-3 * static_cast<double>(now.tv_nsec);
}

// What one rank saw over all the steps.
struct Traffic {
  size_t bytes = 0;
  size_t rounds = 0;
  size_t most_rounds = 0;
  double micros = 0;  // Outside the collective.
  std::vector<Slot> results;
};

// A thread for each rank, with shared memory for a link.
std::vector<Traffic> RunRanks(const Rows& rows, Options options, size_t ranks, size_t steps) {
  std::vector<Traffic> traffic(ranks);
  std::vector<std::byte> board(ranks * kShardMessageBytes);
  std::barrier everyone(static_cast<ptrdiff_t>(ranks));
  const size_t columns = rows[0].size() / ranks;
  options.vocab_size = static_cast<int64_t>(columns * ranks);
  const auto run = [&](size_t rank) {
    Traffic& own = traffic[rank];
    const auto gather = [&](std::span<const std::byte> mine, std::span<std::byte> all) {
      own.micros += ThreadMicros();
      std::ranges::copy(mine, &board[rank * mine.size()]);
      everyone.arrive_and_wait();
      std::ranges::copy(board, all.begin());
      everyone.arrive_and_wait();
      own.bytes += mine.size();
      ++own.rounds;
      own.micros -= ThreadMicros();
      return absl::OkStatus();
    };
    const Shard shard = {rank * columns, ranks, gather};
    Sampler sampler = Sampler::Create(options).value();
    own.results.assign(steps, {&sampler});
    for (size_t step = 0; step < steps; ++step) {
      const float* slice = &rows[step % rows.size()][shard.offset];
      const size_t rounds_before = own.rounds;
      own.micros -= ThreadMicros();
      SampleShards({slice, 1, columns, DType::kFloat32}, {&own.results[step], 1}, shard)
          .IgnoreError();
      own.micros += ThreadMicros();
      own.most_rounds = std::max(own.most_rounds, own.rounds - rounds_before);
    }
  };
  std::vector<std::jthread> threads(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) threads[rank] = std::jthread(run, rank);
  threads.clear();
  return traffic;
}

// The time is the busiest rank's.
void Run(const Rows& rows, const Options& options, benchmark::State& state) {
  const auto steps = static_cast<size_t>(state.max_iterations);
  const std::vector<Traffic> traffic = RunRanks(rows, options, 8, steps);
  Sampler alone = Sampler::Create(options).value();
  for (size_t step = 0; step < steps; ++step) {
    const Token token = alone.Sample(rows[step % rows.size()]).value();
    for (const Traffic& rank : traffic) {
      if (rank.results[step].token.value() != token)
        throw std::runtime_error("a token is not that of a lone sampler");
    }
  }
  const Traffic& busiest = *std::ranges::max_element(traffic, {}, &Traffic::micros);
  while (state.KeepRunningBatch(state.max_iterations)) state.SetIterationTime(busiest.micros / 1e6);
  using benchmark::Counter;
  state.counters["bytes"] = Counter(static_cast<double>(busiest.bytes), Counter::kAvgIterations);
  state.counters["rounds"] = Counter(static_cast<double>(busiest.rounds), Counter::kAvgIterations);
  state.counters["most_rounds"] = static_cast<double>(busiest.most_rounds);
}

}  // namespace

void EnterShards(const Source& source) {
  const Lazy<Rows> rows([=] { return Resized(*source.rows, 262'144); });
  std::vector<Setting> settings = PlainSettings();
  settings.push_back({"top_k_1000", {{"samplers", "k"}, {"top_k", 1000}}});
  settings.push_back({"top_k_1000_top_p", {{"samplers", "kp"}, {"top_k", 1000}}});
  for (const Setting& setting : settings) {
    benchmark::RegisterBenchmark(
        "shards/" + setting.name,
        [=](benchmark::State& state) { Run(*rows, setting.options(), state); })
        ->Iterations(500)
        ->UseManualTime()
        ->Unit(benchmark::kMicrosecond);
  }
}

}  // namespace kbt::bench
