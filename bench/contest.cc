#include "bench/contest.h"

#include <cmath>
#include <memory>
#include <optional>
#include <stdexcept>

#include "bench/peers/baselines.h"
#include "bench/timing.h"
#include "benchmark/benchmark.h"
#include "sampler/boltzmann/ensemble.h"
#include "sampler/c/kbt.h"
#include "sampler/sampler.h"
#include "sampler/simd.h"
#include "tests/peers/llama_chain.h"
#include "tests/reference/reference.h"
#include "tests/support/rows.h"

namespace kbt::bench {
namespace {

using benchmark::DoNotOptimize;
using testing::Dice;

std::vector<Token> TextOf(const Setting& setting, const Rotation& rotation) {
  return setting.text(rotation.size(), setting.history + (1 << 15));
}

std::map<std::string, double> TimeIn(Engine* engine, const Contenders& contenders,
                                     const Rotation& rotation) {
  return engine ? engine->Time(contenders)
                : Time(contenders, rotation.count(), rotation.distinct());
}

std::optional<std::vector<uint32_t>> MaskOf(double density, size_t vocab_size) {
  if (density == 0) return std::nullopt;
  Dice dice(2);
  std::vector<uint32_t> words((vocab_size + 31) / 32);
  for (size_t id = 0; id < vocab_size; ++id)
    words[id / 32] |= uint32_t{dice.Chance(density)} << id % 32;
  return words;
}

// With a history, both samplers are fed one fixed text, so that both do the same work throughout.
std::function<void(size_t)> Kbt(const Setting& setting, const Rotation& rotation) {
  const Options options = setting.options();
  const std::vector<Token> text = TextOf(setting, rotation);
  const std::span<const Token> prompt = std::span(text).first(setting.history);
  const auto mask = MaskOf(setting.mask_density, rotation.size());
  Sampler sampler = Sampler::Create(options).value();

  // The reference's time is quadratic in a repeating text, so it gets only the end of a long one.
  const std::span<const Token> ending = prompt.last(std::min<size_t>(prompt.size(), 4096));
  internal::Reference reference(options, {ending.begin(), ending.end()});
  Sampler checked = sampler;
  checked.SetPrompt(ending).IgnoreError();
  sampler.SetPrompt(prompt).IgnoreError();
  for (size_t i = rotation.distinct() % 4; i < rotation.distinct(); i += 4) {
    if (checked.Sample(rotation.Row(i), mask).value() !=
        reference.Sample(rotation.Row(i), mask).value().token) {
      throw std::runtime_error(setting.name + ": the token is not the reference's");
    }
  }
  return [=, &rotation, logprobs = Logprobs(), at = setting.history](size_t i) mutable {
    const Token token = (setting.logprobs > 0 ? sampler.Peek(rotation.Row(i), mask,
                                                             {.top = setting.logprobs}, logprobs)
                                              : sampler.Peek(rotation.Row(i), mask))
                            .value();
    sampler.Push(setting.history > 0 ? text[at++ % text.size()] : token).IgnoreError();
  };
}

std::function<void(size_t)> Llama(const Setting& setting, const Rotation& rotation) {
  const std::vector<Token> text = TextOf(setting, rotation);
  auto chain = std::make_shared<testing::LlamaChain>(setting.request, rotation.size());
  for (size_t i = 0; i < setting.history; ++i) chain->Accept(text[i]);
  return [=, &rotation, at = setting.history](size_t i) mutable {
    const llama_token_data_array& kept = chain->Apply(rotation.Floats(i));
    chain->Accept(setting.history > 0 ? text[at++ % text.size()] : kept.data[kept.selected].id);
  };
}

std::function<void(size_t)> BareReadOf(const Rotation& rotation) {
  return [&, read = BareReadFor(SimdTarget())](size_t i) {
    DoNotOptimize(read(rotation.Floats(i).data(), rotation.size()));
  };
}

void ServeNothing(const char* request, const char* dialect) {
  kbt_sampler* sampler = nullptr;
  if (kbt_sampler_create(request, dialect, nullptr, &sampler) != KBT_OK)
    throw std::runtime_error(kbt_last_error());
  kbt_sampler_free(sampler);
}

}  // namespace

std::vector<Result> TimeOtherCalls(const Rotation& rotation, Engine* engine) {
  constexpr char kRequest[] =
      R"({"model": "m", "max_tokens": 256, "temperature": 0.7, "top_p": 0.9, "presence_penalty": 0.5})";
  const std::vector<Token> prompt = Prose(rotation.size(), 131'072);
  Sampler dry = Sampler::Create({.dry_multiplier = 0.8}).value();
  const Contenders contenders = {
      {"read", BareReadOf(rotation)},
      {"Measure at one T",
       [&](size_t i) { DoNotOptimize(Measure(rotation.Row(i)).value().entropy); }},
      {"MeltingPoint",
       [&](size_t i) { DoNotOptimize(MeltingPoint(rotation.Row(i)).value().temperature); }},
      {"SetPrompt, DRY, 128k", [&](size_t) { dry.SetPrompt(prompt).IgnoreError(); }},
      {"create, openai", [&](size_t) { ServeNothing(kRequest, "openai"); }},
      {"create, llama.cpp", [&](size_t) { ServeNothing(kRequest, "llama.cpp"); }},
  };
  const std::map<std::string, double> micros = TimeIn(engine, contenders, rotation);
  std::vector<Result> results;
  for (const auto& [name, time] : micros) {
    if (name != "read") results.push_back({name, time, micros.at("read"), 0, 0});
  }
  return results;
}

std::vector<Result> RunContest(const Rotation& rotation, const std::vector<Setting>& settings,
                               bool with_peers, Engine* engine) {
  Contenders contenders;
  contenders["read"] = BareReadOf(rotation);
  if (with_peers) {
    contenders["scalar"] = [&, dice = Dice(3), weights = std::vector<float>()](size_t i) mutable {
      DoNotOptimize(
          SoftmaxAndDraw(rotation.Floats(i), static_cast<float>(dice.Between(0, 1)), weights));
    };
  }
  for (const Setting& setting : settings) {
    contenders["kbt " + setting.name] = Kbt(setting, rotation);
    if (with_peers && setting.has_peer())
      contenders["llama " + setting.name] = Llama(setting, rotation);
  }
  std::map<std::string, double> micros = TimeIn(engine, contenders, rotation);
  std::vector<Result> results;
  results.reserve(settings.size());
  for (const Setting& s : settings) {
    results.push_back({s.name, micros["kbt " + s.name], micros["read"], micros["scalar"],
                       micros["llama " + s.name],
                       engine ? 0 : Percentile99(contenders["kbt " + s.name], rotation.count())});
  }
  return results;
}

}  // namespace kbt::bench
