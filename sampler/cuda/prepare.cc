// Writes the plans and settings that kernels/job.h describes.

#include <algorithm>
#include <array>
#include <cstring>
#include <numbers>
#include <numeric>

#include "sampler/cuda/internal/kernels/job.h"
#include "sampler/cuda/sample.h"
#include "sampler/cuda/slots.h"
#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/edit/sampler_state.h"

namespace kbt::experimental::cuda {
namespace {

using internal::Change;
using internal::SamplerState;
using internal::gpu::Request;
using internal::gpu::Shape;

// Returns its offset. Every part's size is a multiple of its successor's alignment.
template <class T>
uint64_t Append(std::span<T> values, std::vector<std::byte>& plan) {
  const std::span<const std::byte> bytes = std::as_bytes(values);
  plan.insert(plan.end(), bytes.begin(), bytes.end());
  return plan.size() - bytes.size();
}

// A stable counting sort by `key`, which is below starts.size() - 1. It leaves in `starts` where
// each key begins, and then the end.
template <class Key>
void SortBy(Key key, std::span<const Change> from, std::span<Change> to,
            std::span<uint32_t> starts) {
  std::ranges::fill(starts, 0);
  for (const Change& change : from) ++starts[key(change)];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (size_t i = from.size(); i-- > 0;) to[--starts[key(from[i])]] = from[i];
}

void AppendEdits(const SamplerState& state, Request& request, std::vector<std::byte>& plan) {
  using internal::kBlock;
  if (const Mask allowed = state.editor.allowed()) {
    request.allowed = Append(*allowed, plan);
    request.allowed_words = allowed->size();
  }
  thread_local internal::Scratch<internal::ChangeList> list_scratch;
  auto& list = list_scratch.Get();
  thread_local internal::Scratch<internal::RepeatFinder> repeats_scratch;
  auto& repeats = repeats_scratch.Get();
  thread_local internal::Scratch<std::vector<Change>> spare_scratch;
  auto& spare = spare_scratch.Get();
  thread_local internal::Scratch<std::vector<uint32_t>> starts_scratch;
  auto& starts = starts_scratch.Get();
  list.changes.clear();
  list.vocab_size = request.vocab_size;
  state.editor.Apply(state.options, state.history, repeats, list);
  if (list.changes.empty()) return;

  // By id, and for one id in the order of their making, since each rounds.
  std::array<uint32_t, kBlock + 1> places;
  spare.resize(list.changes.size());
  starts.resize(internal::gpu::BlocksOf(request.vocab_size) + 1);
  SortBy([](const Change& change) { return change.id % kBlock; }, list.changes, spare, places);
  SortBy([](const Change& change) { return change.id / kBlock; }, spare, list.changes, starts);
  request.changes = Append(std::span(list.changes), plan);
  request.block_starts = Append(std::span(starts), plan);
}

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

// Without its edits.
absl::StatusOr<Request> RequestOf(const Sampler* sampler, size_t columns,
                                  std::optional<Scale> scale) {
  if (sampler == nullptr) return internal::Refuse("the sampler is null");
  const SamplerState& state = internal::StateOf(*sampler);
  const Options& options = state.options;
  const size_t vocab_size = options.vocab_size > 0 ? options.vocab_size : columns;
  KBT_RETURN_IF_ERROR(internal::CheckPrefixCuts(options, state.stages, "on a GPU"));
  if (options.mask_floor) return internal::Refuse("mask_floor is not offered on a GPU");
  if (options.watermark_key) return internal::Refuse("watermark_key is not offered on a GPU");
  KBT_RETURN_IF_ERROR(internal::CheckLength(columns, vocab_size));
  KBT_RETURN_IF_ERROR(state.CheckIdsFit(vocab_size));
  Request request = {.seed = state.seed,
                     .sequence = options.sequence,
                     .digest = state.history.digest(),
                     .cuts = internal::PrefixCuts(options, state.stages),
                     .length = static_cast<int32_t>(state.history.tokens().size()),
                     .columns = static_cast<int32_t>(columns),
                     .vocab_size = static_cast<int32_t>(vocab_size),
                     .reads_history = internal::EditsReadHistory(options, state.history.lengths()),
                     .logprob = LogprobOn(scale)};
  if (request.cuts.top_k >= vocab_size) {  // A common way to say "off", and the slowest to select.
    request.cuts.top_k = 0;
    request.cuts.top_p_follows_top_k = false;
  }
  ChooseMasses(request);
  return request;
}

absl::Status CheckColumns(size_t columns) {
  return columns == 0 ? internal::Refuse("the rows are empty") : internal::CheckLength(columns, 0);
}

}  // namespace

absl::Status Prepare(std::span<const Sampler* const> samplers, size_t columns,
                     std::optional<Scale> scale, std::vector<std::byte>& plan) {
  // The shape comes last, so that no kernel takes a plan that failed.
  plan.assign(sizeof(Shape) + samplers.size() * sizeof(Request), std::byte{0});
  KBT_RETURN_IF_ERROR(CheckColumns(columns));
  for (size_t i = 0; i < samplers.size(); ++i) {
    KBT_ASSIGN_OR_RETURN(Request request,
                         internal::Within(RequestOf(samplers[i], columns, scale), "row ", i));
    AppendEdits(internal::StateOf(*samplers[i]), request, plan);
    std::memcpy(&plan[sizeof(Shape) + i * sizeof(Request)], &request, sizeof(Request));
  }
  const Shape shape = {static_cast<int32_t>(samplers.size()), static_cast<int32_t>(columns)};
  std::memcpy(plan.data(), &shape, sizeof(Shape));
  return absl::OkStatus();
}

absl::StatusOr<Slot> Pack(const Sampler& sampler, size_t columns, std::optional<Scale> scale) {
  KBT_RETURN_IF_ERROR(CheckColumns(columns));
  KBT_ASSIGN_OR_RETURN(Request request, RequestOf(&sampler, columns, scale));
  if (sampler.options().reasoning_budget >= 0)
    return internal::Refuse("a slot takes no reasoning_budget; use a plan");
  std::vector<std::byte> edits;
  AppendEdits(internal::StateOf(sampler), request, edits);
  if (request.reads_history || !edits.empty() ||
      internal::StateOf(sampler).options.allowed_token_ids) {
    return internal::Refuse(
        "a slot takes no biases, penalties, bans or allowed_token_ids; apply them to the logits "
        "first, or use a plan");
  }
  Slot slot = {.settings = {}, .digest = request.digest};
  std::memcpy(&slot.settings, &request, sizeof(Request));
  return slot;
}

}  // namespace kbt::experimental::cuda
