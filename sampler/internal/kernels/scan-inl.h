// The one pass over the whole row, which finds each block's top, notices NaN and makes any sums.

// Asks for the cache lines ahead of logits[i] to logits[i + kCount]. Hardware prefetchers back off
// after the scattered reads that follow each scan, and can then make it many times slower. What is
// in flight bounds the speed: main memory, at 100 ns and 40 GB/s a core, needs 4 kB.
template <size_t kCount, class T>
HWY_INLINE void PrefetchAhead(const T* logits, size_t i) {
  constexpr size_t kLine = 64;
  constexpr size_t kAhead = 4096;
  HWY_UNROLL(2)
  for (size_t byte = RoundUp(i * sizeof(T), kLine); byte < (i + kCount) * sizeof(T);
       byte += kLine) {
    hwy::Prefetch(reinterpret_cast<const char*>(logits) + byte + kAhead);
  }
}

// Folds the 256 logits of a block into one vector, whose highest lane ToLogits turns into the top.
template <DType kType>
class Folder;

template <>
class Folder<DType::kFloat32> {
 public:
  using Lane = float;
  using Key = float;

  HWY_INLINE Folder() : nan_(hn::MaskFalse(df)) {}

  // NaN is noticed even if it is masked, which saves a blend. Row::Finish then looks closer.
  template <bool kMasked>
  HWY_INLINE VF Fold(const float* logits, const uint32_t* alive) {
    const VF dead = hn::Set(df, kDead);
    const auto fold = [&](VF top, VF v, size_t i) HWY_ATTR {
      if (!kMasked) return i < 2 * kLanes ? v : hn::Max(top, v);
      if (kHasMaskRegisters) return hn::MaskedMaxOr(top, MaskAt(df, alive, i), top, v);
      return hn::Max(top, hn::IfThenElse(MaskAt(df, alive, i), v, dead));
    };
    VF even = dead;
    VF odd = dead;
    auto nan = hn::MaskFalse(df);
    HWY_UNROLL(16)
    for (size_t i = 0; i < kBlock; i += 2 * kLanes) {
      PrefetchAhead<2 * kLanes>(logits, i);
      const VF a = hn::LoadU(df, logits + i);
      const VF b = hn::LoadU(df, logits + i + kLanes);
      even = fold(even, a, i);
      odd = fold(odd, b, i + kLanes);
      nan = hn::Or(nan, hn::IsEitherNaN(a, b));
    }
    nan_ = hn::Or(nan_, nan);
    return hn::Max(even, odd);
  }

  HWY_INLINE static VF FoldOfTheDead() { return hn::Set(df, kDead); }
  HWY_INLINE static VF ToLogits(VF tops) { return tops; }
  HWY_INLINE bool SawNaN() const { return !hn::AllFalse(df, nan_); }

 private:
  hn::Mask<DF> nan_;
};

// 16-bit floats are compared as integers. The signed maximum is the top if any value is positive,
// and the signed minimum is if none is. NaN of either sign is an extreme of the signed or the
// unsigned order.
template <DType kType>
class Folder {
  using D16 = hn::Repartition<int16_t, DF>;
  using V16 = hn::Vec<D16>;
  static constexpr D16 d16 = {};
  static constexpr hn::RebindToUnsigned<D16> du16 = {};
  static constexpr uint16_t kInfinity = kType == DType::kFloat16 ? 0x7C00 : 0x7F80;
  static constexpr uint16_t kMinusInfinity = kInfinity | 0x8000;
  static constexpr int16_t kMagnitude = 0x7FFF;

 public:
  using Lane = int16_t;
  using Key = int32_t;  // Its high half rises with the logit.

  HWY_INLINE Folder() : high_(hn::Zero(d16)), unsigned_high_(hn::Zero(du16)) {}

  template <bool kMasked>
  HWY_INLINE hn::Vec<DI> Fold(const int16_t* logits, const uint32_t* alive) {
    const auto load = [&](size_t i) HWY_ATTR {
      PrefetchAhead<2 * kLanes>(logits, i);
      const V16 v = hn::LoadU(d16, logits + i);
      const V16 dead = hn::Set(d16, static_cast<int16_t>(kMinusInfinity));
      return kMasked ? hn::IfThenElse(MaskAt(d16, alive, i), v, dead) : v;
    };
    V16 high = load(0);
    V16 low = high;
    auto unsigned_high = hn::BitCast(du16, high);
    HWY_UNROLL(16)
    for (size_t i = 2 * kLanes; i < kBlock; i += 2 * kLanes) {
      const V16 v = load(i);
      high = hn::Max(high, v);
      low = hn::Min(low, v);
      unsigned_high = hn::Max(unsigned_high, hn::BitCast(du16, v));
    }
    high_ = hn::Max(high_, high);
    unsigned_high_ = hn::Max(unsigned_high_, unsigned_high);

    // Bitwise, since a trip through a mask register would stall each block.
    const V16 keys = hn::BitwiseIfThenElse(hn::BroadcastSignBit(high),
                                           hn::Xor(low, hn::Set(d16, kMagnitude)), high);
    return hn::Max(hn::BitCast(di, keys), hn::ShiftLeft<16>(hn::BitCast(di, keys)));
  }

  HWY_INLINE static hn::Vec<DI> FoldOfTheDead() {
    return hn::Set(di, (kMinusInfinity ^ kMagnitude) << 16);
  }

  HWY_INLINE static VF ToLogits(hn::Vec<DI> keys) {
    const auto flip = hn::And(hn::BroadcastSignBit(keys), hn::Set(di, kMagnitude));
    const auto bits = hn::Xor(hn::ShiftRight<16>(keys), flip);
    if constexpr (kType == DType::kBFloat16) return hn::BitCast(df, hn::ShiftLeft<16>(bits));
    return FromFloat16(hn::TruncateTo(D16Narrow(), hn::BitCast(hn::RebindToUnsigned<DF>(), bits)));
  }

  HWY_INLINE bool SawNaN() const {
    return hn::ReduceMax(d16, high_) > kInfinity ||
           hn::ReduceMax(du16, unsigned_high_) > kMinusInfinity;
  }

 private:
  V16 high_;
  hn::Vec<decltype(du16)> unsigned_high_;
};

HWY_INLINE void SumScanned(const RowView& row, size_t first, uint32_t blocks) {
  SumBlocks(row, first, blocks, row.summed, row.sums[first / BlockSums::kBlocks]);
}

// Fills the tops of the whole blocks, and returns whether it saw NaN.
template <DType kType, bool kMasked>
bool ScanWholeBlocks(const RowView& row) {
  using Key = typename Folder<kType>::Key;
  constexpr hn::Rebind<Key, DF> d;
  Folder<kType> folder;
  const auto* logits = static_cast<const typename Folder<kType>::Lane*>(row.data);
  const size_t blocks = row.size / kBlock;
  for (size_t first = 0; first < blocks; first += kLanes) {
    alignas(64) Key folded[kLanes * kLanes];
    for (size_t i = 0; i < kLanes; ++i) {
      const size_t block = first + i;
      const uint32_t* alive =
          kMasked && block < blocks ? row.alive + block * kWordsPerBlock : nullptr;
      const auto v = block < blocks && (!kMasked || AnyBit(alive))
                         ? folder.template Fold<kMasked>(logits + block * kBlock, alive)
                         : Folder<kType>::FoldOfTheDead();
      hn::Store(v, d, folded + i * kLanes);
    }
    hn::StoreU(Folder<kType>::ToLogits(ReduceEach<Reduction::kMax>(d, folded)), df,
               row.tops + first);
    if (row.summed.kind != Sums::kNone)
      SumScanned(row, first, (1u << std::min(kLanes, blocks - first)) - 1);
  }
  return folder.SawNaN();
}

template <DType kType>
bool ScanWholeBlocks(const RowView& row) {
  return row.alive ? ScanWholeBlocks<kType, true>(row) : ScanWholeBlocks<kType, false>(row);
}

float BlockTop(const RowView& row, size_t index) {
  Block block;
  Folder<DType::kFloat32> folder;
  const float top = hn::ReduceMax(df, folder.Fold<false>(Open(row, index, block), nullptr));
  return folder.SawNaN() ? NAN : top;
}

float HighestTop(const RowView& row) { return Highest(row.tops, row.blocks()); }

bool Scan(const RowView& row) {
  const size_t whole = row.size / kBlock;
  std::fill(row.tops + whole, row.tops + RoundUp(row.blocks(), 64), kDead);
  bool nan = row.type == DType::kFloat32   ? ScanWholeBlocks<DType::kFloat32>(row)
             : row.type == DType::kFloat16 ? ScanWholeBlocks<DType::kFloat16>(row)
                                           : ScanWholeBlocks<DType::kBFloat16>(row);
  if (whole < row.blocks()) {
    row.tops[whole] = BlockTop(row, whole);
    nan |= std::isnan(row.tops[whole]);
    if (row.summed.kind != Sums::kNone)
      SumScanned(row, whole / kLanes * kLanes, 1u << whole % kLanes);
  }
  return !nan && HighestTop(row) < INFINITY;
}

Entry Best(const RowView& row) {
  const float top = HighestTop(row);
  if (top == kDead) return {kDead, 0};
  Block block;
  const size_t index = FirstReaching(row.tops, top);
  return {top, static_cast<Token>(index * kBlock + FirstReaching(Open(row, index, block), top))};
}

size_t FindLast(std::span<const Token> text, Token token) {
  size_t end = text.size();
  for (; end >= kLanes; end -= kLanes) {
    const auto found = hn::Eq(hn::LoadU(di, &text[end - kLanes]), hn::Set(di, token));
    if (!hn::AllFalse(di, found)) return end - kLanes + hn::FindKnownLastTrue(di, found) + 1;
  }
  while (end > 0 && text[end - 1] != token) --end;
  return end;
}

void WriteOut(const RowView& row, float floor, float* out) {
  Block block;
  for (size_t first = 0; first < row.size; first += kBlock) {
    const float* logits = Open(row, first / kBlock, block);
    for (size_t i = 0; i < std::min(kBlock, row.size - first); i += kLanes) {
      const VF v = hn::LoadU(df, logits + i);
      hn::StoreN(hn::IfThenElse(hn::Le(v, hn::Set(df, floor)), hn::Set(df, kDead), v), df,
                 out + first + i, row.size - first - i);
    }
  }
}

void MarkAbove(const RowView& row, float floor, uint32_t* alive) {
  Block block;
  for (size_t index = 0; index < row.blocks(); ++index) {
    const float* logits = Open(row, index, block);
    for (size_t word = 0; word < kWordsPerBlock; ++word) {
      uint32_t dead = 0;
      for (size_t i = 0; i < 32; i += kLanes) {
        const auto under = hn::Le(hn::LoadU(df, logits + 32 * word + i), hn::Set(df, floor));
        dead |= static_cast<uint32_t>(hn::BitsFromMask(df, under)) << i;
      }
      alive[index * kWordsPerBlock + word] = ~dead;
    }
  }
}
