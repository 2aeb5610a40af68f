// The kernels of a step. kernels.cc includes this once for every target.

constexpr hn::Repartition<uint8_t, DF> d8;
constexpr hn::Repartition<uint16_t, DF> d16;
constexpr hn::Repartition<uint64_t, DF> d64;
constexpr hn::Rebind<uint16_t, DF> d16_narrow;
constexpr size_t kBytes = hn::MaxLanes(d8);

HWY_INLINE VF LoadBFloat16(const uint16_t* bits) {
  return hn::BitCast(df, hn::ShiftLeft<16>(hn::PromoteTo(di, hn::LoadU(d16_narrow, bits))));
}

// Sums each token's table entries for `count` bytes of signs, at most 258 so that 16 bits hold
// them. A shuffle looks up 4 dimensions of a whole vector of tokens (André, Kermarrec and Le
// Scouarnec, 2015).
HWY_INLINE void SumEntries(const Signs* signs, size_t count, const uint8_t* tables,
                           uint16_t* sums) {
  constexpr size_t kVectors = kTile / kBytes;
  hn::Vec<decltype(d16)> both[kVectors];  // The even byte, plus 256 times the odd one.
  hn::Vec<decltype(d16)> odd[kVectors];
  for (size_t v = 0; v < kVectors; ++v) both[v] = odd[v] = hn::Zero(d16);
  const auto nibble = hn::Set(d8, 15);
  HWY_UNROLL(2)
  for (size_t i = 0; i < count; ++i) {
    hwy::Prefetch(std::bit_cast<const char*>(std::bit_cast<uintptr_t>(signs + i) + 4096));
    const auto low = hn::LoadDup128(d8, tables + 32 * i);
    const auto high = hn::LoadDup128(d8, tables + 32 * i + 16);
    HWY_UNROLL(4)
    for (size_t v = 0; v < kVectors; ++v) {
      const auto bytes = hn::Load(d8, signs[i].bytes + v * kBytes);
      const auto shifted = hn::BitCast(d8, hn::ShiftRight<4>(hn::BitCast(d16, bytes)));
      const auto entries =
          hn::BitCast(d16, hn::Add(hn::TableLookupBytes(low, hn::And(bytes, nibble)),
                                   hn::TableLookupBytes(high, hn::And(shifted, nibble))));
      both[v] = hn::Add(both[v], entries);
      odd[v] = hn::Add(odd[v], hn::ShiftRight<8>(entries));
    }
  }
  for (size_t v = 0; v < kVectors; ++v) {
    hn::Store(hn::Sub(both[v], hn::ShiftLeft<8>(odd[v])), d16, sums + v * kBytes / 2);
    hn::Store(odd[v], d16, sums + (kTile + v * kBytes) / 2);
  }
}

void Scan(const Query& query, const Signs* signs, const TileTerms* terms, size_t first_tile,
          size_t end_tile, Scanned out) {
  constexpr size_t kRun = 256;
  const size_t bytes = query.width / 8;
  const VF centre = hn::Set(df, 127.0f * static_cast<float>(bytes));
  for (size_t tile = first_tile; tile < end_tile; ++tile) {
    const TileTerms& own = terms[tile];
    for (size_t i = 0; i < sizeof(own); i += 64)
      hwy::Prefetch(reinterpret_cast<const char*>(&own) + i);
    alignas(64) uint16_t runs[kMaxHeadWidth / 8 / kRun][kTile];
    for (size_t i = 0; i < bytes; i += kRun) {
      SumEntries(signs + tile * bytes + i, std::min(kRun, bytes - i), query.tables + 32 * i,
                 runs[i / kRun]);
    }
    for (size_t t = 0; t < kTile; t += kLanes) {
      auto entries = hn::Zero(di);
      for (size_t i = 0; i < bytes; i += kRun)
        entries = hn::Add(entries, hn::PromoteTo(di, hn::Load(d16_narrow, runs[i / kRun] + t)));
      const VF sum =
          hn::Mul(hn::Sub(hn::ConvertTo(df, entries), centre), hn::Set(df, query.table_step));
      VF parts[2] = {hn::Set(df, query.offset),
                     hn::Mul(LoadBFloat16(own.norm + t), hn::Set(df, query.per_norm))};
      HWY_UNROLL(16)
      for (size_t axis = 0; axis < kAxes; ++axis) {
        const auto steps =
            hn::PromoteTo(di, hn::LoadU(hn::Rebind<int8_t, DF>(), own.axes[axis] + t));
        parts[axis % 2] =
            hn::MulAdd(hn::ConvertTo(df, steps), hn::Set(df, query.axes[axis]), parts[axis % 2]);
      }
      const VF exact = hn::Add(parts[0], parts[1]);
      const VF margin =
          hn::MulAdd(LoadBFloat16(own.error + t), hn::Set(df, query.per_error), exact);
      const size_t at = tile * kTile + t;
      hn::StoreU(hn::MulAdd(hn::Load(df, own.gain + t), sum, margin), df, out.bounds + at);
      hn::StoreU(exact, df, out.exact + at);
      hn::StoreU(sum, df, out.sums + at);
    }
  }
}

// A 2-bit level is twice the first sign plus the second, so only the second plane is read here.
void Tighten(const Query& query, const std::byte* records, Scanned scanned,
             std::span<const Token> ids, float* bounds) {
  constexpr size_t kAhead = 24;
  const size_t size = RecordBytes(query.width);
  const auto fetch = [&](size_t i) {
    for (size_t at = 0; at < size + 63; at += 64)
      hwy::Prefetch(records + ids[i] * size + std::min(at, size - 1));
  };
  for (size_t i = 0; i < std::min(kAhead, ids.size()); ++i) fetch(i);
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i + kAhead < ids.size()) fetch(i + kAhead);
    const std::byte* const record = records + ids[i] * size;
    const auto* const bits = reinterpret_cast<const uint8_t*>(record + sizeof(FineTerms));
    auto total = hn::Zero(d64);
    for (size_t j = 0; j < query.width; j += kBytes) {
      const auto chosen =
          hn::IfThenElse(hn::LoadMaskBits(d8, bits + j / 8), hn::LoadU(d8, query.plus + j),
                         hn::LoadU(d8, query.minus + j));
      total = hn::Add(total, hn::SumsOf8(chosen));
    }
    const auto second =
        static_cast<float>(static_cast<int64_t>(hn::ReduceSum(d64, total) - 128 * query.width));
    FineTerms terms;
    std::memcpy(&terms, record, sizeof(terms));
    const float sum = 2 * scanned.sums[ids[i]] + second * query.byte_step;
    bounds[i] = scanned.exact[ids[i]] + terms.error * query.per_error + terms.gain * sum;
  }
}

void MultiplyTriangle(const uint16_t* triangle, const float* values, size_t width, float* sums) {
  constexpr size_t kVectors = kTile / kLanes;
  for (size_t first_row = 0; first_row < width; first_row += kTile) {
    const size_t length = first_row + kTile;
    const uint16_t* const rows = triangle + TriangleRow(first_row);
    for (size_t i = 0; i < kTile; i += 4) {
      const float* const value = values + first_row + i;
      for (size_t j = 0; j < length; j += kTile) {
        HWY_UNROLL(4)
        for (size_t v = 0; v < kVectors; ++v) {
          const size_t at = j + v * kLanes;
          VF sum = hn::LoadU(df, sums + at);
          HWY_UNROLL(4)
          for (size_t r = 0; r < 4; ++r)
            sum =
                hn::MulAdd(LoadBFloat16(rows + (i + r) * length + at), hn::Set(df, value[r]), sum);
          hn::StoreU(sum, df, sums + at);
        }
      }
    }
  }
}

// Highway's tanh is within 4 units in the last place, and the C library's within 2.
void CapBounds(float* bounds, size_t count, float soft_cap) {
  for (size_t i = 0; i < count; i += kLanes) {
    const VF z = hn::LoadU(df, bounds + i);
    const VF capped =
        hn::Add(hn::Tanh(df, hn::Mul(z, hn::Set(df, 1 / soft_cap))), hn::Set(df, 2e-6f));
    hn::StoreU(
        hn::IfThenElse(hn::Lt(z, hn::Set(df, INFINITY)), hn::Mul(capped, hn::Set(df, soft_cap)), z),
        df, bounds + i);
  }
}

template <DType kType>
HWY_INLINE VF LoadWeights(const char* row, size_t at) {
  if constexpr (kType == DType::kFloat32) {
    return hn::LoadU(df, reinterpret_cast<const float*>(row) + at);
  } else if constexpr (kType == DType::kBFloat16) {
    return LoadBFloat16(reinterpret_cast<const uint16_t*>(row) + at);
  } else {
    const auto bits = hn::LoadU(d16_narrow, reinterpret_cast<const uint16_t*>(row) + at);
    return hn::PromoteTo(df, hn::BitCast(hn::Rebind<hwy::float16_t, DF>(), bits));
  }
}

// Dimension j goes to partial sum j % 32, with no fused multiply-add, and those are added by
// halves.
template <DType kType>
float DotOf(const char* row, const float* state, size_t width) {
  constexpr size_t kSums = 32;
  VF sums[kSums / kLanes];
  for (VF& sum : sums) sum = hn::Zero(df);
  size_t j = 0;
  for (; j + kSums <= width; j += kSums) {
    HWY_UNROLL(8)
    for (size_t v = 0; v < kSums / kLanes; ++v) {
      const size_t at = j + v * kLanes;
      sums[v] = hn::Add(sums[v], hn::Mul(LoadWeights<kType>(row, at), hn::LoadU(df, state + at)));
    }
  }
  alignas(64) float lanes[kSums];
  for (size_t v = 0; v < kSums / kLanes; ++v) hn::Store(sums[v], df, lanes + v * kLanes);
  for (; j < width; ++j) lanes[j % kSums] += Logits(row, width, kType)[j] * state[j];
  HWY_UNROLL(5)
  for (size_t half = kSums / 2; half > 0; half /= 2) {
    for (size_t i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

float Dot(const void* row, DType type, const float* state, size_t width) {
  const auto* const bytes = static_cast<const char*>(row);
  return type == DType::kFloat32   ? DotOf<DType::kFloat32>(bytes, state, width)
         : type == DType::kFloat16 ? DotOf<DType::kFloat16>(bytes, state, width)
                                   : DotOf<DType::kBFloat16>(bytes, state, width);
}
