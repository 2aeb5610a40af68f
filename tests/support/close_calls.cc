#include "tests/support/close_calls.h"

#include <algorithm>
#include <numeric>

#include "sampler/internal/reference/reference.h"
#include "sampler/internal/rules/noise.h"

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

}  // namespace kbt::testing
