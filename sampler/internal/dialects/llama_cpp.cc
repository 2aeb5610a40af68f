// A request to llama.cpp's server, with the defaults of release b9222.

#include <algorithm>
#include <cmath>
#include <set>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "sampler/internal/dialects/fields.h"
#include "sampler/internal/dialects/readers.h"

namespace kbt::internal {
namespace {

// One entry of `samplers`, and how to read its keys.
struct Link {
  char letter;
  std::string_view name;
  std::optional<Stage> stage;  // None for an edit.
  void (*read)(Request&, Options&);
};

void ReadPenalties(Request& request, Options& o) {
  request.Read("repeat_penalty", o.repetition_penalty, FindField("repetition_penalty")->bounds);
  request.Read("frequency_penalty", o.frequency_penalty);
  request.Read("presence_penalty", o.presence_penalty);
  o.repetition_window = o.frequency_window = o.presence_window =
      request.Get<int64_t>("repeat_last_n", 64);
  if (o.repetition_window < kWholeHistory) request.Fail("repeat_last_n", "expected at least -1");
  o.frequency_sees_prompt = o.presence_sees_prompt = true;
}

// A token that holds the breaker is one by itself. A token that ends in the start of it is one
// when the rest follows.
void AddBreaker(Request& request, std::string_view breaker,
                std::set<std::vector<Token>>& sequences) {
  constexpr size_t kMostBytes = 40;
  constexpr size_t kLongestTail = 20;
  const std::string key = absl::StrCat("dry_sequence_breakers: ", Describe(breaker));
  breaker = breaker.substr(0, kMostBytes);
  const std::span<const std::string> texts = request.Texts("dry_sequence_breakers");
  for (Token id = 0; id < std::ssize(texts) && request.status().ok(); ++id) {
    if (absl::StrContains(texts[id], breaker)) {
      sequences.insert({id});
      continue;
    }
    for (size_t cut = 1; cut < breaker.size(); ++cut) {
      if (!texts[id].ends_with(breaker.substr(0, cut))) continue;
      std::vector<Token> ids = request.Tokenize(key, breaker.substr(cut));
      ids.resize(std::min(ids.size(), kLongestTail));
      ids.insert(ids.begin(), id);
      sequences.insert(std::move(ids));
    }
  }
}

void ReadDry(Request& request, Options& o) {
  request.Read("dry_multiplier", o.dry_multiplier);
  if (const double base = request.Get("dry_base", 0.0); base >= 1) o.dry_base = base;
  request.Read("dry_allowed_length", o.dry_allowed_length);
  request.Read("dry_penalty_last_n", o.dry_window);
}

void ReadBreakers(Request& request, Options& o) {
  const auto breakers =
      request.Get<std::vector<std::string>>("dry_sequence_breakers", {"\n", ":", "\"", "*"});
  if (o.dry_multiplier == 0 || o.dry_window == 0) return;
  constexpr size_t kMostBreakers = 64;  // Each takes a pass over the vocabulary.
  if (breakers.size() > kMostBreakers) {
    return request.Fail("dry_sequence_breakers",
                        absl::StrCat("the limit is ", kMostBreakers, "; got ", breakers.size()));
  }
  std::set<std::vector<Token>> sequences;
  for (const std::string& breaker : breakers) {
    if (!breaker.empty()) AddBreaker(request, breaker, sequences);
  }
  o.dry_sequence_breakers.assign(sequences.begin(), sequences.end());
}

void ReadTemperature(Request& request, Options& o) {
  o.temperature = request.Get("temperature", 0.8);
  o.dynatemp_range = std::max(0.0, request.Get("dynatemp_range", 0.0));
  request.Read("dynatemp_exponent", o.dynatemp_exponent);
  if (o.dynatemp_range == 0) o.temperature = std::max(0.0, o.temperature);
}

void ReadXtc(Request& request, Options& o) {
  o.xtc_probability = std::clamp(request.Get("xtc_probability", 0.0), 0.0, 1.0);
  o.xtc_threshold = std::clamp(request.Get("xtc_threshold", 0.1), 0.0, 1.0);
}

void ReadAdaptiveP(Request& request, Options& o) {
  if (const double target = request.Get("adaptive_target", -1.0); target >= 0) {
    o.adaptive_target = std::min(target, 1.0);
  }
  o.adaptive_decay = std::clamp(request.Get("adaptive_decay", 0.9), 0.0, 0.99);
}

constexpr Link kLinks[] = {
    {'e', "penalties", std::nullopt, ReadPenalties},
    {'d', "dry", std::nullopt, ReadDry},
    {'s', "top_n_sigma", Stage::kTopNSigma,
     [](Request& r, Options& o) { o.top_n_sigma = std::max(0.0, r.Get("top_n_sigma", 0.0)); }},
    {'k', "top_k", Stage::kTopK,
     [](Request& r, Options& o) { o.top_k = std::max<int64_t>(0, r.Get<int64_t>("top_k", 40)); }},
    {'y', "typ_p", Stage::kTypicalP,
     [](Request& r, Options& o) { o.typical_p = std::clamp(r.Get("typical_p", 1.0), 0.0, 1.0); }},
    {'p', "top_p", Stage::kTopP,
     [](Request& r, Options& o) { o.top_p = std::clamp(r.Get("top_p", 0.95), 0.0, 1.0); }},
    {'m', "min_p", Stage::kMinP,
     [](Request& r, Options& o) { o.min_p = std::clamp(r.Get("min_p", 0.05), 0.0, 1.0); }},
    {'x', "xtc", Stage::kXtc, ReadXtc},
    {'t', "temperature", Stage::kTemperature, ReadTemperature},
    {'a', "adaptive_p", Stage::kAdaptiveP, ReadAdaptiveP},
};

std::string CanonicalName(std::string name) {
  absl::StrReplaceAll({{"-", "_"}}, &name);
  if (name == "typical_p" || name == "typical" || name == "typ") return "typ_p";
  return name == "nucleus" ? "top_p" : name == "temp" ? "temperature" : name;
}

// `samplers` is a list of names or a string of letters.
std::vector<const Link*> ReadChain(Request& request) {
  std::vector<const Link*> chain;
  const auto add = [&](const Link* link, const Json& asked) {
    if (link == std::end(kLinks)) {
      request.Fail("samplers", absl::StrCat("kbt has no sampler ", Describe(asked)));
    } else if (std::ranges::count(chain, link) > 0) {
      request.Fail("samplers", absl::StrCat(link->name, " is named twice"));
    } else {
      chain.push_back(link);
    }
  };
  if (const Json* value = request.Take("samplers"); value && value->is_array()) {
    for (const std::string& name : request.Get<std::vector<std::string>>("samplers", {})) {
      add(std::ranges::find(kLinks, CanonicalName(name), &Link::name), name);
    }
  } else {
    for (const char letter : request.Get<std::string>("samplers", "edskypmxt")) {
      add(std::ranges::find(kLinks, letter, &Link::letter), std::string(1, letter));
    }
  }
  return chain;
}

// Whether the link, as the request sets it, does anything.
bool Acts(const Link& link, Request& request) {
  Options o;
  link.read(request, o);
  const bool penalises =
      o.repetition_penalty != 1 || o.frequency_penalty != 0 || o.presence_penalty != 0;
  return (penalises && o.repetition_window != 0) || (o.dry_multiplier != 0 && o.dry_window != 0) ||
         !ActiveStages(o).empty();
}

void FollowChain(const std::vector<const Link*>& chain, Request& request, Options& o) {
  const Link* latest = nullptr;  // Of those that act, the one that kbt would run last.
  for (const Link* link : chain) {
    link->read(request, o);
    if (link->stage == Stage::kAdaptiveP) continue;  // It runs last wherever it is listed.
    if (link->stage) o.order.push_back(*link->stage);
    if (!Acts(*link, request)) continue;
    if (!link->stage && latest && latest > link) {
      request.Fail("samplers", absl::StrCat(link->name, " comes after ", latest->name,
                                            ", but kbt runs penalties, then dry, then the rest"));
    }
    latest = latest ? std::max(latest, link) : link;
  }
  for (const StageInfo& info : Stages()) {
    if (std::ranges::count(o.order, info.stage) == 0) o.order.push_back(info.stage);
  }
}

void AddBias(Request& request, const Json& target, const Json& value, Options& o) {
  double bias = 0;
  request.Check("logit_bias", BiasFromJson(value, bias));
  std::vector<Token> ids = {0};
  if (target.is_string()) {
    ids = request.Tokenize("logit_bias", target.get_ref<const std::string&>());
  } else {
    request.Check("logit_bias", FromJson(target, ids[0]));
  }
  for (const Token id : ids) o.logit_bias.push_back({id, bias});
}

void ReadBias(Request& request, Options& o) {
  if (const Json* biases = request.Take("logit_bias")) {
    if (!biases->is_structured())
      request.Check("logit_bias", Expected("a list or an object", *biases));
    for (const auto& [key, value] : biases->items()) {
      if (int64_t id = 0; biases->is_object()) {
        AddBias(request, absl::SimpleAtoi(key, &id) ? Json(id) : Json(key), value, o);
      } else if (value.is_array() && value.size() == 2) {
        AddBias(request, value[0], value[1], o);
      } else {
        request.Check("logit_bias", Expected("pairs, each with its bias second", value));
      }
    }
  }
  if (!request.Get("ignore_eos", false)) return;
  const std::span<const Token> ends = request.EndsOfGeneration();
  if (ends.empty()) request.Fail("ignore_eos", "this needs a vocabulary's end-of-generation ids");
  for (const Token id : ends) o.logit_bias.push_back({id, -INFINITY});
}

}  // namespace

Options ReadLlamaCpp(Request& request) {
  Options o;
  Options unused;  // The keys of a sampler that is not in the chain have no effect.
  for (const Link& link : kLinks) link.read(request, unused);
  const std::vector<const Link*> chain = ReadChain(request);

  request.Read("mirostat", o.mirostat);
  request.Read("mirostat_tau", o.mirostat_tau);
  request.Read("mirostat_eta", o.mirostat_eta);
  if (o.mirostat == 0) {
    FollowChain(chain, request, o);
  } else {
    o.temperature = std::max(0.0, unused.temperature);  // Mirostat replaces the whole chain.
  }
  ReadBreakers(request, o);
  o.min_keep = std::max<int64_t>(1, request.Get<int64_t>("min_keep", 0));
  ReadBias(request, o);
  o.seed = request.Seed(-1);
  if (o.seed == 0xFFFFFFFF) o.seed.reset();
  return o;
}

}  // namespace kbt::internal
