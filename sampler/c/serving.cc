// Batches, speculative decoding and shards, from C.

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sampler/batch.h"
#include "sampler/c/boundary.h"
#include "sampler/internal/base/scratch.h"
#include "sampler/shards.h"

namespace kbt::internal {
namespace {

absl::Status ReadSlot(const kbt_slot& given, Slot& slot) {
  slot.sampler = given.sampler;
  slot.request.reset();
  KBT_ASSIGN_OR_RETURN(slot.mask, MaskOf(given.mask, given.mask_words));
  if (given.logprobs == nullptr) return absl::OkStatus();
  KBT_ASSIGN_OR_RETURN(slot.request, RequestOf(*given.logprobs));
  return absl::OkStatus();
}

// run(rows, slots) gets an error in place of the rows if a struct is malformed.
template <class Run>
kbt_status WithSlots(const kbt_matrix* matrix, kbt_slot* given, Run run) {
  const size_t count = matrix ? matrix->rows : 0;
  const kbt_status status = Guard({{"matrix", matrix}, {"slots", given, count}}, [&] {
    const Scratch<std::vector<Slot>> scratch;
    std::vector<Slot>& slots = *scratch;
    slots.resize(count);
    absl::StatusOr<LogitMatrix> rows = MatrixOf(*matrix);
    for (size_t i = 0; i < count && rows.ok(); ++i) {
      if (absl::Status read = ReadSlot(given[i], slots[i]); !read.ok())
        rows = Within(read, "row ", i);
    }
    KBT_RETURN_IF_ERROR(run(rows, std::span(slots)));

    const Scratch<std::vector<std::string>> errors;
    errors->resize(count);
    for (size_t i = 0; i < count; ++i) {
      const absl::StatusOr<Token>& token = slots[i].token;
      (*errors)[i] = token.status().message();
      given[i].token = token.value_or(-1);
      given[i].status = CodeOf(token.status());
      given[i].error = (*errors)[i].c_str();
      if (token.ok() && given[i].logprobs) CopyOut(slots[i].logprobs, *given[i].logprobs);
    }
    return absl::OkStatus();
  });
  for (size_t i = 0; status != KBT_OK && given != nullptr && i < count; ++i) {
    given[i].token = -1;
    given[i].status = status;
    given[i].error = "the whole batch failed; kbt_last_error() says why";
  }
  return status;
}

absl::StatusOr<std::span<const Token>> VerifyWithLogprobs(Sampler& sampler, LogitMatrix rows,
                                                          std::span<const Token> draft,
                                                          std::span<const Mask> masks,
                                                          kbt_logprobs* out) {
  KBT_ASSIGN_OR_RETURN(const LogprobRequest request, RequestOf(out[0]));
  for (size_t i = 1; i < rows.rows(); ++i) {
    KBT_ASSIGN_OR_RETURN(const LogprobRequest other, Within(RequestOf(out[i]), "row ", i));
    if (other.scale != request.scale || other.top != request.top ||
        !std::ranges::equal(other.named, request.named)) {
      return Refuse("rows 0 and ", i, " ask for different logprobs");
    }
  }
  const kbt::internal::Scratch<std::vector<Logprobs>> found;
  found->resize(std::max(found->size(), rows.rows()));
  KBT_ASSIGN_OR_RETURN(const auto emitted, sampler.Verify(rows, draft, masks, request, *found));
  for (size_t i = 0; i < emitted.size(); ++i) CopyOut((*found)[i], out[i]);
  return emitted;
}

}  // namespace
}  // namespace kbt::internal

using MaybeRows = absl::StatusOr<kbt::LogitMatrix>;

kbt_status kbt_sample_batch(const kbt_matrix* matrix, kbt_slot* slots, kbt_executor_fn executor,
                            void* context) {
  const kbt::internal::HostExecutor execute = {executor, context};
  return kbt::internal::WithSlots(
      matrix, slots, [&](const MaybeRows& rows, std::span<kbt::Slot> read) {
        if (!rows.ok()) return rows.status();
        return kbt::SampleBatch(*rows, read, executor ? std::cref(execute) : kbt::Executor());
      });
}

kbt_status kbt_verify(kbt_sampler* sampler, const kbt_matrix* matrix, const int32_t* draft,
                      const uint32_t* masks, size_t mask_words, kbt_logprobs* logprobs,
                      int32_t* tokens, size_t* count) {
  namespace in = kbt::internal;
  const size_t drafted = matrix && matrix->rows > 0 ? matrix->rows - 1 : 0;
  return in::Guard(
      {{"sampler", sampler},
       {"matrix", matrix},
       {"draft", draft, drafted},
       {"masks", masks, mask_words},
       {"tokens", tokens},
       {"count", count}},
      [&]() -> absl::Status {
        KBT_ASSIGN_OR_RETURN(const kbt::LogitMatrix rows, in::MatrixOf(*matrix));
        if (rows.rows() == 0) return in::Refuse("the matrix has no rows");
        const kbt::internal::Scratch<std::vector<kbt::Mask>> each;
        each->clear();
        for (size_t i = 0; masks != nullptr && i < rows.rows(); ++i) {
          each->emplace_back(std::span(masks + i * mask_words, mask_words));
        }
        KBT_ASSIGN_OR_RETURN(
            const auto emitted,
            logprobs ? in::VerifyWithLogprobs(*sampler, rows, {draft, drafted}, *each, logprobs)
                     : sampler->Verify(rows, {draft, drafted}, *each));
        std::ranges::copy(emitted, tokens);
        *count = emitted.size();
        return absl::OkStatus();
      });
}

#ifndef KBT_NO_SHARDS
kbt_status kbt_sample_shards(const kbt_matrix* matrix, kbt_slot* slots, const kbt_shard* shard) {
  const auto gather = [=](std::span<const std::byte> mine, std::span<std::byte> all) {
    const int code = shard->all_gather(shard->context, mine.data(), mine.size(), all.data());
    return code == 0 ? absl::OkStatus()
                     : absl::UnavailableError(absl::StrCat("all_gather returned ", code));
  };
  return kbt::internal::WithSlots(
      matrix, slots, [&](const MaybeRows& rows, std::span<kbt::Slot> read) {
        if (!shard || !shard->all_gather)
          return kbt::internal::Refuse("shard or all_gather is null");
        return kbt::SampleShards(
            rows.value_or(kbt::LogitMatrix(nullptr, 0, 0, kbt::DType::kFloat32)), read,
            {shard->offset, shard->ranks, gather,
             shard->failure ? kbt::internal::Refuse(shard->failure) : rows.status()});
      });
}
#endif
