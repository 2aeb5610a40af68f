// Turns a sampler into the settings that kernels/job.h describes.

#include <cstring>
#include <numbers>

#include "sampler/cuda/internal/kernels/job.h"
#include "sampler/cuda/slots.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/option_table.h"
#include "sampler/internal/state/sampler_state.h"

namespace kbt::experimental::cuda {
namespace {

using internal::Refuse;
using internal::gpu::Request;

internal::gpu::Logprob LogprobOn(std::optional<Scale> scale) {
  using enum internal::gpu::Logprob;
  return !scale                      ? kNone
         : scale == Scale::kRaw      ? kRaw
         : scale == Scale::kTempered ? kTempered
                                     : kFinal;
}

// 0 if float32 will not do, so that Draw sums in double.
float Log2Scale(double temperature) {
  if (temperature < internal::kRoughColdest || temperature > internal::kRoughHottest) return 0;
  return static_cast<float>(std::numbers::log2e / temperature);
}

// The scan sums whole rows, so it helps only where no cut comes first.
void ChooseMasses(Request& request) {
  using enum internal::gpu::Logprob;
  const internal::PrefixCuts& cuts = request.cuts;
  if (!cuts.top_p_follows_top_k && !cuts.top_p_follows_min_p)
    request.top_p_scale = Log2Scale(cuts.top_p_temperature);
  if (request.logprob == kRaw) request.logprob_scale = Log2Scale(1);
  if (request.logprob == kTempered) request.logprob_scale = Log2Scale(cuts.temperature);
}

absl::Status CheckOffered(const internal::SamplerState& state) {
  const Options& options = state.options;
  KBT_RETURN_IF_ERROR(internal::CheckPrefixCuts(options, state.stages, "on a GPU"));
  if (state.is_renewed())
    return Refuse("a GPU cannot renew the noise of rewound steps; pack a branch of this sampler");
  if (options.mask_floor) return Refuse("mask_floor is not offered on a GPU");
  if (options.watermark_key || options.watermark_fingerprint)
    return Refuse("watermark_key is not offered on a GPU");
  if (const std::string_view edit = internal::FirstEdit(options); !edit.empty())
    return Refuse(edit, " is not offered on a GPU; apply edits to the logits first");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PackedSampler> Pack(const Sampler& sampler, size_t columns,
                                   std::optional<Scale> scale) {
  const internal::SamplerState& state = internal::StateOf(sampler);
  const Options& options = state.options;
  const size_t vocab_size = options.vocab_size > 0 ? options.vocab_size : columns;
  if (columns == 0) return Refuse("the rows are empty");
  KBT_RETURN_IF_ERROR(CheckOffered(state));
  KBT_RETURN_IF_ERROR(internal::CheckLength(columns, 0));
  KBT_RETURN_IF_ERROR(internal::CheckLength(columns, vocab_size));
  Request request = {.seed = sampler.seed(),
                     .sequence = options.sequence,
                     .cuts = internal::PrefixCuts(options, state.stages),
                     .columns = static_cast<int32_t>(columns),
                     .vocab_size = static_cast<int32_t>(vocab_size),
                     .logprob = LogprobOn(scale)};
  if (request.cuts.top_k >= vocab_size) {  // A common way to say "off", and the slowest to select.
    request.cuts.top_k = 0;
    request.cuts.top_p_follows_top_k = false;
  }
  ChooseMasses(request);
  PackedSampler slot = {.settings = {}, .digest = state.history.digest()};
  std::memcpy(&slot.settings, &request, sizeof(Request));
  return slot;
}

}  // namespace kbt::experimental::cuda
