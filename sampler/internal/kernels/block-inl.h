// Opening one block of a row as 256 floats. Like each -inl.h, kernels.cc includes this once for
// every target, inside that target's namespace.

using DF = hn::CappedTag<float, 16>;
using DI = hn::RebindToSigned<DF>;
using DD = hn::Repartition<double, DF>;
using D16Narrow = hn::Rebind<uint16_t, DF>;
using VF = hn::Vec<DF>;
using VD = hn::Vec<DD>;
constexpr DF df;
constexpr DI di;
constexpr DD dd;
constexpr size_t kLanes = hn::MaxLanes(df);
constexpr bool kHasMaskRegisters = HWY_TARGET == HWY_AVX3;
constexpr size_t kWordsPerBlock = kBlock / 32;
static_assert(kBlock / kLanes <= 64, "one word must hold a bit for each vector of a block");

struct alignas(64) Block {
  float logits[kBlock];
};

// The bits of a bitmap from `first` on, one to a lane. `first` is a multiple of the lane count.
template <class D>
HWY_INLINE hn::Mask<D> MaskAt(D d, const uint32_t* words, size_t first) {
  if constexpr (kHasMaskRegisters) {
    return hn::LoadMaskBits(d, reinterpret_cast<const uint8_t*>(words) + first / 8);
  } else {
    const hn::RebindToUnsigned<D> du;
    using Lane = hn::TFromD<decltype(du)>;
    constexpr size_t kWidth = 8 * sizeof(Lane);
    alignas(64) static constexpr auto kBits = [] {
      std::array<Lane, kWidth> bits = {};
      for (size_t i = 0; i < kWidth; ++i) bits[i] = static_cast<Lane>(1u << i);
      return bits;
    }();
    const auto chunk = static_cast<Lane>(words[first / 32] >> (first % 32 / kWidth * kWidth));
    return hn::RebindMask(d, hn::TestBit(hn::Set(du, chunk), hn::Load(du, &kBits[first % kWidth])));
  }
}

HWY_INLINE bool AnyBit(const uint32_t* words) {
  uint32_t any = 0;
  for (size_t i = 0; i < kWordsPerBlock; ++i) any |= words[i];
  return any != 0;
}

HWY_INLINE bool IsEdited(const RowView& row, size_t index) {
  return row.edited && AnyBit(row.edited + index * kWordsPerBlock);
}

// Whether the scan's sums show that all of a block's logits are above this floor.
HWY_INLINE bool IsAllAbove(const RowView& row, size_t index, float floor) {
  return row.summed.kind != Sums::kNone && row.summed.kind != Sums::kWeights &&
         row.sums[index / BlockSums::kBlocks].bottoms[index % BlockSums::kBlocks] > floor &&
         !IsEdited(row, index);
}

HWY_INLINE VF FromFloat16(hn::Vec<D16Narrow> bits) {
  const VF value = hn::PromoteTo(df, hn::BitCast(hn::Rebind<hwy::float16_t, DF>(), bits));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return value;
#else
  // Without an instruction for it, Highway reads the exponent of inf and NaN as 2^16.
  const auto special = hn::Ge(hn::Abs(value), hn::Set(df, 0x1p16f));
  return hn::Or(value, hn::IfThenElseZero(special, hn::Inf(df)));
#endif
}

template <DType kType>
HWY_INLINE void WidenBlock(const void* data, Block& block) {
  HWY_UNROLL(8)
  for (size_t i = 0; i < kBlock; i += kLanes) {
    const auto bits = hn::LoadU(D16Narrow(), static_cast<const uint16_t*>(data) + i);
    const VF v = kType == DType::kFloat16
                     ? FromFloat16(bits)
                     : hn::BitCast(df, hn::ShiftLeft<16>(hn::PromoteTo(di, bits)));
    hn::Store(v, df, block.logits + i);
  }
}

HWY_INLINE void KillOthers(const uint32_t* alive, const float* logits, Block& block) {
  HWY_UNROLL(8)
  for (size_t i = 0; i < kBlock; i += kLanes) {
    const VF v =
        hn::IfThenElse(MaskAt(df, alive, i), hn::LoadU(df, logits + i), hn::Set(df, kDead));
    hn::Store(v, df, block.logits + i);
  }
}

HWY_NOINLINE const float* Assemble(const RowView& row, size_t index, Block& block) {
  const size_t first = index * kBlock;
  const size_t count = std::min(kBlock, row.size - first);
  const size_t width = row.type == DType::kFloat32 ? 4 : 2;
  const void* data = static_cast<const char*>(row.data) + first * width;
  const uint32_t* alive = row.alive ? row.alive + first / 32 : nullptr;

  // The caller's row and mask end where they end, so the last block works on copies.
  uint16_t narrow_tail[kBlock];
  uint32_t tail_alive[kWordsPerBlock];
  if (count < kBlock) {
    data = std::memcpy(width == 4 ? static_cast<void*>(block.logits) : narrow_tail, data,
                       count * width);
    for (size_t i = 0; i < kWordsPerBlock; ++i) {
      const size_t present = std::min<size_t>(32, count - std::min(count, 32 * i));
      tail_alive[i] = static_cast<uint32_t>((uint64_t{1} << present) - 1);
      if (alive && present > 0) tail_alive[i] &= alive[i];
    }
    alive = tail_alive;
  }

  const bool in_place = row.type == DType::kFloat32 && count == kBlock;
  const float* logits = in_place ? static_cast<const float*>(row.data) + first : block.logits;
  if (row.type == DType::kFloat16) WidenBlock<DType::kFloat16>(data, block);
  if (row.type == DType::kBFloat16) WidenBlock<DType::kBFloat16>(data, block);
  if (IsEdited(row, index)) {
    HWY_UNROLL(8)
    for (size_t i = 0; i < kBlock; i += kLanes) {
      const auto edited = MaskAt(df, row.edited + first / 32, i);
      const VF v = hn::MaskedLoadOr(hn::LoadU(df, logits + i), edited, df, row.edits + first + i);
      hn::Store(v, df, block.logits + i);
    }
    logits = block.logits;
  }
  if (!alive) return logits;
  KillOthers(alive, logits, block);
  return block.logits;
}

// The logits of a block, edited and with kDead for the dead: in place if they can be, else in
// `block`.
HWY_INLINE const float* Open(const RowView& row, size_t index, Block& block) {
  const bool plain = row.type == DType::kFloat32 && !row.alive && !row.edited;
  if (plain && (index + 1) * kBlock <= row.size) {
    return static_cast<const float*>(row.data) + index * kBlock;
  }
  return Assemble(row, index, block);
}

HWY_INLINE hn::Vec<DI> IdsAt(const RowView& row, size_t position) {
  return row.ids ? hn::LoadU(di, row.ids + position) : hn::Iota(di, position);
}

HWY_INLINE hn::Mask<DF> RankBefore(VF logits, hn::Vec<DI> ids, Entry mark) {
  const VF logit = hn::Set(df, mark.logit);
  const auto lower_id = hn::RebindMask(df, hn::Lt(ids, hn::Set(di, mark.id)));
  return hn::Or(hn::Gt(logits, logit), hn::And(hn::Eq(logits, logit), lower_id));
}

HWY_INLINE Entry JustAfter(Entry last) {
  return {last.logit, std::min<Token>(last.id, kMaxVocabSize) + 1};
}

HWY_INLINE hn::Mask<DF> RankWithin(VF logits, hn::Vec<DI> ids, Range range) {
  return hn::AndNot(RankBefore(logits, ids, range.first),
                    RankBefore(logits, ids, JustAfter(range.last)));
}

// As Open, with the tokens outside the range dead. Requires true tops.
HWY_INLINE const float* OpenWithin(const RowView& row, size_t index, Range range, Block& block) {
  const float* logits = Open(row, index, block);
  if (!range.HasFloor() && row.tops[index] < range.first.logit) return logits;
  for (size_t i = 0; i < kBlock; i += kLanes) {
    const VF v = hn::LoadU(df, logits + i);
    const auto inside = RankWithin(v, IdsAt(row, index * kBlock + i), range);
    hn::Store(hn::IfThenElse(inside, v, hn::Set(df, kDead)), df, block.logits + i);
  }
  return block.logits;
}

// A bit for each of 64 values that is at least `floor`.
HWY_INLINE uint64_t Reaching(const float* values, float floor) {
  uint64_t bits = 0;
  HWY_UNROLL(16)
  for (size_t i = 0; i < 64; i += kLanes) {
    bits |= hn::BitsFromMask(df, hn::Ge(hn::LoadU(df, values + i), hn::Set(df, floor))) << i;
  }
  return bits;
}

// Visits the index of each value that reaches `floor`, which the visitor may raise. Reads on to a
// multiple of 64.
template <class Visit>
HWY_INLINE void ForEachReaching(const float* values, size_t count, const float& floor,
                                Visit visit) {
  for (size_t first = 0; first < count; first += 64) {
    for (uint64_t bits = Reaching(values + first, floor); bits != 0; bits &= bits - 1) {
      visit(first + std::countr_zero(bits));
    }
  }
}

// Calls visit(i, vector) for each vector of a block that has a logit of at least `floor`. Finding
// them all first costs one mispredicted branch, and not one for each.
template <class Visit>
HWY_INLINE void ForEachVectorReaching(const float* logits, float floor, Visit visit) {
  uint64_t vectors = 0;
  constexpr size_t kGroup = std::min<size_t>(32, kBlock / kLanes);
  for (size_t first = 0; first < kBlock / kLanes; first += kGroup) {
    auto bits = hn::Zero(di);  // In each lane, a bit for each vector of the group.
    HWY_UNROLL(32)
    for (size_t i = kGroup; i > 0; --i) {
      const auto reach =
          hn::Ge(hn::LoadU(df, logits + (first + i - 1) * kLanes), hn::Set(df, floor));
      bits = hn::Sub(hn::Add(bits, bits), hn::VecFromMask(di, hn::RebindMask(di, reach)));
    }
    int32_t lanes[kLanes];
    hn::StoreU(bits, di, lanes);
    for (const int32_t lane : lanes) vectors |= uint64_t{static_cast<uint32_t>(lane)} << first;
  }
  for (; vectors != 0; vectors &= vectors - 1) {
    const size_t i = std::countr_zero(vectors) * kLanes;
    visit(i, hn::LoadU(df, logits + i));
  }
}

// Not CompressStore: compressing straight to memory is microcoded on some AVX-512 CPUs.
template <class D>
HWY_INLINE void Append(D d, hn::Vec<D> v, hn::Mask<D> keep, hn::TFromD<D>* end) {
  hn::StoreU(hn::Compress(v, keep), d, end);
}

enum class Reduction : uint8_t { kMax, kMin, kSum };

// Lane i of the result reduces vector i, in pairs. Reducing a vector on its own takes as many
// shuffles as this takes for every two.
template <Reduction kHow, class D>
HWY_INLINE hn::Vec<D> ReduceEach(D d, hn::TFromD<D>* v) {
  HWY_UNROLL(4)
  for (size_t count = kLanes / 2; count > 0; count /= 2) {
    HWY_UNROLL(8)
    for (size_t i = 0; i < count; ++i) {
      const auto low = hn::Load(d, v + 2 * i * kLanes);
      const auto high = hn::Load(d, v + (2 * i + 1) * kLanes);
      const auto a = hn::ConcatEven(d, high, low);
      const auto b = hn::ConcatOdd(d, high, low);
      hn::Store(kHow == Reduction::kMax   ? hn::Max(a, b)
                : kHow == Reduction::kMin ? hn::Min(a, b)
                                          : hn::Add(a, b),
                d, v + i * kLanes);
    }
  }
  return hn::Load(d, v);
}

// Requires that some value reaches `floor`.
HWY_INLINE size_t FirstReaching(const float* values, float floor) {
  for (size_t first = 0;; first += 64) {
    if (const uint64_t bits = Reaching(values + first, floor))
      return first + std::countr_zero(bits);
  }
}

// Reads on to a multiple of 64.
HWY_INLINE float Highest(const float* values, size_t count) {
  VF even = hn::Set(df, kDead);
  VF odd = even;
  for (size_t i = 0; i < count; i += 2 * kLanes) {
    even = hn::Max(even, hn::LoadU(df, values + i));
    odd = hn::Max(odd, hn::LoadU(df, values + i + kLanes));
  }
  return hn::ReduceMax(df, hn::Max(even, odd));
}
