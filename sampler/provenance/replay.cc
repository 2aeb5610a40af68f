#include "sampler/provenance/replay.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/row_checks.h"
#include "sampler/provenance/internal/ruled_out.h"

namespace kbt {
namespace {

constexpr double kSignificance = 1e-4;

// One step at which the sampler does not draw the given token. The logits are moved and the draw is
// made again, so a near miss at the edge of any cut counts as one in the noise does.
class Mismatch {
 public:
  Mismatch(Sampler& sampler, Logits row, Mask mask, Token token)
      : sampler_(sampler), row_(row), mask_(mask), token_(token), moved_(row.size()) {
    for (size_t i = 0; i < row.size(); ++i) moved_[i] = row[i];
  }

  // Whether the token is drawn if it moves by half of this, and whatever beats it by the other
  // half. It may have to fall, since XTC, typical-p and adaptive-p can pass over the likelier
  // token.
  bool IsDrawnAfter(double shift) {
    return IsDrawnAfterRising(shift) || IsDrawnAfterRising(-shift);
  }

  bool IsDrawnAfterRising(double shift) {
    constexpr size_t kMostRivals = 8;
    std::vector<Token> touched = {token_};
    Move(token_, shift / 2);
    Token drawn = Draw();
    while (drawn >= 0 && std::ranges::count(touched, drawn) == 0 && touched.size() <= kMostRivals) {
      touched.push_back(drawn);
      Move(drawn, -shift / 2);
      drawn = Draw();
    }
    for (const Token id : touched) Move(id, 0);
    return drawn == token_;
  }

  // The least shift that does it, to a hundredth, given one that does not and one that does.
  double LossBetween(double low, double high) {
    while (high > 1.01 * low) {
      const double middle = std::sqrt(low * high);
      (IsDrawnAfter(middle) ? high : low) = middle;
    }
    return high;
  }

 private:
  void Move(Token id, double by) {
    const auto& ids = row_.ids();
    const auto at = static_cast<size_t>(ids ? std::ranges::find(*ids, id) - ids->begin() : id);
    if (at < moved_.size()) moved_[at] = static_cast<float>(row_[at] + by);
  }

  Token Draw() {
    const auto& ids = row_.ids();
    return sampler_.Peek(ids ? Logits::ShortList(*ids, moved_) : Logits(moved_), mask_)
        .value_or(-1);
  }

  Sampler& sampler_;
  Logits row_;
  Mask mask_;
  Token token_;
  std::vector<float> moved_;
};

// Returns whether it found a change within the margin that draws the token.
bool NoteLoss(Mismatch mismatch, double margin, ReplayReport& report) {
  constexpr double kLeastLoss = 1e-6;
  constexpr double kMostLoss = 1e3;
  const bool is_near = mismatch.IsDrawnAfter(margin);
  report.beyond_margin += is_near ? 0 : 1;
  const double low = std::max({report.largest_loss, kLeastLoss, is_near ? 0 : margin});
  const double high = is_near ? margin : kMostLoss;
  if (low == INFINITY || (low == report.largest_loss && mismatch.IsDrawnAfter(low))) return is_near;
  report.largest_loss = !is_near && !mismatch.IsDrawnAfter(high)
                            ? INFINITY
                            : std::max(report.largest_loss, mismatch.LossBetween(low, high));
  return is_near;
}

// The chance of at most so many misses, where each step matches with its own probability. Counts
// that have become too unlikely for a double are dropped from both ends.
double ChanceOfAtMost(size_t misses, std::span<const double> probabilities) {
  constexpr double kNegligible = 1e-300;
  std::vector<double> chance(misses + 1);
  chance[0] = 1;
  size_t low = 0;
  size_t high = 0;
  for (const double p : probabilities) {
    high = std::min(high + 1, misses);
    for (size_t k = high; k > low; --k) chance[k] = chance[k] * p + chance[k - 1] * (1 - p);
    chance[low] *= p;
    while (low < high && chance[low] < kNegligible) chance[low++] = 0;
    while (high > low && chance[high] < kNegligible) chance[high--] = 0;
  }
  double sum = 0;
  for (const double each : chance) sum += each;
  return std::min(sum, 1.0);
}

void Conclude(const Sampler& sampler, bool is_ruled_out, ReplayReport& report) {
  const bool beats_chance = report.p_value <= kSignificance;
  const auto say = [&](ReplayReport::Verdict verdict, const char* reason) {
    report.verdict = verdict;
    report.reason = reason;
  };
  if (sampler.options().watermark_key) {
    say(ReplayReport::kCannotTell,
        "Marked text takes its noise from the key, which all seeds share.");
  } else if (is_ruled_out && beats_chance) {
    say(ReplayReport::kInconsistent,
        "The seed matches better than chance, but the settings or the logits differ.");
  } else if (is_ruled_out && sampler.prompt().empty() && sampler.output().empty()) {
    // The history is part of the noise, so the true seed with the wrong one matches by chance.
    say(ReplayReport::kCannotTell,
        "No prompt was given, and without its prompt even the true seed gives another text.");
  } else if (is_ruled_out) {
    say(ReplayReport::kInconsistent,
        !sampler.output().empty()
            ? "This seed does not give this text after the output that the sampler already has."
            : "This seed and these settings do not give this text from this prompt.");
  } else if (report.beyond_margin > 0) {
    say(ReplayReport::kCannotTell,
        "Some tokens differ, but logits within the margin might move a cut so as to give them.");
  } else if (beats_chance) {
    say(ReplayReport::kConsistent, "This seed and these settings give this text.");
  } else {
    say(ReplayReport::kCannotTell,
        "The text is greedy, short or nearly certain, so other seeds would give it too.");
  }
}

}  // namespace

std::string_view VerdictName(ReplayReport::Verdict verdict) {
  return verdict == ReplayReport::kConsistent     ? "consistent"
         : verdict == ReplayReport::kInconsistent ? "inconsistent"
                                                  : "cannot tell";
}

absl::StatusOr<ReplayReport> Replay(const Sampler& sampler, std::span<const Logits> rows,
                                    std::span<const Token> tokens, double margin,
                                    std::span<const Mask> masks) {
  if (!sampler.options().seed) return internal::Refuse("a replay needs the option seed");
  if (!(margin >= 0 && margin <= 100))
    return internal::Refuse("the margin must be from 0 to 100; got ", margin);
  KBT_RETURN_IF_ERROR(internal::CheckSteps(rows.size(), tokens.size(), masks.size()));
  ReplayReport report;
  report.steps = tokens.size();
  std::vector<double> probabilities;
  Scores scores;
  Sampler copy = sampler;
  bool is_ruled_out = false;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Mask mask = masks.empty() ? std::nullopt : masks[i];
    KBT_ASSIGN_OR_RETURN(const Token drawn, internal::Within(copy.Peek(rows[i], mask), "row ", i));
    if (drawn == tokens[i]) {
      ++report.matches;
    } else if (!NoteLoss({copy, rows[i], mask, tokens[i]}, margin, report) && !is_ruled_out) {
      is_ruled_out = internal::IsRuledOut(copy, rows[i], mask, tokens[i], drawn, margin);
    }
    KBT_RETURN_IF_ERROR(internal::Within(
        copy.Follow(rows[i], tokens[i], Scale::kFinal, scores, {.mask = mask}), "row ", i));
    report.expected_matches += probabilities.emplace_back(std::exp(scores.logprobs.back()));
  }
  report.p_value = ChanceOfAtMost(report.steps - report.matches, probabilities);
  Conclude(sampler, is_ruled_out, report);
  return report;
}

}  // namespace kbt
