#include "sampler/c/kbt.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "sampler/c/boundary.h"
#include "sampler/dialects.h"
#include "sampler/internal/rules/policy.h"
#include "sampler/sampler.h"
#include "sampler/saved.h"
#include "sampler/simd.h"
#include "sampler/version.h"

using namespace kbt::internal;

namespace {

kbt::Dialect DialectOf(const char* name) { return Take(kbt::DialectNamed(name ? name : "kbt")); }

kbt::Reading Read(const char* request, const char* dialect, const kbt_vocab* vocab,
                  const char* defaults) {
  return Take(kbt::ReadRequest(request, DialectOf(dialect), vocab, defaults ? defaults : ""));
}

kbt_sampler* Create(kbt::Options options) {
  return new kbt_sampler{Take(kbt::Sampler::Create(std::move(options)))};
}

kbt::Token Peek(kbt::Sampler& sampler, const kbt_row& row, kbt_logprobs* out) {
  if (out == nullptr) return Take(sampler.Peek(LogitsOf(row), MaskOf(row)));
  const Scratch<kbt::Logprobs> found;
  const kbt::Token token = Take(sampler.Peek(LogitsOf(row), MaskOf(row), RequestOf(*out), *found));
  CopyOut(*found, *out);
  return token;
}

kbt_status Lend(const kbt_sampler* sampler,
                std::span<const kbt::Token> (kbt::Sampler::*part)() const, const int32_t** ids,
                size_t* count) {
  return Guard({{"sampler", sampler}, {"ids", static_cast<const void*>(ids)}, {"count", count}},
               [&] {
                 *ids = (sampler->*part)().data();
                 *count = (sampler->*part)().size();
               });
}

}  // namespace

const char* kbt_last_error() { return last_error; }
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
               [&] {
                 if (std::max(count, end_count) > kbt::kMaxVocabSize)
                   Throw("a vocabulary has at most ", kbt::kMaxVocabSize, " tokens");
                 auto made = std::make_unique<kbt_vocab>();
                 for (size_t id = 0; id < count; ++id) {
                   if (texts[id] == nullptr && lengths[id] > 0)
                     Throw("the text of token ", id, " is null");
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
               });
}

void kbt_vocab_free(kbt_vocab* vocab) { delete vocab; }

kbt_status kbt_sampler_create(const char* options, const char* dialect, const kbt_vocab* vocab,
                              kbt_sampler** sampler) {
  return Guard({{"options", options}, {"sampler", static_cast<void*>(sampler)}}, [&] {
    *sampler = Create(Take(kbt::ReadOptions(options, DialectOf(dialect), vocab)));
  });
}

kbt_status kbt_sampler_from_request(const char* request, const char* dialect,
                                    const kbt_vocab* vocab, const char* defaults,
                                    kbt_sampler** sampler) {
  return Guard({{"request", request}, {"sampler", static_cast<void*>(sampler)}},
               [&] { *sampler = Create(Read(request, dialect, vocab, defaults).options); });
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
  return Guard({{"request", request}, {"options", static_cast<void*>(options)}}, [&] {
    kbt::Reading reading = Read(request, dialect, vocab, defaults);
    Answer& answer = *Scratch<Answer>();
    answer = {kbt::ToJson(reading.options), std::move(reading.passed_over), {}};
    for (const std::string& key : answer.keys) answer.pointers.push_back(key.c_str());
    answer.pointers.push_back(nullptr);
    *options = answer.options.c_str();
    if (passed_over) *passed_over = answer.pointers.data();
  });
}

kbt_status kbt_sampler_branch(const kbt_sampler* sampler, uint64_t index, kbt_sampler** branch) {
  return Guard({{"sampler", sampler}, {"branch", static_cast<void*>(branch)}},
               [&] { *branch = new kbt_sampler{sampler->Branch(index)}; });
}

kbt_status kbt_sampler_clone(const kbt_sampler* sampler, kbt_sampler** clone) {
  return Guard({{"sampler", sampler}, {"clone", static_cast<void*>(clone)}},
               [&] { *clone = new kbt_sampler(*sampler); });
}

kbt_status kbt_save(const kbt_sampler* sampler, const char** json) {
  return Guard({{"sampler", sampler}, {"json", static_cast<void*>(json)}},
               [&] { *json = Keep<kbt::Sampler>(kbt::Save(*sampler)); });
}

kbt_status kbt_load(const char* json, kbt_sampler** sampler) {
  return Guard({{"json", json}, {"sampler", static_cast<void*>(sampler)}},
               [&] { *sampler = new kbt_sampler{Take(kbt::Load(json))}; });
}

kbt_status kbt_update_options(kbt_sampler* sampler, const char* options, const char* dialect,
                              const kbt_vocab* vocab) {
  return Guard({{"sampler", sampler}, {"options", options}},
               [&] { Take(kbt::UpdateOptions(*sampler, options, DialectOf(dialect), vocab)); });
}

kbt_status kbt_set_options(kbt_sampler* sampler, const char* options, const char* dialect,
                           const kbt_vocab* vocab) {
  return Guard({{"sampler", sampler}, {"options", options}}, [&] {
    const char* const hosts =
        PolicyOf(sampler->options()) ? PolicyOf(sampler->options())->record.c_str() : nullptr;
    Take(sampler->SetOptions(Read(options, dialect, vocab, hosts).options));
  });
}

kbt_status kbt_sample(kbt_sampler* sampler, const kbt_row* row, kbt_logprobs* logprobs,
                      int32_t* token) {
  return Guard({{"sampler", sampler}, {"row", row}, {"token", token}}, [&] {
    const kbt::Token drawn = Peek(*sampler, *row, logprobs);
    Take(sampler->Push(drawn));
    *token = drawn;
  });
}

kbt_status kbt_peek(kbt_sampler* sampler, const kbt_row* row, kbt_logprobs* logprobs,
                    int32_t* token) {
  return Guard({{"sampler", sampler}, {"row", row}, {"token", token}},
               [&] { *token = Peek(*sampler, *row, logprobs); });
}

kbt_status kbt_probabilities(const kbt_sampler* sampler, const kbt_row* row, int32_t* ids,
                             double* probabilities, size_t* count) {
  return Guard({{"sampler", sampler},
                {"row", row},
                {"ids", ids},
                {"probabilities", probabilities},
                {"count", count}},
               [&] {
                 auto kept =
                     sampler->Probabilities(LogitsOf(*row), MaskOf(*row), kbt::Listing::kById);
                 *count = CopyOut(Take(std::move(kept)), ids, probabilities);
               });
}

kbt_status kbt_pack_mask(const int32_t* ids, size_t count, uint32_t* words, size_t word_count) {
  return Guard({{"ids", ids, count}, {"words", words}}, [&] {
    if (word_count == 0) Throw("word_count is 0");
    Take(CheckEachId({ids, count}, std::min(32 * word_count, kbt::kMaxVocabSize), "the mask"));
    std::fill(std::ranges::copy(kbt::PackMask({ids, count}), words).out, words + word_count, 0);
  });
}

kbt_status kbt_push(kbt_sampler* sampler, int32_t token) {
  return Guard({{"sampler", sampler}}, [&] { Take(sampler->Push(token)); });
}

kbt_status kbt_rewind(kbt_sampler* sampler, size_t count) {
  return Guard({{"sampler", sampler}}, [&] { Take(sampler->Rewind(count)); });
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
    Take(sampler->Restore(place));
  });
}

kbt_status kbt_set_prompt(kbt_sampler* sampler, const int32_t* ids, size_t count) {
  return Guard({{"sampler", sampler}, {"ids", ids, count}},
               [&] { Take(sampler->SetPrompt({ids, count})); });
}

kbt_status kbt_reset_with_prompt(kbt_sampler* sampler, const int32_t* ids, size_t count) {
  return Guard({{"sampler", sampler}, {"ids", ids, count}},
               [&] { Take(sampler->Reset({ids, count})); });
}

kbt_status kbt_append_prompt(kbt_sampler* sampler, const int32_t* ids, size_t count) {
  return Guard({{"sampler", sampler}, {"ids", ids, count}},
               [&] { Take(sampler->AppendPrompt({ids, count})); });
}

kbt_status kbt_get_seed(const kbt_sampler* sampler, uint64_t* seed) {
  return Guard({{"sampler", sampler}, {"seed", seed}}, [&] { *seed = sampler->seed(); });
}

kbt_status kbt_get_prompt(const kbt_sampler* sampler, const int32_t** ids, size_t* count) {
  return Lend(sampler, &kbt::Sampler::prompt, ids, count);
}

kbt_status kbt_get_output(const kbt_sampler* sampler, const int32_t** ids, size_t* count) {
  return Lend(sampler, &kbt::Sampler::output, ids, count);
}

kbt_status kbt_get_options(const kbt_sampler* sampler, const char** json) {
  return Guard({{"sampler", sampler}, {"json", static_cast<void*>(json)}},
               [&] { *json = Keep<kbt::Options>(kbt::ToJson(sampler->options())); });
}
