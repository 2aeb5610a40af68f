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

json Own(const json& options) { return {{"samplers", "t"}, {"temperature", 1}, {"kbt", options}}; }

}  // namespace

Options Setting::options() const {
  Options options = ReadOptions(request.dump(), Dialect::kLlamaCpp).value();
  options.seed = 1;
  options.watermark_key = watermark_key;
  return options;
}

std::vector<Setting> PlainSettings() {
  return {
      {"greedy", Only("t", "temperature", 0)},
      {"temperature", Only("t", "temperature", 1)},
      {"min_p", Only("m", "min_p", 0.05)},
      {"top_p", Only("p", "top_p", 0.9)},
      {"top_k", Chain()},
  };
}

std::vector<Setting> CommonSettings() {
  const json penalties = {{"repeat_last_n", 4096},
                          {"repeat_penalty", 1.1},
                          {"frequency_penalty", 0.1},
                          {"presence_penalty", 0.1}};
  std::vector<Setting> settings = PlainSettings();
  settings.push_back({.name = "penalties", .request = Chain(penalties), .history = 4096});
  settings.push_back({.name = "logprobs", .request = Chain(), .logprobs = 20});
  return settings;
}

std::vector<Setting> FeatureSettings() {
  json bans = Chain();
  for (int i = 0; i < 5000; ++i) bans["logit_bias"].push_back({7 + 5 * i, false});
  return {
      {.name = "logprob", .request = Only("t", "temperature", 1), .logprobs = 1},
      {.name = "logprobs_penalty",
       .request = Chain({{"repeat_penalty", 1.1}}),
       .history = 64,
       .logprobs = 5},
      {.name = "logprobs_mask", .request = Chain(), .mask_density = 0.5, .logprobs = 5},
      {.name = "logprob_final",
       .request = Only("p", "top_p", 0.95),
       .logprobs = 1,
       .scale = Scale::kFinal},
      {"xtc", Only("x", "xtc_probability", 1)},
      {"epsilon", Own({{"epsilon_cutoff", 3e-4}})},
      {"eta", Own({{"eta_cutoff", 3e-4}})},
      {"dynatemp", {{"samplers", "t"}, {"temperature", 1}, {"dynatemp_range", 0.5}}},
      {"target_entropy", Own({{"target_entropy", 2}})},
      {"adaptive_p", Own({{"adaptive_target", 0.5}})},
      {"bans", bans},
      {"mask_floor", Chain({{"kbt", {{"mask_floor", -1000}}}})},
      {.name = "mask_sparse", .request = Chain(), .mask_density = 0.001},
      {.name = "mask_half", .request = Chain(), .mask_density = 0.5},
      {.name = "watermark", .request = Chain(), .history = 4096, .watermark_key = "a key"},
      {"top_n_sigma", Only("s", "top_n_sigma", 1)},
      {"typical_p", Only("y", "typical_p", 0.9)},
      {"mirostat_1", {{"mirostat", 1}, {"temperature", 1}}},
      {"mirostat_2", {{"mirostat", 2}, {"temperature", 1}}},
      // On rows more certain than its target, mirostat comes to keep every token. Here it cuts.
      {"mirostat_2_low_tau", {{"mirostat", 2}, {"mirostat_tau", 1.5}, {"temperature", 1}}},
  };
}

std::vector<Setting> RepeatSettings() {
  constexpr size_t kLong = 131'072;
  const json dry = Chain({{"dry_multiplier", 0.8}, {"dry_penalty_last_n", kLong}});
  const json ngrams = Chain({{"kbt", {{"no_repeat_ngram_size", 4}}}});
  const json loops = Chain({{"kbt", {{"break_loops", true}}}});
  json breakers = dry;
  for (int i = 0; i < 10'000; ++i) breakers["kbt"]["dry_sequence_breakers"].push_back({7, 100 + i});
  return {
      {"dry_prose", dry, kLong, Prose},           {"dry_loop", dry, kLong, Loop},
      {"dry_lines", dry, kLong, NumberedLines},   {"dry_one_token", dry, kLong, Sevens},
      {"dry_breakers", breakers, kLong, Sevens},  {"plain_prose", Chain(), 4096, Prose},
      {"break_loops_prose", loops, 4096, Prose},  {"break_loops_in_one", loops, 4096, Loop},
      {"ngram_prose", ngrams, kLong, Prose},      {"ngram_lines", ngrams, kLong, NumberedLines},
      {"ngram_one_token", ngrams, kLong, Sevens},
  };
}

std::vector<Setting> HostileSettings() {
  return {
      {"temperature_2", Only("t", "temperature", 2)},
      {"top_k_1000", Only("k", "top_k", 1000)},
      {"top_k_20000", Only("k", "top_k", 20000)},
      {"top_p_0.999", Only("p", "top_p", 0.999)},
  };
}

}  // namespace kbt::bench
