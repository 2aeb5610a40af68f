// What is timed. Each setting is a llama.cpp request, which every sampler is built from.

#ifndef KBT_BENCH_SETTINGS_H_
#define KBT_BENCH_SETTINGS_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "bench/texts.h"
#include "nlohmann/json.hpp"
#include "sampler/options.h"
#include "sampler/results.h"

namespace kbt::bench {

struct Setting {
  std::string name;
  nlohmann::json request;
  size_t history = 0;
  std::vector<Token> (*text)(size_t vocab_size, size_t length) = Prose;
  double mask_density = 0;  // The share of tokens that a random mask allows; 0 for no mask.
  size_t logprobs = 0;      // How many of the top ones.
  Scale scale = Scale::kRaw;
  std::optional<std::string> watermark_key = {};

  Options options() const;  // With a fixed seed.
  // The history, and what follows it.
  std::vector<Token> Text(size_t vocab_size) const { return text(vocab_size, history + (1 << 15)); }
};

std::vector<Setting>
PlainSettings();  // Five that need no history. The last is llama.cpp's default.
std::vector<Setting> CommonSettings();  // Those, penalties and logprobs.
std::vector<Setting> FeatureSettings();
std::vector<Setting> RepeatSettings();  // DRY and n-gram bans, on long histories.
std::vector<Setting> HostileSettings();

}  // namespace kbt::bench

#endif  // KBT_BENCH_SETTINGS_H_
