// Whole draws, batches and speculative decoding, from C.

#include <algorithm>
#include <span>
#include <vector>

#include "sampler/batch.h"
#include "sampler/c/boundary.h"
#include "sampler/c/slots.h"

using namespace kbt::internal;

namespace {

absl::Status ReadDraw(const kbt_draw_slot& given, kbt::Slot& slot) {
  kbt_slot shared = {};
  shared.sampler = given.sampler;
  shared.logprobs = given.logprobs;
  KBT_RETURN_IF_ERROR(ReadSlot(shared, slot));
  slot.mask = MaskOf(given.row);
  if (given.lazy_mask.allows) slot.allows = LazyMaskOf(&given.lazy_mask);
  if (given.stage.run) {
    slot.stage = [stage = given.stage](std::span<const kbt::Token> ids, std::span<double> logits) {
      stage.run(stage.context, ids.data(), logits.data(), ids.size());
    };
  }
  if (!given.kept_ids != !given.kept_probabilities)
    return Refuse("an array of the kept tokens is null");
  if (given.kept_ids) slot.listing = kbt::Listing::kById;
  slot.peeks = given.peeks != 0;
  return Check(given.row);
}

absl::StatusOr<std::span<const kbt::Token>> Verify(kbt::Sampler& sampler, kbt::LogitMatrix rows,
                                                   std::span<const kbt::Token> draft,
                                                   std::span<const kbt::Mask> masks,
                                                   kbt_logprobs* out) {
  if (out == nullptr) return sampler.Verify(rows, draft, masks);
  const kbt::LogprobRequest request = RequestOf(out[0]);
  for (size_t i = 1; i < rows.rows(); ++i) {
    KBT_RETURN_IF_ERROR(Within(Check(out[i]), "row ", i));
    const kbt::LogprobRequest other = RequestOf(out[i]);
    if (other.scale != request.scale || other.top != request.top ||
        !std::ranges::equal(other.named, request.named)) {
      return Refuse("rows 0 and ", i, " ask for different logprobs");
    }
  }
  const Scratch<std::vector<kbt::Logprobs>> found;
  found->resize(std::max(found->size(), rows.rows()));
  KBT_ASSIGN_OR_RETURN(const auto emitted, sampler.Verify(rows, draft, masks, request, *found));
  for (size_t i = 0; i < emitted.size(); ++i) CopyOut((*found)[i], out[i]);
  return emitted;
}

}  // namespace

kbt_status kbt_draw(kbt_draw_slot* slots, size_t count, kbt_executor_fn executor, void* context) {
  const HostExecutor execute = {executor, context};
  const kbt_status status = WithSlots(slots, count, [&](std::span<kbt::Slot> read) {
    const Scratch<std::vector<kbt::Logits>> rows;
    rows->clear();
    for (size_t i = 0; i < count; ++i) {
      KBT_RETURN_IF_ERROR(Within(ReadDraw(slots[i], read[i]), "row ", i));
      rows->push_back(LogitsOf(slots[i].row));
    }
    KBT_RETURN_IF_ERROR(
        kbt::SampleBatch(*rows, read, executor ? std::cref(execute) : kbt::Executor()));
    for (size_t i = 0; i < count; ++i)
      slots[i].kept_count = CopyOut(read[i].kept, slots[i].kept_ids, slots[i].kept_probabilities);
    return absl::OkStatus();
  });
  for (size_t i = 0; status == KBT_OK && i < count; ++i) {
    if (slots[i].status != KBT_OK) return Fail(slots[i].status, slots[i].error);
  }
  return status;
}

kbt_status kbt_sample_batch(const kbt_matrix* matrix, kbt_slot* slots, kbt_executor_fn executor,
                            void* context) {
  const HostExecutor execute = {executor, context};
  return WithSlots(slots, matrix ? matrix->rows : 0, [&](std::span<kbt::Slot> read) {
    if (!matrix) return Refuse("matrix is null");
    KBT_RETURN_IF_ERROR(ReadBatch(*matrix, slots, read));
    return kbt::SampleBatch(MatrixOf(*matrix), read,
                            executor ? std::cref(execute) : kbt::Executor());
  });
}

kbt_status kbt_verify(kbt_sampler* sampler, const kbt_matrix* matrix, const int32_t* draft,
                      const uint32_t* masks, size_t mask_words, kbt_logprobs* logprobs,
                      int32_t* tokens, size_t* count) {
  const size_t drafted = matrix && matrix->rows > 0 ? matrix->rows - 1 : 0;
  return Guard({{"sampler", sampler},
                {"matrix", matrix},
                {"draft", draft, drafted},
                {"masks", masks, mask_words},
                {"logprobs", logprobs, 0},
                {"tokens", tokens},
                {"count", count}},
               [&] {
                 if (matrix->rows == 0) return Refuse("the matrix has no rows");
                 KBT_ASSIGN_OR_RETURN(const auto emitted,
                                      Verify(*sampler, MatrixOf(*matrix), {draft, drafted},
                                             MasksOf(masks, mask_words, matrix->rows), logprobs));
                 std::ranges::copy(emitted, tokens);
                 *count = emitted.size();
                 return absl::OkStatus();
               });
}
