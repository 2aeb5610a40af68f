// Scoring and checking a finished text, from C.

#include <algorithm>
#include <string>
#include <vector>

#include "sampler/c/boundary.h"
#include "sampler/provenance/replay.h"
#include "sampler/provenance/watermark.h"

namespace kbt::internal {
namespace {

// Calls check(rows, tokens, masks).
template <class Check>
kbt_status WithText(const kbt_sampler* sampler, const kbt_text* text, Check check) {
  return Guard({{"sampler", sampler}, {"text", text}}, [&]() -> absl::Status {
    KBT_ASSIGN_OR_RETURN(const LogitMatrix matrix, MatrixOf(text->rows));
    KBT_RETURN_IF_ERROR(MaskOf(text->masks, text->mask_words).status());
    if (!text->tokens && matrix.rows() > 0) return Refuse("tokens is null");
    std::vector<Logits> rows;
    std::vector<Mask> masks;
    for (size_t i = 0; i < matrix.rows(); ++i) {
      rows.push_back(matrix[i]);
      if (text->masks)
        masks.emplace_back(std::span(text->masks + i * text->mask_words, text->mask_words));
    }
    return check(rows, std::span(text->tokens, matrix.rows()), masks);
  });
}

}  // namespace
}  // namespace kbt::internal

kbt_status kbt_set_watermark_key(kbt_sampler* sampler, const char* key) {
  return kbt::internal::Guard({{"sampler", sampler}}, [&] {
    return sampler->SetWatermarkKey(key ? std::optional<std::string>(key) : std::nullopt);
  });
}

kbt_status kbt_detect_watermark(const int32_t* tokens, size_t count, const char* key,
                                kbt_detection* detection) {
  return kbt::internal::Guard({{"tokens", tokens, count}, {"key", key}, {"detection", detection}},
                              [&]() -> absl::Status {
                                KBT_ASSIGN_OR_RETURN(const kbt::Detection found,
                                                     kbt::DetectWatermark({tokens, count}, key));
                                *detection = {found.p_value, found.contexts};
                                return absl::OkStatus();
                              });
}

kbt_status kbt_score(const kbt_sampler* sampler, const kbt_text* text, int32_t scale,
                     double* logprobs, double* entropies, int32_t* drawn) {
  return kbt::internal::WithText(
      sampler, text, [&](const auto& rows, auto tokens, const auto& masks) -> absl::Status {
        KBT_ASSIGN_OR_RETURN(const kbt::Scale known, kbt::internal::ScaleOf(scale));
        KBT_ASSIGN_OR_RETURN(const kbt::Scores scores, sampler->Score(rows, tokens, known, masks));
        if (logprobs) std::ranges::copy(scores.logprobs, logprobs);
        if (entropies) std::ranges::copy(scores.entropies, entropies);
        if (drawn) std::ranges::copy(scores.drawn, drawn);
        return absl::OkStatus();
      });
}

kbt_status kbt_replay(const kbt_sampler* sampler, const kbt_text* text, double margin,
                      kbt_replay_report* report) {
  return kbt::internal::WithText(
      sampler, text, [&](const auto& rows, auto tokens, const auto& masks) -> absl::Status {
        if (!report) return kbt::internal::Refuse("report is null");
        KBT_ASSIGN_OR_RETURN(const kbt::ReplayReport r,
                             kbt::Replay(*sampler, rows, tokens, margin, masks));
        *report = {r.verdict,
                   r.matches,
                   r.expected_matches,
                   r.p_value,
                   r.largest_loss,
                   r.beyond_margin,
                   kbt::internal::Keep<kbt::ReplayReport>(std::string(r.reason))};
        return absl::OkStatus();
      });
}
