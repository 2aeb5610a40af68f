// Scoring and checking a finished text, from C.

#include <algorithm>
#include <vector>

#include "sampler/c/boundary.h"
#include "sampler/provenance/replay.h"
#include "sampler/provenance/watermark.h"

using namespace kbt::internal;

namespace {

struct GivenText {
  explicit GivenText(const kbt_text& text)
      : masks(MasksOf(text.masks, text.mask_words, text.rows.rows)) {
    const kbt::LogitMatrix matrix = MatrixOf(text.rows);
    tokens = {text.tokens, matrix.rows()};
    for (size_t i = 0; i < matrix.rows(); ++i) rows.push_back(matrix[i]);
  }

  std::vector<kbt::Logits> rows;
  std::span<const kbt::Token> tokens;
  std::span<const kbt::Mask> masks;
};

}  // namespace

kbt_status kbt_locate_watermark(const int32_t* tokens, size_t count, const char* key,
                                const int32_t* leave_out, size_t leave_out_count,
                                kbt_detection* detection, size_t* begin, size_t* end) {
  return Guard({{"tokens", tokens, count},
                {"key", key},
                {"leave_out", leave_out, leave_out_count},
                {"detection", detection},
                {"begin", begin},
                {"end", end}},
               [&] {
                 KBT_ASSIGN_OR_RETURN(
                     const kbt::Detection found,
                     kbt::DetectWatermark({tokens, count}, key, {leave_out, leave_out_count}));
                 *detection = {found.p_value, found.contexts};
                 *begin = found.begin;
                 *end = found.end;
                 return absl::OkStatus();
               });
}

kbt_status kbt_score(const kbt_sampler* sampler, const kbt_text* text, int32_t scale,
                     double* logprobs, double* entropies, int32_t* drawn) {
  return Guard({{"sampler", sampler}, {"text", text}}, [&] {
    const auto [rows, tokens, masks] = GivenText(*text);
    KBT_RETURN_IF_ERROR(CheckScale(scale));
    KBT_ASSIGN_OR_RETURN(const kbt::Scores scores,
                         sampler->Score(rows, tokens, static_cast<kbt::Scale>(scale), masks));
    if (logprobs) std::ranges::copy(scores.logprobs, logprobs);
    if (entropies) std::ranges::copy(scores.entropies, entropies);
    if (drawn) std::ranges::copy(scores.drawn, drawn);
    return absl::OkStatus();
  });
}

kbt_status kbt_replay(const kbt_sampler* sampler, const kbt_text* text, double margin,
                      kbt_replay_report* report) {
  return Guard({{"sampler", sampler}, {"text", text}, {"report", report}}, [&] {
    const auto [rows, tokens, masks] = GivenText(*text);
    KBT_ASSIGN_OR_RETURN(const kbt::ReplayReport r,
                         kbt::Replay(*sampler, rows, tokens, margin, masks));
    const char* const reason = Keep<kbt::ReplayReport>(r.reason);
    *report = {r.verdict,       r.matches, r.expected_matches, r.p_value, r.largest_loss,
               r.beyond_margin, reason};
    return absl::OkStatus();
  });
}
