// kbt sample: draws a token from each row.

#include "tools/cli/command.h"
#include "tools/cli/inputs.h"
#include "tools/cli/io/table.h"
#include "tools/cli/terminal.h"

namespace kbt::cli {
namespace {

Json ToJson(const std::vector<TokenLogprob>& entries) {
  Json list = Json::array();
  for (const auto& [id, logprob] : entries) list.push_back({{"id", id}, {"logprob", logprob}});
  return list;
}

void PrintStep(const Job& job, size_t row, Token token, const Logprobs* logprobs) {
  Json step = {{"token", token}, {"row", row}, {"seed", job.sampler.seed()}};
  if (!job.settings.Label(token).empty()) step["text"] = job.settings.vocabulary.texts[token];
  if (logprobs != nullptr) {
    step["logprob"] = logprobs->logprob;
    step["rank"] = logprobs->rank;
    step["top_logprobs"] = ToJson(logprobs->top);
    step["named_logprobs"] = ToJson(logprobs->named);
  }
  PrintJson(step);
}

void RunSample(const Arguments& arguments) {
  const uint64_t draws = arguments.Count("--draws", 1);
  if (draws == 0) Throw("--draws must be at least 1");
  const bool wants_logprobs =
      arguments.Has("--logprobs") || arguments.Has("--named-logprobs") || arguments.Has("--scale");
  const bool as_json = arguments.Has("--json") || wants_logprobs;
  LogprobRequest request;
  request.top = arguments.Count("--logprobs", 0);
  request.scale = Take(Within(ScaleNamed(arguments.Text("--scale").value_or("raw")), "--scale"));
  const auto named = LoadIds(arguments, "--named-logprobs");
  if (named) request.named = *named;
  Job job = LoadJob(arguments);

  Logprobs logprobs;
  const Draw draw = {
      .mask = job.mask, .request = request, .logprobs = wants_logprobs ? &logprobs : nullptr};
  job.ForEachRow([&](size_t row, Logits logits) {
    for (uint64_t i = 0; i < draws; ++i) {
      const Token token = Take(job.sampler.Sample(logits, draw));
      std::string label = job.settings.Label(token);
      if (!label.empty())
        label = QuoteForCsv(io::AsSpreadsheetText(label.substr(1, label.size() - 2)));
      as_json ? PrintStep(job, row, token, draw.logprobs)
              : Print(absl::StrCat(token, label.empty() ? "" : "\t", label));
    }
  });
  if (!as_json) job.TellSeed(/*draws=*/true);
}

}  // namespace

Command SampleCommand() {
  return {
      .name = "sample",
      .summary = "Draws a token from each row; the rows are successive steps of one sequence",
      .examples =
          "kbt sample --logits 3,1,0.2 --temperature 1.7 --seed 1 --draws 10\n"
          "kbt sample rows.npy --top-p 0.9 --logprobs 5\n"
          "kbt sample rows.npy --options generation_config.json --dialect transformers",
      .flags = JobFlags({
          {"--draws", "N", "Repeats each row for N steps"},
          {"--logprobs", "N", "Prints JSON with the token's logprob and rank, and the top N"},
          {"--named-logprobs", "ID,ID,...", "Also gives the logprobs of these tokens"},
          {"--scale", "NAME", "Of the logprobs: raw (the default), tempered or final"},
      }),
      .run = RunSample,
  };
}

}  // namespace kbt::cli
