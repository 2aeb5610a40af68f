#include "sampler/internal/draw/nucleus.h"

#include <algorithm>
#include <cmath>

namespace kbt::internal {

Membership Nucleus::Judge(const Kernels& kernels, const RowView& row, Entry token) const {
  if (!RanksBefore(sure_through, token)) return Membership::kInside;
  if (temperature < kRoughColdest || temperature > kRoughHottest) return Membership::kTooClose;
  // Each side of a comparison may be off by kRoughError. The rest covers kTolerance.
  constexpr double kSlack = 1 + 2.01 * kRoughError;

  double before = 0;
  double opened = 0;
  float below = INFINITY;
  // Blocks are opened in tiers, by how many levels their top lies under the token.
  for (const double depth : {0.0, 1.5, 3.0, 5.0, 8.0, double{INFINITY}}) {
    const auto from =
        static_cast<float>(std::max<double>(token.logit - depth * temperature, range.last.logit));
    const RoughMass tier = kernels.weigh_roughly(row, range, temperature, token, from, below);
    before += tier.before_mark;
    opened += tier.opened;
    // The first tier has every token before this one, so only Z is in doubt. An unopened block
    // weighs at least as much as its top, unless a cut removed that, and at most 256 times as much.
    const bool complete = from == range.last.logit;
    const double least_z = opened + (range.HasFloor() ? 0 : tier.lower_tops);
    const double most_z = opened + (complete ? 0 : kBlock * tier.lower_tops);
    if (before * kSlack < mass * least_z) return Membership::kInside;
    if (before > mass * most_z * kSlack) return Membership::kOutside;
    if (complete) break;
    below = from;
  }
  return Membership::kTooClose;
}

}  // namespace kbt::internal
