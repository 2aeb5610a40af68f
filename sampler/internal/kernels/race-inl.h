// The lazy race. A score is level - ln(clock). Cheap upper bounds on it rule out first whole
// blocks and then single tokens; the few that remain are scored as the reference scores them.

// Covers the rounding of the bounds, which is under 1e-4: a contender's level is above -46.
constexpr float kMargin = 1e-3f;

// The bits of a positive float, read as an integer, are at most 0.09 under a multiple of its log2.
constexpr float kNatsPerStep = std::numbers::ln2_v<float> / (1 << 23);
constexpr int32_t kOneBits = 0x3F800000;

HWY_INLINE float LogBelow(float x) {
  return static_cast<float>(std::bit_cast<int32_t>(x) - kOneBits) * kNatsPerStep - kMargin;
}

// For consecutive blocks, the top 31 bits of Clocks::BlockWord. Word's last step leaves them alone.
class BlockWords {
  using D64 = hn::Repartition<uint64_t, DF>;
  static constexpr D64 d64 = {};

 public:
  explicit BlockWords(const Clocks& clocks)
      : state_(hn::Add(hn::Set(d64, clocks.block_key()),
                       hn::Mul(hn::Iota(d64, 1), hn::Set(d64, kGamma)))) {}

  HWY_INLINE hn::Vec<DI> Next() {
    const hn::RebindToUnsigned<DF> du;
    const auto low = hn::BitCast(du, NextHalf());
    const auto high = hn::BitCast(du, NextHalf());
    return hn::BitCast(di, hn::ShiftRight<1>(hn::ConcatOdd(du, high, low)));
  }

 private:
  HWY_INLINE hn::Vec<D64> NextHalf() {
    auto z = state_;
    state_ = hn::Add(state_, hn::Set(d64, kGamma * hn::MaxLanes(d64)));
    z = hn::Mul(hn::Xor(z, hn::ShiftRight<30>(z)), hn::Set(d64, kMixFirst));
    return hn::Mul(hn::Xor(z, hn::ShiftRight<27>(z)), hn::Set(d64, kMixSecond));
  }

  hn::Vec<D64> state_;
};

// No token of block b scores above reach[b]. Every shortcut here errs upward.
HWY_INLINE void BoundBlocks(const RowView& row, Range range, double temperature,
                            const Clocks& clocks, float* reach) {
  const VF coldness =
      hn::Set(df, temperature > kRoughHottest
                      ? 0
                      : static_cast<float>(1 / std::max(temperature, kRoughColdest)));
  BlockWords words(clocks);
  for (size_t i = 0; i < RoundUp(row.blocks(), 64); i += kLanes) {
    const VF tops = hn::LoadU(df, row.tops + i);
    const VF gap = hn::Clamp(hn::Sub(tops, hn::Set(df, range.first.logit)),
                             hn::Set(df, kLastRank.logit), hn::Zero(df));
    // Exp1(word) >= Unit(word) >= 2^-53.
    const VF unit = hn::Max(hn::ConvertTo(df, words.Next()), hn::Set(df, 0x1p-22f));
    const VF clock = hn::Mul(unit, hn::Set(df, 0x1p-31f / kBlock));
    const VF steps = hn::ConvertTo(df, hn::Sub(hn::Set(di, kOneBits), hn::BitCast(di, clock)));
    const VF luck = hn::MulAdd(steps, hn::Set(df, kNatsPerStep), hn::Set(df, kMargin));
    const auto inside = hn::Ge(tops, hn::Set(df, range.last.logit));
    hn::StoreU(hn::IfThenElse(inside, hn::MulAdd(gap, coldness, luck), hn::Set(df, kDead)), df,
               reach + i);
  }
}

Entry Race(const RowView& row, Range range, double temperature, const Clocks& clocks,
           float* reach) {
  const double top = range.first.logit;
  const double coldness = 1 / temperature;
  Entry leader = range.first;
  double best = clocks.Score(leader.id, 0);
  auto bar = static_cast<float>(best);

  const auto contest = [&](size_t index) HWY_ATTR {
    if (reach[index] < bar) return;
    const uint64_t word = clocks.BlockWord(index);
    const auto least_clock = static_cast<float>(Unit(word) / kBlock);
    const auto lowest_contender = [&] {
      const double logit = top + temperature * (best + LogBelow(least_clock));
      return static_cast<float>(std::clamp<double>(logit, range.last.logit, top));
    };
    Block block;
    const float* logits = Open(row, index, block);
    float floor = lowest_contender();
    ForEachReaching(logits, kBlock, floor, [&](size_t i) {
      const Entry entry = {logits[i], static_cast<Token>(index * kBlock + i)};
      const auto own =
          static_cast<float>(i == word % kBlock ? 0 : Unit(clocks.TokenWord(entry.id)));
      if ((entry.logit - top) * coldness - LogBelow(least_clock + own) < best) return;
      if (entry.id == leader.id || !range.Contains(entry)) return;
      const double score =
          clocks.Score(entry.id, Level(entry.logit, range.first.logit, temperature));
      if (score > best || (score == best && RanksBefore(entry, leader))) {
        leader = entry;
        best = score;
        bar = static_cast<float>(best);
        floor = lowest_contender();
      }
    });
  };

  BoundBlocks(row, range, temperature, clocks, reach);
  // The block that could score highest often does, and then sets a bar that few others pass.
  const size_t favourite = FirstReaching(reach, Highest(reach, row.blocks()));
  contest(favourite);
  reach[favourite] = kDead;
  ForEachReaching(reach, row.blocks(), bar, contest);
  return leader;
}
