#include "sampler/c/kbt.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "sampler/c/boundary.h"
#include "sampler/dialects.h"
#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"
#include "sampler/lazy_mask.h"
#include "sampler/sampler.h"
#include "sampler/saved.h"
#include "sampler/simd.h"
#include "sampler/version.h"

namespace {

using kbt::internal::Do;
using kbt::internal::Guard;
using kbt::internal::Keep;
using kbt::internal::MaskedRow;
using kbt::internal::Refuse;
using kbt::internal::RowOf;

absl::StatusOr<kbt::Dialect> DialectOf(const char* name) {
  return kbt::DialectNamed(name ? name : "kbt");
}

absl::StatusOr<kbt::Reading> Read(const char* request, const char* dialect_name,
                                  const kbt_vocab* vocab, const char* defaults) {
  KBT_ASSIGN_OR_RETURN(const kbt::Dialect dialect, DialectOf(dialect_name));
  return kbt::ReadRequest(request, dialect, vocab, defaults ? defaults : "");
}

absl::Status HandOut(absl::StatusOr<kbt::Sampler> made, kbt_sampler** sampler) {
  if (!made.ok()) return made.status();
  *sampler = new kbt_sampler{*std::move(made)};
  return absl::OkStatus();
}

absl::StatusOr<kbt::Token> Peek(kbt::Sampler& sampler, const kbt_row& row, kbt_logprobs* out) {
  KBT_ASSIGN_OR_RETURN(const MaskedRow read, RowOf(row));
  if (out == nullptr) return sampler.Peek(read.logits, read.mask);
  KBT_ASSIGN_OR_RETURN(const kbt::LogprobRequest request, kbt::internal::RequestOf(*out));
  const kbt::internal::Scratch<kbt::Logprobs> found;
  KBT_ASSIGN_OR_RETURN(const kbt::Token token,
                       sampler.Peek(read.logits, read.mask, request, *found));
  kbt::internal::CopyOut(*found, *out);
  return token;
}

kbt_status Draw(kbt_sampler* sampler, const kbt_row* row, kbt_logprobs* logprobs, int32_t* token,
                bool record) {
  return Guard({{"sampler", sampler}, {"row", row}, {"token", token}}, [&]() -> absl::Status {
    KBT_ASSIGN_OR_RETURN(const kbt::Token drawn, Peek(*sampler, *row, logprobs));
    if (record) KBT_RETURN_IF_ERROR(sampler->Push(drawn));
    *token = drawn;
    return absl::OkStatus();
  });
}

kbt_status Lend(const kbt_sampler* sampler,
                std::span<const kbt::Token> (kbt::Sampler::*part)() const, const int32_t** ids,
                size_t* count) {
  return Do({{"sampler", sampler}, {"ids", static_cast<const void*>(ids)}, {"count", count}}, [&] {
    *ids = (sampler->*part)().data();
    *count = (sampler->*part)().size();
  });
}

}  // namespace

const char* kbt_last_error() { return kbt::internal::last_error; }
const char* kbt_version() { return kbt::kVersion; }
// NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it views a literal.
const char* kbt_simd_target() { return kbt::SimdTarget().data(); }

kbt_status kbt_vocab_create(const char* const* texts, const size_t* lengths, size_t count,
                            const int32_t* end_ids, size_t end_count, kbt_tokenize_fn tokenize,
                            void* context, kbt_vocab** vocab) {
  return Guard({{"texts", static_cast<const void*>(texts), count},
                {"lengths", lengths, count},
                {"end_ids", end_ids, end_count},
                {"vocab", static_cast<void*>(vocab)}},
               [&]() -> absl::Status {
                 if (std::max(count, end_count) > kbt::kMaxVocabSize)
                   return Refuse("a vocabulary has at most ", kbt::kMaxVocabSize, " tokens");
                 auto made = std::make_unique<kbt_vocab>();
                 for (size_t id = 0; id < count; ++id) {
                   if (texts[id] == nullptr && lengths[id] > 0)
                     return Refuse("the text of token ", id, " is null");
                   made->texts.emplace_back(std::string_view(texts[id], lengths[id]));
                 }
                 made->end_of_generation.assign(end_ids, end_ids + end_count);
                 if (tokenize != nullptr) {
                   made->tokenize = [=](std::string_view text) {
                     const auto fill = [&](std::vector<kbt::Token>& ids) {
                       return tokenize(context, text.data(), text.size(), ids.data(), ids.size());
                     };
                     std::vector<kbt::Token> ids;
                     ids.resize(fill(ids));  // With no room, it only counts.
                     ids.resize(std::min(ids.size(), fill(ids)));
                     return ids;
                   };
                 }
                 *vocab = made.release();
                 return absl::OkStatus();
               });
}

void kbt_vocab_free(kbt_vocab* vocab) { delete vocab; }

kbt_status kbt_sampler_create(const char* options, const char* dialect, const kbt_vocab* vocab,
                              kbt_sampler** sampler) {
  return Guard({{"options", options}, {"sampler", static_cast<void*>(sampler)}},
               [&]() -> absl::Status {
                 KBT_ASSIGN_OR_RETURN(const kbt::Dialect named, DialectOf(dialect));
                 KBT_ASSIGN_OR_RETURN(kbt::Options read, kbt::ReadOptions(options, named, vocab));
                 return HandOut(kbt::Sampler::Create(std::move(read)), sampler);
               });
}

kbt_status kbt_sampler_from_request(const char* request, const char* dialect,
                                    const kbt_vocab* vocab, const char* defaults,
                                    kbt_sampler** sampler) {
  return Guard({{"request", request}, {"sampler", static_cast<void*>(sampler)}},
               [&]() -> absl::Status {
                 KBT_ASSIGN_OR_RETURN(kbt::Reading read, Read(request, dialect, vocab, defaults));
                 return HandOut(kbt::Sampler::Create(std::move(read.options)), sampler);
               });
}

void kbt_sampler_free(kbt_sampler* sampler) { delete sampler; }

kbt_status kbt_read_request(const char* request, const char* dialect, const kbt_vocab* vocab,
                            const char* defaults, const char** options,
                            const char* const** passed_over) {
  struct Answer {
    std::string options;
    std::vector<std::string> keys;
    std::vector<const char*> pointers;
  };
  return Guard(
      {{"request", request}, {"options", static_cast<void*>(options)}}, [&]() -> absl::Status {
        KBT_ASSIGN_OR_RETURN(kbt::Reading reading, Read(request, dialect, vocab, defaults));
        const kbt::internal::Scratch<Answer> scratch;
        Answer& answer = *scratch;
        answer = {kbt::ToJson(reading.options), std::move(reading.passed_over), {}};
        for (const std::string& key : answer.keys) answer.pointers.push_back(key.c_str());
        answer.pointers.push_back(nullptr);
        *options = answer.options.c_str();
        if (passed_over) *passed_over = answer.pointers.data();
        return absl::OkStatus();
      });
}

kbt_status kbt_sampler_branch(const kbt_sampler* sampler, uint64_t index, kbt_sampler** branch) {
  return Do({{"sampler", sampler}, {"branch", static_cast<void*>(branch)}},
            [&] { *branch = new kbt_sampler{sampler->Branch(index)}; });
}

kbt_status kbt_sampler_clone(const kbt_sampler* sampler, kbt_sampler** clone) {
  return Do({{"sampler", sampler}, {"clone", static_cast<void*>(clone)}},
            [&] { *clone = new kbt_sampler(*sampler); });
}

kbt_status kbt_save(const kbt_sampler* sampler, const char** json) {
  return Do({{"sampler", sampler}, {"json", static_cast<void*>(json)}},
            [&] { *json = Keep<kbt::Sampler>(kbt::Save(*sampler)); });
}

kbt_status kbt_load(const char* json, kbt_sampler** sampler) {
  return Guard({{"json", json}, {"sampler", static_cast<void*>(sampler)}},
               [&] { return HandOut(kbt::Load(json), sampler); });
}

kbt_status kbt_update_options(kbt_sampler* sampler, const char* options, const char* dialect,
                              const kbt_vocab* vocab) {
  return Guard({{"sampler", sampler}, {"options", options}}, [&]() -> absl::Status {
    KBT_ASSIGN_OR_RETURN(const kbt::Dialect named, DialectOf(dialect));
    return kbt::UpdateOptions(*sampler, options, named, vocab);
  });
}

kbt_status kbt_set_options(kbt_sampler* sampler, const char* options, const char* dialect,
                           const kbt_vocab* vocab) {
  return Guard({{"sampler", sampler}, {"options", options}}, [&]() -> absl::Status {
    KBT_ASSIGN_OR_RETURN(kbt::Reading read,
                         Read(options, dialect, vocab, sampler->options().host_options.c_str()));
    return sampler->SetOptions(std::move(read.options));
  });
}

kbt_status kbt_sample(kbt_sampler* sampler, const kbt_row* row, kbt_logprobs* logprobs,
                      int32_t* token) {
  return Draw(sampler, row, logprobs, token, /*record=*/true);
}

kbt_status kbt_peek(kbt_sampler* sampler, const kbt_row* row, kbt_logprobs* logprobs,
                    int32_t* token) {
  return Draw(sampler, row, logprobs, token, /*record=*/false);
}

kbt_status kbt_probabilities(const kbt_sampler* sampler, const kbt_row* row, int32_t* ids,
                             double* probabilities, size_t* count) {
  return Guard({{"sampler", sampler},
                {"row", row},
                {"ids", ids},
                {"probabilities", probabilities},
                {"count", count}},
               [&]() -> absl::Status {
                 KBT_ASSIGN_OR_RETURN(const MaskedRow read, RowOf(*row));
                 KBT_ASSIGN_OR_RETURN(
                     const kbt::Distribution kept,
                     sampler->Probabilities(read.logits, read.mask, kbt::Listing::kById));
                 *count = kbt::internal::CopyOut(kept, ids, probabilities);
                 return absl::OkStatus();
               });
}

kbt_status kbt_sample_lazily(kbt_sampler* sampler, const kbt_row* row, const kbt_lazy_mask* mask,
                             int32_t* token) {
  return Guard({{"sampler", sampler}, {"row", row}, {"mask", mask}, {"token", token}},
               [&]() -> absl::Status {
                 KBT_ASSIGN_OR_RETURN(const MaskedRow read, RowOf(*row));
                 KBT_ASSIGN_OR_RETURN(const kbt::LazyMask allows, kbt::internal::LazyMaskOf(mask));
                 KBT_ASSIGN_OR_RETURN(*token,
                                      SampleLazily(*sampler, read.logits, allows, read.mask));
                 return absl::OkStatus();
               });
}

kbt_status kbt_push(kbt_sampler* sampler, int32_t token) {
  return Guard({{"sampler", sampler}}, [&] { return sampler->Push(token); });
}

kbt_status kbt_rewind(kbt_sampler* sampler, size_t count) {
  return Guard({{"sampler", sampler}}, [&] { return sampler->Rewind(count); });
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

kbt_status kbt_reset(kbt_sampler* sampler) {
  return Do({{"sampler", sampler}}, [&] { sampler->Reset(); });
}

kbt_status kbt_get_seed(const kbt_sampler* sampler, uint64_t* seed) {
  return Do({{"sampler", sampler}, {"seed", seed}}, [&] { *seed = sampler->seed(); });
}

kbt_status kbt_get_prompt(const kbt_sampler* sampler, const int32_t** ids, size_t* count) {
  return Lend(sampler, &kbt::Sampler::prompt, ids, count);
}

kbt_status kbt_get_output(const kbt_sampler* sampler, const int32_t** ids, size_t* count) {
  return Lend(sampler, &kbt::Sampler::output, ids, count);
}

kbt_status kbt_get_options(const kbt_sampler* sampler, const char** json) {
  return Do({{"sampler", sampler}, {"json", static_cast<void*>(json)}},
            [&] { *json = Keep<kbt::Options>(kbt::ToJson(sampler->options())); });
}
