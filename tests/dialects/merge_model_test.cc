// The merge gives what a short model of its rule does, for a request and for each update after it.

#include <cmath>
#include <map>

#include "nlohmann/json.hpp"
#include "sampler/dialects.h"
#include "sampler/saved.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using nlohmann::json;
constexpr Token kTokens = 6;

// Options are objects in kbt's dialect, in which a missing key has its default.
struct Model {
  static void Replace(const json& layer, json& o) {
    const auto turn_off = [&](const char* rival) { layer.contains(rival) || o.erase(rival); };
    o.update(layer);
    if (layer.contains("target_entropy")) turn_off("temperature"), turn_off("dynatemp_range");
    if (layer.contains("temperature") || layer.value("dynatemp_range", 0) > 0)
      turn_off("target_entropy");
    if (layer.value("mirostat", 0) > 0) turn_off("adaptive_target");
    if (layer.contains("adaptive_target")) turn_off("mirostat");
  }

  void Read(const json& engine_keys, const json& own) {
    const json unasked = options;
    Replace(engine_keys, options);
    Replace(own, options);
    const auto keep = [&](const char* name) {
      options.erase(name);
      if (unasked.contains(name)) options[name] = unasked[name];
    };
    if (overrides.value("min_p", 0.0) > 0) keep("min_keep");
    if (overrides.value("presence_penalty", 0) != 0) keep("presence_window");
    if (overrides.contains("temperature")) keep("dynatemp_range");
    if (overrides.value("temperature", 1) == 0) options.erase("dynatemp_range");
    Replace(overrides, options);
  }

  // What is added to a logit of 0, with `own` as the request's lists.
  float Edited(Token id, const json& own) const {
    const auto bias = [&](const json& lists) {
      return lists.value("logit_bias", json::object()).value(std::to_string(id), 0.0f);
    };
    const auto forbids = [&](const json& lists) {
      return std::ranges::count(lists.value("banned_sequences", std::vector<Ids>()), Ids{id}) > 0 ||
             std::ranges::count(lists.value("allowed_token_ids", Ids{id}), id) == 0;
    };
    const float hosts = bias(limits[0]) + bias(limits[1]);
    if (hosts <= -100 || forbids(limits[0]) || forbids(limits[1]) || forbids(own)) return -kInf;
    return hosts + (hosts < 0 ? std::min(bias(own), 0.0f) : bias(own));
  }

  json options;
  json overrides;
  json limits[2];
};

const std::map<std::string, std::vector<json>> kValues = {
    {"temperature", {0, 1, 2}},  {"dynatemp_range", {0, 1}}, {"min_p", {0, 0.5}},
    {"min_keep", {1, 3}},        {"top_k", {0, 2}},          {"presence_penalty", {0, 1}},
    {"presence_window", {0, 9}}, {"mirostat", {0, 2}},       {"adaptive_target", {0.3}},
    {"target_entropy", {1}}};

json RandomLayer(Dice& dice, bool is_engines) {
  json layer = json::object();
  for (const auto& [name, values] : kValues) {
    if (dice.Chance(0.25)) layer[name] = values[dice.Below(values.size())];
  }
  if (is_engines) {  // llama.cpp's mirostat replaces its chain, which is its reader's business.
    for (const char* name : {"mirostat", "adaptive_target", "target_entropy"}) layer.erase(name);
  }
  if (layer.contains("target_entropy")) layer.erase("temperature"), layer.erase("dynatemp_range");
  if (layer.contains("adaptive_target")) layer.erase("mirostat");
  return layer;
}

// Token 0 always stays.
json RandomLists(Dice& dice) {
  const auto id = [&] { return 1 + dice.Below(kTokens - 1); };
  json lists = json::object();
  while (dice.Chance(0.6))
    lists["logit_bias"][std::to_string(id())] = dice.OneOf({-100, -60, -2, 3, 100});
  while (dice.Chance(0.3)) lists["banned_sequences"].push_back({id()});
  if (dice.Chance(0.2)) lists["allowed_token_ids"] = {0, id(), id(), id()};
  return lists;
}

json Both(json a, const json& b) {
  a.update(b);
  return a;
}

json InLlamaCppsWords(json keys) {
  if (keys.contains("presence_window")) keys["repeat_last_n"] = keys["presence_window"];
  keys.erase("presence_window");
  return keys;
}

void ExpectTheModels(const Sampler& sampler, const Model& model, const json& lists) {
  const json got = json::parse(ToJson(sampler.options()));
  const json wanted = json::parse(ToJson(ReadOptions(model.options.dump()).value()));
  for (const auto& [name, values] : kValues)
    EXPECT_EQ(got.value(name, json()), wanted.value(name, json())) << name;
  const std::vector<float> edited = sampler.Explain(Row(kTokens, 0)).value().logits;
  for (Token id = 0; id < kTokens; ++id) EXPECT_EQ(edited[id], model.Edited(id, lists)) << id;
}

TEST(Merge, FollowsItsModel) {
  for (uint64_t seed = 0; seed < Cases(1500) && !HasFailure(); ++seed) {
    Dice dice(seed);
    const bool is_llama = dice.Chance(0.7);
    const Dialect dialect = is_llama ? Dialect::kLlamaCpp : Dialect::kKbt;
    const auto engine_keys = [&] { return is_llama ? RandomLayer(dice, true) : json::object(); };
    Model model = {
        json::object(), RandomLayer(dice, false), {RandomLists(dice), RandomLists(dice)}};
    if (is_llama)
      model.options = {
          {"temperature", 0.8}, {"top_k", 40}, {"min_p", 0.05}, {"presence_window", 64}};
    const json models_keys = engine_keys();
    const json hosts = RandomLayer(dice, false);
    Model::Replace(models_keys, model.options);
    Model::Replace(hosts, model.options);
    const json defaults = Both(InLlamaCppsWords(models_keys),
                               {{"kbt", Both(hosts, model.limits[0])},
                                {"kbt_overrides", Both(model.overrides, model.limits[1])}});

    std::optional<Sampler> sampler;
    json lists = json::object();
    std::string story = defaults.dump();
    for (int step = 0; step < 3; ++step) {
      const json keys = engine_keys();
      const json own = RandomLayer(dice, false);
      const json new_lists = RandomLists(dice);
      const std::string request =
          Both(InLlamaCppsWords(keys), {{"kbt", Both(own, new_lists)}}).dump();
      SCOPED_TRACE(story += " and " + request);
      // Under mirostat, llama.cpp's reader passes over the keys of an update.
      if (sampler && is_llama && sampler->options().mirostat > 0) break;
      if (sampler) {
        ASSERT_THAT(UpdateOptions(*sampler, request, dialect), IsOk());
      } else {
        sampler = Make(ReadRequest(request, dialect, nullptr, defaults.dump()).value().options);
      }
      model.Read(keys, own);
      lists.update(new_lists);
      if (dice.Chance(0.5)) sampler = Load(Save(*sampler)).value();
      ExpectTheModels(*sampler, model, lists);
    }
  }
}

}  // namespace
}  // namespace kbt::testing
