// The llama.cpp dialect gives the distribution of llama.cpp's own samplers, on real rows.

#include <algorithm>
#include <numeric>

#include "sampler/dialects.h"
#include "tests/peers/llama_chain.h"
#include "tests/support/cases.h"
#include "tests/support/testing.h"

namespace kbt::testing {
namespace {

using nlohmann::json;

// Left out, as known faults of the peer: one probability of 0, from a ban or from DRY on a long
// repeat, makes its typical-p's entropy NaN; and its dynamic temperature and min_keep count banned
// tokens.
json RandomRequest(const Ids& favourites, Dice& dice) {
  const auto on = [&] { return dice.Chance(0.3); };
  const auto number = [&](double low, double high) {
    return static_cast<float>(dice.Between(low, high));
  };
  json r = {{"dry_sequence_breakers", json::array()}, {"repeat_last_n", dice.OneOf({0, 8, 64})}};
  const bool bans = on();
  if (on()) r["logit_bias"].push_back({favourites[0], number(-3, 3)});
  if (bans && on()) r["logit_bias"].push_back({favourites.back(), false});
  if (bans && dice.Chance(0.6)) r["top_n_sigma"] = number(0.3, 3);
  if (!bans && on()) r["typical_p"] = number(0.2, 0.99);
  if (!bans && on())
    r.update({{"dynatemp_range", number(0.1, 0.3)}, {"dynatemp_exponent", number(0.5, 2)}});
  if (!bans && on()) r["min_keep"] = dice.OneOf({2, 5});
  if (dice.Chance(0.7)) r["temperature"] = dice.Chance(0.05) ? 0 : number(0.5, 2);
  if (dice.Chance(0.7)) r["top_k"] = dice.OneOf({0, 0, -1, 3, 100, 2000});
  if (dice.Chance(0.7)) r["top_p"] = dice.Chance(0.4) ? 1 : number(0.1, 0.99);
  if (dice.Chance(0.7)) r["min_p"] = dice.Chance(0.5) ? 0 : number(0, 0.2);
  if (on()) r.update({{"xtc_probability", 1}, {"xtc_threshold", number(0.01, 0.3)}});
  if (on()) r["repeat_penalty"] = number(0.98, 1.05);  // GPT-2's logits lie near -100.
  if (on()) r["frequency_penalty"] = number(-0.1, 0.5);
  if (on()) r["presence_penalty"] = number(-1, 2);
  if (on() && !r.contains("typical_p")) {
    r.update({{"dry_multiplier", number(0.1, 2)},
              {"dry_base", number(1, 2)},
              {"dry_allowed_length", dice.Below(4)},
              {"dry_penalty_last_n", dice.OneOf({-1, 20})}});
  }
  std::string letters = "skypmxt";
  for (size_t i = 0; i < letters.size() && !bans; ++i)
    std::swap(letters[i], letters[on() ? dice.Below(i + 1) : i]);
  if (on()) letters.erase(dice.Below(letters.size()), 1);
  r["samplers"] = "ed" + letters;
  if (dice.Chance(0.15)) {
    r.update({{"mirostat", dice.OneOf({1, 2})},
              {"mirostat_tau", number(1, 6)},
              {"mirostat_eta", number(0.05, 0.5)}});
  } else if (dice.Chance(0.1)) {
    r.update({{"samplers", "ed" + letters + "a"},
              {"adaptive_target", number(0, 1)},
              {"adaptive_decay", number(0, 0.99)}});
  }
  return r;
}

// Best first, and renormalised in double.
Distribution PeerKept(const llama_token_data_array& array) {
  std::vector<llama_token_data> alive;
  std::copy_if(array.data, array.data + array.size, std::back_inserter(alive),
               [](llama_token_data t) { return t.logit > -kInf; });
  std::ranges::sort(alive, {}, [](llama_token_data t) { return -t.logit; });
  const double sum = std::accumulate(alive.begin(), alive.end(), 0.0,
                                     [](double s, llama_token_data t) { return s + t.p; });
  Distribution kept;
  for (const llama_token_data& t : alive) {
    kept.ids.push_back(t.id);
    kept.probabilities.push_back(t.p / sum);
  }
  return kept;
}

// The peer breaks ties as its sort happens to, so compare logits and not ids.
Row KeptLogits(const Distribution& kept, const Row& row) {
  Row logits;
  for (const Token id : kept.ids) logits.push_back(row[id]);
  std::ranges::sort(logits);
  return logits;
}

// The peer adds up 50,000 terms in float32, so its thresholds are off by up to about this share.
constexpr double kSumError = 1e-3;

// Whether moving the thresholds by the peer's rounding spans its number of tokens.
bool SitsOnABoundary(const Sampler& sampler, const Row& row, size_t peer_count) {
  std::vector<size_t> counts;
  for (int signs = 0; signs < 4; ++signs) {
    const double first = 1 + (signs & 1 ? kSumError : -kSumError);
    const double second = 1 + (signs & 2 ? kSumError : -kSumError);
    Options o = sampler.options();
    if (o.top_p < 1) o.top_p *= first;
    if (o.typical_p < 1) o.typical_p *= second;
    o.top_n_sigma *= second;
    o.min_p /= first;
    o.xtc_threshold *= first;
    o.mirostat_tau *= first;
    Sampler moved = sampler;
    EXPECT_THAT(moved.SetOptions(o), IsOk());
    counts.push_back(moved.Probabilities(row).value().ids.size());
  }
  const auto [fewest, most] = std::ranges::minmax(counts);
  return fewest < most && fewest <= peer_count && peer_count <= most;
}

// Mirostat and adaptive-p learn only from their own draw, so find a sequence that draws this one.
bool DrawAlike(Sampler& sampler, const Row& row, Token token) {
  const bool learns = sampler.options().mirostat > 0 || sampler.options().adaptive_target;
  for (uint64_t sequence = 1; learns && sampler.Peek(row).value() != token; ++sequence) {
    if (sequence == 300) return false;
    sampler = sampler.Branch(sequence);
  }
  return sampler.Push(token).ok();
}

TEST(LlamaCpp, RandomRequestsOnRealRows) {
  int same = 0;
  int on_boundary = 0;
  for (uint64_t seed = 0; seed < 1200; ++seed) {
    Dice dice(seed);
    const Row& row = RealRows()[seed % RealRows().size()];
    const Ids favourites = Favourites(row, row.size(), dice);
    const json request = RandomRequest(favourites, dice);
    SCOPED_TRACE(std::to_string(seed) + ": " + request.dump());
    Options options = ReadOptions(request.dump(), Dialect::kLlamaCpp).value();
    options.seed = seed;
    while (dice.Chance(0.4))
      options.dry_sequence_breakers.push_back(RandomText(favourites, 1 + dice.Below(3), dice));

    const Ids prompt = RandomText(favourites, dice.Below(100), dice);
    Sampler sampler = Make(options, prompt);
    LlamaChain chain(request, static_cast<int32_t>(row.size()), options.dry_sequence_breakers);
    for (const Token token : prompt) chain.Accept(token);
    for (int step = 0; step < 3; ++step) {
      const llama_token_data_array& array = chain.Apply(row);
      const Distribution peer = PeerKept(array);
      const Distribution ours = sampler.Probabilities(row).value();
      if (KeptLogits(ours, row) != KeptLogits(peer, row)) {
        EXPECT_TRUE(SitsOnABoundary(sampler, row, peer.ids.size()))
            << "step " << step << ": " << ours.ids.size() << " kept, against " << peer.ids.size();
        ++on_boundary;
        break;
      }
      double worst = 0;
      for (size_t i = 0; i < ours.ids.size(); ++i) {
        worst = std::max(worst, std::abs(ours.probabilities[i] - peer.probabilities[i]) /
                                    (ours.probabilities[i] + 1e-30));
      }
      // A chosen temperature, or a rewritten logit, carries the error of the peer's sum.
      EXPECT_LT(worst,
                options.dynatemp_range > 0 || options.adaptive_target ? 10 * kSumError : 2e-4)
          << "step " << step;
      ++same;
      const Token token = array.data[array.selected].id;
      chain.Accept(token);
      if (!DrawAlike(sampler, row, token)) break;
    }
  }
  std::printf("%d steps kept the same tokens; %d sat on a float32 boundary\n", same, on_boundary);
  EXPECT_GT(same, 3000);
}

}  // namespace
}  // namespace kbt::testing
