// The kernels that make a screen. Each lane is a token, so none of them adds across a vector.
// kernels.cc includes this once for every target.

void AddProduct(const TileProduct& p) {
  constexpr size_t kRows = 4;
  constexpr size_t kVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;  // What the registers hold.
  for (size_t t = 0; t < kTile; t += kVectors * kLanes) {
    VF sums[kRows * kVectors];
    const auto out = [&](size_t s) {
      return p.out + s / kVectors * p.out_stride + t + s % kVectors * kLanes;
    };
    HWY_UNROLL(16)
    for (size_t s = 0; s < kRows * kVectors; ++s) sums[s] = hn::LoadU(df, out(s));
    for (size_t j = 0; j < p.count; ++j) {
      HWY_UNROLL(16)
      for (size_t s = 0; s < kRows * kVectors; ++s) {
        sums[s] = hn::MulAdd(
            hn::Set(df, p.left[s / kVectors * p.left_stride + j * p.left_step]),
            hn::LoadU(df, p.right + j * p.right_stride + t + s % kVectors * kLanes), sums[s]);
      }
    }
    HWY_UNROLL(16)
    for (size_t s = 0; s < kRows * kVectors; ++s) hn::StoreU(sums[s], df, out(s));
  }
}

void Butterflies(float* tile, size_t length) {
  for (size_t half = kTile; half < length * kTile; half *= 2) {
    for (float* low = tile; low < tile + length * kTile; low += 2 * half) {
      for (size_t i = 0; i < half; i += kLanes) {
        const VF a = hn::LoadU(df, low + i);
        const VF b = hn::LoadU(df, low + half + i);
        hn::StoreU(hn::Add(a, b), df, low + i);
        hn::StoreU(hn::Sub(a, b), df, low + half + i);
      }
    }
  }
}

// The levels are -3, -1, 1 and 3. For a Gaussian, the outer ones are best beyond 0.996 deviations
// (Max, 1960). Each array of bytes has kTile for each 8 dimensions.
void Code(const float* tile, size_t width, uint8_t* signs, uint8_t* seconds, Kernels::Coded& sums) {
  constexpr hn::Rebind<uint8_t, DF> bytes;
  for (size_t t = 0; t < kTile; t += kLanes) {
    const auto at = [&](size_t j) HWY_ATTR { return hn::LoadU(df, tile + j * kTile + t); };
    VF square = hn::Zero(df);
    for (size_t j = 0; j < width; ++j) square = hn::MulAdd(at(j), at(j), square);
    const VF edge =
        hn::Sqrt(hn::Mul(square, hn::Set(df, 0.996f * 0.996f / static_cast<float>(width))));
    VF coarse = hn::Zero(df);
    VF outer = hn::Zero(df);
    VF outer_count = hn::Zero(df);
    for (size_t byte = 0; byte < width / 8; ++byte) {
      auto first = hn::Zero(di);
      auto second = hn::Zero(di);
      for (size_t bit = 0; bit < 8; ++bit) {
        const VF x = at(8 * byte + bit);
        const auto is_positive = hn::Ge(x, hn::Zero(df));
        const auto is_outer = hn::Gt(hn::Abs(x), edge);
        coarse = hn::Add(coarse, hn::Abs(x));
        outer = hn::Add(outer, hn::IfThenElseZero(is_outer, hn::Abs(x)));
        outer_count = hn::Add(outer_count, hn::IfThenElseZero(is_outer, hn::Set(df, 1)));
        const auto one = hn::Set(di, 1 << bit);
        first = hn::Or(first, hn::IfThenElseZero(hn::RebindMask(di, is_positive), one));
        second = hn::Or(
            second, hn::IfThenZeroElse(hn::RebindMask(di, hn::Xor(is_positive, is_outer)), one));
      }
      hn::StoreU(hn::DemoteTo(bytes, first), bytes, signs + byte * kTile + t);
      hn::StoreU(hn::DemoteTo(bytes, second), bytes, seconds + byte * kTile + t);
    }
    hn::StoreU(square, df, sums.square + t);
    hn::StoreU(coarse, df, sums.coarse + t);
    hn::StoreU(hn::MulAdd(outer, hn::Set(df, 2), coarse), df, sums.fine + t);
    hn::StoreU(hn::MulAdd(outer_count, hn::Set(df, 8), hn::Set(df, static_cast<float>(width))), df,
               sums.fine_square + t);
  }
}
