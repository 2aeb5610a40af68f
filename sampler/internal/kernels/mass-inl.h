// Sums over a range.

struct VectorSums {
  HWY_INLINE VectorSums() : zeroth(hn::Zero(dd)), first(zeroth), second(zeroth) {}

  HWY_INLINE void Add(const VectorSums& more) {
    zeroth = hn::Add(zeroth, more.zeroth);
    first = hn::Add(first, more.first);
    second = hn::Add(second, more.second);
  }

  HWY_INLINE PowerSums Reduce() const {
    return {hn::ReduceSum(dd, zeroth), hn::ReduceSum(dd, first), hn::ReduceSum(dd, second)};
  }

  VD zeroth;
  VD first;
  VD second;
};

// Summing each block apart keeps rounding small in long rows.
PowerSums Spread(const RowView& row, Range range, double center) {
  VectorSums total;
  ForEachReaching(row.tops, row.blocks(), range.last.logit, [&](size_t index) HWY_ATTR {
    Block block;
    const float* logits = OpenWithin(row, index, range, block);
    VectorSums sums;
    HWY_UNROLL(4)
    for (size_t i = 0; i < kBlock; i += kDoubles) {
      const VD v = LoadAsDouble(logits + i);
      const auto alive = hn::Gt(v, hn::Set(dd, kDead));
      const VD x = hn::IfThenElseZero(alive, hn::Sub(v, hn::Set(dd, center)));
      sums.zeroth = hn::MaskedAddOr(sums.zeroth, alive, sums.zeroth, hn::Set(dd, 1));
      sums.first = hn::Add(sums.first, x);
      sums.second = hn::Add(sums.second, hn::Mul(x, x));
    }
    total.Add(sums);
  });
  return total.Reduce();
}

double Exponentiate(const RowView& row, float top, double temperature, double* weights) {
  VD total = hn::Zero(dd);
  for (size_t index = 0; index < row.blocks(); ++index) {
    Block block;
    VD sum = hn::Zero(dd);
    ForEachWeight(Open(row, index, block), top, temperature,
                  [&](size_t i, hn::Mask<DD> counts, VD, VD weight) HWY_ATTR {
                    hn::StoreU(hn::IfThenElseZero(counts, weight), dd,
                               weights + index * kBlock + i);
                    sum = hn::MaskedAddOr(sum, counts, sum, weight);
                  });
    total = hn::Add(total, sum);
  }
  return hn::ReduceSum(dd, total);
}

HWY_INLINE void AddAsDoubles(VF v, VD& total) {
  total = hn::Add(total, hn::Add(hn::PromoteLowerTo(dd, v), hn::PromoteUpperTo(dd, v)));
}

RoughMass WeighRoughly(const RowView& row, Range range, double temperature, Entry mark, float from,
                       float below) {
  const float top = range.first.logit;
  const auto rough_temperature = static_cast<float>(temperature);
  VD opened = hn::Zero(dd);
  VD before_mark = hn::Zero(dd);
  ForEachReaching(row.tops, row.blocks(), from, [&](size_t index) HWY_ATTR {
    if (row.tops[index] >= below) return;
    Block block;
    const float* logits =
        range.HasFloor() ? OpenWithin(row, index, range, block) : Open(row, index, block);
    VF sum = hn::Zero(df);
    if (row.tops[index] < mark.logit) {
      ForEachRoughWeight(logits, kBlock, top, rough_temperature,
                         [&](size_t, VF, VF weight) HWY_ATTR { sum = hn::Add(sum, weight); });
    } else {
      VF before = hn::Zero(df);
      ForEachRoughWeight(
          logits, kBlock, top, rough_temperature, [&](size_t i, VF v, VF weight) HWY_ATTR {
            const auto is_before = RankBefore(v, IdsAt(row, index * kBlock + i), mark);
            sum = hn::Add(sum, weight);
            before = hn::MaskedAddOr(before, is_before, before, weight);
          });
      AddAsDoubles(before, before_mark);
    }
    AddAsDoubles(sum, opened);
  });

  VD lower_tops = hn::Zero(dd);
  ForEachRoughWeight(
      row.tops, row.blocks(), top, rough_temperature, [&](size_t, VF v, VF weight) HWY_ATTR {
        AddAsDoubles(hn::IfThenElseZero(hn::Lt(v, hn::Set(df, from)), weight), lower_tops);
      });
  return {hn::ReduceSum(dd, opened), hn::ReduceSum(dd, before_mark), hn::ReduceSum(dd, lower_tops)};
}
