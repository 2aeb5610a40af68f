#include "sampler/head/internal/screen.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "sampler/head/internal/tasks.h"
#include "sampler/internal/base/status.h"

namespace kbt::internal::head {
namespace {

// The query's tables round each sum of 4 dimensions to 1 / 127 of their range. Even if the largest
// sum is 12 deviations of one dimension, that adds noise of under 3 % of |q| for each unit of c.
constexpr double kQueryNoise = 0.03;

// Covers float32's rounding, here and in the true product, relative to (|row| + |mean|) × |state|.
constexpr float kRounding = 2e-5f;

// A table's entries run from 0 to 127, so they reach 63.5 steps either way. The rest is room for
// float32's rounding, which must not make an entry 128.
constexpr float kTableReach = 63.49f;

constexpr uint16_t kBFloat16Infinity = 0x7F80;

uint16_t BFloat16Above(float value) {
  return static_cast<uint16_t>((std::bit_cast<uint32_t>(std::abs(value)) + 0xFFFF) >> 16);
}

FineTerms TermsOf(double square, double product, double code_square, size_t width) {
  if (square == 0) return {0, 0};
  const double gain = square / product;
  const double coded = gain * gain * code_square * (1 + kQueryNoise * kQueryNoise);
  return {static_cast<float>(gain),
          static_cast<float>(std::sqrt((coded - square) / static_cast<double>(width - 1)))};
}

float LengthOf(std::span<const float> values) {
  double sums[4] = {};
  for (size_t i = 0; i < values.size(); ++i) sums[i % 4] += double{values[i]} * values[i];
  return static_cast<float>(std::sqrt(sums[0] + sums[1] + sums[2] + sums[3]));
}

// Where the packed triangle has this row of L.
size_t PackedRow(size_t i) {
  return i / Whitening::kWidest * TriangleRow(Whitening::kWidest) +
         TriangleRow(i % Whitening::kWidest);
}

// Solves L x = r for each token, in place, four rows at a time.
void Whiten(const Whitening::Block& block, float* whole_tile) {
  const size_t width = block.width;
  float* const tile = whole_tile + block.first * kTile;
  const auto add_product = ActiveKernels().add_product;
  for (size_t first = 0; first < width; first += 4) {
    float known[4][kTile] = {};
    add_product({known[0], kTile, &block.factor[first * width], width, 1, tile, kTile, first});
    for (size_t i = first; i < first + 4; ++i) {
      const float* const row = &block.factor[i * width];
      float* const sums = known[i - first];
      for (size_t j = first; j < i; ++j) {
        for (size_t t = 0; t < kTile; ++t) sums[t] += row[j] * tile[j * kTile + t];
      }
      const float inverse = 1 / row[i];
      for (size_t t = 0; t < kTile; ++t)
        tile[i * kTile + t] = (tile[i * kTile + t] - sums[t]) * inverse;
    }
  }
}

// Takes out of each token what a byte for each axis can hold.
void SplitOffAxes(const Whitening& whitening, float* tile, TileTerms& terms) {
  const size_t width = whitening.width;
  const auto add_product = ActiveKernels().add_product;
  float along[kAxes][kTile] = {};
  for (size_t k = 0; k < kAxes; k += 4)
    add_product({along[k], kTile, &whitening.axes[k * width], width, 1, tile, kTile, width});
  for (size_t k = 0; k < kAxes; ++k) {
    for (size_t t = 0; t < kTile; ++t) {
      const float units = std::fmin(std::fmax(along[k][t] / whitening.steps[k], -127.0f), 127.0f);
      terms.axes[k][t] = static_cast<int8_t>(std::lrint(units));
      along[k][t] = -whitening.steps[k] * static_cast<float>(terms.axes[k][t]);
    }
  }
  for (size_t j = 0; j < width; j += 4)
    add_product({tile + j * kTile, kTile, &whitening.axes[j], 1, width, along[0], kTile, kAxes});
}

absl::Status CheckFinite(const HostWeights& weights) {
  std::vector<float> row(weights.width);
  for (Token id = 0; id < static_cast<Token>(weights.rows); ++id) {
    weights.read(id, row.data());
    const auto bad = std::ranges::find_if_not(row, [](float w) { return std::isfinite(w); });
    if (bad != row.end()) {
      return Refuse("the weights have ", std::isnan(*bad) ? "NaN" : "an infinity", " in row ", id,
                    ", column ", bad - row.begin());
    }
  }
  return absl::OkStatus();
}

}  // namespace

Screen::Screen(const Whitening& whitening, size_t rows)
    : width_(whitening.width),
      mean_(whitening.mean),
      axes_(whitening.axes),
      triangles_(PackedRow(width_)),
      rotation_(width_),
      signs_(DivideUp(rows, kTile) * width_ / 8),
      terms_(DivideUp(rows, kTile)),
      records_(RoundUp(rows, kTile) * RecordBytes(width_) + 8) {  // A mask is loaded as 8 bytes.
  for (size_t i = 0; i < axes_.size(); ++i) axes_[i] *= whitening.steps[i / width_];
  for (const auto& [first, width, factor] : whitening.blocks) {
    for (size_t i = 0; i < width; ++i) {
      for (size_t j = 0; j <= i; ++j)
        triangles_[PackedRow(first + i) + j] = std::bit_cast<uint32_t>(factor[i * width + j]) >> 16;
    }
  }
}

void Screen::CodeTile(const HostWeights& weights, const Whitening& whitening, size_t index,
                      std::vector<float>& work) {
  work.resize(2 * width_ * kTile);
  float* const tile = work.data();
  float* const spare = tile + width_ * kTile;
  TileTerms& terms = terms_[index];
  const float mean_length = LengthOf(mean_);
  std::fill_n(spare, width_ * kTile, 0);
  for (size_t t = 0; t < std::min(kTile, weights.rows - index * kTile); ++t) {
    weights.read(static_cast<Token>(index * kTile + t), spare + t * width_);
    terms.norm[t] = BFloat16Above(LengthOf({spare + t * width_, width_}) + mean_length);
  }
  for (size_t first = 0; first < width_; first += 16) {  // A cache line of each row at a time.
    for (size_t t = 0; t < kTile; ++t) {
      for (size_t j = first; j < first + 16; ++j)
        tile[j * kTile + t] = spare[t * width_ + j] - mean_[j];
    }
  }
  SplitOffAxes(whitening, tile, terms);
  for (const Whitening::Block& block : whitening.blocks) Whiten(block, tile);
  rotation_.RotateTile(tile, spare);

  const size_t bytes = width_ / 8;
  auto* const signs = reinterpret_cast<uint8_t*>(spare);
  uint8_t* const seconds = signs + bytes * kTile;
  Kernels::Coded sums;
  ActiveKernels().code(tile, width_, signs, seconds, sums);
  for (size_t t = 0; t < kTile; ++t) {
    const FineTerms coarse =
        TermsOf(sums.square[t], sums.coarse[t], static_cast<double>(width_), width_);
    terms.gain[t] = coarse.gain;
    terms.error[t] = BFloat16Above(coarse.error);
    const FineTerms fine = TermsOf(sums.square[t], sums.fine[t], sums.fine_square[t], width_);
    std::byte* const record = &records_[(index * kTile + t) * RecordBytes(width_)];
    std::memcpy(record, &fine, sizeof(fine));
    for (size_t i = 0; i < bytes; ++i) {
      signs_[index * bytes + i].bytes[Signs::PlaceOf(t)] = signs[i * kTile + t];
      record[sizeof(fine) + i] = std::byte{seconds[i * kTile + t]};
    }
  }
}

absl::StatusOr<Screen> Screen::Make(const HostWeights& weights, const Executor* executor) {
  const Whitening whitening(weights, executor);
  Screen screen(whitening, weights.rows);
  InRuns(executor, screen.tiles(), 16, [&](size_t first, size_t end) {
    std::vector<float> work;
    for (size_t i = first; i < end; ++i) screen.CodeTile(weights, whitening, i, work);
  });
  // Finite weights can be so large that a term is not. That token's bound then is not either, and
  // a draw computes the whole row.
  uint16_t longest = 0;
  for (const TileTerms& terms : screen.terms_)
    longest = std::max(longest, std::ranges::max(terms.norm));
  if (longest >= kBFloat16Infinity) KBT_RETURN_IF_ERROR(CheckFinite(weights));
  screen.longest_row_ = std::bit_cast<float>(uint32_t{std::min(longest, kBFloat16Infinity)} << 16);
  return screen;
}

float Screen::MostProduct(std::span<const float> state) const {
  return longest_row_ * LengthOf(state) * (1 + kRounding);
}

void Screen::Begin(std::span<const float> state, float margin, Pass& pass) const {
  const Kernels& kernels = ActiveKernels();
  const size_t rows = tiles() * kTile;
  float* const q = pass.rotated.Fit(width_);
  float* const padded = pass.state.Fit(width_);
  uint8_t* const plus = pass.plus.Fit(width_);
  uint8_t* const minus = pass.minus.Fit(width_);
  uint8_t* const tables = pass.tables.Fit(4 * width_);  // 16 entries for each 4 dimensions.
  pass.scanned = {pass.bounds.Fit(rows), pass.exact.Fit(rows), pass.sums.Fit(rows)};
  Query& query = pass.query = {.width = width_,
                               .tables = tables,
                               .table_step = 0,
                               .plus = plus,
                               .minus = minus,
                               .byte_step = 0,
                               .offset = 0,
                               .axes = {},
                               .per_error = 0,
                               .per_norm = 0};

  std::fill_n(q, width_, 0);
  std::fill_n(padded, width_, 0);
  std::ranges::copy(state, padded);
  query.offset = kernels.dot(mean_.data(), DType::kFloat32, padded, width_);
  for (size_t k = 0; k < kAxes; ++k)
    query.axes[k] = kernels.dot(&axes_[k * width_], DType::kFloat32, padded, width_);
  query.per_norm = kRounding * LengthOf(state);
  for (size_t first = 0; first < width_; first += Whitening::kWidest) {
    kernels.multiply_triangle(&triangles_[PackedRow(first)], padded + first,
                              std::min(Whitening::kWidest, width_ - first), q + first);
  }
  rotation_.Rotate(q, padded);
  const float length = LengthOf({q, width_});
  query.per_error = margin * length;
  // On overflow, NaN makes every bound NaN, and the draw takes the whole row.
  if (!(length < 1e30f)) {
    query.offset = NAN;
    std::fill_n(q, width_, 0);
  }

  float largest = 1e-30f;
  float largest_sum = 1e-30f;
  for (const float* x = q; x < q + width_; x += 4) {
    const float sizes[] = {std::abs(x[0]), std::abs(x[1]), std::abs(x[2]), std::abs(x[3])};
    largest = std::max(largest, std::ranges::max(sizes));
    largest_sum = std::max(largest_sum, sizes[0] + sizes[1] + sizes[2] + sizes[3]);
  }
  query.byte_step = largest / 127;
  query.table_step = largest_sum / kTableReach;
  const float per_byte = 1 / query.byte_step;
  const float per_entry = 1 / query.table_step;
  for (size_t j = 0; j < width_; ++j) {
    // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is positive.
    plus[j] = static_cast<uint8_t>(q[j] * per_byte + 128.5f);
    minus[j] = static_cast<uint8_t>(256 - plus[j]);
  }
  for (size_t j = 0; j < width_; j += 4) {
    const float low[] = {-q[j] - q[j + 1], q[j] - q[j + 1], q[j + 1] - q[j], q[j] + q[j + 1]};
    const float high[] = {-q[j + 2] - q[j + 3], q[j + 2] - q[j + 3], q[j + 3] - q[j + 2],
                          q[j + 2] + q[j + 3]};
    for (size_t i = 0; i < 16; ++i)
      tables[4 * j + i] = static_cast<uint8_t>((low[i % 4] + high[i / 4]) * per_entry + 64);
  }
}

void Screen::Scan(const Pass& pass, size_t first_tile, size_t end_tile) const {
  ActiveKernels().scan(pass.query, signs_.data(), terms_.data(), first_tile, end_tile,
                       pass.scanned);
}

void Screen::Tighten(const Pass& pass, std::span<const Token> ids, float* bounds) const {
  ActiveKernels().tighten(pass.query, records_.data(), pass.scanned, ids, bounds);
}

size_t Screen::bytes() const {
  return std::span(signs_).size_bytes() + std::span(terms_).size_bytes() + records_.size() +
         std::span(triangles_).size_bytes() + std::span(axes_).size_bytes();
}

}  // namespace kbt::internal::head
