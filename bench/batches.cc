#include "bench/scaling.h"

#include <malloc.h>

#include <memory>
#include <thread>

#include "absl/strings/str_format.h"
#include "bench/settings.h"
#include "bench/texts.h"
#include "bench/timing.h"
#include "sampler/batch.h"

namespace kbt::bench {
namespace {

struct Load {
  size_t vocab_size = 128'256;
  size_t history = 0;
  size_t batch = 1;
};

// A step draws for each sampler and then takes it back, so that the history keeps its length.
std::function<void(size_t)> Stepper(const Options& options, Load load, const Rotation& rotation) {
  Sampler first = Sampler::Create(options).value();
  first.SetPrompt(Prose(load.vocab_size, load.history)).IgnoreError();
  auto samplers = std::make_shared<std::vector<Sampler>>(load.batch, first);
  std::vector<Slot> slots;
  for (Sampler& sampler : *samplers) slots.push_back({&sampler});
  return [samplers, slots, &rotation](size_t step) mutable {
    const size_t steps = rotation.count() / slots.size();
    SampleBatch(rotation.Matrix(step % steps * slots.size(), slots.size()), slots).IgnoreError();
    for (const Slot& slot : slots) {
      if (!slot.sampler->Rewind(1).ok()) throw std::runtime_error(slot.token.status().ToString());
    }
  };
}

double HeapBytes() {
  const struct mallinfo info = mallinfo();
  return static_cast<double>(info.uordblks) + info.hblkhd;
}

// On a new thread, which has no scratch memory yet.
double BytesFor(const Options& options, Load load, const Rotation& rotation) {
  double bytes = 0;
  std::jthread([&] {
    const double before = HeapBytes();
    const auto step = Stepper(options, load, rotation);
    step(0);
    bytes = HeapBytes() - before;
  }).join();
  return bytes;
}

void Compare(std::string_view what, const Source& source, const Setting& setting, Load small,
             Load large) {
  // All from main memory, so that neither size gains from a cache.
  const Rotation few(Resized(source, small.vocab_size), 512);
  const Rotation many(Resized(source, large.vocab_size), 512);
  const Options options = setting.options();
  std::map<std::string, double> micros =
      Time({{"small", Stepper(options, small, few)}, {"large", Stepper(options, large, many)}},
           few.count(), 16);
  absl::PrintF("| %-26s | %-19s | %4.1f | %4.1f |\n", what, setting.name,
               micros["large"] / micros["small"],
               BytesFor(options, large, many) / BytesFor(options, small, few));
}

}  // namespace

void PrintScaling(const Source& source) {
  absl::PrintF("\n| ten times the | setting | time | memory |\n|---|---|--:|--:|\n");
  for (const Setting& setting : CommonSettings())
    Compare("vocabulary, from 128,256", source, setting, {}, {.vocab_size = 1'282'560});
  for (Setting setting : FeatureSettings()) {
    if (setting.history == 0) continue;
    setting.request.update({{"repeat_last_n", -1}, {"dry_penalty_last_n", -1}});
    Compare("history, from 10,000", source, setting, {.history = 10'000}, {.history = 100'000});
  }
  Compare("batch, from 25", source, CommonSettings()[2], {.batch = 25}, {.batch = 250});
}

}  // namespace kbt::bench
