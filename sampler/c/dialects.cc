// Requests, vocabularies and saved samplers, from C: all that needs JSON.

#include "sampler/dialects.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "sampler/c/boundary.h"
#include "sampler/internal/rules/policy.h"
#include "sampler/saved.h"

struct kbt_vocab : kbt::Vocabulary {};

using namespace kbt::internal;

namespace {

absl::StatusOr<kbt::Dialect> DialectOf(const char* name) {
  return kbt::DialectNamed(name ? name : "kbt");
}

absl::StatusOr<kbt::Reading> Read(const char* request, const char* dialect, const kbt_vocab* vocab,
                                  const char* defaults) {
  KBT_ASSIGN_OR_RETURN(const kbt::Dialect named, DialectOf(dialect));
  return kbt::ReadRequest(request, named, vocab, defaults ? defaults : "");
}

}  // namespace

kbt_status kbt_vocab_create(const char* const* texts, const size_t* lengths, size_t count,
                            const int32_t* end_ids, size_t end_count, kbt_tokenize_fn tokenize,
                            void* context, kbt_vocab** vocab) {
  return Guard({{"texts", texts, count},
                {"lengths", lengths, count},
                {"end_ids", end_ids, end_count},
                {"vocab", vocab}},
               [&] {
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
  return Guard({{"options", options}, {"sampler", sampler}}, [&] {
    KBT_ASSIGN_OR_RETURN(const kbt::Dialect named, DialectOf(dialect));
    KBT_ASSIGN_OR_RETURN(kbt::Options read, kbt::ReadOptions(options, named, vocab));
    return Store(kbt::Sampler::Create(std::move(read)), sampler);
  });
}

kbt_status kbt_sampler_from_request(const char* request, const char* dialect,
                                    const kbt_vocab* vocab, const char* defaults,
                                    kbt_sampler** sampler) {
  return Guard({{"request", request}, {"sampler", sampler}}, [&] {
    KBT_ASSIGN_OR_RETURN(kbt::Reading reading, Read(request, dialect, vocab, defaults));
    return Store(kbt::Sampler::Create(std::move(reading.options)), sampler);
  });
}

kbt_status kbt_read_request(const char* request, const char* dialect, const kbt_vocab* vocab,
                            const char* defaults, const char** options,
                            const char* const** passed_over) {
  struct Answer {
    std::string options;
    std::vector<std::string> keys;
    std::vector<const char*> pointers;
  };
  return Guard({{"request", request}, {"options", options}}, [&] {
    KBT_ASSIGN_OR_RETURN(kbt::Reading reading, Read(request, dialect, vocab, defaults));
    Answer& answer = *Scratch<Answer>();
    answer = {kbt::ToJson(reading.options), std::move(reading.passed_over), {}};
    for (const std::string& key : answer.keys) answer.pointers.push_back(key.c_str());
    answer.pointers.push_back(nullptr);
    *options = answer.options.c_str();
    if (passed_over) *passed_over = answer.pointers.data();
    return absl::OkStatus();
  });
}

kbt_status kbt_save(const kbt_sampler* sampler, const char** json) {
  return Guard({{"sampler", sampler}, {"json", json}},
               [&] { *json = Keep<kbt::Sampler>(kbt::Save(*sampler)); });
}

kbt_status kbt_load(const char* json, kbt_sampler** sampler) {
  return Guard({{"json", json}, {"sampler", sampler}},
               [&] { return Store(kbt::Load(json), sampler); });
}

kbt_status kbt_update_options(kbt_sampler* sampler, const char* options, const char* dialect,
                              const kbt_vocab* vocab) {
  return Guard({{"sampler", sampler}, {"options", options}}, [&] {
    KBT_ASSIGN_OR_RETURN(const kbt::Dialect named, DialectOf(dialect));
    return kbt::UpdateOptions(*sampler, options, named, vocab);
  });
}

kbt_status kbt_set_options(kbt_sampler* sampler, const char* options, const char* dialect,
                           const kbt_vocab* vocab) {
  return Guard({{"sampler", sampler}, {"options", options}}, [&] {
    const Policy* policy = PolicyOf(sampler->options());
    KBT_ASSIGN_OR_RETURN(kbt::Reading reading,
                         Read(options, dialect, vocab, policy ? policy->record.c_str() : nullptr));
    return sampler->SetOptions(std::move(reading.options));
  });
}

kbt_status kbt_get_options(const kbt_sampler* sampler, const char** json) {
  return Guard({{"sampler", sampler}, {"json", json}},
               [&] { *json = Keep<kbt::Options>(kbt::ToJson(sampler->options())); });
}
