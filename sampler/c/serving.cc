// Batches, speculative decoding and shards, from C.

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "sampler/batch.h"
#include "sampler/c/boundary.h"
#include "sampler/shards.h"

using namespace kbt::internal;

namespace {

using Slots = std::span<kbt::Slot>;

kbt::LogitMatrix ReadBatch(const kbt_matrix& matrix, const kbt_slot* given, Slots slots) {
  for (size_t i = 0; i < slots.size(); ++i) {
    InRow(i, [&] {
      slots[i].sampler = given[i].sampler;
      slots[i].mask = MaskOf(given[i].mask, given[i].mask_words);
      slots[i].request.reset();
      if (given[i].logprobs) slots[i].request = RequestOf(*given[i].logprobs);
    });
  }
  return MatrixOf(matrix);
}

// Calls run(slots), and gives the caller's slots its results.
template <class Run>
kbt_status WithSlots(const kbt_matrix* matrix, kbt_slot* given, Run run) {
  const size_t count = matrix ? matrix->rows : 0;
  const kbt_status status = Guard({{"matrix", matrix}, {"slots", given, count}}, [&] {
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
      if (token.ok() && given[i].logprobs) CopyOut((*slots)[i].logprobs, *given[i].logprobs);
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

kbt_status kbt_sample_batch(const kbt_matrix* matrix, kbt_slot* slots, kbt_executor_fn executor,
                            void* context) {
  const HostExecutor execute = {executor, context};
  return WithSlots(matrix, slots, [&](Slots read) {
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
  return WithSlots(matrix, slots, [&](Slots read) {
    if (!shard || !shard->all_gather) return Refuse("shard or all_gather is null");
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
