// A marked step tends to draw a token whose variate E is small. Without the key, each E is Exp(1),
// and so is its *evidence*, -ln(1 - e^-E), which is large where E is small. Distinct contexts have
// independent variates, so the evidence of a passage is a Gamma variate, however the text repeats.
//
// The detector tries both versions of the stream, each subkey, and the whole text and many windows.
// Each trial has a fixed share of the false alarms, and the shares add up to at most 1. So the
// least p-value over its share is itself a p-value (Bonferroni's inequality).

#include "sampler/provenance/watermark.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <unordered_set>
#include <utility>
#include <vector>

#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/watermark.h"

namespace kbt {
namespace {

using internal::ContextAfter;
using internal::kContextSize;
using internal::WatermarkKeys;

// The log of the chance that `count` Exp(1) variates add up to `sum` or more, which is the chance
// that a Poisson variate of that mean is under `count`.
double LogGammaTail(size_t count, double sum) {
  double log_term = -sum;
  double log_total = log_term;
  for (size_t k = 1; k < count; ++k) {
    log_term += std::log(sum / static_cast<double>(k));
    const auto [low, high] = std::minmax(log_term, log_total);
    log_total = high + std::log1p(std::exp(low - high));
  }
  return log_total;
}

struct Version {
  size_t subkeys;  // To try, one at a time.
  size_t terms;    // The variates that a token has under each.
  double share_of_whole;
  double share_of_windows;
};
constexpr Version kFirst = {1, WatermarkKeys::kSubkeysOfVersion1, 1.0 / 4, 1.0 / 8};
constexpr Version kSecond = {WatermarkKeys::kSubkeys, 1, 1.0 / 2, 1.0 / 8};

// The tokens that are scored: each whose context is new.
class Text {
 public:
  Text(std::span<const Token> tokens, std::string_view key, std::span<const Token> leave_out)
      : tokens_(tokens), keys_(key) {
    std::unordered_set<uint64_t> seen;
    for (size_t i = kContextSize; i <= leave_out.size(); ++i)
      seen.insert(keys_.Hash(ContextAfter(leave_out.first(i))));
    for (size_t i = kContextSize; i < tokens.size(); ++i) {
      const uint64_t hash = keys_.Hash(ContextAfter(tokens.first(i)));
      if (seen.insert(hash).second) scored_.push_back({i, hash});
    }
  }

  size_t size() const { return scored_.size(); }
  size_t PlaceOf(size_t i) const { return scored_[i].place; }

  // Entry i is the evidence of the first i tokens.
  std::vector<double> RunningEvidence(const Version& version, size_t subkey) const {
    std::vector<double> sums(size() + 1);
    for (size_t i = 0; i < size(); ++i) {
      const auto [place, hash] = scored_[i];
      sums[i + 1] = sums[i];
      for (size_t term = 0; term < version.terms; ++term) {
        const internal::Noise noise =
            &version == &kFirst ? keys_.NoiseOfVersion1(term, ContextAfter(tokens_.first(place)))
                                : WatermarkKeys::NoiseOf(subkey, hash);
        sums[i + 1] -= std::log(-std::expm1(-noise.Variate(internal::IndexOf(tokens_[place]))));
      }
    }
    return sums;
  }

 private:
  struct Scored {
    size_t place;
    uint64_t hash;
  };

  std::span<const Token> tokens_;
  WatermarkKeys keys_;
  std::vector<Scored> scored_;
};

// The strongest of a version's windows that have one length.
struct Trial {
  const Version* version;
  size_t length;
  size_t stride;
  double share = 0;
  double evidence = 0;
  size_t subkey = 0;
  double log_p = 0;
};

// The whole text, and windows that grow by half and overlap by seven eighths.
std::vector<Trial> Try(const Text& text, const Version& version, const Executor& executor) {
  constexpr size_t kShortest = 16;
  std::vector<Trial> trials = {{&version, text.size(), 1, version.share_of_whole}};
  for (size_t length = kShortest; length < text.size(); length += length / 2)
    trials.push_back({&version, length, length / 8});
  for (Trial& trial : std::span(trials).subspan(1))
    trial.share = version.share_of_windows / static_cast<double>(trials.size() - 1);

  std::vector<std::vector<double>> strongest(trials.size(), std::vector<double>(version.subkeys));
  internal::RunOn(executor, version.subkeys, [&](size_t subkey) {
    const std::vector<double> sums = text.RunningEvidence(version, subkey);
    for (size_t i = 0; const Trial& trial : trials) {
      double most = 0;
      for (size_t end = text.size(); end >= trial.length; end -= trial.stride)
        most = std::max(most, sums[end] - sums[end - trial.length]);
      strongest[i++][subkey] = most;
    }
  });
  for (size_t i = 0; Trial& trial : trials) {
    const std::vector<double>& by_subkey = strongest[i++];
    trial.subkey = std::ranges::max_element(by_subkey) - by_subkey.begin();
    trial.evidence = by_subkey[trial.subkey];
    const size_t windows = version.subkeys * ((text.size() - trial.length) / trial.stride + 1);
    trial.log_p = LogGammaTail(version.terms * trial.length, trial.evidence) +
                  std::log(static_cast<double>(windows) / trial.share);
  }
  return trials;
}

// The passage that is likeliest if marked evidence has the mean that the trial found, by Kadane's
// algorithm. It reaches an end of the text unless what lies between is clearly unmarked.
std::pair<size_t, size_t> Locate(const Text& text, const Trial& trial) {
  constexpr double kClearly = 4;  // In nats.
  const auto terms = static_cast<double>(trial.version->terms);
  const double mean = trial.evidence / terms / static_cast<double>(trial.length);
  std::vector<double> odds = text.RunningEvidence(*trial.version, trial.subkey);
  for (size_t i = 0; i < odds.size(); ++i)
    odds[i] = odds[i] * (1 - 1 / mean) - static_cast<double>(i) * terms * std::log(mean);
  size_t begin = 0;
  size_t end = text.size();
  for (size_t i = 0, lowest = 0; i < odds.size(); ++i) {
    if (odds[i] < odds[lowest]) lowest = i;
    if (odds[i] - odds[lowest] <= odds[end] - odds[begin] || i == lowest) continue;
    begin = lowest;
    end = i;
  }
  return {odds.front() - odds[begin] < kClearly ? 0 : begin,
          odds[end] - odds.back() < kClearly ? text.size() : end};
}

}  // namespace

absl::StatusOr<Detection> DetectWatermark(std::span<const Token> tokens, std::string_view key,
                                          std::span<const Token> leave_out,
                                          const Executor& executor) {
  KBT_RETURN_IF_ERROR(internal::CheckWatermarkKey(key));
  const Text text(tokens, key, leave_out);
  if (text.size() == 0) return Detection{};
  std::vector<Trial> trials = Try(text, kSecond, executor);
  std::ranges::copy(Try(text, kFirst, executor), std::back_inserter(trials));
  const Trial best = std::ranges::min(trials, {}, &Trial::log_p);
  const auto [begin, end] = Locate(text, best);
  return Detection{.p_value = std::min(1.0, std::exp(best.log_p)),
                   .contexts = text.size(),
                   .begin = text.PlaceOf(begin) - kContextSize,
                   .end = text.PlaceOf(end - 1) + 1};
}

}  // namespace kbt
