// Finding a rank, or a point of cumulative weight, without sorting.

size_t Gather(const RowView& row, Range range, size_t enough, float* logits_out, Token* ids_out) {
  size_t count = 0;
  const float floor = range.last.logit;
  ForEachReaching(row.tops, row.blocks(), floor, [&](size_t index) HWY_ATTR {
    if (count >= enough) {
      if (row.tops[index] == floor) return;
      range.last = BeforeAll(floor);
    }
    Block block;
    const float* logits = Open(row, index, block);
    size_t end = count;  // This and the copies stay in registers, which no store can alias.
    ForEachVectorReaching(logits, floor, [=, &end](size_t i, VF v) HWY_ATTR {
      const auto ids = IdsAt(row, index * kBlock + i);
      const auto inside = RankWithin(v, ids, range);
      Append(df, v, inside, logits_out + end);
      Append(di, ids, hn::RebindMask(di, inside), ids_out + end);
      end += hn::CountTrue(df, inside);
    });
    count = end;
  });
  return count;
}

size_t Count(const RowView& row, Entry last, size_t enough) {
  size_t count = 0;
  float floor = last.logit;
  ForEachReaching(row.tops, row.blocks(), floor, [&](size_t index) HWY_ATTR {
    if (count >= enough) {
      floor = INFINITY;
      return;
    }
    if (IsAllAbove(row, index, last.logit)) {
      count += kBlock;
      return;
    }
    Block block;
    const float* logits = Open(row, index, block);
    HWY_UNROLL(4)
    for (size_t i = 0; i < kBlock; i += kLanes) {
      const auto ids = IdsAt(row, index * kBlock + i);
      count += hn::CountTrue(df, RankBefore(hn::LoadU(df, logits + i), ids, JustAfter(last)));
    }
  });
  return count;
}

// Quickselect, a vector at a time. Each round weighs both sides of a pivot, and moves the side
// that holds the target to `work`. With null `weights`, every weight is 1.
template <class D, class Weights, class T = hn::TFromD<D>>
Selection Select(D d, const T* keys, T* work, Weights weights, size_t count, double target) {
  constexpr bool kWeighted = !std::is_null_pointer_v<Weights>;
  constexpr size_t kStep = hn::MaxLanes(d);
  const auto key_at = [&](size_t i) HWY_ATTR {  // NaN past the end is on neither side.
    const auto v = hn::LoadU(d, keys + i);
    return i + kStep <= count ? v : hn::IfThenElse(hn::FirstN(d, count - i), v, hn::NaN(d));
  };
  double before = 0;
  for (uint64_t round = 0;; ++round, keys = work) {
    // The median of three scattered keys, since rows are often sorted in part.
    const uint64_t dice = Word(round, count);
    const auto pick = [&](int die) {
      return keys[((dice >> (21 * die) & 0x1FFFFF) * count) >> 21];
    };
    const T key =
        std::max(std::min(pick(0), pick(1)), std::min(std::max(pick(0), pick(1)), pick(2)));
    const auto pivot = hn::Set(d, key);

    auto above = hn::Zero(d);
    auto tied = hn::Zero(d);
    for (size_t i = 0; i < count; i += kStep) {
      auto weight = hn::Set(d, 1);
      if constexpr (kWeighted) weight = hn::LoadU(d, weights + i);
      above = hn::MaskedAddOr(above, hn::Gt(key_at(i), pivot), above, weight);
      tied = hn::MaskedAddOr(tied, hn::Eq(key_at(i), pivot), tied, weight);
    }
    const double before_pivot = before + hn::ReduceSum(d, above);
    const double through_pivot = before_pivot + hn::ReduceSum(d, tied);
    const bool go_up = before_pivot >= target;
    if (!go_up && through_pivot >= target) return {key, before_pivot};

    const auto sign = hn::Set(d, go_up ? T{0} : -T{0});
    size_t kept = 0;
    for (size_t i = 0; i < count; i += kStep) {
      const auto v = key_at(i);
      const auto keep = hn::Gt(hn::Xor(v, sign), hn::Xor(pivot, sign));
      if constexpr (kWeighted) Append(d, hn::LoadU(d, weights + i), keep, weights + kept);
      Append(d, v, keep, work + kept);
      kept += hn::CountTrue(d, keep);
    }
    if (kept == 0) return {key, before_pivot};  // The target lies beyond an end.
    before = go_up ? before : through_pivot;
    count = kept;
  }
}

Selection SelectByRank(const float* keys, size_t count, size_t rank, float* work) {
  static_assert(kMaxVocabSize <= 1 << 24, "floats must count exactly");
  return Select(df, keys, work, nullptr, count, static_cast<double>(rank));
}

void RankEach(const float* logits, size_t count, int32_t* ranks) {
  for (size_t first = 0; first < count; first += kLanes) {
    const VF own = hn::LoadU(df, logits + first);
    const auto places = hn::Iota(di, first);
    auto rank = hn::Set(di, static_cast<int32_t>(count));
    for (size_t i = 0; i < count; ++i) {
      const auto is_not_before = RankBefore(own, places, {logits[i], static_cast<Token>(i + 1)});
      rank = hn::Add(rank, hn::VecFromMask(di, hn::RebindMask(di, is_not_before)));  // -1 or 0.
    }
    hn::StoreU(rank, di, ranks + first);
  }
}

Selection SelectByWeight(double* keys, double* weights, size_t count, double target) {
  return Select(dd, keys, keys, weights, count, target);
}
