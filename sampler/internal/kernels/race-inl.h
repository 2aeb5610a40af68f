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

using D64 = hn::Repartition<uint64_t, DF>;
constexpr D64 d64;

// Under Unit(Word(key, i)) for each i, by less than 2^-31. Word's last step leaves those bits
// alone.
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

class Racecourse {
 public:
  Racecourse(const RowView& row, Range range, double temperature, const Clocks& clocks)
      : row_(row),
        range_(range),
        temperature_(temperature),
        coldness_(temperature > kRoughHottest
                      ? 0
                      : static_cast<float>(1 / std::max(temperature, kRoughColdest))),
        above_last_(std::nextafter(range.last.logit, INFINITY)),
        clocks_(clocks),
        leader_(range.first),
        best_(clocks.Score(leader_.id, 0)),
        bar_(static_cast<float>(best_)) {}

  Entry Run(float* reach) {
    // No token of block b scores above reach[b], since Exp1(word) >= Unit(word).
    for (size_t i = 0; i < RoundUp(row_.blocks(), 64); i += kLanes) {
      const auto blocks = hn::Iota(di, i);
      const VF tops = hn::LoadU(df, row_.tops + i);
      const VF clocks =
          hn::Mul(UnitsBelow(clocks_.block_key(), blocks), hn::Set(df, 1.0f / kBlock));
      const auto inside =
          RankBefore(tops, hn::Mul(blocks, hn::Set(di, kBlock)), JustAfter(range_.last));
      hn::StoreU(hn::IfThenElse(inside, ScoresAbove(tops, clocks), hn::Set(df, kDead)), df,
                 reach + i);
    }
    // The block that could score highest often does, and then sets a bar that few others pass.
    const size_t favourite = FirstReaching(reach, Highest(reach, row_.blocks()));
    Enter(favourite);
    RunHeat();
    reach[favourite] = kDead;
    ForEachReaching(reach, row_.blocks(), bar_, [&](size_t index) HWY_ATTR {
      if (reach[index] >= bar_) Enter(index);
      if (entered_ >= kHeat) RunHeat();
    });
    RunHeat();
    return leader_;
  }

 private:
  static constexpr size_t kHeat = 96;  // Tokens wait until they fill a few vectors.

  // Every shortcut here errs upward.
  HWY_INLINE VF ScoresAbove(VF logits, VF clocks) const {
    const VF gap = hn::Clamp(hn::Sub(logits, hn::Set(df, range_.first.logit)),
                             hn::Set(df, kLastRank.logit), hn::Zero(df));
    const VF steps = hn::ConvertTo(df, hn::Sub(hn::Set(di, kOneBits), hn::BitCast(di, clocks)));
    const VF luck = hn::MulAdd(steps, hn::Set(df, kNatsPerStep), hn::Set(df, kMargin));
    return hn::MulAdd(gap, hn::Set(df, coldness_), luck);
  }

  // Enters the tokens that would win if they had the least clock of their block. One has.
  HWY_INLINE void Enter(size_t index) {
    const uint64_t word = clocks_.BlockWord(index);
    const auto first = static_cast<Token>(index * kBlock);
    const double top = range_.first.logit;
    const double enough =
        top + temperature_ * (best_ + LogBelow(static_cast<float>(Unit(word) / kBlock)));
    const auto floor = static_cast<float>(std::max<double>(
        std::min(enough, top), first > range_.last.id ? above_last_ : range_.last.logit));
    Block block;
    const float* logits = Open(row_, index, block);
    const auto lucky = static_cast<Token>(word % kBlock);
    float lucky_logit;  // The row may have any alignment.
    std::memcpy(&lucky_logit, logits + lucky, sizeof(float));
    if (lucky_logit >= floor) Challenge({lucky_logit, first + lucky});
    size_t entered = entered_;
    ForEachVectorReaching(logits, floor, [&](size_t i, VF v) HWY_ATTR {
      const auto reach = hn::Ge(v, hn::Set(df, floor));
      Append(df, v, reach, logits_ + entered);
      Append(di, hn::Iota(di, first + i), hn::RebindMask(di, reach), ids_ + entered);
      entered += hn::CountTrue(df, reach);
    });
    entered_ = entered;
  }

  // The clock of any other token is above the unit of its own word.
  void RunHeat() {
    hn::StoreU(hn::Zero(df), df, logits_ + entered_);
    hn::StoreU(hn::Zero(di), di, ids_ + entered_);
    for (size_t i = 0; i < entered_; i += kLanes) {
      const VF units = UnitsBelow(clocks_.token_key(), hn::LoadU(di, ids_ + i));
      const VF scores = ScoresAbove(hn::LoadU(df, logits_ + i), units);
      const auto contends =
          hn::And(hn::Ge(scores, hn::Set(df, bar_)), hn::FirstN(df, entered_ - i));
      for (uint64_t bits = hn::BitsFromMask(df, contends); bits != 0; bits &= bits - 1) {
        const size_t at = i + std::countr_zero(bits);
        Challenge({logits_[at], ids_[at]});
      }
    }
    entered_ = 0;
  }

  HWY_NOINLINE void Challenge(Entry token) {
    if (token.id == leader_.id || !range_.Contains(token)) return;
    const double score =
        clocks_.Score(token.id, Level(token.logit, range_.first.logit, temperature_));
    if (score > best_ || (score == best_ && RanksBefore(token, leader_))) {
      leader_ = token;
      best_ = score;
      bar_ = static_cast<float>(score);
    }
  }

  const RowView& row_;
  const Range range_;
  const double temperature_;
  const float coldness_;
  const float above_last_;  // The floor of blocks that lie past the last of the ties kept.
  const Clocks& clocks_;
  Entry leader_;
  double best_;
  float bar_;
  size_t entered_ = 0;
  float logits_[kHeat + kBlock + kLanes];
  Token ids_[kHeat + kBlock + kLanes];
};

Entry Race(const RowView& row, Range range, double temperature, const Clocks& clocks,
           float* reach) {
  return Racecourse(row, range, temperature, clocks).Run(reach);
}
