#include "bench/settings.h"

#include "sampler/dialects.h"

namespace kbt::bench {
namespace {

using nlohmann::json;

// llama.cpp's defaults: top-k 40, top-p 0.95, min-p 0.05, then temperature 0.8.
json Chain(const json& more = json::object()) {
  json request = {{"samplers", "edkpmt"}, {"dry_sequence_breakers", json::array()}};
  request.update(more);
  return request;
}

json Only(const char* letter, const char* key, const json& value) {
  return {{"samplers", letter}, {key, value}};
}

}  // namespace

Options Setting::options() const {
  Options options = ReadOptions(request.dump(), Dialect::kLlamaCpp).value();
  options.seed = 1;
  options.watermark_key = watermark_key;
  return options;
}

std::vector<Setting> CommonSettings() {
  return {
      {"greedy", Only("t", "temperature", 0)},
      {"min-p 0.05", Only("m", "min_p", 0.05)},
      {"top-k chain", Chain()},
      {"temperature 1", Only("t", "temperature", 1)},
      {"top-p 0.9", Only("p", "top_p", 0.9)},
  };
}

std::vector<Setting> FeatureSettings() {
  const json penalties = {{"repeat_last_n", 4096},
                          {"repeat_penalty", 1.1},
                          {"frequency_penalty", 0.1},
                          {"presence_penalty", 0.1}};
  return {
      {.name = "chain + 3 penalties", .request = Chain(penalties), .history = 4096},
      {.name = "chain + DRY",
       .request = Chain({{"dry_multiplier", 0.8}, {"dry_penalty_last_n", 4096}}),
       .history = 4096},
      {.name = "chain + mask of 0.1 %", .request = Chain(), .mask_density = 0.001},
      {.name = "chain + mask of 5 %", .request = Chain(), .mask_density = 0.05},
      {.name = "chain + mask of 50 %", .request = Chain(), .mask_density = 0.5},
      {.name = "chain + mask of 99 %", .request = Chain(), .mask_density = 0.99},
      {.name = "chain + top 20 logprobs", .request = Chain(), .logprobs = 20},
      {.name = "chain + no watermark", .request = Chain(), .history = 4096},
      {.name = "chain + watermark", .request = Chain(), .history = 4096, .watermark_key = "a key"},
      {"typical-p 0.9", Only("y", "typical_p", 0.9)},
      {"top-n-sigma 1", Only("s", "top_n_sigma", 1)},
      {"mirostat 1", {{"mirostat", 1}, {"temperature", 1}}},
      {"mirostat 2", {{"mirostat", 2}, {"temperature", 1}}},
      // On rows more certain than its target, mirostat comes to keep every token. Here it cuts.
      {"mirostat 2, tau 1.5", {{"mirostat", 2}, {"mirostat_tau", 1.5}, {"temperature", 1}}},
  };
}

std::vector<Setting> RepeatSettings() {
  constexpr size_t kLong = 131'072;
  const json dry = Chain({{"dry_multiplier", 0.8}, {"dry_penalty_last_n", kLong}});
  const json ngrams = Chain({{"kbt", {{"no_repeat_ngram_size", 4}}}});
  json breakers = dry;
  for (int i = 0; i < 10'000; ++i) breakers["kbt"]["dry_sequence_breakers"].push_back({7, 100 + i});
  return {
      {"DRY, prose", dry, kLong, Prose},
      {"DRY, a loop", dry, kLong, Loop},
      {"DRY, numbered lines", dry, kLong, NumberedLines},
      {"DRY, one token", dry, kLong, Sevens},
      {"DRY, 10,000 breakers", breakers, kLong, Sevens},
      {"4-grams, prose", ngrams, kLong, Prose},
      {"4-grams, numbered lines", ngrams, kLong, NumberedLines},
      {"4-grams, one token", ngrams, kLong, Sevens},
  };
}

std::vector<Setting> HostileSettings() {
  return {
      {"temperature 2", Only("t", "temperature", 2)},
      {"top-k 1,000", Only("k", "top_k", 1000)},
      {"top-k 20,000", Only("k", "top_k", 20000)},
      {"top-p 0.999", Only("p", "top_p", 0.999)},
  };
}

}  // namespace kbt::bench
