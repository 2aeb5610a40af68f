// Whole draws, batches, speculative decoding and shards, from C.

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "sampler/batch.h"
#include "sampler/c/boundary.h"
#include "sampler/shards.h"

using namespace kbt::internal;

namespace {

using Slots = std::span<kbt::Slot>;

void ReadSlot(kbt_sampler* sampler, kbt::Mask mask, const kbt_logprobs* logprobs, kbt::Slot& slot) {
  slot = {.sampler = sampler, .mask = mask, .logprobs = std::move(slot.logprobs)};
  if (logprobs) slot.request = RequestOf(*logprobs);
}

kbt::LogitMatrix ReadBatch(const kbt_matrix& matrix, const kbt_slot* given, Slots slots) {
  for (size_t i = 0; i < slots.size(); ++i) {
    const kbt_slot& own = given[i];
    InRow(i,
          [&] { ReadSlot(own.sampler, MaskOf(own.mask, own.mask_words), own.logprobs, slots[i]); });
  }
  return MatrixOf(matrix);
}

kbt::Logits ReadDraw(const kbt_draw_slot& given, kbt::Slot& slot) {
  ReadSlot(given.sampler, MaskOf(given.row), given.logprobs, slot);
  if (given.lazy_mask.allows) slot.allows = LazyMaskOf(&given.lazy_mask);
  if (given.stage.run) {
    slot.stage = [stage = given.stage](std::span<const kbt::Token> ids, std::span<double> logits) {
      stage.run(stage.context, ids.data(), logits.data(), ids.size());
    };
  }
  if (!given.kept_ids != !given.kept_probabilities) Throw("an array of the kept tokens is null");
  if (given.kept_ids) slot.listing = kbt::Listing::kById;
  slot.peeks = given.peeks != 0;
  return LogitsOf(given.row);
}

// Calls run(slots), and gives the caller's slots its results.
template <class Given, class Run>
kbt_status WithSlots(Given* given, size_t count, Run run) {
  const kbt_status status = Guard({{"slots", given, count}}, [&] {
    const Scratch<std::vector<kbt::Slot>> slots;
    slots->resize(count);
    Take(run(Slots(*slots)));

    const Scratch<std::vector<std::string>> errors;
    errors->resize(count);
    for (size_t i = 0; i < count; ++i) {
      const absl::StatusOr<kbt::Token>& token = (*slots)[i].token;
      (*errors)[i] = token.status().message();
      given[i].token = token.value_or(-1);
      given[i].status = CodeOf(token.status());
      given[i].error = (*errors)[i].c_str();
      const kbt::Logprobs none = {-1, NAN, 0, {}, {}};
      if (given[i].logprobs)
        CopyOut(given[i].token >= 0 ? (*slots)[i].logprobs : none, *given[i].logprobs);
    }
  });
  for (size_t i = 0; status != KBT_OK && given != nullptr && i < count; ++i) {
    given[i].token = -1;
    given[i].status = status;
    given[i].error = "the whole batch failed; kbt_last_error() says why";
  }
  return status;
}

std::span<const kbt::Token> Verify(kbt::Sampler& sampler, kbt::LogitMatrix rows,
                                   std::span<const kbt::Token> draft,
                                   std::span<const kbt::Mask> masks, kbt_logprobs* out) {
  if (out == nullptr) return Take(sampler.Verify(rows, draft, masks));
  const kbt::LogprobRequest request = RequestOf(out[0]);
  for (size_t i = 1; i < rows.rows(); ++i) {
    const kbt::LogprobRequest other = InRow(i, [&] { return RequestOf(out[i]); });
    if (other.scale != request.scale || other.top != request.top ||
        !std::ranges::equal(other.named, request.named)) {
      Throw("rows 0 and ", i, " ask for different logprobs");
    }
  }
  const Scratch<std::vector<kbt::Logprobs>> found;
  found->resize(std::max(found->size(), rows.rows()));
  const auto emitted = Take(sampler.Verify(rows, draft, masks, request, *found));
  for (size_t i = 0; i < emitted.size(); ++i) CopyOut((*found)[i], out[i]);
  return emitted;
}

}  // namespace

kbt_status kbt_draw(kbt_draw_slot* slots, size_t count, kbt_executor_fn executor, void* context) {
  const HostExecutor execute = {executor, context};
  const kbt_status status = WithSlots(slots, count, [&](Slots read) {
    const Scratch<std::vector<kbt::Logits>> rows;
    rows->clear();
    for (size_t i = 0; i < count; ++i)
      rows->push_back(InRow(i, [&] { return ReadDraw(slots[i], read[i]); }));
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
  return WithSlots(slots, matrix ? matrix->rows : 0, [&](Slots read) {
    if (!matrix) return Refuse("matrix is null");
    return kbt::SampleBatch(ReadBatch(*matrix, slots, read), read,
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
                {"tokens", tokens},
                {"count", count}},
               [&] {
                 if (matrix->rows == 0) Throw("the matrix has no rows");
                 const auto emitted = Verify(*sampler, MatrixOf(*matrix), {draft, drafted},
                                             MasksOf(masks, mask_words, matrix->rows), logprobs);
                 std::ranges::copy(emitted, tokens);
                 *count = emitted.size();
               });
}

#ifndef KBT_NO_SHARDS
kbt_status kbt_sample_shards(const kbt_matrix* matrix, kbt_slot* slots, const kbt_shard* shard) {
  const auto gather = [=](std::span<const std::byte> mine, std::span<std::byte> all) {
    const int code = shard->all_gather(shard->context, mine.data(), mine.size(), all.data());
    return code == 0 ? absl::OkStatus()
                     : absl::UnavailableError(absl::StrCat("all_gather returned ", code));
  };
  return WithSlots(slots, matrix ? matrix->rows : 0, [&](Slots read) {
    if (!matrix || !shard || !shard->all_gather)
      return Refuse("matrix, shard or all_gather is null");
    kbt::LogitMatrix rows(nullptr, 0, 0, kbt::DType::kFloat32);
    absl::Status failure = shard->failure ? Refuse(shard->failure) : absl::OkStatus();
    try {
      rows = ReadBatch(*matrix, slots, read);
    } catch (const Failure& malformed) {  // The other ranks are waiting to hear of it.
      failure.Update(malformed.status);
    }
    return kbt::SampleShards(rows, read, {shard->offset, shard->ranks, gather, failure});
  });
}
#endif
