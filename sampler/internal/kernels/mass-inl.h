// Sums over a window: exact in double, or rough and several times cheaper in float.

// 2^y, for y whose result is normal. It is exactly 1 at 0, so ties with the top weigh exactly 1.
// `terms` are a Chebyshev fit of (2^r - 1) / r on [-0.5, 0.5], highest power first.
template <class D, size_t kTerms, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> Exp2(D d, hn::Vec<D> y, const T (&terms)[kTerms]) {
  constexpr int kMantissa = hwy::MantissaBits<T>();
  const auto rounder = hn::Set(d, static_cast<T>(uint64_t{3} << (kMantissa - 1)));
  const auto whole = hn::Add(y, rounder);  // Its low bits now hold the nearest integer.
  const auto r = hn::Sub(y, hn::Sub(whole, rounder));
  auto sum = hn::Set(d, terms[0]);
  HWY_UNROLL(16)
  for (size_t i = 1; i < kTerms; ++i) sum = hn::MulAdd(sum, r, hn::Set(d, terms[i]));
  sum = hn::MulAdd(sum, r, hn::Set(d, 1));
  const hn::RebindToUnsigned<D> du;
  return hn::BitCast(
      d, hn::Add(hn::BitCast(du, sum), hn::ShiftLeft<kMantissa>(hn::BitCast(du, whole))));
}

// Relative errors: 6e-16, and 2e-4. The rest of kRoughError covers float32's rounding of levels.
constexpr double kExactTerms[] = {
    7.070977866508138e-09,  1.0205905413765595e-07, 1.3215451633221434e-06, 1.5252672924850737e-05,
    0.00015403530424776529, 0.0013333558200794592,  0.009618129107618665,   0.05550410866465167,
    0.24022650695910075,    0.6931471805599462};
constexpr float kRoughTerms[] = {0.05575465f, 0.24203533f, 0.69314718f};

HWY_INLINE VD LoadAsDouble(const float* logits) {
  return hn::PromoteTo(dd, hn::LoadU(hn::Rebind<float, DD>(), logits));
}

struct Weighed {
  VD x;  // Finite, even where the weight is 0.
  VD weight;
};

// x is the level, in bits.
HWY_INLINE Weighed WeighVector(const float* logits, double top, double bits_per_logit) {
  const VD gap = hn::Sub(LoadAsDouble(logits), hn::Set(dd, top));
  const VD bits = hn::Mul(gap, hn::Set(dd, bits_per_logit));
  const auto weighs = hn::Ge(bits, hn::Set(dd, kLowestLevel * std::numbers::log2e));
  const VD safe = hn::IfThenElseZero(weighs, bits);
  return {safe, hn::IfThenElseZero(weighs, Exp2(dd, safe, kExactTerms))};
}

// Summing each block apart keeps rounding small in long rows.
template <class Term>
HWY_INLINE PowerSums SumPowers(const RowView& row, Range range, Term term) {
  VD totals[3] = {hn::Zero(dd), hn::Zero(dd), hn::Zero(dd)};
  ForEachReaching(row.tops, row.blocks(), range.last.logit, [&](size_t index) HWY_ATTR {
    Block block;
    const float* logits = OpenWithin(row, index, range, block);
    VD sums[3] = {hn::Zero(dd), hn::Zero(dd), hn::Zero(dd)};
    HWY_UNROLL(4)
    for (size_t i = 0; i < kBlock; i += kLanes / 2) {
      const auto [x, weight] = term(logits + i);
      const VD weighted = hn::Mul(weight, x);
      sums[0] = hn::Add(sums[0], weight);
      sums[1] = hn::Add(sums[1], weighted);
      sums[2] = hn::MulAdd(weighted, x, sums[2]);
    }
    for (int i = 0; i < 3; ++i) totals[i] = hn::Add(totals[i], sums[i]);
  });
  return {hn::ReduceSum(dd, totals[0]), hn::ReduceSum(dd, totals[1]), hn::ReduceSum(dd, totals[2])};
}

PowerSums Spread(const RowView& row, Range window, double center) {
  return SumPowers(row, window, [&](const float* logits) HWY_ATTR {
    const VD v = LoadAsDouble(logits);
    const auto alive = hn::Gt(v, hn::Set(dd, kDead));
    return Weighed{hn::IfThenElseZero(alive, hn::Sub(v, hn::Set(dd, center))),
                   hn::IfThenElseZero(alive, hn::Set(dd, 1))};
  });
}

PowerSums Weigh(const RowView& row, Range window, double temperature) {
  const double top = window.first.logit;
  const double bits_per_logit = std::numbers::log2e / temperature;
  ++window.first.id;
  const PowerSums sums = SumPowers(row, window, [&](const float* logits) HWY_ATTR {
    return WeighVector(logits, top, bits_per_logit);
  });
  constexpr double kNats = std::numbers::ln2;
  return {sums.zeroth, sums.first * kNats, sums.second * kNats * kNats};
}

double Exponentiate(const RowView& row, float top, double temperature, double* weights) {
  const double bits_per_logit = std::numbers::log2e / temperature;
  VD total = hn::Zero(dd);
  for (size_t index = 0; index < row.blocks(); ++index) {
    Block block;
    const float* logits = Open(row, index, block);
    VD sum = hn::Zero(dd);
    HWY_UNROLL(4)
    for (size_t i = 0; i < kBlock; i += kLanes / 2) {
      const VD weight = WeighVector(logits + i, top, bits_per_logit).weight;
      hn::StoreU(weight, dd, weights + index * kBlock + i);
      sum = hn::Add(sum, weight);
    }
    total = hn::Add(total, sum);
  }
  return hn::ReduceSum(dd, total);
}

RoughMass WeighRoughly(const RowView& row, Range window, double temperature, Entry mark, float from,
                       float below) {
  const VF top = hn::Set(df, window.first.logit);
  const VF bits_per_logit = hn::Set(df, static_cast<float>(std::numbers::log2e / temperature));
  const auto weigh = [&](VF v) HWY_ATTR {
    // Z is at least 1, so a whole row that weighs 2^-64 a token instead of less adds no error.
    return Exp2(df, hn::Max(hn::Mul(hn::Sub(v, top), bits_per_logit), hn::Set(df, -64)),
                kRoughTerms);
  };
  const auto widen = [](VF v) HWY_ATTR {
    return hn::Add(hn::PromoteLowerTo(dd, v), hn::PromoteUpperTo(dd, v));
  };

  VD opened = hn::Zero(dd);
  VD before_mark = hn::Zero(dd);
  ForEachReaching(row.tops, row.blocks(), from, [&](size_t index) HWY_ATTR {
    if (row.tops[index] >= below) return;
    Block block;
    const float* logits =
        window.HasFloor() ? OpenWithin(row, index, window, block) : Open(row, index, block);
    VF sum = hn::Zero(df);
    if (row.tops[index] < mark.logit) {
      HWY_UNROLL(4)
      for (size_t i = 0; i < kBlock; i += kLanes)
        sum = hn::Add(sum, weigh(hn::LoadU(df, logits + i)));
    } else {
      VF before = hn::Zero(df);
      for (size_t i = 0; i < kBlock; i += kLanes) {
        const VF v = hn::LoadU(df, logits + i);
        const VF weight = weigh(v);
        sum = hn::Add(sum, weight);
        before = hn::MaskedAddOr(before, RankBefore(v, IdsAt(row, index * kBlock + i), mark),
                                 before, weight);
      }
      before_mark = hn::Add(before_mark, widen(before));
    }
    opened = hn::Add(opened, widen(sum));
  });

  VD lower_tops = hn::Zero(dd);
  for (size_t i = 0; i < row.blocks(); i += kLanes) {
    const VF v = hn::LoadU(df, row.tops + i);
    lower_tops =
        hn::Add(lower_tops, widen(hn::IfThenElseZero(hn::Lt(v, hn::Set(df, from)), weigh(v))));
  }
  return {hn::ReduceSum(dd, opened), hn::ReduceSum(dd, before_mark), hn::ReduceSum(dd, lower_tops)};
}
