// Sums over a range.

struct VectorSums {
  HWY_INLINE VectorSums() : zeroth(hn::Zero(dd)), first(zeroth), second(zeroth) {}

  VD zeroth;
  VD first;
  VD second;
};

// Summing each block apart keeps rounding small in long rows.
template <class SumBlock>
HWY_INLINE PowerSums SumBlocks(const RowView& row, Range range, SumBlock sum_block) {
  VectorSums total;
  ForEachReaching(row.tops, row.blocks(), range.last.logit, [&](size_t index) HWY_ATTR {
    Block block;
    VectorSums sums;
    sum_block(OpenWithin(row, index, range, block), sums);
    total.zeroth = hn::Add(total.zeroth, sums.zeroth);
    total.first = hn::Add(total.first, sums.first);
    total.second = hn::Add(total.second, sums.second);
  });
  return {hn::ReduceSum(dd, total.zeroth), hn::ReduceSum(dd, total.first),
          hn::ReduceSum(dd, total.second)};
}

PowerSums Spread(const RowView& row, Range range, double center) {
  return SumBlocks(row, range, [&](const float* logits, VectorSums& sums) HWY_ATTR {
    HWY_UNROLL(4)
    for (size_t i = 0; i < kBlock; i += kDoubles) {
      const VD v = LoadAsDouble(logits + i);
      const auto alive = hn::Gt(v, hn::Set(dd, kDead));
      const VD x = hn::IfThenElseZero(alive, hn::Sub(v, hn::Set(dd, center)));
      sums.zeroth = hn::MaskedAddOr(sums.zeroth, alive, sums.zeroth, hn::Set(dd, 1));
      sums.first = hn::Add(sums.first, x);
      sums.second = hn::Add(sums.second, hn::Mul(x, x));
    }
  });
}

template <bool kMoments>
PowerSums Weigh(const RowView& row, Range range, double temperature) {
  const double top = range.first.logit;

  ++range.first.id;
  const PowerSums total =
      SumBlocks(row, range, [&](const float* logits, VectorSums& sums) HWY_ATTR {
        ForEachWeight(
            logits, top, temperature, [&](size_t, hn::Mask<DD> counts, VD gap, VD weight) HWY_ATTR {
              sums.zeroth = hn::MaskedAddOr(sums.zeroth, counts, sums.zeroth, weight);
              if (!kMoments) return;
              const VD weighted = hn::Mul(weight, gap);
              sums.first = hn::MaskedAddOr(sums.first, counts, sums.first, weighted);
              sums.second =
                  hn::IfThenElse(counts, hn::MulAdd(weighted, gap, sums.second), sums.second);
            });
      });
  return {total.zeroth, total.first / temperature, total.second / temperature / temperature};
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
