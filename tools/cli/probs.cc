// kbt probs: the distribution that a draw from each row would have.

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "tools/cli/command.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"

namespace kbt::cli {
namespace {

void PrintBars(const Distribution& kept, size_t shown, const Settings& settings) {
  for (size_t i = 0; i < shown; ++i) {
    const double p = kept.probabilities[i];
    Print(absl::StripTrailingAsciiWhitespace(absl::StrFormat(
        "%7d %9s  %s  %s", kept.ids[i], Percent(p), Bar(p, 30), settings.Label(kept.ids[i]))));
  }
  if (shown == kept.ids.size()) return;
  const double rest =
      std::accumulate(&kept.probabilities[shown], &kept.probabilities.back() + 1, 0.0);
  Print(absl::StrFormat("%7s %9s  in %d more tokens; --top 0 lists all", "", Percent(rest),
                        kept.ids.size() - shown));
}

void RunProbs(const Arguments& arguments) {
  const bool as_json = arguments.Has("--json");
  const uint64_t top = arguments.Count("--top", as_json ? 0 : 20);
  Job job = LoadJob(arguments);
  job.ForEachRow([&](size_t row, Logits logits) {
    Distribution kept = Take(job.sampler.Probabilities(logits, job.mask));
    const size_t count = kept.ids.size();
    const size_t shown = top == 0 ? count : std::min<size_t>(top, count);
    if (as_json) {
      kept.ids.resize(shown);
      kept.probabilities.resize(shown);
      return PrintJson({{"ids", kept.ids}, {"probabilities", kept.probabilities}, {"kept", count}});
    }
    if (job.rows.size() > 1) Print(absl::StrCat(row > 0 ? "\n" : "", "row ", row));
    PrintBars(kept, shown, job.settings);
  });
  job.TellSeed(/*draws=*/false);
}

}  // namespace

Command ProbsCommand() {
  return {
      .name = "probs",
      .summary = "Lists the tokens that the settings keep of each row, with their probabilities",
      .examples =
          "kbt probs --logits 3,1,0.2 --temperature 0.3\n"
          "kbt probs rows.npy --min-p 0.05 --vocab tokenizer.json",
      .flags = JobFlags(
          {{"--top", "N", "Lists N tokens, or all for 0. Default: 20, or all with --json"}}),
      .run = RunProbs,
  };
}

}  // namespace kbt::cli
