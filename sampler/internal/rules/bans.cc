#include "sampler/internal/rules/bans.h"

#include <cmath>
#include <utility>

namespace kbt::internal {

Bans::Bans(const Options& owner) {
  for (uint32_t place = 0; const std::vector<Token>& ids : owner.banned_sequences) {
    if (ids.size() == 1) always_.push_back(ids[0]);
    if (ids.size() > 1) triggers_.push_back({ids[ids.size() - 2], place});
    ++place;
  }
  std::ranges::sort(triggers_, {}, &Trigger::id);

  constexpr size_t kFew = 256;
  std::vector<Token> all = always_;
  for (const TokenBias& entry : owner.logit_bias) {
    if (entry.bias == -INFINITY) all.push_back(entry.id);
  }
  if (all.size() > kFew) {
    bitmap_ = PackMask(all);
    always_ = {};
  }
  for (uint32_t place = 0; place < owner.logit_bias.size(); ++place) {
    if (bitmap_.empty() || owner.logit_bias[place].bias != -INFINITY) biases_.push_back(place);
  }
}

}  // namespace kbt::internal
