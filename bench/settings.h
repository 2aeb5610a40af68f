// What is timed. Each setting is a llama.cpp request, which both samplers are built from.

#ifndef KBT_BENCH_SETTINGS_H_
#define KBT_BENCH_SETTINGS_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "bench/texts.h"
#include "nlohmann/json.hpp"
#include "sampler/options.h"

namespace kbt::bench {

struct Setting {
  std::string name;
  nlohmann::json request;
  size_t history = 0;
  std::vector<Token> (*text)(size_t vocab_size, size_t length) = Prose;
  double mask_density = 0;  // The share of tokens that a random mask allows; 0 for no mask.
  size_t logprobs = 0;      // Top raw logprobs.
  std::optional<std::string> watermark_key = {};

  Options options() const;  // With a fixed seed.

  // llama.cpp's samplers take no masks, logprob requests or options of kbt's own.
  bool has_peer() const {
    return mask_density == 0 && logprobs == 0 && !watermark_key && !request.contains("kbt");
  }
};

std::vector<Setting> CommonSettings();  // The five that the headline figures are about.
std::vector<Setting> FeatureSettings();
std::vector<Setting> RepeatSettings();  // DRY and n-gram bans, on long histories.
std::vector<Setting> HostileSettings();

}  // namespace kbt::bench

#endif  // KBT_BENCH_SETTINGS_H_
