#include "sampler/llama/preload/links.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "sampler/dialects.h"
#include "sampler/internal/base/json.h"
#include "sampler/llama/preload/host.h"

// After b9222, the first of these gained a leading integer and the second lost one. Integers and
// floats travel in separate registers on x86-64 and aarch64, so one function can take either form.
extern "C" {
KBT_INTERPOSES llama_sampler* InitPenalties(int32_t first, int32_t second, float repeat,
                                            float frequency,
                                            float presence) asm("llama_sampler_init_penalties");
KBT_INTERPOSES llama_sampler* InitDry(const llama_vocab* vocab, float multiplier, float base,
                                      intptr_t a, intptr_t b, intptr_t c, intptr_t d,
                                      intptr_t e) asm("llama_sampler_init_dry");
}

namespace kbt::preload {
namespace {

using internal::Json;

bool penalties_take_vocab_size = false;
bool dry_takes_context_length = false;

struct Link {
  const llama_sampler_i* kind;  // In case the address is now another sampler's.
  std::string name;
  Json keys;
};

// A chain is put together on one thread.
std::map<const llama_sampler*, Link>& Notes() {
  thread_local std::map<const llama_sampler*, Link> notes;
  return notes;
}

llama_sampler* Note(llama_sampler* made, const char* name, Json keys) {
  if (made) Notes()[made] = {made->iface, name, std::move(keys)};
  return made;
}

const Link* Find(const llama_sampler* sampler) {
  const auto found = Notes().find(sampler);
  return found != Notes().end() && found->second.kind == sampler->iface ? &found->second : nullptr;
}

// The shortest decimal that rounds to this float, which is what the request had: 0.95, and not
// 0.949999988. So kbt reads the same options here as from the request itself.
Json Typed(float value) {
  if (value == -INFINITY) return "-inf";
  if (value == INFINITY) return 1e39;  // The request had some number too large for a float.
  char text[32];
  double typed = value;
  std::from_chars(text, std::to_chars(text, std::end(text), value).ptr, typed);
  return typed;
}

Json Cut(const char* key, float value, size_t min_keep) {
  return {{key, Typed(value)}, {"min_keep", std::min<size_t>(min_keep, INT32_MAX)}};
}

Json Mirostat(int version, uint32_t seed, float tau, float eta) {
  return {{"mirostat", version},
          {"seed", seed},
          {"mirostat_tau", Typed(tau)},
          {"mirostat_eta", Typed(eta)}};
}

bool IsOn(llama_sampler* made) {
  const bool is_on = made && Acts(made);
  Forget(made);
  llama_sampler_free(made);
  return is_on;
}

// Whether llama.cpp and kbt keep the same tokens of a small row, with the same probabilities.
bool Agree(llama_sampler* link) {
  constexpr size_t kSize = 8;
  float logits[kSize];
  llama_token_data data[kSize];
  for (size_t i = 0; i < kSize; ++i) {
    logits[i] = -0.4f * static_cast<float>(i);
    data[i] = {static_cast<llama_token>(i), logits[i], 0};
  }
  llama_token_data_array array = {data, kSize, -1, false};
  llama_sampler* const links[] = {link, llama_sampler_init_dist(0)};
  const std::string request = RequestOf(links).value_or("");
  for (llama_sampler* each : links) {
    llama_sampler_apply(each, &array);
    Forget(each);
    llama_sampler_free(each);
  }
  const absl::StatusOr<Options> options = ReadOptions(request, Dialect::kLlamaCpp);
  if (!options.ok()) return false;
  const Distribution kept = Sampler::Create(*options)->Probabilities(logits).value();
  double shared = 0;
  for (const llama_token_data& token : std::span(array.data, array.size)) {
    const auto at = std::ranges::find(kept.ids, token.id);
    if (at != kept.ids.end())
      shared += std::min<double>(token.p, kept.probabilities[at - kept.ids.begin()]);
  }
  return shared > 0.9999;
}

}  // namespace

// llama.cpp gives a sampler that is switched off a name that starts with "?".
bool Acts(const llama_sampler* link) { return llama_sampler_name(link)[0] != '?'; }

bool Chooses(const llama_sampler* link) {
  const Link* const found = Find(link);
  return found &&
         (found->name == "greedy" || (found->keys.contains("seed") && found->name != "xtc"));
}

std::optional<std::string> RequestOf(std::span<llama_sampler* const> links) {
  Json request = Json::object();
  std::vector<std::string> names;
  for (const llama_sampler* sampler : links) {
    const Link* const link = Find(sampler);
    if (!link || Chooses(sampler) != (sampler == links.back())) return std::nullopt;
    if (link->name == "logit_bias" && sampler != links.front()) return std::nullopt;
    for (const auto& [key, value] : link->keys.items()) {
      if (key != "seed" && request.value(key, value) != value) return std::nullopt;
      request[key] = value;
    }
    if (link->name == "greedy" && !request.contains("temperature") && names.empty()) {
      request["temperature"] = 0;
      names.emplace_back("temperature");
    } else if (link->name == "greedy") {
      const bool is_cold = names.back() == "temperature" && request["temperature"] == 0;
      if (!is_cold && !(names.back() == "top_k" && request["top_k"] == 1)) return std::nullopt;
    } else if (link->name == "mirostat") {  // In a request, it follows a plain temperature alone.
      if (request.contains("dynatemp_range") || names.size() != request.count("temperature"))
        return std::nullopt;
      request.emplace("temperature", 1);
    } else if (link->name != "logit_bias" && link->name != "dist") {
      names.push_back(link->name);
    }
  }
  request["samplers"] = names;
  return request.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Kind KindOf(const llama_sampler* link) {
  const Link* const found = Find(link);
  if (!found) return Kind::kUnknown;
  if (found->name == "logit_bias") return Kind::kBias;
  return found->name == "penalties" || found->name == "dry" ? Kind::kPenalty : Kind::kStage;
}

size_t CountStages(std::span<llama_sampler* const> links) {
  std::set<std::string> names;
  for (const llama_sampler* link : links) {
    if (KindOf(link) == Kind::kStage) names.insert(Find(link)->name);
  }
  return names.size();
}

bool SetsAnyOf(const llama_sampler* link, const std::set<std::string>& options) {
  const Link* const found = Find(link);
  if (!found || found->name == "logit_bias") return false;
  return std::ranges::any_of(found->keys.get_ref<const Json::object_t&>(), [&](const auto& item) {
    return options.contains(item.first == "repeat_penalty" ? "repetition_penalty" : item.first) &&
           item.first != "min_keep";
  });
}

void Forget(const llama_sampler* link) { Notes().erase(link); }

std::string Misfit() {
  for (const char* name :
       {"llama_sampler_init_adaptive_p", "llama_sampler_init_top_n_sigma", "llama_sampler_init_dry",
        "llama_sampler_init_penalties", "llama_sampler_init_xtc", "llama_sampler_init_temp_ext",
        "llama_sampler_chain_remove", "llama_get_sampled_token_ith", "llama_get_sampled_logits_ith",
        "llama_get_sampled_logits_count_ith", "llama_get_sampled_candidates_ith"}) {
    if (!dlsym(RTLD_NEXT, name)) return name;
  }
  // A window of 0 switches either off, so that shows which argument is the window.
  penalties_take_vocab_size = !IsOn(InitPenalties(64, 0, 2, 0, 0));
  if (IsOn(InitPenalties(0, 64, 2, 0, 0)) != penalties_take_vocab_size)
    return "llama_sampler_init_penalties";
  dry_takes_context_length = !IsOn(InitDry(nullptr, 1, 2, 64, 64, 0, 0, 0));
  if (IsOn(InitDry(nullptr, 1, 2, 64, 0, 64, 0, 0)) != dry_takes_context_length)
    return "llama_sampler_init_dry";
  if (!Agree(llama_sampler_init_top_k(3))) return "llama_sampler_init_top_k";
  if (!Agree(llama_sampler_init_top_p(0.1f, 2))) return "llama_sampler_init_top_p";
  if (!Agree(llama_sampler_init_min_p(0.25f, 2))) return "llama_sampler_init_min_p";
  if (!Agree(llama_sampler_init_typical(0.5f, 1))) return "llama_sampler_init_typical";
  if (!Agree(llama_sampler_init_xtc(1, 0.14f, 1, 0))) return "llama_sampler_init_xtc";
  if (!Agree(llama_sampler_init_temp_ext(1, 0.5f, 2))) return "llama_sampler_init_temp_ext";
  return "";
}

}  // namespace kbt::preload

using kbt::preload::Cut;
using kbt::preload::Json;
using kbt::preload::Mirostat;
using kbt::preload::Note;
using kbt::preload::Typed;

llama_sampler* InitPenalties(int32_t first, int32_t second, float repeat, float frequency,
                             float presence) {
  const auto real = KBT_REAL_NAMED(InitPenalties, "llama_sampler_init_penalties");
  return Note(
      real(first, second, repeat, frequency, presence), "penalties",
      {{"repeat_last_n", std::max(0, kbt::preload::penalties_take_vocab_size ? second : first)},
       {"repeat_penalty", Typed(repeat)},
       {"frequency_penalty", Typed(frequency)},
       {"presence_penalty", Typed(presence)}});
}

llama_sampler* InitDry(const llama_vocab* vocab, float multiplier, float base, intptr_t a,
                       intptr_t b, intptr_t c, intptr_t d, intptr_t e) {
  llama_sampler* const made =
      KBT_REAL_NAMED(InitDry, "llama_sampler_init_dry")(vocab, multiplier, base, a, b, c, d, e);
  if (!vocab) return made;
  const bool is_early = kbt::preload::dry_takes_context_length;
  const intptr_t all[] = {a, b, c, d, e};
  const intptr_t* const rest = all + is_early;
  auto window = static_cast<int32_t>(rest[1]);
  if (is_early && window == -1) window = static_cast<int32_t>(a);
  const auto* const breakers = std::bit_cast<const char* const*>(rest[2]);
  return Note(made, "dry",
              {{"dry_multiplier", base < 1 ? Json(0) : Typed(multiplier)},
               {"dry_base", Typed(base)},
               {"dry_allowed_length", static_cast<int32_t>(rest[0])},
               {"dry_penalty_last_n", std::max(0, window)},
               {"dry_sequence_breakers", std::vector<std::string>(breakers, breakers + rest[3])}});
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_logit_bias(int32_t size, int32_t count,
                                                            const llama_logit_bias* biases) {
  Json pairs = Json::array();
  for (int32_t i = 0; i < count; ++i)
    pairs.push_back(Json::array({biases[i].token, Typed(biases[i].bias)}));
  return Note(KBT_REAL(llama_sampler_init_logit_bias)(size, count, biases), "logit_bias",
              {{"logit_bias", std::move(pairs)}});
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_top_k(int32_t k) {
  return Note(KBT_REAL(llama_sampler_init_top_k)(k), "top_k", {{"top_k", k}});
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_top_p(float p, size_t min_keep) {
  return Note(KBT_REAL(llama_sampler_init_top_p)(p, min_keep), "top_p", Cut("top_p", p, min_keep));
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_min_p(float p, size_t min_keep) {
  return Note(KBT_REAL(llama_sampler_init_min_p)(p, min_keep), "min_p", Cut("min_p", p, min_keep));
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_typical(float p, size_t min_keep) {
  return Note(KBT_REAL(llama_sampler_init_typical)(p, min_keep), "typ_p",
              Cut("typical_p", p, min_keep));
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_xtc(float p, float threshold, size_t min_keep,
                                                     uint32_t seed) {
  Json keys = Cut("xtc_probability", p, min_keep);
  keys["xtc_threshold"] = Typed(threshold);
  keys["seed"] = seed;  // A chain that ends in greedy has no other.
  return Note(KBT_REAL(llama_sampler_init_xtc)(p, threshold, min_keep, seed), "xtc", keys);
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_top_n_sigma(float n) {
  return Note(KBT_REAL(llama_sampler_init_top_n_sigma)(n), "top_n_sigma",
              {{"top_n_sigma", Typed(n)}});
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_temp(float t) {
  return Note(KBT_REAL(llama_sampler_init_temp)(t), "temperature", {{"temperature", Typed(t)}});
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_temp_ext(float t, float range, float exponent) {
  return Note(KBT_REAL(llama_sampler_init_temp_ext)(t, range, exponent), "temperature",
              {{"temperature", Typed(t)},
               {"dynatemp_range", Typed(range)},
               {"dynatemp_exponent", Typed(exponent)}});
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_greedy() {
  return Note(KBT_REAL(llama_sampler_init_greedy)(), "greedy", Json::object());
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_dist(uint32_t seed) {
  return Note(KBT_REAL(llama_sampler_init_dist)(seed), "dist", {{"seed", seed}});
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_adaptive_p(float target, float decay,
                                                            uint32_t seed) {
  return Note(
      KBT_REAL(llama_sampler_init_adaptive_p)(target, decay, seed), "adaptive_p",
      {{"seed", seed}, {"adaptive_target", Typed(target)}, {"adaptive_decay", Typed(decay)}});
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_mirostat(int32_t size, uint32_t seed, float tau,
                                                          float eta, int32_t fitted) {
  llama_sampler* const made = KBT_REAL(llama_sampler_init_mirostat)(size, seed, tau, eta, fitted);
  kbt::preload::Forget(made);
  return fitted == 100 ? Note(made, "mirostat", Mirostat(1, seed, tau, eta)) : made;
}

KBT_INTERPOSES llama_sampler* llama_sampler_init_mirostat_v2(uint32_t seed, float tau, float eta) {
  return Note(KBT_REAL(llama_sampler_init_mirostat_v2)(seed, tau, eta), "mirostat",
              Mirostat(2, seed, tau, eta));
}
