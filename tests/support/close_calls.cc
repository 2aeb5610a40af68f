#include "tests/support/close_calls.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sampler/internal/rules/noise.h"
#include "tests/reference/reference.h"

namespace kbt::testing {
namespace {

constexpr size_t kLong = 4096;

// Float32 errs alike for every token of the plain, so its errors do not cancel.
std::vector<float> PeaksOverAPlain(Dice& dice) {
  std::vector<float> row(kLong, static_cast<float>(-dice.Between(6, 12)));
  for (size_t i = 0; i < row.size(); i += 100) row[i] = static_cast<float>(-dice.Between(0, 3));
  return row;
}

double EntropyAt(double temperature, const std::vector<float>& row) {
  const Distribution all = internal::Reference({.temperature = temperature}).Sample(row)->kept;
  double entropy = 0;
  for (const double p : all.probabilities) entropy -= p > 0 ? p * std::log(p) : 0;
  return entropy;
}

}  // namespace

Case PhotoFinish(Dice& dice, double gap) {
  using internal::KeyOfWord;
  constexpr size_t kBlocks = 3;
  // Runs the hash backward, to the seed that gives the rival's block a small power of two.
  const size_t rival = dice.Below(kBlocks * internal::kBlock);
  const uint64_t word = uint64_t{1} << (20 + dice.Below(20)) | rival % internal::kBlock;
  const uint64_t key = KeyOfWord(KeyOfWord(word, rival / internal::kBlock), 0);
  const uint64_t seed = KeyOfWord(KeyOfWord(key, 0), 0);

  std::vector<float> row(kBlocks * internal::kBlock, -1e4f);
  const size_t leader = (rival + 1 + dice.Below(row.size() - 1)) % row.size();
  row[rival] = 0;
  row[leader] = static_cast<float>(dice.Between(1, 50));
  const internal::Noise noise(seed, 0, 0);
  const double noise_gap = std::log(noise.Variate(leader) / noise.Variate(rival));
  const double temperature = row[leader] / (noise_gap + dice.OneOf({gap, -gap}));
  return {{row, DType::kFloat32}, {.temperature = temperature, .seed = seed}};
}

Case EdgeOfTheNucleus(Dice& dice, double gap) {
  const Shape shape = dice.OneOf({Shape::kReal, Shape::kFlat});
  Case c = {InAnyType(MakeRow(shape, 1000, dice), dice), {}};
  c.options = {.temperature = dice.Between(1, 2), .seed = dice.Word()};
  const auto [token, kept, temperature] = *internal::Reference(c.options).Sample(c.row.logits());
  const auto rank = std::ranges::find(kept.ids, token) - kept.ids.begin();
  const auto first = kept.probabilities.begin();
  const double before = std::accumulate(first, first + rank, 0.0);
  c.options.top_p = std::min(before * dice.OneOf({1 + gap, 1 - gap}), 1.0);
  return c;
}

Case EdgeOfALongSum(Dice& dice, double gap) {
  const std::vector<float> row = PeaksOverAPlain(dice);
  Case c = {{row, DType::kFloat32}, {.seed = dice.Word()}};
  const Distribution kept = internal::Reference(c.options).Sample(row)->kept;
  const double side = dice.OneOf({1 + gap, 1 - gap});
  const double nudge = side / internal::JustUnder(1);
  const size_t rank = 1 + dice.Below(30);
  const double p = kept.probabilities[rank];
  const auto mass = [&](auto first, size_t count) {
    return std::accumulate(first, first + static_cast<ptrdiff_t>(count), 0.0);
  };
  switch (dice.Below(7)) {
    case 0:
      c.options.epsilon_cutoff = p * nudge;
      break;
    case 1:
      c.options.mirostat = 2;
      c.options.mirostat_tau = -std::log2(p) / 2 * side / internal::JustOver(1);
      break;
    case 2:
      c.options.xtc_probability = 1;
      c.options.xtc_threshold = p * nudge;
      break;
    case 3:
      c.options.top_p = mass(kept.probabilities.begin(), rank) * nudge;
      break;
    case 4: {
      const double root = p * nudge * std::exp(EntropyAt(1, row));
      c.options.eta_cutoff = std::min(1.0, std::max(p * nudge, root * root));
      break;
    }
    case 5: {
      const double mean = std::accumulate(row.begin(), row.end(), 0.0) / kLong;
      double squares = 0;
      for (const float logit : row) squares += (logit - mean) * (logit - mean);
      c.options.top_n_sigma = (double{row[kept.ids[0]]} - row[kept.ids[rank]]) /
                              std::sqrt(squares / kLong) * side / internal::JustOver(1);
      break;
    }
    default: {
      const Options wide = {.typical_p = dice.Between(0.1, 0.9)};
      const Distribution typical = internal::Reference(wide).Sample(row)->kept;
      const auto first = std::ranges::find(kept.ids, typical.ids[0]) - kept.ids.begin();
      c.options.typical_p =
          std::min(1.0, mass(kept.probabilities.begin() + first, typical.ids.size()) * nudge);
    }
  }
  return c;
}

Case EdgeOfATemperature(Dice& dice, double gap) {
  const std::vector<float> row = PeaksOverAPlain(dice);
  Case c = {{row, DType::kFloat32}, {.seed = dice.Word()}};
  const internal::Noise noise(*c.options.seed, 0, 0);
  const auto top = static_cast<Token>(std::ranges::max_element(row) - row.begin());
  double edge = 3;  // The top wins up to here.
  for (Token id = 0; id < std::ssize(row); ++id) {
    if (const double lead = noise.Score(id, 0) - noise.Score(top, 0); lead > 0)
      edge = std::min(edge, (double{row[top]} - row[id]) / lead);
  }
  const double temperature = std::max(edge, 0.1) * dice.OneOf({1 + gap, 1 - gap});
  if (dice.Chance(0.5)) {
    c.options.target_entropy = EntropyAt(temperature, row);
  } else {
    c.options.dynatemp_range = temperature / 3;
    const double share = EntropyAt(1, row) / std::log(kLong);
    c.options.temperature = temperature - c.options.dynatemp_range * (2 * share - 1);
  }
  return c;
}

}  // namespace kbt::testing
