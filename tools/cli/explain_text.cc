#include "tools/cli/explain_text.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace kbt::cli {
namespace {

using absl::StrAppend;
using absl::StrAppendFormat;
using absl::StrFormat;
using States = std::vector<Portrait::State>;

std::string Heading(const Portrait::State& state) {
  return StrFormat("T = %.4g", state.temperature);
}

void EndLine(std::string& text) {
  text.erase(text.find_last_not_of(' ') + 1);
  text += '\n';
}

std::string Ladder(const Portrait& portrait, const States& states) {
  const int width = std::max(4, 30 / static_cast<int>(states.size()));
  std::string text = StrFormat("%7s %9s", "token", "energy");
  for (const auto& state : states) StrAppendFormat(&text, " %10s %*s", Heading(state), width, "");
  EndLine(text);
  const auto add_bar = [&](double p) {
    StrAppendFormat(&text, " %10s %s", Percent(p), Bar(p, width));
  };
  for (size_t i = 0; i < portrait.ladder.size(); ++i) {
    StrAppendFormat(&text, "%7d %9.5g", portrait.ladder[i].id, portrait.ladder[i].energy);
    for (const auto& state : states) add_bar(state.probabilities[i]);
    StrAppend(&text, " ", portrait.ladder[i].label);
    EndLine(text);
  }
  if (portrait.live_tokens == portrait.ladder.size()) return text;
  StrAppendFormat(&text, "%7d %9s", portrait.live_tokens - portrait.ladder.size(), "more");
  for (const auto& state : states) add_bar(state.rest);
  EndLine(text);
  return text;
}

std::string Quantities(const Portrait& portrait, const States& states) {
  std::string text = StrFormat("%-14s", "");
  for (const auto& state : states) StrAppendFormat(&text, " %11s", Heading(state));
  EndLine(text);
  for (const Quantity& quantity : kQuantities) {
    StrAppendFormat(&text, "%-14s", quantity.name);
    for (const auto& state : states) StrAppendFormat(&text, " %11.6g", state.*quantity.value + 0.0);
    StrAppend(&text, "  ", quantity.meaning, "\n");
  }
  if (!portrait.melting_point)
    return absl::StrCat(text, "\nThe live logits are all equal, so temperature changes nothing.");
  return absl::StrCat(
      text, StrFormat("\nIt melts at T = %.4g, where heat capacity peaks and the tail takes over.",
                      *portrait.melting_point));
}

// The cuts may be sums over several rows.
std::string Cuts(const std::vector<Cut>& cuts, size_t rows) {
  if (cuts.empty()) return "";
  const auto mean = [&](auto sum) { return static_cast<double>(sum) / static_cast<double>(rows); };
  std::string text = StrFormat("\n\n%-14s %11s %11s %11s", rows > 1 ? "stage (means)" : "stage",
                               "tokens cut", "left", "mass cut");
  for (const Cut& cut : cuts) {
    const int decimals = rows > 1 ? 1 : 0;
    StrAppendFormat(&text, "\n%-14s %11.*f %11.*f %11s", StageName(cut.stage), decimals,
                    mean(cut.tokens_before - cut.tokens_after), decimals, mean(cut.tokens_after),
                    Percent(mean(cut.mass)));
  }
  return text;
}

}  // namespace

std::string DescribeRow(const Portrait& portrait, const States& states) {
  return absl::StrCat(Ladder(portrait, states), "\n", Quantities(portrait, states),
                      Cuts(portrait.step.cuts, 1));
}

std::string Summary::Add(const Portrait& portrait, const States& states) {
  const bool side_by_side = states.size() > 1 || states[0].temperature != portrait.step.temperature;
  std::string text;
  if (rows_++ == 0) {
    entropy_sums_.resize(states.size());
    cut_sums_.resize(portrait.step.cuts.size());
    StrAppendFormat(&text, "%5s %7s %9s %7s", "row", "T", "melts at", "kept");
    for (const auto& state : states)
      StrAppendFormat(&text, " %13s",
                      side_by_side ? StrFormat("S at %.4g", state.temperature) : "entropy S");
    StrAppend(&text, "  best token\n");
  }
  const std::vector<Cut>& cuts = portrait.step.cuts;
  for (size_t i = 0; i < cuts.size(); ++i) {
    Cut& sum = cut_sums_[i];
    sum = {cuts[i].stage, sum.tokens_before + cuts[i].tokens_before,
           sum.tokens_after + cuts[i].tokens_after, sum.mass + cuts[i].mass};
  }
  if (portrait.melting_point) {
    melting_points_.push_back(*portrait.melting_point);
    molten_ += portrait.step.temperature >= *portrait.melting_point ? 1 : 0;
  }
  StrAppendFormat(&text, "%5d %7.4g %9s %7d", portrait.row, portrait.step.temperature,
                  portrait.melting_point ? StrFormat("%.3f", *portrait.melting_point) : "-",
                  cuts.empty() ? portrait.live_tokens : cuts.back().tokens_after);
  for (size_t i = 0; i < states.size(); ++i) {
    entropy_sums_[i] += states[i].entropy;
    StrAppendFormat(&text, " %13.3f", states[i].entropy);
  }
  const Portrait::Rung& best = portrait.ladder.front();
  return absl::StrCat(text, "  ", best.label.empty() ? absl::StrCat(best.id) : best.label);
}

std::string Summary::Finish() {
  std::string means = StrFormat("%-31s", "mean entropy");
  std::string choices = StrFormat("%-31s", "as a number of choices");
  for (const double sum : entropy_sums_) {
    StrAppendFormat(&means, " %13.3f", sum / static_cast<double>(rows_));
    StrAppendFormat(&choices, " %13.1f", std::exp(sum / static_cast<double>(rows_)));
  }
  std::string text = absl::StrCat("\n", means, "\n", choices);
  if (!melting_points_.empty()) {
    std::ranges::sort(melting_points_);
    const size_t count = melting_points_.size();
    StrAppendFormat(&text,
                    "\n\nMelting points run from %.3g to %.3g, with a median of %.3g.\n%d of %d "
                    "rows are at or above theirs; --row N shows one in full.",
                    melting_points_.front(), melting_points_.back(),
                    (melting_points_[(count - 1) / 2] + melting_points_[count / 2]) / 2, molten_,
                    rows_);
  }
  return absl::StrCat(text, Cuts(cut_sums_, rows_));
}

}  // namespace kbt::cli
