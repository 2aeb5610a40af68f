#include "sampler/c/kbt.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "sampler/c/boundary.h"
#include "sampler/sampler.h"
#include "sampler/simd.h"
#include "sampler/version.h"

using namespace kbt::internal;

namespace {

absl::StatusOr<kbt::Token> Peek(kbt::Sampler& sampler, const kbt_row& row, kbt_logprobs* out) {
  if (out == nullptr) return sampler.Peek(LogitsOf(row), MaskOf(row));
  const Scratch<kbt::Logprobs> found;
  auto token = sampler.Peek(LogitsOf(row), MaskOf(row), RequestOf(*out), *found);
  if (token.ok()) CopyOut(*found, *out);
  return token;
}

kbt_status Lend(const kbt_sampler* sampler,
                std::span<const kbt::Token> (kbt::Sampler::*part)() const, const int32_t** ids,
                size_t* count) {
  return Guard({{"sampler", sampler}, {"ids", ids}, {"count", count}}, [&] {
    *ids = (sampler->*part)().data();
    *count = (sampler->*part)().size();
  });
}

}  // namespace

const char* kbt_last_error() { return last_error; }
const char* kbt_version() { return kbt::kVersion; }
// NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it views a literal.
const char* kbt_simd_target() { return kbt::SimdTarget().data(); }

void kbt_sampler_free(kbt_sampler* sampler) { delete sampler; }

kbt_status kbt_sampler_branch(const kbt_sampler* sampler, uint64_t index, kbt_sampler** branch) {
  return Guard({{"sampler", sampler}, {"branch", branch}},
               [&] { *branch = new kbt_sampler{sampler->Branch(index)}; });
}

kbt_status kbt_sampler_clone(const kbt_sampler* sampler, kbt_sampler** clone) {
  return Guard({{"sampler", sampler}, {"clone", clone}},
               [&] { *clone = new kbt_sampler(*sampler); });
}

kbt_status kbt_sample(kbt_sampler* sampler, const kbt_row* row, kbt_logprobs* logprobs,
                      int32_t* token) {
  return Guard({{"sampler", sampler}, {"row", row}, {"logprobs", logprobs, 0}, {"token", token}},
               [&] {
                 KBT_ASSIGN_OR_RETURN(const kbt::Token drawn, Peek(*sampler, *row, logprobs));
                 KBT_RETURN_IF_ERROR(sampler->Push(drawn));
                 return Store(drawn, token);
               });
}

kbt_status kbt_peek(kbt_sampler* sampler, const kbt_row* row, kbt_logprobs* logprobs,
                    int32_t* token) {
  return Guard({{"sampler", sampler}, {"row", row}, {"logprobs", logprobs, 0}, {"token", token}},
               [&] { return Store(Peek(*sampler, *row, logprobs), token); });
}

kbt_status kbt_probabilities(const kbt_sampler* sampler, const kbt_row* row, int32_t* ids,
                             double* probabilities, size_t* count) {
  return Guard({{"sampler", sampler},
                {"row", row},
                {"ids", ids},
                {"probabilities", probabilities},
                {"count", count}},
               [&] {
                 const auto kept =
                     sampler->Probabilities(LogitsOf(*row), MaskOf(*row), kbt::Listing::kById);
                 if (kept.ok()) *count = CopyOut(*kept, ids, probabilities);
                 return kept.status();
               });
}

kbt_status kbt_pack_mask(const int32_t* ids, size_t count, uint32_t* words, size_t word_count) {
  return Guard({{"ids", ids, count}, {"words", words}}, [&] {
    if (word_count == 0) return Refuse("word_count is 0");
    const size_t limit = 32 * std::min(word_count, kbt::kMaxVocabSize / 32);
    KBT_RETURN_IF_ERROR(CheckEachId({ids, count}, limit, "the mask"));
    std::fill(std::ranges::copy(kbt::PackMask({ids, count}), words).out, words + word_count, 0);
    return absl::OkStatus();
  });
}

kbt_status kbt_push(kbt_sampler* sampler, int32_t token) {
  return Guard({{"sampler", sampler}}, [&] { return sampler->Push(token); });
}

kbt_status kbt_rewind(kbt_sampler* sampler, size_t count) {
  return Guard({{"sampler", sampler}}, [&] { return sampler->Rewind(count); });
}

kbt_status kbt_get_checkpoint(const kbt_sampler* sampler, kbt_checkpoint* checkpoint) {
  static_assert(sizeof(kbt::Checkpoint) <= sizeof(kbt_checkpoint));
  return Guard({{"sampler", sampler}, {"checkpoint", checkpoint}},
               [&] { new (checkpoint) kbt::Checkpoint(sampler->checkpoint()); });
}

kbt_status kbt_restore(kbt_sampler* sampler, const kbt_checkpoint* checkpoint) {
  return Guard({{"sampler", sampler}, {"checkpoint", checkpoint}}, [&] {
    kbt::Checkpoint place;
    std::memcpy(static_cast<void*>(&place), checkpoint, sizeof(place));
    return sampler->Restore(place);
  });
}

kbt_status kbt_set_prompt(kbt_sampler* sampler, const int32_t* ids, size_t count) {
  return Guard({{"sampler", sampler}, {"ids", ids, count}},
               [&] { return sampler->SetPrompt({ids, count}); });
}

kbt_status kbt_reset_with_prompt(kbt_sampler* sampler, const int32_t* ids, size_t count) {
  return Guard({{"sampler", sampler}, {"ids", ids, count}},
               [&] { return sampler->Reset({ids, count}); });
}

kbt_status kbt_append_prompt(kbt_sampler* sampler, const int32_t* ids, size_t count) {
  return Guard({{"sampler", sampler}, {"ids", ids, count}},
               [&] { return sampler->AppendPrompt({ids, count}); });
}

kbt_status kbt_get_seed(const kbt_sampler* sampler, uint64_t* seed) {
  return Guard({{"sampler", sampler}, {"seed", seed}}, [&] { *seed = sampler->seed(); });
}

kbt_status kbt_get_loops(kbt_sampler* sampler, kbt_loops* loops) {
  return Guard({{"sampler", sampler}, {"loops", loops}}, [&] {
    *loops = {sampler->is_looping(), sampler->ended_turn(), sampler->loops_broken()};
  });
}

kbt_status kbt_get_prompt(const kbt_sampler* sampler, const int32_t** ids, size_t* count) {
  return Lend(sampler, &kbt::Sampler::prompt, ids, count);
}

kbt_status kbt_get_output(const kbt_sampler* sampler, const int32_t** ids, size_t* count) {
  return Lend(sampler, &kbt::Sampler::output, ids, count);
}
