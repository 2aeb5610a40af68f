// A request to llama.cpp's server, with the defaults of commit f5e6915 (November 2026).

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "sampler/dialects/fields.h"
#include "sampler/dialects/limits.h"
#include "sampler/dialects/readers.h"

namespace kbt::internal {
namespace {

// One entry of `samplers`, which llama.cpp calls a chain, and how to read its keys.
struct Link {
  char letter;
  std::string_view name;
  std::optional<Stage> stage;  // None for an edit.
  std::string_view fields;     // The options that it sets, with spaces between.
  void (*read)(Request&, Options&);
};

void ReadPenalties(Request& request, Options& o) {
  if (request.Read("repeat_last_n", o.repetition_window, {kWholeHistory}))
    o.frequency_window = o.presence_window = o.repetition_window;
  const Bounds bounds = FindField("repetition_penalty")->bounds;
  if (o.repetition_window != 0 || bounds.Contain(request.Get("repeat_penalty", 1.0)))
    request.Read("repeat_penalty", o.repetition_penalty, bounds);
  request.Read("frequency_penalty", o.frequency_penalty);
  request.Read("presence_penalty", o.presence_penalty);
}

void ReadDry(Request& request, Options& o) {
  request.Read("dry_multiplier", o.dry_multiplier);
  if (const double base = request.Get("dry_base", 0.0); base >= 1) o.dry_base = base;
  request.Read("dry_allowed_length", o.dry_allowed_length);
  request.Read("dry_penalty_last_n", o.dry_window, {kWholeHistory});
}

void ReadTemperature(Request& request, Options& o) {
  request.ReadClamped("temperature", o.temperature, 0);
  request.ReadClamped("dynatemp_range", o.dynatemp_range, 0);
  request.Read("dynatemp_exponent", o.dynatemp_exponent);
  if (o.dynatemp_range == 0) o.dynatemp_exponent = std::max(0.0, o.dynatemp_exponent);
}

void ReadXtc(Request& request, Options& o) {
  request.ReadClamped("xtc_probability", o.xtc_probability, 0, 1);
  request.ReadClamped("xtc_threshold", o.xtc_threshold, 0, 1);
}

void ReadAdaptiveP(Request& request, Options& o) {
  if (double target = 0; request.Read("adaptive_target", target))
    o.adaptive_target = target < 0 ? std::nullopt : std::optional(std::min(target, 1.0));
  request.ReadClamped("adaptive_decay", o.adaptive_decay, 0, 0.99);
}

constexpr Link kLinks[] = {
    {'e', "penalties", std::nullopt,
     "repetition_penalty repetition_window frequency_penalty frequency_window "
     "frequency_sees_prompt presence_penalty presence_window presence_sees_prompt",
     ReadPenalties},
    {'d', "dry", std::nullopt, "dry_multiplier dry_base dry_allowed_length dry_window", ReadDry},
    {'s', "top_n_sigma", Stage::kTopNSigma, "top_n_sigma",
     [](Request& r, Options& o) { r.ReadClamped("top_n_sigma", o.top_n_sigma, 0); }},
    {'k', "top_k", Stage::kTopK, "top_k",
     [](Request& r, Options& o) { r.ReadClamped("top_k", o.top_k, 0); }},
    {'y', "typ_p", Stage::kTypicalP, "typical_p",
     [](Request& r, Options& o) { r.ReadClamped("typical_p", o.typical_p, 0, 1); }},
    {'p', "top_p", Stage::kTopP, "top_p",
     [](Request& r, Options& o) { r.ReadClamped("top_p", o.top_p, 0, 1); }},
    {'m', "min_p", Stage::kMinP, "min_p",
     [](Request& r, Options& o) { r.ReadClamped("min_p", o.min_p, 0, 1); }},
    {'x', "xtc", Stage::kXtc, "xtc_probability xtc_threshold", ReadXtc},
    {'t', "temperature", Stage::kTemperature, "temperature dynatemp_range dynatemp_exponent",
     ReadTemperature},
    {'a', "adaptive_p", Stage::kAdaptiveP, "adaptive_target adaptive_decay", ReadAdaptiveP},
};

void TurnOff(const Link& link, Options& o) {
  for (const std::string_view name : absl::StrSplit(link.fields, ' '))
    ClearField(*FindField(name), o);
}

bool HasDry(const Options& o) { return o.dry_multiplier != 0 && o.dry_window != 0; }

// Whether the link, as the options set it, does anything.
bool Acts(const Link& link, const Options& o) {
  if (link.stage) return FindStage(*link.stage)->is_on(o);
  if (link.name == "dry") return HasDry(o);
  return o.repetition_window != 0 &&
         (o.repetition_penalty != 1 || o.frequency_penalty != 0 || o.presence_penalty != 0);
}

// Case, dashes and underscores do not count. Release b9222 took only the exact names.
std::string Squeeze(std::string_view name) {
  return absl::AsciiStrToLower(absl::StrReplaceAll(name, {{"-", ""}, {"_", ""}}));
}

const Link* LinkNamed(std::string_view name) {
  std::string key = Squeeze(name);
  if (key == "typ") key = "typp";
  if (key == "nucleus") key = "topp";
  if (key == "temp") key = "temperature";
  return std::ranges::find(kLinks, key, [](const Link& link) { return Squeeze(link.name); });
}

// `samplers` is a list of names or a string of letters. The server skips what it does not know.
std::vector<const Link*> ReadChain(Request& request) {
  std::vector<const Link*> chain;
  const auto add = [&](const Link* link, std::string_view asked) {
    if (asked == "infill" || asked == "i") {
      request.Fail("samplers", "kbt has no infill sampler; leave it out to go without");
    } else if (link == std::end(kLinks)) {
      request.PassOver(absl::StrCat("samplers.", asked));
    } else if (std::ranges::count(chain, link) < 2) {
      chain.push_back(link);
    }
  };
  if (const Json* value = request.Take("samplers"); value && value->is_array()) {
    for (const std::string& name : request.Get<std::vector<std::string>>("samplers", {}))
      add(LinkNamed(name), name);
  } else {
    for (const char letter : request.Get<std::string>("samplers", "edskypmxt"))
      add(std::ranges::find(kLinks, letter, &Link::letter), {&letter, 1});
  }
  return chain;
}

// kbt runs the edits before the stages. An edit that the chain puts later can mostly be moved
// there.
void MoveEditsFirst(std::span<const Link* const> chain, Request& request, Options& o) {
  const Link* cut = nullptr;
  bool leaves_one = false;
  bool dry_has_run = false;
  double temperature = 1;
  for (const Link* link : chain) {
    if (link->stage == Stage::kAdaptiveP || !Acts(*link, o))
      continue;  // That one always runs last.
    if (link->stage == Stage::kTemperature && o.dynatemp_range == 0) {
      temperature = o.temperature;
      leaves_one |= temperature == 0;
    } else if (link->stage) {
      cut = link;
      leaves_one |= link->stage == Stage::kTopK && o.top_k == 1;
    } else if (leaves_one) {
      TurnOff(*link, o);
    } else if (cut) {
      request.Fail("samplers", absl::StrCat(link->name, " comes after ", cut->name,
                                            ", and kbt runs every edit before it; list ",
                                            link->name, " first"));
    } else if (link->name == "dry") {
      // z / T - d is (z - d * T) / T. The repetition penalty is a factor, which T does not affect.
      if (request.Find("dry_multiplier")) o.dry_multiplier *= temperature;
      dry_has_run = true;
    } else {
      if (request.Find("frequency_penalty")) o.frequency_penalty *= temperature;
      if (request.Find("presence_penalty")) o.presence_penalty *= temperature;
      o.dry_before_penalties = dry_has_run;
    }
  }
}

void SetOrder(std::span<const Link* const> listed, Request& request, Options& o) {
  std::vector<const Link*> chain;
  for (const Link* link : listed) {
    if (std::ranges::count(chain, link) == 0) {
      chain.push_back(link);
    } else if (link->stage != Stage::kTopK && link->stage != Stage::kAdaptiveP && Acts(*link, o)) {
      request.Fail("samplers", absl::StrCat(link->name, " is named twice, and kbt runs it once"));
    }
  }
  MoveEditsFirst(chain, request, o);
  o.order.clear();
  for (const Link* link : chain) {
    if (link->stage && link->stage != Stage::kAdaptiveP) o.order.push_back(*link->stage);
  }
  Unite(DefaultOrder(), o.order);
}

// The keys of a link that is not in the chain stay unread, and so are passed over.
void ReadLinks(Request& request, Options& o) {
  request.ReadClamped("mirostat", o.mirostat, 0, 2);
  for (const auto& [key, value] :
       {std::pair("mirostat_tau", &o.mirostat_tau), {"mirostat_eta", &o.mirostat_eta}}) {
    if (request.Read(key, *value) && o.mirostat == 0) *value = std::max(0.0, *value);
  }
  if (o.mirostat != 0) {  // It replaces the whole chain, but for a plain temperature.
    const double temperature = o.temperature;
    if (request.Find("mirostat")) {
      for (const Link& link : kLinks) TurnOff(link, o);
    }
    o.temperature = std::max(0.0, request.Get("temperature", temperature));
  } else if (request.is_update() && !request.Find("samplers")) {
    for (const Link& link : kLinks) {
      if (link.stage != Stage::kAdaptiveP || o.adaptive_target) link.read(request, o);
    }
  } else {
    const std::vector<const Link*> chain = ReadChain(request);
    for (const Link& link : kLinks)
      std::ranges::count(chain, &link) > 0 ? link.read(request, o) : TurnOff(link, o);
    SetOrder(chain, request, o);
  }
}

// The server skips an entry that is malformed, or whose id is outside the vocabulary.
void AddBias(Request& request, const Json& target, const Json& value, Options& o) {
  double bias = 0;
  Token id = 0;
  const bool is_text = target.is_string();
  if (!BiasFromJson(value, bias).ok() || target == "" ||
      (!is_text && !(FromJson(target, id).ok() && static_cast<size_t>(id) < kMaxVocabSize))) {
    return request.PassOver(absl::StrCat(
        "logit_bias.", is_text ? DescribeWords(target.get<std::string>()) : Describe(target)));
  }
  o.skips_absent_ids |= !is_text;
  // The server holds a bias as a float, which may be infinite.
  bias = bias < -FLT_MAX ? -INFINITY : std::clamp(bias, -1e38, 1e38);
  for (const Token each :
       is_text ? request.Tokenize("logit_bias", target.get<std::string>()) : std::vector{id}) {
    o.logit_bias.push_back({each, bias});
  }
}

void ReadBias(Request& request, Options& o) {
  const std::set<Token> ends(request.EndsOfGeneration().begin(), request.EndsOfGeneration().end());
  // In an update, either key may come without the other.
  std::set<Token> banned;
  const auto bans_an_end = [&](TokenBias entry) {
    return entry.bias == -INFINITY && ends.contains(entry.id);
  };
  for (const TokenBias entry : o.logit_bias) {
    if (bans_an_end(entry)) banned.insert(entry.id);
  }
  if (!request.Find("logit_bias") && !request.Find("ignore_eos")) return;
  const bool ignores_eos = request.Get("ignore_eos", !ends.empty() && banned == ends);
  if (banned == ends) std::erase_if(o.logit_bias, bans_an_end);
  if (const Json* biases = request.Find("logit_bias"); biases && biases->is_structured()) {
    o.logit_bias.clear();
    for (const auto& [key, value] : request.Take("logit_bias")->items()) {
      if (int64_t id = 0; biases->is_object()) {
        AddBias(request, absl::SimpleAtoi(key, &id) ? Json(id) : Json(key), value, o);
      } else if (value.is_array() && value.size() == 2) {
        AddBias(request, value[0], value[1], o);
      } else {
        request.PassOver(absl::StrCat("logit_bias.", Describe(value)));
      }
    }
  }
  if (!ignores_eos) return;
  if (ends.empty()) request.Fail("ignore_eos", "this needs a vocabulary's end-of-generation ids");
  for (const Token id : request.EndsOfGeneration()) o.logit_bias.push_back({id, -INFINITY});
}

}  // namespace

Options LlamaCppDefaults() {
  return {.temperature = 0.8,
          .top_k = 40,
          .top_p = 0.95,
          .min_p = 0.05,
          .repetition_window = 64,
          .frequency_window = 64,
          .frequency_sees_prompt = true,
          .presence_window = 64,
          .presence_sees_prompt = true,
          .dry_window = 64};
}

void ReadLlamaCpp(Request& request, Options& o) {
  const bool had_dry = HasDry(o);
  ReadLinks(request, o);
  const bool has_dry =
      HasDry(o) ||
      request.host()->LeavesOpen("dry_multiplier", {"dry_sequence_breakers", "dry_breaker_sets"});
  if (has_dry && (!had_dry || request.Find("dry_sequence_breakers"))) ReadBreakers(request, o);
  request.ReadClamped("min_keep", o.min_keep, 1);
  ReadBias(request, o);
  request.ReadSeed(o.seed, {-1, 0xFFFFFFFF});
  ReadReasoning(request, o);
}

}  // namespace kbt::internal
