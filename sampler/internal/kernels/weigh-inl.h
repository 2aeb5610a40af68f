// Sums of weights to a stated error, with most tokens weighed in float32.
//
// A token is *light* if it is weighed in float32, and *heavy* if in double. The relative error of a
// light weight at level -l is under (3 l + 122) * 2^-24: three roundings of the level, the recipe,
// and 64 additions. If n light tokens hold a share s of Z, their mean l is at most ln(n / s), by
// Jensen's inequality. That is under 38 for n <= 2^24 and s >= 1e-9, so Z is off by less than
// s * kLightError. Each further power of the level costs another factor of 40 at most.
constexpr double kLightError = 1.5e-5;
constexpr double kLeastLightShare = 1e-9;

// Lighter tokens are left out, and weigh under 1e-27 in all. Down to here, and between these
// temperatures, a weight times its squared gap is a normal float.
constexpr double kLowestLightLevel = -80;
constexpr double kLightColdest = 1e-3;
constexpr double kLightHottest = 1e6;

// The least logit that ranks no later than this place, for an id under or over the place's.
HWY_INLINE float LeastLogitThrough(Entry last, bool is_under) {
  return is_under ? last.logit : std::nextafter(last.logit, INFINITY);
}

template <bool kMoments>
class MixedSum {
 public:
  MixedSum(const RowView& row, Range range, double temperature)
      : row_(row),
        others_{{range.first.logit, range.first.id + 1}, range.last},
        top_(range.first.logit),
        temperature_(temperature),
        above_last_(LeastLogitThrough(range.last, false)) {}

  // Light tokens may hold `light_share` of the weight, which is an allowance that they spend. The
  // heavy floor of each stretch is set so that the stretch cannot overspend, whatever it holds.
  PowerSums Weigh(double light_share) {
    const bool has_light = light_share >= kLeastLightShare && temperature_ >= kLightColdest &&
                           temperature_ <= kLightHottest;
    const double allowance = has_light ? light_share * LeastWeightOfOthers() : 0;
    const Entry lowest = FloorAtGap(top_, kLowestLightLevel * temperature_);
    light_scale_ = has_light ? static_cast<float>(std::numbers::log2e / temperature_) : 0;
    light_floor_ = LeastLogitThrough(lowest, lowest.id >= 0);
    for (size_t first = 0; first < row_.blocks(); first += kStretch) {
      const double left = allowance - hn::ReduceSum(dd, light_.zeroth);
      const auto tokens = static_cast<double>((row_.blocks() - first) * kBlock);
      const double heaviest = left / std::max<double>(kStretch * kBlock, tokens / kUsualSlack);
      const double level = LogBelow(static_cast<float>(heaviest));
      WeighStretch(first, heaviest > 0 ? static_cast<float>(top_ + temperature_ * level) : kDead);
    }
    std::fill(queue_ + queued_, queue_ + kBlock, kDead);
    if (queued_ > 0) WeighHeavy(queue_);
    heavy_.Add(light_);
    const PowerSums sums = heavy_.Reduce();
    return {sums.zeroth, sums.first / temperature_, sums.second / temperature_ / temperature_};
  }

 private:
  static constexpr size_t kStretch = 8;  // Blocks.
  // In real rows the mean light token weighs about this many times less than the heaviest may.
  static constexpr double kUsualSlack = 48;

  // Under Z. The top's own 1 is left out, so that a small Z - 1 keeps its digits too.
  double LeastWeightOfOthers() const {
    VD sum = hn::Zero(dd);
    ForEachRoughWeight(row_.tops, row_.blocks(), top_, static_cast<float>(temperature_),
                       [&](size_t, VF v, VF weight) HWY_ATTR {
                         const auto inside = hn::And(hn::Lt(v, hn::Set(df, top_)),
                                                     hn::Gt(v, hn::Set(df, others_.last.logit)));
                         AddAsDoubles(hn::IfThenElseZero(inside, weight), sum);
                       });
    return hn::ReduceSum(dd, sum) * (1 - kRoughError);
  }

  // Rounding `heavy_floor` to float32 is monotonic, so it lets no heavier logit under it.
  HWY_INLINE void WeighStretch(size_t first, float heavy_floor) {
    bool is_dense = heavy_floor == kDead && !others_.HasFloor();
    for (size_t index = first; index < std::min(first + kStretch, row_.blocks()); ++index) {
      const float top = row_.tops[index];
      if (top < others_.last.logit) continue;
      Block block;
      if (is_dense) {
        WeighHeavy(OpenWithin(row_, index, others_, block));
        continue;
      }
      // In most blocks the range is just a floor on the logit.
      const auto last_id = static_cast<int64_t>(others_.last.id);
      const bool is_past = static_cast<int64_t>(index * kBlock) > last_id;
      const bool is_plain = top < top_ && !row_.ids &&
                            (is_past || static_cast<int64_t>((index + 1) * kBlock) <= last_id);
      const float* logits =
          is_plain ? Open(row_, index, block) : OpenWithin(row_, index, others_, block);
      const float floor = is_plain && is_past ? above_last_ : others_.last.logit;
      const float from = std::max(floor, light_floor_);
      const size_t before = queued_;
      if (from >= heavy_floor) {
        QueueAll(logits, std::max(floor, heavy_floor));
      } else if (top >= heavy_floor) {
        WeighLight<true>(logits, from, heavy_floor);
      } else if (top >= from) {
        WeighLight<false>(logits, from, heavy_floor);
      }
      // Sorting out a block that is mostly heavy costs more than it saves. So will the next few.
      is_dense = queued_ - before > 5 * kBlock / 8;
      if (queued_ >= kBlock) WeighHeavy(queue_ + (queued_ -= kBlock));
    }
  }

  // Heavy tokens wait until they fill a block.
  HWY_INLINE void Queue(VF logits, hn::Mask<DF> heavy, size_t& end) {
    Append(df, logits, heavy, queue_ + end);
    end += hn::CountTrue(df, heavy);
  }

  HWY_INLINE void QueueAll(const float* logits, float floor) {
    size_t end = queued_;
    HWY_UNROLL(4)
    for (size_t i = 0; i < kBlock; i += kLanes) {
      const VF v = hn::LoadU(df, logits + i);
      Queue(v, hn::Ge(v, hn::Set(df, floor)), end);
    }
    queued_ = end;
  }

  template <bool kHasHeavy>
  HWY_INLINE void WeighLight(const float* logits, float floor, float heavy_floor) {
    const VF scale = hn::Set(df, light_scale_);
    const VF top = hn::Set(df, top_);
    size_t end = queued_;
    VF zeroth = hn::Zero(df);
    VF first = zeroth;
    VF second = zeroth;
    for (size_t i = 0; i < kBlock; i += kAbreast * kLanes) {
      Group<VF> gaps;
      Group<hn::Mask<DF>> light;
      KBT_ABREAST(j) {
        const VF v = hn::LoadU(df, logits + i + j * kLanes);
        light[j] = hn::Ge(v, hn::Set(df, floor));
        if constexpr (kHasHeavy) {
          const auto heavy = hn::Ge(v, hn::Set(df, heavy_floor));
          Queue(v, heavy, end);
          light[j] = hn::AndNot(heavy, light[j]);
        }
        gaps[j] = hn::Sub(v, top);
        if (kMoments) gaps[j] = hn::IfThenElseZero(light[j], gaps[j]);
      }
      const Group<VF> weights = Exp2<FloatRecipe>(df, gaps, scale);
      KBT_ABREAST(j) {
        zeroth = kHasMaskRegisters ? hn::MaskedAddOr(zeroth, light[j], zeroth, weights[j])
                                   : hn::Add(zeroth, hn::IfThenElseZero(light[j], weights[j]));
        if (!kMoments) continue;
        const VF weighted = hn::Mul(weights[j], gaps[j]);
        first = hn::Add(first, weighted);
        second = hn::MulAdd(weighted, gaps[j], second);
      }
    }
    queued_ = end;
    AddAsDoubles(zeroth, light_.zeroth);
    if (!kMoments) return;
    AddAsDoubles(first, light_.first);
    AddAsDoubles(second, light_.second);
  }

  // Summing each block apart keeps rounding small in long rows.
  HWY_NOINLINE void WeighHeavy(const float* logits) {
    VectorSums sums;
    ForEachWeight(
        logits, top_, temperature_, [&](size_t, hn::Mask<DD> counts, VD gap, VD weight) HWY_ATTR {
          sums.zeroth = hn::MaskedAddOr(sums.zeroth, counts, sums.zeroth, weight);
          if (!kMoments) return;
          const VD weighted = hn::Mul(weight, gap);
          sums.first = hn::MaskedAddOr(sums.first, counts, sums.first, weighted);
          sums.second = hn::IfThenElse(counts, hn::MulAdd(weighted, gap, sums.second), sums.second);
        });
    heavy_.Add(sums);
  }

  VectorSums heavy_;
  VectorSums light_;
  const RowView& row_;
  const Range others_;  // All but the first token.
  const float top_;
  const double temperature_;
  const float above_last_;
  float light_floor_ = kDead;
  float light_scale_ = 0;
  size_t queued_ = 0;
  float queue_[2 * kBlock + kLanes];
};

template <bool kMoments>
PowerSums Weigh(const RowView& row, Range range, double temperature, double error) {
  return MixedSum<kMoments>(row, range, temperature).Weigh(error / kLightError);
}
