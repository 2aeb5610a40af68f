// A row is reduced to a few hundred weighted energy levels, which have its heat capacity at every
// temperature. Searching them costs little beside one pass over the row.

#include "sampler/boltzmann/internal/spectrum.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "sampler/internal/rules/formulas.h"

namespace kbt::internal {
namespace {

// A bin holds the gaps that share an exponent and seven bits of mantissa.
constexpr int kDroppedBits = 45;
uint64_t BinOf(double gap) { return std::bit_cast<uint64_t>(gap) >> kDroppedBits; }
double StartOf(uint64_t bin) { return std::bit_cast<double>(bin << kDroppedBits); }

// Sums of the powers 0 to 3 of each gap's distance from the start of its bin.
struct Bin {
  double count;
  double first;
  double second;
  double third;
};

struct Line {
  double gap;    // Its energy above the ground state.
  double count;  // The tokens that it stands for; not a whole number.
};
using Spectrum = std::vector<Line>;  // By rising gap, from 0.

struct Heat {
  double capacity;
  double slope;      // By ln T.
  double curvature;  // Likewise.
};

// A bin becomes the two lines that have its first three moments, which is Gauss's quadrature. That
// is exact for two values. Otherwise the weight of a bin that is h wide in units of T is off by
// less than h^4 / 1500, and h is at most 1 / 128 of its level: 2e-7 at the level of -17, where the
// longest row melts.
Spectrum SpectrumOf(Logits logits, double top, double least_gap, double masked_at) {
  const uint64_t first = BinOf(least_gap);
  std::vector<Bin> bins;
  double tied = 0;
  const float floor = FloorOfFiniteMasks(static_cast<float>(top), masked_at);
  for (size_t i = 0; i < logits.size(); ++i) {
    const float logit = logits[i];
    if (logit <= floor) continue;
    const double gap = top - logit;
    const uint64_t bin = BinOf(gap);
    if (bin - first >= bins.size()) [[unlikely]] {
      tied += gap == 0 ? 1 : 0;
      if (gap == 0) continue;
      bins.resize(bin - first + 1);
    }
    const double d = gap - StartOf(bin);
    Bin& sums = bins[bin - first];
    sums = {sums.count + 1, sums.first + d, sums.second + d * d, sums.third + d * d * d};
  }

  Spectrum lines = {{0, tied}};
  for (size_t i = 0; i < bins.size(); ++i) {
    const auto [count, first_sum, second_sum, third_sum] = bins[i];
    if (count == 0) continue;
    const double start = StartOf(first + i);
    const double mean = first_sum / count;
    const double variance = second_sum / count - mean * mean;
    if (variance < 1e-14 * start * start) {  // Too little to matter, and perhaps only rounding.
      lines.push_back({start + mean, count});
      continue;
    }
    const double lean = (third_sum / count - mean * (3 * variance + mean * mean)) / (2 * variance);
    const double reach = std::sqrt(lean * lean + variance);
    lines.push_back({start + mean + lean - reach, count * (reach + lean) / (2 * reach)});
    lines.push_back({start + mean + lean + reach, count * (reach - lean) / (2 * reach)});
  }
  return lines;
}

// The heat capacity is the second cumulant of x = gap / T. By ln T, the derivative of the nth
// cumulant is the next one less n times itself.
Heat HeatAt(const Spectrum& lines, double log_temperature) {
  constexpr double kFrozenOut = 60;  // 2^24 * 60^4 * e^-60 is 2e-12.
  const double beta = std::exp(-log_temperature);
  double m[5] = {};
  for (const Line line : lines) {
    const double x = beta * line.gap;
    if (x > kFrozenOut) break;
    double term = line.count * std::exp(-x);
    for (double& sum : m) {
      sum += term;
      term *= x;
    }
  }
  for (int k = 4; k >= 0; --k) m[k] /= m[0];
  const double second = m[2] - m[1] * m[1];
  const double third = m[3] - m[1] * (3 * second + m[1] * m[1]);
  const double fourth =
      m[4] - m[1] * (4 * third + m[1] * (6 * second + m[1] * m[1])) - 3 * second * second;
  return {second, third - 2 * second, fourth - 5 * third + 4 * second};
}

// Newton's method on the slope, and bisection where that would leave the bracket. All is in ln T.
double PeakBetween(const Spectrum& lines, double low, double high) {
  double at = (low + high) / 2;
  for (int round = 0; round < 40; ++round) {
    const Heat heat = HeatAt(lines, at);
    (heat.slope > 0 ? low : high) = at;
    const double next = at - heat.slope / heat.curvature;
    if (std::abs(next - at) < 1e-7 && heat.curvature < 0) return next;
    at = next > low && next < high ? next : (low + high) / 2;
  }
  return at;
}

}  // namespace

double MeltingTemperature(Logits logits, double top, double least_gap, double masked_at) {
  const Spectrum lines = SpectrumOf(logits, top, least_gap, masked_at);
  // n tokens a gap above the ground state make a peak near T = gap / ln n, about 2 / ln n wide in
  // ln T. For the longest row ln n is 17, so this grid has a point high on every peak.
  constexpr double kStep = 0.1;
  const double first = std::log(lines[1].gap / 25);
  const auto log_t = [&](size_t i) { return first + kStep * static_cast<double>(i); };
  std::vector<double> heat;
  while (log_t(heat.size()) < std::log(lines.back().gap) + kStep)
    heat.push_back(HeatAt(lines, log_t(heat.size())).capacity);

  const double contender = 0.7 * std::ranges::max(heat);
  double best = 0;
  double most = 0;
  for (size_t i = 1; i + 1 < heat.size(); ++i) {
    if (heat[i] < contender || heat[i] <= heat[i - 1] || heat[i] < heat[i + 1]) continue;
    const double peak = PeakBetween(lines, log_t(i - 1), log_t(i + 1));
    if (const double capacity = HeatAt(lines, peak).capacity; capacity > most) {
      best = peak;
      most = capacity;
    }
  }
  return std::exp(best);
}

}  // namespace kbt::internal
