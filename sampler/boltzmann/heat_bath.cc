#include "sampler/boltzmann/heat_bath.h"

#include <algorithm>
#include <cmath>

#include "sampler/internal/base/status.h"
#include "sampler/internal/draw/plain_row.h"

namespace kbt {
namespace {

using internal::Refuse;

constexpr int64_t kMostSteps = 1 << 24;

// ln C(quanta + oscillators - 1, quanta), a factor at a time.
double LogWays(int64_t quanta, int64_t oscillators) {
  const auto [fewer, more] = std::minmax({quanta, oscillators - 1});
  double sum = 0;
  for (int64_t i = 1; i <= fewer; ++i)
    sum += std::log1p(static_cast<double>(more) / static_cast<double>(i));
  return sum;
}

}  // namespace

absl::StatusOr<StateCounts> CountStates(Logits logits, const HeatBath& bath) {
  if (bath.oscillators < 1 || bath.oscillators > kMostSteps) {
    return Refuse("oscillators must be from 1 to ", kMostSteps, "; got ", bath.oscillators);
  }
  if (!(bath.quantum > 0 && bath.quantum < INFINITY))
    return Refuse("quantum must be positive; got ", bath.quantum);
  const auto others = static_cast<double>(bath.oscillators - 1);
  const double quanta = std::round((others + 1) / std::expm1(bath.quantum / bath.temperature));
  if (!(bath.temperature >= 0 && quanta <= 0x1p53)) {
    return Refuse("temperature must be at least 0, and give at most 2^53 quanta; got ",
                  bath.temperature);
  }
  KBT_ASSIGN_OR_RETURN(const auto row, internal::PlainRow::Open(logits));

  // log_share[n] is the log of the bath's count with n quanta taken out, over its count with none.
  // Taking one of q quanta multiplies the count by q / (q + oscillators - 1).
  std::vector<double> log_share = {0};
  StateCounts counts = {
      .quanta = static_cast<int64_t>(quanta), .log_states = {}, .probabilities = {}};
  const double log_ground = LogWays(counts.quanta, bath.oscillators);
  double sum = 0;
  for (size_t i = 0; i < logits.size(); ++i) {
    const double taken = std::round((double{row.top().logit} - logits[i]) / bath.quantum);
    if (taken <= quanta && taken > kMostSteps) {
      return Refuse("entry ", i, " takes more than ", kMostSteps, " quanta; use a larger quantum");
    }
    while (taken <= quanta && static_cast<double>(log_share.size()) <= taken) {
      const double left = quanta + 1 - static_cast<double>(log_share.size());
      log_share.push_back(log_share.back() - std::log1p(others / left));
    }
    const double log_relative = taken <= quanta ? log_share[static_cast<size_t>(taken)] : -INFINITY;
    counts.log_states.push_back(log_ground + log_relative);
    sum += counts.probabilities.emplace_back(std::exp(log_relative));
  }
  for (double& p : counts.probabilities) p /= sum;
  return counts;
}

}  // namespace kbt
