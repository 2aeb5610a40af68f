#include "bench/serving.h"

#include <algorithm>
#include <barrier>
#include <cstdio>
#include <ctime>
#include <deque>
#include <set>
#include <stdexcept>
#include <thread>

#include "absl/strings/str_format.h"
#include "bench/peers/baselines.h"
#include "bench/settings.h"
#include "bench/timing.h"
#include "benchmark/benchmark.h"
#include "sampler/shards.h"
#include "sampler/simd.h"
#include "tests/peers/llama_chain.h"

namespace kbt::bench {
namespace {

Executor OpenMp(unsigned threads) {
  return [=](size_t count, const std::function<void(size_t)>& task) {
#pragma omp parallel for num_threads(threads) if (threads > 1 && count > 1)
    for (size_t i = 0; i < count; ++i) task(i);
  };
}

void Require(const Slot& slot, Token token) {
  if (slot.token.value() != token)
    throw std::runtime_error("a token is not that of a lone sampler");
}

void PrintBatch(const Rotation& rotation, size_t rows, unsigned threads) {
  const Setting chain = CommonSettings()[2];
  const Executor executor = OpenMp(threads);
  std::deque<Sampler> samplers;
  std::deque<testing::LlamaChain> peers;
  std::vector<Slot> slots;
  std::vector<Token> wanted;
  for (size_t i = 0; i < rows; ++i) {
    slots.push_back({&samplers.emplace_back(Sampler::Create(chain.options())->Branch(i))});
    peers.emplace_back(chain.request, rotation.size());
    wanted.push_back(samplers[i].Peek(rotation.Row(i)).value());
  }
  const auto kbt = [&](size_t batch) {
    SampleBatch(rotation.Matrix(batch * rows, rows), slots, executor).IgnoreError();
  };
  kbt(0);
  for (size_t i = 0; i < rows; ++i) Require(slots[i], wanted[i]);

  const auto each_row = [&](auto handle) {
    return [&, handle](size_t batch) {
      const auto task = [&](size_t i) { handle(i, rotation.Floats(batch * rows + i)); };
      executor(rows, std::cref(task));
    };
  };
  const BareRead read = BareReadFor(SimdTarget());
  const size_t batches = rotation.count() / rows;
  std::map<std::string, double> micros =
      Time({{"kbt", kbt},
            {"read", each_row([=](size_t, auto row) {
               benchmark::DoNotOptimize(read(row.data(), row.size()));
             })},
            {"llama", each_row([&](size_t i, auto row) { peers[i].Apply(row); })}},
           batches, batches);
  absl::PrintF("| %3d | %d | %7.1f | %4.2f | %3.0f |\n", rows, threads, micros["kbt"],
               micros["kbt"] / micros["read"], micros["llama"] / micros["kbt"]);
  std::fflush(stdout);
}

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
std::vector<Traffic> RunRanks(const Source& source, const Options& options, size_t ranks,
                              size_t steps) {
  std::vector<Traffic> traffic(ranks);
  std::vector<std::byte> board(ranks * kShardMessageBytes);
  std::barrier everyone(static_cast<ptrdiff_t>(ranks));
  const size_t columns = source.rows[0].size() / ranks;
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
      const float* slice = &source.rows[step % source.rows.size()][shard.offset];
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

}  // namespace

void PrintBatches(const Source& source) {
  absl::PrintF("Batches of %s, %d logits a row, with the top-k chain.\n\n", source.name,
               source.rows[0].size());
  absl::PrintF("| rows | threads | us | read | llama.cpp |\n|--:|--:|--:|--:|--:|\n");
  for (const size_t rows : {1, 4, 16, 64, 256}) {
    const Rotation rotation(source,
                            std::max<size_t>(8, rows * source.rows[0].size() * 4 / (1 << 20) + 1));
    for (const unsigned threads : std::set{1u, std::thread::hardware_concurrency()}) {
      PrintBatch(rotation, rows, threads);
    }
  }
}

void PrintShards(const Source& source, size_t ranks) {
  constexpr double kSteps = 2000;
  const size_t slice_bytes = source.rows[0].size() / ranks * sizeof(float);
  absl::PrintF("\n%s on %d ranks. To gather the row, each would send %d bytes in one round.\n\n",
               source.name, ranks, slice_bytes);
  absl::PrintF(
      "| setting | bytes | times fewer | rounds | most | us of the busiest rank "
      "|\n|---|--:|--:|--:|--:|--:|\n");
  std::vector<Setting> settings = CommonSettings();
  settings.push_back(HostileSettings()[1]);
  settings.push_back({"top-k 1,000, top-p 0.95", {{"samplers", "kp"}, {"top_k", 1000}}});
  for (const Setting& setting : settings) {
    const std::vector<Traffic> traffic = RunRanks(source, setting.options(), ranks, kSteps);
    Sampler alone = Sampler::Create(setting.options()).value();
    for (size_t step = 0; step < traffic[0].results.size(); ++step) {
      const Token token = alone.Sample(source.rows[step % source.rows.size()]).value();
      for (const Traffic& rank : traffic) Require(rank.results[step], token);
    }
    const Traffic& busiest = *std::ranges::max_element(traffic, {}, &Traffic::micros);
    const double bytes = static_cast<double>(busiest.bytes) / kSteps;
    absl::PrintF("| %-23s | %4.0f | %3.0f | %4.2f | %d | %5.1f |\n", setting.name, bytes,
                 static_cast<double>(slice_bytes) / bytes,
                 static_cast<double>(busiest.rounds) / kSteps, busiest.most_rounds,
                 busiest.micros / kSteps);
  }
}

}  // namespace kbt::bench
