#include "tests/support/close_calls.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sampler/internal/rules/noise.h"
#include "tests/reference/reference.h"

namespace kbt::testing {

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
  // Float32 errs alike for every token of the flat tail, so its errors do not cancel.
  std::vector<float> row(8192, static_cast<float>(-dice.Between(19, 22)));
  for (size_t i = 0; i < row.size(); i += 200) row[i] = static_cast<float>(-dice.Between(0, 3));
  Case c = {{row, DType::kFloat32}, {.seed = dice.Word()}};
  const Distribution kept = internal::Reference(c.options).Sample(row)->kept;
  const double nudge = dice.OneOf({1 + gap, 1 - gap}) / internal::JustUnder(1);
  const size_t rank = 1 + dice.Below(30);
  const size_t cut = dice.Below(3);
  if (cut == 0) {
    c.options.epsilon_cutoff = kept.probabilities[rank] * nudge;
  } else if (cut == 1) {
    c.options.mirostat = 2;
    c.options.mirostat_tau = -std::log2(kept.probabilities[rank]) / 2 *
                             dice.OneOf({1 + gap, 1 - gap}) / internal::JustOver(1);
  } else {
    const Options wide = {.typical_p = dice.Between(0.1, 0.9)};
    const Distribution typical = internal::Reference(wide).Sample(row)->kept;
    const auto first = kept.probabilities.begin() +
                       (std::ranges::find(kept.ids, typical.ids[0]) - kept.ids.begin());
    c.options.typical_p = std::accumulate(first, first + std::ssize(typical.ids), 0.0) * nudge;
  }
  return c;
}

}  // namespace kbt::testing
