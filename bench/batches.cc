#include <malloc.h>

#include <stdexcept>
#include <thread>

#include "absl/strings/str_cat.h"
#include "bench/serving.h"
#include "sampler/batch.h"

namespace kbt::bench {
namespace {

struct Load {
  size_t vocab_size = 128'256;
  size_t history = 0;
  size_t rows = 1;
  unsigned threads = 1;
};

Executor OpenMp(unsigned threads) {
  return [=](size_t count, const std::function<void(size_t)>& task) {
#pragma omp parallel for num_threads(threads) if (threads > 1 && count > 1)
    for (size_t i = 0; i < count; ++i) task(i);
  };
}

class Batch {
 public:
  Batch(const Options& options, Load load) : executor_(OpenMp(load.threads)) {
    Sampler first = Sampler::Create(options).value();
    first.SetPrompt(Prose(load.vocab_size, load.history)).IgnoreError();
    for (size_t i = 0; i < load.rows; ++i) samplers_.push_back(first.Branch(i));
    for (Sampler& sampler : samplers_) slots_.push_back({&sampler});
  }

  // Takes each draw back, so that the history keeps its length.
  LogitMatrix Step(Rotation& rotation) {
    const size_t first = rotation.Next() % (rotation.count() / slots_.size()) * slots_.size();
    const LogitMatrix matrix = rotation.Matrix(first, slots_.size());
    SampleBatch(matrix, slots_, executor_).IgnoreError();
    for (const Slot& slot : slots_) {
      if (!slot.sampler->Rewind(1).ok()) throw std::runtime_error(slot.token.status().ToString());
    }
    return matrix;
  }

  void CheckAStep(Rotation& rotation) {
    const LogitMatrix matrix = Step(rotation);
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (slots_[i].token.value() != samplers_[i].Peek(matrix[i]).value())
        throw std::runtime_error("a token is not that of a lone sampler");
    }
  }

 private:
  Executor executor_;
  std::vector<Sampler> samplers_;
  std::vector<Slot> slots_;
};

double HeapBytes() {
  const struct mallinfo info = mallinfo();
  return static_cast<double>(info.uordblks) + info.hblkhd;
}

// On a new thread, which has no scratch memory yet.
double BytesFor(const Options& options, Load load, Rotation& rotation) {
  double bytes = 0;
  std::jthread([&] {
    const double before = HeapBytes();
    Batch batch(options, load);
    batch.Step(rotation);
    bytes = HeapBytes() - before;
  }).join();
  return bytes;
}

void EnterBatch(const Setting& setting, Load load, const Track& track) {
  const Lazy<Batch> batch([=] { return Batch(setting.options(), load); });
  const std::string name =
      absl::StrCat("batch/", setting.name, "/rows:", load.rows, "/threads:", load.threads,
                   "/history:", load.history, "/", track.name);
  benchmark::RegisterBenchmark(name,
                               [=](benchmark::State& state) {
                                 Rotation& rotation = *track.rotation;
                                 (*batch).CheckAStep(rotation);
                                 while (state.KeepRunningBatch(static_cast<int64_t>(load.rows)))
                                   (*batch).Step(rotation);
                                 state.SetItemsProcessed(state.iterations());
                                 state.counters["heap_bytes"] =
                                     BytesFor(setting.options(), load, rotation);
                               })
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace

void EnterBatches(const Source& source) {
  // From main memory, so that no size gains from a cache.
  const auto track_of = [&](size_t size) {
    const Lazy<Rows> rows([=] { return Resized(*source.rows, size); });
    return TrackOf(absl::StrCat(size, "/memory"), rows, DType::kFloat32, 1024);
  };
  const Track usual = track_of(Load().vocab_size);
  const Setting top_k = PlainSettings().back();
  Enter("batch/read", Read, usual);
  for (const size_t rows : {1, 25, 250}) {
    for (const unsigned threads : {1, 2})
      EnterBatch(top_k, {.rows = rows, .threads = threads}, usual);
  }
  EnterBatch(top_k, {.vocab_size = 1'282'560}, track_of(1'282'560));
  for (Setting setting : {CommonSettings()[PlainSettings().size()], RepeatSettings().front()}) {
    setting.request.update({{"repeat_last_n", -1}, {"dry_penalty_last_n", -1}});
    for (const size_t history : {10'000, 100'000}) EnterBatch(setting, {.history = history}, usual);
  }
}

}  // namespace kbt::bench
