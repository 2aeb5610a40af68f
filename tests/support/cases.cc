#include "tests/support/cases.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>

#include <utility>
#include "sampler/internal/state/sampler_state.h"

#include "sampler/internal/rules/option_table.h"

namespace kbt::testing {

uint64_t Cases(uint64_t usual) {
  const char* factor = std::getenv("KBT_CASES");
  return static_cast<uint64_t>(static_cast<double>(usual) *
                               (factor ? std::strtod(factor, nullptr) : 1));
}

Options RandomStages(Dice& dice, double chance) {
  // Round values land exactly on thresholds in tied rows.
  const auto share = [&] {
    return dice.Chance(0.5) ? dice.Between(0, 1)
                            : dice.OneOf({0.0, 1e-9, 0.05, 0.25, 0.5, 0.55, 0.9, 0.999, 1.0});
  };
  const auto small = [&] {
    return dice.Chance(0.2) ? share() : std::pow(10, dice.Between(-6, -0.5));
  };
  const auto on = [&](double weight = 1) { return dice.Chance(chance * weight); };
  Options o = {.seed = dice.Word(), .sequence = dice.Below(3)};
  if (on(2.5))
    o.temperature = dice.Chance(0.75)
                        ? dice.Between(0.1, 3)
                        : dice.OneOf({0.0, 1e-100, 1e-35, 1e-3, 50.0, 1e10, 1e29, 1e38, 1e100});
  if (on(1.5))
    o.top_k = dice.OneOf<int64_t>({1, 2, 3, 10, 40, 255, 256, 257, 1000, 20000, INT64_MAX});
  if (on(2)) o.top_p = share();
  if (on(1.5)) o.min_p = small();
  if (on()) o.top_n_sigma = dice.OneOf({0.1, 1.0, 2.0, dice.Between(0, 5)});
  if (on(0.5)) o.top_h = share();
  if (on()) o.typical_p = share();
  if (on(0.5)) o.epsilon_cutoff = small();
  if (on(0.5)) o.eta_cutoff = small();
  if (on()) o.xtc_probability = dice.OneOf({0.5, 1.0});
  o.xtc_threshold = small();
  if (on(0.5)) o.dynatemp_range = dice.Between(0, 2);
  o.dynatemp_exponent = dice.OneOf({1.0, 0.0, 0.3, 2.0});
  if (o.temperature == 1 && o.dynatemp_range == 0 && on(0.5))
    o.target_entropy = dice.OneOf({0.0, 1e-6, 1.0, dice.Between(0, 8)});
  if (on()) o.min_keep = dice.OneOf<int64_t>({0, 2, 3, 50, 5000});
  o.top_k_keeps_ties = dice.Chance(0.3);
  if (on()) {
    o.mirostat = dice.OneOf<int64_t>({1, 2});
    o.mirostat_tau = dice.OneOf({0.0, 1.0, 5.0, dice.Between(0, 12)});
    o.mirostat_eta = dice.OneOf({0.1, 1.0});
  } else if (on(0.5)) {
    o.adaptive_target = share();
    o.adaptive_decay = dice.OneOf({0.0, 0.5, 0.9});
  }
  if (dice.Chance(0.5)) {
    for (const internal::StageInfo& info : internal::Stages()) {
      o.order.push_back(info.stage);
      if (info.kind != internal::StageInfo::kLast)
        std::swap(o.order.back(), o.order[dice.Below(o.order.size())]);
    }
  }
  return o;
}

Options RandomPrefixCuts(Dice& dice) {
  const Options any = RandomStages(dice, dice.OneOf({0.2, 0.4}));
  return {
      .temperature = any.temperature,
      .top_k = any.top_k > 0 && dice.Chance(0.3) ? dice.OneOf<int64_t>({5, 63, 64, 65}) : any.top_k,
      .top_p = any.top_p,
      .min_p = any.min_p,
      .seed = any.seed,
      .order = any.order,
      .top_k_keeps_ties = any.top_k_keeps_ties,
      .min_keep = any.min_keep};
}

void AddRandomEdits(Options& o, const std::vector<Token>& favourites, Dice& dice) {
  const auto on = [&] { return dice.Chance(0.25); };
  const auto text = [&](size_t longest) {
    return RandomText(favourites, 1 + dice.Below(longest), dice);
  };
  const auto bias = [&] {
    if (dice.Chance(0.1)) return dice.OneOf({-1e9, -5000.0, 5001.0, 2e9});  // Across a mask's gap.
    return dice.OneOf({dice.Between(-5, 5), dice.Between(-5, 5), 100.0, -HUGE_VAL});
  };
  const auto window = [&] {
    return dice.OneOf<int64_t>({kWholeHistory, kWholeHistory, 0, 1, 4, 16});
  };
  while (on()) o.logit_bias.push_back({text(1)[0], bias()});
  while (on()) o.sequence_bias.push_back({text(3), bias()});
  while (on()) o.banned_sequences.push_back(text(3));
  if (dice.Chance(0.1)) {  // So many bans that they become a mask.
    const auto end = static_cast<size_t>(std::ranges::max(favourites)) + 1;
    const std::vector<Token> few = {static_cast<Token>(dice.Below(end)), text(1)[0]};
    for (size_t i = 0; i < 300; ++i) o.banned_sequences.push_back({few[i % 2]});
    o.logit_bias.push_back({static_cast<Token>(dice.Below(end)), -HUGE_VAL});
  }
  while (dice.Chance(0.5)) o.dry_sequence_breakers.push_back(text(4));
  while (dice.Chance(0.2))
    o.dry_breaker_sets.push_back(
        {text(3), {text(2), dice.Chance(0.3) ? std::vector<Token>() : text(3)}});
  o.dry_before_penalties = on();
  o.penalties_before_biases = on();
  if (dice.Chance(0.1)) o.allowed_token_ids = text(20);
  if (on()) o.banned_first_token_ids = text(2);
  if (on()) o.no_repeat_ngram_size = dice.OneOf<int64_t>({1, 2, 3, 5});
  o.eos_token_ids = text(2);
  if (on()) o.min_new_tokens = dice.OneOf<int64_t>({1, 3});
  if (on()) o.min_length = dice.OneOf<int64_t>({2, 20});
  if (dice.Chance(0.4)) o.repetition_penalty = dice.Between(0.5, 2);
  if (dice.Chance(0.4)) o.frequency_penalty = dice.Between(-1, 2);
  if (dice.Chance(0.4)) o.presence_penalty = dice.Between(-1, 2);
  if (dice.Chance(0.4)) o.dry_multiplier = dice.Between(0.1, 2);
  if (dice.Chance(0.15)) {
    o.reasoning_start = text(2);
    o.reasoning_end = text(3);
    if (on()) o.reasoning_message = text(2);
    if (on()) o.reasoning_other_ends = {text(2), text(3)};
    std::erase(o.reasoning_other_ends, o.reasoning_start);
    if (on()) o.reasoning_opening = text(6);
    while (dice.Chance(0.6)) {  // Parts of the euro sign, which is E2 82 AC.
      const Token id = text(1)[0];
      o.reasoning_fragments.push_back(dice.OneOf<std::vector<Token>>(
          {{id, 0xE2}, {id, 0xE2, 0x82}, {id, 0x82}, {id, 0xAC, 0xE2}}));
    }
    if (dice.Chance(0.7)) o.eos_token_ids.resize(1);
    if (o.reasoning_start != o.reasoning_end) o.reasoning_budget = dice.OneOf<int64_t>({0, 1, 3});
  }
  if (on()) o.watermark_key = "key";
  o.dry_base = dice.OneOf({1.0, 1.75, 1e10});
  o.dry_allowed_length = dice.OneOf<int64_t>({0, 1, 2, 2, 4});
  for (int64_t* w : {&o.repetition_window, &o.frequency_window, &o.presence_window, &o.dry_window})
    *w = window();
  for (bool* b : {&o.repetition_sees_prompt, &o.frequency_sees_prompt, &o.presence_sees_prompt,
                  &o.dry_sees_prompt, &o.banned_sequences_see_prompt}) {
    *b = dice.Chance(0.7);
  }
}

std::vector<Token> Favourites(Logits row, size_t vocab_size, Dice& dice) {
  std::vector<Token> ids(vocab_size);
  std::iota(ids.begin(), ids.end(), 0);
  const auto best = static_cast<ptrdiff_t>(std::min(vocab_size, 1 + dice.Below(5)));
  std::ranges::partial_sort(ids, ids.begin() + best, {},
                            [&](Token id) { return std::pair(-row[id], id); });
  ids.resize(best);
  while (dice.Chance(0.6)) ids.push_back(static_cast<Token>(dice.Below(vocab_size)));
  return ids;
}

std::vector<Token> RandomText(const std::vector<Token>& favourites, size_t length, Dice& dice) {
  std::vector<Token> text;
  for (size_t lag = 0; text.size() < length;) {
    if (dice.Chance(0.15)) lag = dice.Below(text.size() + 1);
    text.push_back(lag > 0 ? text[text.size() - lag] : favourites[dice.Below(favourites.size())]);
  }
  return text;
}

std::vector<uint32_t> RandomMask(size_t vocab_size, Dice& dice) {
  const size_t exact = (vocab_size + 31) / 32;
  std::vector<uint32_t> mask(dice.OneOf({exact, exact, exact + 3, (exact + 1) / 2}));
  const size_t kind = dice.Below(3);
  for (uint32_t& word : mask) {
    const uint32_t one_bit = 1u << dice.Below(32);
    word = kind == 0               ? static_cast<uint32_t>(dice.Word())
           : kind == 1             ? ~one_bit
           : dice.Below(exact) < 4 ? one_bit
                                   : 0;
  }
  return mask;
}

size_t AwkwardSize(Dice& dice) {
  const size_t edge = dice.OneOf<size_t>({1, 8, 16, 32, 64, 256, 512, 1024, 4096});
  return dice.Chance(0.7) ? std::max<size_t>(1, edge + dice.Below(5) - 1) - (edge > 1 ? 1 : 0)
                          : 1 + dice.Below(2000);
}

TypedRow InAnyType(std::span<const float> values, Dice& dice) {
  return {values, static_cast<DType>(dice.Below(3)), dice.Below(64)};
}

bool NeedsTheWholeRow(const Sampler& sampler, Logits logits, Mask mask) {
  internal::Row row;
  internal::RepeatFinder finder;
  const auto edited =
      internal::StateOf(sampler).Edit(logits, mask, internal::SoftRules::kAll, finder, row);
  if (!edited.ok() || !row.Finish().ok()) return true;
  const Options& o = sampler.options();
  internal::Spread spread = internal::SpreadOf(logits, o.vocab_size);
  spread = spread.With(internal::Spread::Of(row.best().logit));
  double biases = 0;
  for (const auto& [id, bias] : o.logit_bias) biases += std::isfinite(bias) ? std::abs(bias) : 0;
  for (const auto& [ids, bias] : o.sequence_bias)
    biases += std::isfinite(bias) ? std::abs(bias) : 0;
  return double{spread.top} - spread.bottom + biases > 4900 || spread.bottom - biases < -9900;
}

Case EditedCase(size_t vocab_size, Options stages, Dice& dice) {
  std::vector<float> row = MakeRow(static_cast<Shape>(dice.Below(kShapes)), vocab_size, dice);
  const std::vector<Token> favourites = Favourites(row, vocab_size, dice);
  Options options = std::move(stages);
  AddRandomEdits(options, favourites, dice);
  if (dice.Chance(0.1))
    row[favourites.back()] = dice.OneOf({NAN, -NAN, INFINITY});  // Often banned.
  if (dice.Chance(0.3)) {
    options.vocab_size = static_cast<int64_t>(vocab_size);
    const size_t padding = dice.Below(300);
    row.resize(vocab_size + padding, dice.OneOf({NAN, 1e4f}));
  }
  Case c = {InAnyType(row, dice), options, RandomText(favourites, dice.Below(60), dice)};
  if (dice.Chance(0.4)) c.mask = RandomMask(vocab_size, dice);
  if (dice.Chance(0.3)) {  // One token stands for an id with no logit.
    const auto beyond = static_cast<Token>(vocab_size);
    std::ranges::replace(c.prompt, favourites.back(),
                         dice.OneOf({-200, beyond, INT32_MIN, INT32_MAX}));
    c.options.skips_absent_ids = true;
    c.options.logit_bias.push_back({beyond + static_cast<Token>(dice.Below(300)), 100});
  }
  if (const float logit = row[dice.Below(vocab_size)]; dice.Chance(0.15) && std::abs(logit) < 1e38)
    c.options.mask_floor = logit;
  return c;
}

}  // namespace kbt::testing
