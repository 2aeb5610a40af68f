// The Gumbel-max draw, which hashes few tokens and takes the logarithm of fewer. A token's score is
// its level minus the logarithm of its variate (rules/noise.h), and the highest score wins.
//
// The leader is the best token scored so far, at first the top. Three upper bounds on a score pass
// over what cannot beat it: for a block (Run), for a logit in an opened block (OpenBlock), and for
// one token (ScorePending). What is left is scored in double, as the reference scores it.

// Added to every bound, for the rounding of float32. A variate lies between 2^-61 and 37, so the
// leader scores above -3.7, noise is under 42.3, and a level that matters is above -46. A few
// roundings of numbers that size come to less than 1e-4.
constexpr float kMargin = 1e-3f;

// A float is 2^e * (1 + m) with m in [0, 1), and its bits, less those of 1, are (e + m) * 2^23.
// Since m <= log2(1 + m) <= m + 0.09, they give a lower bound on its logarithm.
constexpr float kNatsPerStep = std::numbers::ln2_v<float> / (1 << 23);
constexpr int32_t kOneBits = 0x3F800000;

HWY_INLINE float LogBelow(float x) {
  return static_cast<float>(std::bit_cast<int32_t>(x) - kOneBits) * kNatsPerStep - kMargin;
}

using D64 = hn::Repartition<uint64_t, DF>;
constexpr D64 d64;

// Under Unit(Word(key, i)) for each i, by less than 2^-31: it takes the word's top 31 bits, which
// Word's last step leaves alone. It is therefore under Exp1 of the word too, as u <= -ln(1 - u).
HWY_INLINE VF UnitsBelow(uint64_t key, hn::Vec<DI> indices) {
  const hn::RebindToUnsigned<DF> du;
  const auto mix = [&](hn::Vec<D64> index) HWY_ATTR {
    auto z = hn::Add(hn::Set(d64, key + kGamma), hn::Mul(index, hn::Set(d64, kGamma)));
    z = hn::Mul(hn::Xor(z, hn::ShiftRight<30>(z)), hn::Set(d64, kMixFirst));
    return hn::Mul(hn::Xor(z, hn::ShiftRight<27>(z)), hn::Set(d64, kMixSecond));
  };
  const auto pairs = hn::BitCast(d64, indices);
  const auto even = hn::ShiftRight<32>(mix(hn::And(pairs, hn::Set(d64, 0xFFFFFFFF))));
  const auto odd = mix(hn::ShiftRight<32>(pairs));
  const auto high = hn::ShiftRight<1>(hn::OddEven(hn::BitCast(du, odd), hn::BitCast(du, even)));
  // No unit is under 2^-53.
  return hn::Mul(hn::Max(hn::ConvertTo(df, hn::BitCast(di, high)), hn::Set(df, 0x1p-22f)),
                 hn::Set(df, 0x1p-31f));
}

// Upper bounds on scores, from lower bounds on variates. Each shortcut errs upward: a gap that
// overflows is raised, a temperature too cold for float32 is raised, and one too hot makes every
// level 0. A gap above 0 comes from a top that a cut has removed, and no candidate has one.
class ScoreBound {
 public:
  ScoreBound(float top, double temperature)
      : top_(top),
        inverse_temperature_(temperature > kRoughHottest
                                 ? 0
                                 : static_cast<float>(1 / std::max(temperature, kRoughColdest))) {}

  static HWY_INLINE VF NoisesAbove(VF variates) {
    const VF steps = hn::ConvertTo(df, hn::Sub(hn::Set(di, kOneBits), hn::BitCast(di, variates)));
    return hn::MulAdd(steps, hn::Set(df, kNatsPerStep), hn::Set(df, kMargin));
  }

  HWY_INLINE VF ScoresAbove(VF logits, VF variates) const {
    const VF gap =
        hn::Clamp(hn::Sub(logits, hn::Set(df, top_)), hn::Set(df, kLastRank.logit), hn::Zero(df));
    return hn::MulAdd(gap, hn::Set(df, inverse_temperature_), NoisesAbove(variates));
  }

 private:
  float top_;
  float inverse_temperature_;
};

class GumbelSearch {
 public:
  GumbelSearch(const RowView& row, Range range, double temperature, const Noise& noise)
      : row_(row),
        range_(range),
        temperature_(temperature),
        bound_(range.first.logit, temperature),
        above_last_(std::nextafter(range.last.logit, INFINITY)),
        noise_(noise),
        leader_{noise.Score(range.first.id, 0), range.first},
        rough_best_(static_cast<float>(leader_.score)) {}

  Entry Run(float* bounds) {
    // No token of a block has a higher logit than its top, or a smaller variate than its least, so
    // none scores above a token that had both.
    for (size_t i = 0; i < RoundUp(row_.blocks(), 64); i += kLanes) {
      const auto blocks = hn::Iota(di, i);
      const VF tops = hn::LoadU(df, row_.tops + i);
      const VF variates =
          hn::Mul(UnitsBelow(noise_.block_key(), blocks), hn::Set(df, 1.0f / kBlock));
      const auto inside =
          RankBefore(tops, hn::Mul(blocks, hn::Set(di, kBlock)), JustAfter(range_.last));
      hn::StoreU(hn::IfThenElse(inside, bound_.ScoresAbove(tops, variates), hn::Set(df, kDead)), df,
                 bounds + i);
    }
    // The block that could score highest often does, and then gives a leader that few others can
    // beat.
    const size_t likeliest = FirstReaching(bounds, Highest(bounds, row_.blocks()));
    OpenBlock(likeliest);
    ScorePending();
    bounds[likeliest] = kDead;
    ForEachReaching(bounds, row_.blocks(), rough_best_, [&](size_t index) HWY_ATTR {
      if (bounds[index] >= rough_best_) OpenBlock(index);
      if (pending_ >= kEnoughPending) ScorePending();
    });
    ScorePending();
    return leader_.token;
  }

 private:
  static constexpr size_t kEnoughPending = 96;  // Tokens wait until they fill a few vectors.

  // No token of the block has a smaller variate than the block's least, so only logits from this
  // floor up can beat the leader, and those are queued. The token that has the least variate is
  // scored at once, since ScorePending's bound does not hold for it. Rounding the floor to float32
  // is monotonic, so it passes no logit.
  HWY_INLINE void OpenBlock(size_t index) {
    const uint64_t word = noise_.BlockWord(index);
    const auto first = static_cast<Token>(index * kBlock);
    const double top = range_.first.logit;
    const double enough =
        top + temperature_ * (leader_.score + LogBelow(static_cast<float>(Unit(word) / kBlock)));
    const auto floor = static_cast<float>(std::max<double>(
        std::min(enough, top), first > range_.last.id ? above_last_ : range_.last.logit));
    Block block;
    const float* logits = Open(row_, index, block);
    const auto least_at = static_cast<Token>(word % kBlock);
    float least_logit;  // The row may have any alignment.
    std::memcpy(&least_logit, logits + least_at, sizeof(float));
    if (least_logit >= floor) ScoreExactly({least_logit, first + least_at});
    size_t pending = pending_;
    ForEachVectorReaching(logits, floor, [&](size_t i, VF v) HWY_ATTR {
      const auto reach = hn::Ge(v, hn::Set(df, floor));
      Append(df, v, reach, logits_ + pending);
      Append(di, hn::Iota(di, first + i), hn::RebindMask(di, reach), ids_ + pending);
      pending += hn::CountTrue(df, reach);
    });
    pending_ = pending;
  }

  // Any other token's variate is its block's least plus Exp1 of its own word, so it is above the
  // latter.
  void ScorePending() {
    hn::StoreU(hn::Zero(df), df, logits_ + pending_);
    hn::StoreU(hn::Zero(di), di, ids_ + pending_);
    for (size_t i = 0; i < pending_; i += kLanes) {
      const VF units = UnitsBelow(noise_.token_key(), hn::LoadU(di, ids_ + i));
      const VF scores = bound_.ScoresAbove(hn::LoadU(df, logits_ + i), units);
      const auto contends =
          hn::And(hn::Ge(scores, hn::Set(df, rough_best_)), hn::FirstN(df, pending_ - i));
      for (uint64_t bits = hn::BitsFromMask(df, contends); bits != 0; bits &= bits - 1) {
        const size_t at = i + std::countr_zero(bits);
        ScoreExactly({logits_[at], ids_[at]});
      }
    }
    pending_ = 0;
  }

  HWY_NOINLINE void ScoreExactly(Entry token) {
    if (token.id == leader_.token.id || !range_.Contains(token)) return;
    const double level = Level(token.logit, range_.first.logit, temperature_);
    leader_ = Better(leader_, {noise_.Score(token.id, level), token});
    rough_best_ = static_cast<float>(leader_.score);
  }

  const RowView& row_;
  const Range range_;
  const double temperature_;
  const ScoreBound bound_;
  const float above_last_;  // The floor of blocks that lie past the last of the ties kept.
  const Noise& noise_;
  Scored leader_;
  float rough_best_;  // Its score.
  size_t pending_ = 0;
  float logits_[kEnoughPending + kBlock + kLanes];
  Token ids_[kEnoughPending + kBlock + kLanes];
};

Entry GumbelArgmax(const RowView& row, Range range, double temperature, const Noise& noise,
                   float* bounds) {
  return GumbelSearch(row, range, temperature, noise).Run(bounds);
}

// A token's variate is its block's least plus, for all but one token, Exp1 of its own word.
size_t FindContenders(const RowView& row, Range range, double temperature, const Noise& noise,
                      double score, Contenders out) {
  const ScoreBound bound(range.first.logit, temperature);
  const VF bar = hn::Set(df, static_cast<float>(score));
  size_t count = 0;
  ForEachReaching(row.tops, row.blocks(), range.last.logit, [&](size_t index) HWY_ATTR {
    const uint64_t word = noise.BlockWord(index);
    const VF least = hn::Set(df, static_cast<float>(Unit(word) / kBlock));
    if (hn::AllTrue(df, hn::Lt(bound.ScoresAbove(hn::Set(df, row.tops[index]), least), bar)))
      return;
    const auto least_id = hn::Set(di, static_cast<Token>(index * kBlock + word % kBlock));
    Block block;
    ForEachVectorReaching(Open(row, index, block), range.last.logit, [&](size_t i, VF v) HWY_ATTR {
      const auto ids = hn::Iota(di, index * kBlock + i);
      const VF own = hn::IfThenZeroElse(hn::RebindMask(df, hn::Eq(ids, least_id)),
                                        UnitsBelow(noise.token_key(), ids));
      const VF variates = hn::Add(least, own);
      const auto contends = hn::And(hn::Ge(v, hn::Set(df, range.last.logit)),
                                    hn::Ge(bound.ScoresAbove(v, variates), bar));
      Append(di, ids, hn::RebindMask(di, contends), out.ids + count);
      Append(df, v, contends, out.logits + count);
      Append(df, ScoreBound::NoisesAbove(variates), contends, out.noises + count);
      count += hn::CountTrue(df, contends);
    });
  });
  return count;
}
