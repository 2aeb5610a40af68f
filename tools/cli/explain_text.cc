#include "tools/cli/explain_text.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace kbt::cli {
namespace {

using absl::StrAppend;
using absl::StrAppendFormat;
using absl::StrFormat;
using States = std::vector<RowState>;

std::string Heading(const RowState& state) {
  return state.kelvin ? StrFormat("T = %g K", *state.kelvin)
                      : StrFormat("T = %.4g", state.temperature);
}

void EndLine(std::string& text) {
  text.erase(text.find_last_not_of(' ') + 1);
  text += '\n';
}

std::string Ladder(const Portrait& portrait, const States& states) {
  const int width = std::max(4, 30 / static_cast<int>(states.size()));
  std::string text = StrFormat("%7s %9s", portrait.unit ? "level" : "token", "energy");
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
  std::string text = StrFormat("%-18s", "");
  for (const auto& state : states) StrAppendFormat(&text, " %11s", Heading(state));
  EndLine(text);
  for (const Quantity& quantity : kQuantities) {
    if (portrait.unit && quantity.value == &RowState::perplexity) break;  // The rest is of draws.
    StrAppendFormat(
        &text, "%-18s",
        portrait.unit ? absl::StripSuffix(quantity.name, " before cut") : quantity.name);
    for (const auto& state : states) StrAppendFormat(&text, " %11.6g", state.*quantity.value + 0.0);
    if (!portrait.unit) StrAppend(&text, "  ", quantity.meaning);
    EndLine(text);
  }
  if (portrait.unit) {
    StrAppendFormat(&text,
                    "\nEnergies are in %s above the lowest, and k_B is %.6g %s a kelvin.\n"
                    "Entropy and heat capacity are in units of k_B.",
                    portrait.unit->name, portrait.unit->k_b, portrait.unit->name);
    if (!portrait.melting_point) return text;
    return text + StrFormat(" Heat capacity peaks at %.4g K.",
                            *portrait.melting_point / portrait.unit->k_b);
  }
  if (!portrait.melting_point)
    return absl::StrCat(text, "\nThe live logits are all equal, so temperature changes nothing.");
  return text +
         (portrait.TailTakesOver()
              ? StrFormat(
                    "\nIt melts at T = %.4g, where heat capacity peaks and the tail takes over.",
                    *portrait.melting_point)
              : StrFormat("\nHeat capacity peaks at T = %.4g, where a rise of 1 %% multiplies the "
                          "choices most.",
                          *portrait.melting_point));
}

// The cuts may be sums over several rows.
std::string Cuts(std::string_view heading, const std::vector<Cut>& cuts, size_t rows) {
  const auto is_idle = [](const Cut& cut) {
    return cut.stage == Stage::kTemperature && cut.tokens_after == cut.tokens_before;
  };
  if (std::ranges::all_of(cuts, is_idle)) return "";
  const auto mean = [&](auto sum) { return static_cast<double>(sum) / static_cast<double>(rows); };
  std::string text =
      StrFormat("\n\n%-18s %11s %11s %11s", absl::StrCat(heading, rows > 1 ? ", means" : ""),
                "tokens cut", "left", "mass cut");
  for (const Cut& cut : cuts) {
    if (is_idle(cut)) continue;
    const int decimals = rows > 1 ? 1 : 0;
    StrAppendFormat(&text, "\n%-18s %11.*f %11.*f %11s", StageName(cut.stage), decimals,
                    mean(cut.tokens_before - cut.tokens_after), decimals, mean(cut.tokens_after),
                    Percent(mean(cut.mass)));
  }
  return text;
}

}  // namespace

std::string DescribeRow(const Portrait& portrait, const States& states) {
  std::string text = absl::StrCat(Ladder(portrait, states), "\n", Quantities(portrait, states));
  if (portrait.unit) return text;
  for (const RowState& state : states) text += Cuts(Heading(state), state.cuts, 1);
  return text;
}

std::string DescribeText(const Json& report) {
  const Json& s = report["settings"][0];
  return StrFormat(
      "choices after cut  %9.1f\nchoices before cut %9.1f\nmolten steps       %9s\n"
      "from the tail      %9s\nrepetition         %9s\n\n%s",
      s["choices"].get<double>(), s["choices_before_cut"].get<double>(), Percent(s["molten"]),
      Percent(s["from_tail"]), Percent(s["repetition"]), report["verdict"].get<std::string>());
}

std::string Summary::Add(const Portrait& portrait, const States& states) {
  std::vector<std::string> lines;
  if (rows_++ == 0) {
    for (const RowState& state : states)
      sums_.push_back({.heading = Heading(state), .cuts = std::vector<Cut>(state.cuts.size())});
    lines.push_back(StrFormat("%5s %7s %9s %7s %19s %10s  best token", "row", "T", "melts at",
                              "kept", "entropy before cut", "after cut"));
  }
  if (portrait.melting_point) melting_points_.push_back(*portrait.melting_point);
  const Portrait::Rung& best = portrait.ladder.front();
  for (size_t i = 0; i < states.size(); ++i) {
    const RowState& state = states[i];
    Sums& sums = sums_[i];
    if (sums.heading != Heading(state)) sums.heading = "own T";  // The options choose it by row.
    sums.entropy_before_cut += state.entropy;
    sums.entropy_after_cut += state.entropy_after_cut;
    sums.molten += state.temperature >= portrait.melting_point.value_or(INFINITY) ? 1 : 0;
    for (size_t j = 0; j < std::min(state.cuts.size(), sums.cuts.size()); ++j) {
      const Cut& cut = state.cuts[j];
      Cut& sum = sums.cuts[j];
      sum = {cut.stage, sum.tokens_before + cut.tokens_before, sum.tokens_after + cut.tokens_after,
             sum.mass + cut.mass};
    }
    lines.push_back(
        StrFormat("%5d %7.4g %9s %7d %19.3f %10.3f  %s", portrait.row, state.temperature,
                  portrait.melting_point ? StrFormat("%.3f", *portrait.melting_point) : "-",
                  state.kept, state.entropy, state.entropy_after_cut,
                  best.label.empty() ? absl::StrCat(best.id) : best.label));
  }
  return absl::StrJoin(lines, "\n");
}

std::string Summary::Finish() {
  std::string text;
  const auto add_line = [&](std::string_view name, auto cell) {
    StrAppendFormat(&text, "\n%-26s", name);
    for (const Sums& sums : sums_) StrAppendFormat(&text, " %11s", cell(sums));
  };
  add_line("", [](const Sums& sums) { return sums.heading; });
  for (const auto& [when, sum] : {std::pair("before cut", &Sums::entropy_before_cut),
                                  {"after cut", &Sums::entropy_after_cut}}) {
    const auto mean = [&, sum = sum](const Sums& s) { return s.*sum / static_cast<double>(rows_); };
    add_line(absl::StrCat("mean entropy ", when),
             [&](const Sums& s) { return StrFormat("%.3f", mean(s)); });
    add_line(absl::StrCat("choices ", when),
             [&](const Sums& s) { return StrFormat("%.1f", std::exp(mean(s))); });
  }
  if (!melting_points_.empty()) {
    add_line("rows past melting point",
             [&](const Sums& s) { return absl::StrCat(s.molten, " of ", rows_); });
    std::ranges::sort(melting_points_);
    const size_t count = melting_points_.size();
    StrAppendFormat(
        &text,
        "\n\nMelting points run from %.3g to %.3g, with a median of %.3g. --row N shows "
        "one row in full.",
        melting_points_.front(), melting_points_.back(),
        (melting_points_[(count - 1) / 2] + melting_points_[count / 2]) / 2);
  }
  for (const Sums& sums : sums_) text += Cuts(sums.heading, sums.cuts, rows_);
  return text;
}

}  // namespace kbt::cli
