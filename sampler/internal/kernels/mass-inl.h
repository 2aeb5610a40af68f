// Sums over a range.

struct VectorSums {
  HWY_INLINE VectorSums() : zeroth(hn::Zero(dd)), first(zeroth), second(zeroth) {}

  HWY_INLINE void Add(const VectorSums& more) {
    zeroth = hn::Add(zeroth, more.zeroth);
    first = hn::Add(first, more.first);
    second = hn::Add(second, more.second);
  }

  HWY_INLINE void AddWhere(hn::Mask<DD> counts, VD to_zeroth, VD to_first, VD to_second) {
    zeroth = hn::MaskedAddOr(zeroth, counts, zeroth, to_zeroth);
    first = hn::MaskedAddOr(first, counts, first, to_first);
    second = hn::MaskedAddOr(second, counts, second, to_second);
  }

  HWY_INLINE PowerSums Reduce() const {
    return {hn::ReduceSum(dd, zeroth), hn::ReduceSum(dd, first), hn::ReduceSum(dd, second)};
  }

  VD zeroth;
  VD first;
  VD second;
};

// Summing each block apart keeps rounding small in long rows.
HWY_NOINLINE void SpreadBlock(const RowView& row, size_t index, Range range, double center,
                              VectorSums& total) {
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
}

// The scan's sums serve for a block that lies wholly in the range, unless its squares have left
// that of float32. They are moved from the block's top to the center.
PowerSums Spread(const RowView& row, Range range, double center) {
  VectorSums scanned;
  VectorSums opened;
  for (size_t first = 0; first < row.blocks(); first += kDoubles) {
    const VD tops = LoadAsDouble(row.tops + first);
    auto is_scanned = hn::MaskFalse(dd);
    if (row.summed.kind == Sums::kSpread) {
      const BlockSums& sums = row.sums[first / BlockSums::kBlocks];
      const size_t place = first % BlockSums::kBlocks;
      const VD gaps = LoadAsDouble(sums.powers[1] + place);
      const VD squares = LoadAsDouble(sums.powers[2] + place);
      uint64_t unedited = (1u << std::min(kDoubles, row.blocks() - first)) - 1;
      for (size_t i = 0; row.edited && unedited >> i != 0; ++i)
        unedited ^= uint32_t{IsEdited(row, first + i)} << i;
      is_scanned =
          hn::And(hn::And(hn::Gt(squares, hn::Set(dd, 1e-20)), hn::Lt(squares, hn::Inf(dd))),
                  hn::And(hn::Gt(LoadAsDouble(sums.bottoms + place), hn::Set(dd, range.last.logit)),
                          hn::LoadMaskBits(dd, reinterpret_cast<const uint8_t*>(&unedited))));
      const VD shift = hn::Sub(tops, hn::Set(dd, center));
      const VD moved = hn::MulAdd(shift, hn::Set(dd, kBlock), gaps);
      scanned.AddWhere(is_scanned, hn::Set(dd, kBlock), moved,
                       hn::MulAdd(hn::Add(moved, gaps), shift, squares));
    }
    const auto is_left = hn::AndNot(is_scanned, hn::Ge(tops, hn::Set(dd, range.last.logit)));
    for (uint64_t bits = hn::BitsFromMask(dd, is_left); bits != 0; bits &= bits - 1)
      SpreadBlock(row, first + std::countr_zero(bits), range, center, opened);
  }
  scanned.Add(opened);
  return scanned.Reduce();
}

// The powers are of the gap to the top.
template <bool kMoments>
HWY_NOINLINE void WeighBlock(const float* logits, float top, double temperature,
                             VectorSums& total) {
  VectorSums sums;
  ForEachWeight(logits, top, temperature,
                [&](size_t, hn::Mask<DD> counts, VD gap, VD weight) HWY_ATTR {
                  const VD weighted = hn::Mul(weight, gap);
                  if (kMoments)
                    return sums.AddWhere(counts, weight, weighted, hn::Mul(weighted, gap));
                  sums.zeroth = hn::MaskedAddOr(sums.zeroth, counts, sums.zeroth, weight);
                });
  total.Add(sums);
}

HWY_INLINE void WeighBlock(const float* logits, float top, SumRequest request, VectorSums& total) {
  (request.kind == Sums::kWeights ? WeighBlock<false>
                                  : WeighBlock<true>)(logits, top, request.temperature, total);
}

HWY_INLINE PowerSums OfLevels(const VectorSums& of_gaps, double temperature) {
  const PowerSums sums = of_gaps.Reduce();
  return {sums.zeroth, sums.first / temperature, sums.second / temperature / temperature};
}

HWY_INLINE Range WithoutFirst(Range range) {
  return {{range.first.logit, range.first.id + 1}, range.last};
}

// Under a floor, the tokens that reach it wait until they fill a block.
PowerSums Weigh(const RowView& row, Range range, SumRequest request) {
  const float top = range.first.logit;
  const Range others = WithoutFirst(range);
  const float floor =
      Earlier(range.last, FloorAtGap(top, kLowestLevel * request.temperature)).logit;
  VectorSums total;
  float queue[2 * kBlock + kLanes];
  size_t queued = 0;
  ForEachReaching(row.tops, row.blocks(), floor, [&](size_t index) HWY_ATTR {
    Block block;
    if (!range.HasFloor())
      return WeighBlock(OpenWithin(row, index, others, block), top, request, total);
    size_t end = queued;
    ForEachVectorReaching(Open(row, index, block), floor, [&](size_t i, VF v) HWY_ATTR {
      const auto inside = RankWithin(v, IdsAt(row, index * kBlock + i), others);
      Append(df, v, inside, queue + end);
      end += hn::CountTrue(df, inside);
    });
    queued = end % kBlock;
    if (end >= kBlock) WeighBlock(queue + queued, top, request, total);
  });
  std::fill(queue + queued, queue + kBlock, kDead);
  if (queued > 0) WeighBlock(queue, top, request, total);
  return OfLevels(total, request.temperature);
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

void Normalise(std::span<double> weights, double z) {
  const VD scale = hn::Set(dd, 1 / z);
  for (size_t i = 0; i < weights.size(); i += kDoubles)
    hn::StoreU(hn::Mul(hn::LoadU(dd, &weights[i]), scale), dd, &weights[i]);
}

// A fixed count lets the compiler vectorise the scalar formula.
void Adapt(std::span<const double> probabilities, double aim, float* logits) {
  for (size_t first = 0; first < probabilities.size(); first += kBlock) {
    const double* const block = &probabilities[first];
    for (size_t i = 0; i < kBlock; ++i) logits[first + i] = AdaptiveLogit(block[i], aim);
  }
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
