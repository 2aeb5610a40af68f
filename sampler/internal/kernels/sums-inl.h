// Sums in float32, a block at a time, and their total in double. The scan makes them while each
// block is in the nearest cache.
//
// A block's weights are 2^(x s - offset), where s is log2(e) / T in float32, and the offset is its
// top's x s, rounded. A fused multiply-add forms x s exactly, so a large logit costs no digits. In
// units of 2^-24, the relative error of a block's sum is then under 16, which is 9.6e-7:
//
//   4.5  from the recipe;
//   8    from adding 256 terms in pairs;
//   3.4  from rounding s. That costs a token as many units as it lies levels under the block's top,
//        and the mean of that depth is greatest, at 3.35, if the other 255 all lie 4.3 under it.
//
// The first power has two more roundings, and the mean square of the depth is under 16. So its
// error is under 66 units of the block's weight, which Moments::mean_error allows for.

// A lower logit counts as this one, which adds under 1e-23 of the block's weight.
constexpr float kLowestInBlock = -60;

// Subtracting an offset from kRounder is exact up to here.
constexpr double kMostOffset = 1 << 16;

HWY_INLINE bool CanEstimateAt(double temperature) {
  return HWY_NATIVE_FMA && temperature >= 1e-6 && temperature <= 1e6;  // Squared gaps stay normal.
}

HWY_INLINE float ScaleAt(double temperature) {
  return static_cast<float>(std::numbers::log2e / temperature);
}

HWY_INLINE VF MinusOffsets(VF tops, VF scale) {
  const VF rounder = hn::Set(df, kRounder<FloatRecipe, float>);
  return hn::Sub(rounder, hn::MulAdd(tops, scale, rounder));
}

// What a block's sums are measured from, for kLanes blocks.
struct alignas(64) Origins {
  HWY_INLINE Origins(const float* first, double temperature)
      : tops(first), scale(ScaleAt(temperature)) {
    const VF v = hn::LoadU(df, tops);
    hn::Store(
        hn::Add(hn::Set(df, kRounder<FloatRecipe, float>), MinusOffsets(v, hn::Set(df, scale))), df,
        rounders);
    hn::Store(hn::Add(v, hn::Set(df, kLowestInBlock * static_cast<float>(temperature))), df,
              lowest);
  }

  float rounders[kLanes];
  float lowest[kLanes];
  const float* tops;
  float scale;
};

// A vector for each of kLanes blocks, as in BlockSums.
struct alignas(64) Unreduced {
  float powers[3][kLanes * kLanes];
  float bottoms[kLanes * kLanes];
};

constexpr size_t FirstPower(Sums kind) { return kind == Sums::kSpread ? 1 : 0; }
constexpr size_t LastPower(Sums kind) {
  return kind == Sums::kWeights ? 0 : kind == Sums::kMean ? 1 : 2;
}

template <Sums kKind, DType kType>
class BlockSummer {
 public:
  HWY_INLINE BlockSummer(const void* logits, const Origins& origins, size_t i, Unreduced& out)
      : logits_(static_cast<const char*>(logits)),
        top_(hn::Set(df, origins.tops[i])),
        scale_(hn::Set(df, origins.scale)),
        rounder_(hn::Set(df, origins.rounders[i])),
        lowest_(hn::Set(df, origins.lowest[i])),
        bottom_(top_) {
    const Powers powers = Sum<kBlock>(0);
    constexpr size_t kLast = LastPower(kKind);
    HWY_UNROLL(3)
    for (size_t p = FirstPower(kKind); p <= kLast; ++p)
      hn::Store(powers[p], df, out.powers[p] + i * kLanes);
    if (kKind != Sums::kWeights) hn::Store(bottom_, df, out.bottoms + i * kLanes);
  }

 private:
  using Powers = std::array<VF, 3>;
  static constexpr size_t kWidth = kType == DType::kFloat32 ? 4 : 2;

  // It also asks for the blocks that the scan will read next.
  HWY_INLINE Group<VF> Load(size_t first) const {
    const char* const bytes = logits_ + first * kWidth;
    HWY_UNROLL(4)
    for (size_t i = 0; i < kAbreast * kLanes * kWidth; i += 64)
      hwy::Prefetch(bytes + i + kLanes * kBlock * kWidth);
    Group<VF> x;
    KBT_ABREAST(j) {
      if constexpr (kType == DType::kFloat32) {
        x[j] = hn::LoadU(df, reinterpret_cast<const float*>(bytes) + j * kLanes);
      } else {  // A sum needs no order, so this takes the even logits and then the odd ones.
        const auto pairs = hn::LoadU(di, reinterpret_cast<const int32_t*>(bytes) + j / 2 * kLanes);
        x[j] = hn::BitCast(
            df, j % 2 ? hn::And(pairs, hn::Set(di, -0x10000)) : hn::ShiftLeft<16>(pairs));
      }
    }
    return x;
  }

  static HWY_INLINE VF Total(const Group<VF>& v) {
    return hn::Add(hn::Add(v[0], v[1]), hn::Add(v[2], v[3]));
  }

  static HWY_INLINE VF Dot(const Group<VF>& a, const Group<VF>& b) {
    return hn::Add(hn::MulAdd(a[0], b[0], hn::Mul(a[1], b[1])),
                   hn::MulAdd(a[2], b[2], hn::Mul(a[3], b[3])));
  }

  template <size_t kCount>
  HWY_INLINE Powers Sum(size_t first) {
    if constexpr (kCount > kAbreast * kLanes) {
      const Powers a = Sum<kCount / 2>(first);
      const Powers b = Sum<kCount / 2>(first + kCount / 2);
      return {hn::Add(a[0], b[0]), hn::Add(a[1], b[1]), hn::Add(a[2], b[2])};
    } else {
      Group<VF> x = Load(first);
      bottom_ = hn::Min(bottom_, hn::Min(hn::Min(x[0], x[1]), hn::Min(x[2], x[3])));
      if (kKind != Sums::kSpread) KBT_ABREAST(j) x[j] = hn::Max(x[j], lowest_);
      Group<VF> gaps;
      KBT_ABREAST(j) gaps[j] = hn::Sub(x[j], top_);
      if (kKind == Sums::kSpread) return {hn::Zero(df), Total(gaps), Dot(gaps, gaps)};
      const Group<VF> weights = Exp2<FloatRecipe>(df, x, scale_, rounder_);
      Group<VF> squares;
      KBT_ABREAST(j) squares[j] = hn::Mul(gaps[j], gaps[j]);
      return {Total(weights), Dot(weights, gaps), Dot(weights, squares)};
    }
  }

  const char* logits_;
  VF top_;
  VF scale_;
  VF rounder_;
  VF lowest_;
  VF bottom_;
};

// Fills the places in `sums` of those of the kLanes blocks from `first` that have a bit in
// `blocks`.
template <Sums kKind>
void SumBlocks(const RowView& row, size_t first, uint32_t blocks, double temperature,
               BlockSums& sums) {
  const Origins origins(row.tops + first, temperature);
  const bool is_plain = !row.alive && row.type != DType::kFloat16;
  Unreduced all;
  for (size_t i = 0; i < kLanes; ++i) {
    const size_t index = first + i;
    const bool is_in_place = is_plain && (index + 1) * kBlock <= row.size && !IsEdited(row, index);
    if ((blocks >> i & 1) == 0 || origins.tops[i] == kDead) {
      for (float* each : {all.powers[0], all.powers[1], all.powers[2], all.bottoms})
        hn::Store(hn::Set(df, kDead), df, each + i * kLanes);
    } else if (is_in_place && row.type == DType::kBFloat16) {
      BlockSummer<kKind, DType::kBFloat16>(static_cast<const uint16_t*>(row.data) + index * kBlock,
                                           origins, i, all);
    } else {
      Block block;
      const float* const logits = is_in_place ? static_cast<const float*>(row.data) + index * kBlock
                                              : Assemble(row, index, block);
      BlockSummer<kKind, DType::kFloat32>(logits, origins, i, all);
    }
  }
  const size_t place = first % BlockSums::kBlocks;
  const auto wanted = MaskAt(df, &blocks, 0);
  constexpr size_t kLast = LastPower(kKind);
  HWY_UNROLL(3)
  for (size_t p = FirstPower(kKind); p <= kLast; ++p) {
    hn::BlendedStore(ReduceEach<Reduction::kSum>(df, all.powers[p]), wanted, df,
                     sums.powers[p] + place);
  }
  if (kKind != Sums::kWeights)
    hn::BlendedStore(ReduceEach<Reduction::kMin>(df, all.bottoms), wanted, df,
                     sums.bottoms + place);
}

// Without a fused multiply-add there are no weights, but there are still bottoms.
void SumBlocks(const RowView& row, size_t first, uint32_t blocks, SumRequest request,
               BlockSums& sums) {
  const double t = request.temperature;
  if constexpr (HWY_NATIVE_FMA) {
    if (request.kind == Sums::kWeights)
      return SumBlocks<Sums::kWeights>(row, first, blocks, t, sums);
    if (request.kind == Sums::kMean) return SumBlocks<Sums::kMean>(row, first, blocks, t, sums);
    if (request.kind == Sums::kVariance)
      return SumBlocks<Sums::kVariance>(row, first, blocks, t, sums);
  }
  if (request.kind != Sums::kWeights) SumBlocks<Sums::kSpread>(row, first, blocks, t, sums);
}

// Adds the sums of 16 blocks, once it has moved each from its own offset to the row's top.
HWY_INLINE void AddBlocks(const BlockSums& sums, const float* tops, float top, SumRequest request,
                          VectorSums& total) {
  constexpr size_t kVectors = BlockSums::kBlocks / kDoubles;
  const VF scale = hn::Set(df, ScaleAt(request.temperature));
  float minus_offsets[BlockSums::kBlocks];
  for (size_t i = 0; i < BlockSums::kBlocks; i += kLanes) {
    const VF v = hn::LoadU(df, tops + i);
    hn::StoreU(MinusOffsets(v, scale), df, minus_offsets + i);
  }
  const VD exact_scale = hn::Set(dd, std::numbers::log2e / request.temperature);
  for (size_t first = 0; first < kVectors; first += kAbreast) {
    Group<VD> gaps;
    Group<VD> octaves;
    KBT_ABREAST(j) {
      const size_t i = (first + j) % kVectors * kDoubles;
      const VD v = LoadAsDouble(tops + i);
      gaps[j] = hn::Sub(v, hn::Set(dd, top));
      octaves[j] = hn::MulSub(
          gaps[j], exact_scale,
          hn::MulAdd(v, hn::Set(dd, hn::GetLane(scale)), LoadAsDouble(minus_offsets + i)));
    }
    const Group<VD> factors = Exp2<ExactRecipe>(dd, octaves, hn::Set(dd, 1));
    KBT_ABREAST(j) {
      if (first + j >= kVectors) continue;
      const size_t i = (first + j) * kDoubles;
      const VD zeroth = LoadAsDouble(sums.powers[0] + i);
      const VD own = LoadAsDouble(sums.powers[1] + i);
      const VD moved = hn::MulAdd(zeroth, gaps[j], own);
      const VD second = hn::MulAdd(hn::Add(moved, own), gaps[j], LoadAsDouble(sums.powers[2] + i));
      total.AddWhere(hn::Ge(gaps[j], hn::Set(dd, kLowestLevel * request.temperature)),
                     hn::Mul(zeroth, factors[j]), hn::Mul(moved, factors[j]),
                     hn::Mul(second, factors[j]));
    }
  }
}

// The top's block is weighed in double. An edited block is summed again, since taking a weight out
// of its sum could leave only the error.
std::optional<PowerSums> Estimate(const RowView& row, Entry top, SumRequest request) {
  const double temperature = request.temperature;
  if (!CanEstimateAt(temperature) || std::abs(top.logit) * ScaleAt(temperature) > kMostOffset)
    return std::nullopt;
  const bool is_scanned = row.summed.kind >= request.kind && row.summed.temperature == temperature;
  const size_t top_block = top.id / kBlock;
  VectorSums total;
  Block block;
  WeighBlock(OpenWithin(row, top_block, WithoutFirst({top}), block), top.logit, request, total);
  for (size_t first = 0; first < row.blocks(); first += BlockSums::kBlocks) {
    const size_t count = std::min(BlockSums::kBlocks, row.blocks() - first);
    uint32_t missing = is_scanned ? 0 : (1u << count) - 1;
    for (size_t i = 0; row.edited && i < count; ++i)
      missing |= uint32_t{IsEdited(row, first + i)} << i;
    BlockSums sums = {};
    for (size_t p = 0; is_scanned && p <= LastPower(request.kind); ++p)
      std::ranges::copy(row.sums[first / BlockSums::kBlocks].powers[p], sums.powers[p]);
    for (size_t i = 0; missing >> i != 0; i += kLanes)
      SumBlocks(row, first + i, missing >> i, request, sums);
    if (top_block - first < count) {
      for (auto& power : sums.powers) power[top_block - first] = 0;
    }
    AddBlocks(sums, row.tops + first, top.logit, request, total);
  }
  return OfLevels(total, temperature);
}
