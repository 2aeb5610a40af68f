// kbt detect and kbt replay: where a finished text came from.

#include "absl/strings/str_format.h"
#include "sampler/provenance/replay.h"
#include "sampler/provenance/watermark.h"
#include "tools/cli/command.h"
#include "tools/cli/inputs.h"
#include "tools/cli/terminal.h"

namespace kbt::cli {
namespace {

void RunDetect(const Arguments& arguments) {
  const std::optional<std::string> key = LoadWatermarkKey(arguments);
  if (!key)
    Throw(R"(give --watermark-key, or --options with a file that has {"watermark_key": "..."})");
  if (arguments.Has("TOKENS") == arguments.Has("--tokens"))
    Throw("give either TOKENS or --tokens; see --help");
  const std::vector<Token> tokens =
      LoadTokens(arguments, arguments.Has("TOKENS") ? "TOKENS" : "--tokens");
  const std::vector<Token> leave_out =
      arguments.Has("--leave-out") ? LoadTokens(arguments, "--leave-out") : std::vector<Token>();
  const Detection found = Take(DetectWatermark(tokens, *key, leave_out));
  if (arguments.Has("--json")) {
    return PrintJson({{"is_marked", found.is_marked()},
                      {"is_too_short", found.is_too_short()},
                      {"p_value", found.p_value},
                      {"contexts", found.contexts},
                      {"begin", found.begin},
                      {"end", found.end}});
  }
  const std::string verdict = found.is_marked()
                                  ? absl::StrFormat("marked, in tokens %d to %d of %d",
                                                    found.begin + 1, found.end, tokens.size())
                              : found.is_too_short() ? "too short to tell"
                                                     : "no mark found";
  Print(absl::StrFormat("%s: p_value %.2g, from %d contexts", verdict, found.p_value,
                        found.contexts));
}

void RunReplay(const Arguments& arguments) {
  const double margin = arguments.Number("--margin", kUsualMargin);
  const std::vector<Token> tokens = LoadTokens(arguments, "--tokens");
  Job job = LoadJob(arguments);
  const auto values = Take(job.rows.ReadAll());
  std::vector<Logits> rows;
  rows.reserve(values.size());
  for (const std::vector<float>& row : values)
    rows.push_back(job.ids ? Logits::ShortList(*job.ids, row) : row);
  const std::vector<Mask> masks(job.mask ? rows.size() : 0, job.mask);
  const ReplayReport r = Take(Replay(job.sampler, rows, tokens, margin, masks));
  if (arguments.Has("--json")) {
    return PrintJson({{"verdict", VerdictName(r.verdict)},
                      {"reason", r.reason},
                      {"steps", r.steps},
                      {"matches", r.matches},
                      {"expected_matches", r.expected_matches},
                      {"p_value", r.p_value},
                      {"largest_loss", r.largest_loss},
                      {"beyond_margin", r.beyond_margin}});
  }
  Print(absl::StrFormat(
      "%s: %s\n%d of %d tokens match; a wrong seed would match %.1f (p_value %.2g).",
      VerdictName(r.verdict), r.reason, r.matches, r.steps, r.expected_matches, r.p_value));
  if (r.matches == r.steps) return;
  Print(absl::StrFormat("%d lost by more than the margin of %g; the largest loss is %.2g.",
                        r.beyond_margin, margin, r.largest_loss));
}

}  // namespace

Command DetectCommand() {
  return {
      .name = "detect",
      .summary = "Says whether a text has the watermark of a key, and where",
      .examples =
          "kbt detect tokens.txt --watermark-key KEY\n"
          "kbt detect tokens.txt --options secret.json --json",
      .flags =
          {
              {"TOKENS", "FILE", "The text's token ids, as text or .npy; - for standard input"},
              {"--tokens", "ID,ID,...", "The ids themselves, in place of TOKENS"},
              {"--leave-out", "FILE|ID,ID,...",
               "Text that is no evidence, such as the prompt or a template"},
              {"--watermark-key", "TEXT", "The key. Other users can see a command's arguments"},
              {"--options", "JSON|FILE", "Options with a watermark_key, in place of that flag"},
              {"--json", "", "Prints a JSON object"},
          },
      .run = RunDetect,
  };
}

Command ReplayCommand() {
  return {
      .name = "replay",
      .summary = "Says whether a text came from a seed and settings, given each step's row",
      .examples = "kbt replay rows.npy --tokens tokens.txt --prompt 464,3290 --seed 1 --top-p 0.9",
      .flags = JobFlags({
          {"--tokens", "FILE|ID,ID,...", "The token that followed each row"},
          {"--margin", "NUMBER", "How far, in logits, a mismatch may lose. Default: 0.1"},
      }),
      .run = RunReplay,
  };
}

}  // namespace kbt::cli
