#include "sampler/head/internal/whitening.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "sampler/head/internal/tasks.h"
#include "sampler/internal/kernels/kernels.h"
#include "sampler/internal/rules/noise.h"

namespace kbt::internal::head {
namespace {

// With n rows sampled, the rows outside the sample come out too long by 1 / (1 - width / n) in
// square.
constexpr size_t kSampledPerDimension = 16;

float DotOf(const float* a, const float* b, size_t count) {
  static const auto dot = ActiveKernels().dot;  // Every target's gives the same.
  const size_t whole = count / 32 * 32;
  return std::inner_product(a + whole, a + count, b + whole, dot(a, DType::kFloat32, b, whole));
}

// Calls visit(rows, count) for each batch of a sample that is spread evenly over the ids.
template <class Visit>
void ForSample(const HostWeights& weights, size_t width, size_t size, Visit visit) {
  constexpr size_t kBatch = 256;
  std::vector<float> rows(kBatch * width);
  for (size_t first = 0; first < size; first += kBatch) {
    const size_t count = std::min(kBatch, size - first);
    for (size_t i = 0; i < count; ++i)
      weights.read(static_cast<Token>((first + i) * weights.rows / size), &rows[i * width]);
    visit(rows.data(), count);
  }
}

using Blocks = std::vector<Whitening::Block>;

Blocks Covariance(const HostWeights& weights, std::vector<float>& mean, const Executor* executor) {
  constexpr size_t kWidest = Whitening::kWidest;
  const size_t width = mean.size();
  const size_t size = std::min(weights.rows, kSampledPerDimension * std::min(width, kWidest));
  const float share = 1 / static_cast<float>(size);
  ForSample(weights, width, size, [&](const float* rows, size_t count) {
    for (const float* row = rows; row < rows + count * width; row += width) {
      for (size_t j = 0; j < width; ++j) mean[j] += row[j] * share;
    }
  });
  Blocks blocks;
  for (size_t first = 0; first < width; first += kWidest) {
    const size_t own = std::min(kWidest, width - first);
    blocks.push_back({first, own, std::vector<float>(own * own)});
  }
  ForSample(weights, width, size, [&](float* rows, size_t count) {
    for (float* row = rows; row < rows + count * width; row += width) {
      for (size_t j = 0; j < width; ++j) row[j] -= mean[j];
    }
    InRuns(executor, width, kTile, [&](size_t column, size_t) {
      // Rows a power of two apart would share a few sets of the cache, so the strip is copied.
      std::vector<float> strip(count * kTile);
      for (size_t i = 0; i < count; ++i)
        std::copy_n(rows + i * width + column, kTile, &strip[i * kTile]);
      auto& [first, own, sums] = blocks[column / kWidest];
      for (size_t i = column - first; i < own; i += 4) {
        ActiveKernels().add_product({&sums[i * own + column - first], own, rows + first + i, 1,
                                     width, strip.data(), kTile, count});
      }
    });
  });
  for (auto& [first, own, sums] : blocks) {
    for (size_t i = 0; i < own; ++i) {
      for (size_t j = 0; j <= i; ++j) sums[j * own + i] = sums[i * own + j] *= share;
    }
  }
  return blocks;
}

// Multiplies each of the rows of this width by the covariance.
std::vector<float> Times(const Blocks& blocks, std::span<const float> rows, size_t width) {
  std::vector<float> images(rows.size());
  for (const auto& [first, own, covariance] : blocks) {
    for (size_t i = 0; i < own; ++i) {
      for (size_t at = first; at < rows.size(); at += width)
        images[at + i] = DotOf(&covariance[i * own], &rows[at], own);
    }
  }
  return images;
}

// Gram-Schmidt. A row that the earlier ones all but span becomes zeros.
void Orthonormalise(std::vector<float>& axes) {
  const size_t width = axes.size() / kAxes;
  for (float* axis = axes.data(); axis < axes.data() + axes.size(); axis += width) {
    const auto length = [&] {
      return std::sqrt(std::inner_product(axis, axis + width, axis, 0.0, std::plus(),
                                          std::multiplies<double>()));
    };
    const double before = length();
    for (size_t pass = 0; pass < 2; ++pass) {
      for (const float* earlier = axes.data(); earlier < axis; earlier += width) {
        const float along = DotOf(earlier, axis, width);
        for (size_t j = 0; j < width; ++j) axis[j] -= along * earlier[j];
      }
    }
    const double after = length();
    for (size_t j = 0; j < width; ++j)
      axis[j] = after > 1e-6 * before ? static_cast<float>(axis[j] / after) : 0;
  }
}

// Subspace iteration.
std::vector<float> LeadingAxes(const Blocks& covariance, size_t width) {
  std::vector<float> axes(kAxes * width);
  for (size_t i = 0; i < axes.size(); ++i) axes[i] = static_cast<float>(Unit(Word(0, i)) - 0.5);
  for (int round = 0; round < 12; ++round) {
    axes = Times(covariance, axes, width);
    Orthonormalise(axes);
  }
  return axes;
}

// In place, with its floor added to each variance, and then rounded to bfloat16.
void Cholesky(std::vector<float>& matrix, std::span<const float> floors) {
  const size_t width = floors.size();
  for (size_t i = 0; i < width; ++i) {
    float* const row = &matrix[i * width];
    row[i] += floors[i];
    std::fill(row + i + 1, row + width, 0);
    for (size_t j = 0; j <= i; ++j) {
      const float* const above = &matrix[j * width];
      const float rest = row[j] - DotOf(row, above, j);
      row[j] = j < i ? rest / above[j] : std::sqrt(std::max(rest, floors[i]));
    }
  }
  for (float& entry : matrix)
    entry = std::bit_cast<float>((std::bit_cast<uint32_t>(entry) + 0x8000) & 0xFFFF0000);
}

}  // namespace

Whitening::Whitening(const HostWeights& weights, const Executor* executor)
    : width(RoundUp(weights.width, kTile)),
      mean(width),
      blocks(Covariance(weights, mean, executor)) {
  axes = LeadingAxes(blocks, width);

  // A dead dimension or a low rank would make L singular, so each variance gets a little more.
  std::vector<float> floors(width);
  for (const auto& [first, own, covariance] : blocks) {
    for (size_t i = 0; i < own; ++i) floors[first + i] = covariance[i * own + i];
  }
  const float typical = std::reduce(floors.begin(), floors.end()) / static_cast<float>(width);
  for (float& floor : floors) floor = std::max(1e-4f * floor + 1e-6f * typical, 1e-30f);

  // Taking an axis u out of C leaves C - u vᵀ - v uᵀ + λ u uᵀ, with v = C u and λ = u·v. Rounding
  // a_k puts back a variance of step² / 12.
  for (size_t k = 0; k < kAxes; ++k) {
    const float* const u = &axes[k * width];
    const std::vector<float> image = Times(blocks, {u, width}, width);
    const float variance = std::max(0.0f, DotOf(u, image.data(), width));
    steps[k] = std::max(8 * std::sqrt(variance) / 127, 1e-30f);  // A byte spans 8 deviations.
    const float kept = variance + steps[k] * steps[k] / 12;
    for (auto& [first, own, covariance] : blocks) {
      for (size_t i = 0; i < own; ++i) {
        const float along = kept * u[first + i] - image[first + i];
        for (size_t j = 0; j < own; ++j)
          covariance[i * own + j] += along * u[first + j] - u[first + i] * image[first + j];
      }
    }
  }
  InRuns(executor, blocks.size(), 1, [&](size_t i, size_t) {
    Cholesky(blocks[i].factor, std::span(floors).subspan(blocks[i].first, blocks[i].width));
  });
}

}  // namespace kbt::internal::head
