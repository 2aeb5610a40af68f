// kbt as a llama.cpp sampler. Header-only C++11 over the C API, so that it compiles against the
// host's own llama.h, whose structs change between releases. Link with libkbt.
//
//   llama_sampler* sampler = kbt_llama::init(model, R"({"temperature": 0.7, "top_k": 0})");
//   llama_token token = kbt_llama::sample(sampler, context, -1);  // Or add it to a chain, last.
//
// Tokens accepted before the first draw, or since a reset, are the prompt.
//
// On an error sample() returns LLAMA_TOKEN_NULL until a reset, and status() says why. A chain must
// select some token, or an assertion of llama.cpp fails. So there the sampler selects
// end-of-generation, and you ask status() when a text ends. If a grammar just before it forbids the
// end, it selects what that allows, until the text can end.

#ifndef KBT_LLAMA_H_
#define KBT_LLAMA_H_

#include <cstring>
#include <string>

#include "kbt.h"
#include "kbt_llama/state.h"
#include "kbt_llama/vocab.h"
#include "llama.h"

namespace kbt_llama {

// Null if the request is bad, and kbt_last_error() says why. Free it as any llama_sampler. In
// llama.cpp's dialect, a model's own defaults give the keys that the request lacks.
//
// `overrides` is null, or the host's own options as JSON in kbt's dialect. They beat the request's,
// their biases add to it, and their key and limits hold whatever it says. Words may be text.
inline llama_sampler* init(const Vocab& vocab, const char* request,
                           const char* dialect = "llama.cpp", const char* overrides = nullptr) {
  std::string defaults =
      dialect && std::strcmp(dialect, "llama.cpp") == 0 ? vocab.defaults() : "{}";
  if (overrides)
    defaults.insert(1,
                    "\"kbt_overrides\":" + std::string(overrides) + (defaults == "{}" ? "" : ","));
  kbt_sampler* made = nullptr;
  if (kbt_sampler_from_request(request, dialect, vocab.handle(), defaults.c_str(), &made) != KBT_OK)
    return nullptr;
  llama_sampler* const sampler = detail::Wrap(new detail::State(vocab, made));
  detail::StateOf(sampler).has_overrides = overrides != nullptr;
  return sampler;
}

// From what save() gave, or null. A grammar and a watermark's key are not saved, and a sampler that
// had either refuses to draw until it is set again.
inline llama_sampler* load(const Vocab& vocab, const char* json) {
  kbt_sampler* loaded = nullptr;
  if (kbt_load(json, &loaded) != KBT_OK) return nullptr;
  llama_sampler* const sampler = detail::Wrap(new detail::State(vocab, loaded));
  detail::StateOf(sampler).KeepTheHistory();
  detail::StateOf(sampler).has_overrides =
      std::strstr(json, "host_policy") || std::strstr(json, "watermark_fingerprint");
  detail::StateOf(sampler).lacks_grammar = std::strstr(json, "\"has_grammar\"") != nullptr;
  return sampler;
}

// The rest take what init returned, not a chain around it.

// The first error since the last reset, and its cause.
inline kbt_status status(const llama_sampler* sampler) {
  return detail::IsKbt(sampler) ? detail::StateOf(sampler).status()
                                : static_cast<kbt_status>(KBT_BAD_ARGUMENT);
}
inline const char* message(const llama_sampler* sampler) {
  return detail::IsKbt(sampler) ? detail::StateOf(sampler).message().c_str()
                                : "this is not a kbt sampler";
}

// Draws and accepts the token that llama_sampler_sample would, straight from the context's logits
// and with no array of candidates. `mask` is null, or a grammar's bitmask.
inline llama_token sample_with_logprobs(llama_sampler* sampler, llama_context* context,
                                        int32_t index, kbt_logprobs* logprobs,
                                        const uint32_t* mask = nullptr, size_t mask_words = 0) {
  if (!detail::IsKbt(sampler)) return LLAMA_TOKEN_NULL;
  return detail::StateOf(sampler).Sample(context, index, mask, mask_words, logprobs);
}

inline llama_token sample_masked(llama_sampler* sampler, llama_context* context, int32_t index,
                                 const uint32_t* mask, size_t mask_words) {
  return sample_with_logprobs(sampler, context, index, nullptr, mask, mask_words);
}

inline llama_token sample(llama_sampler* sampler, llama_context* context, int32_t index) {
  return sample_with_logprobs(sampler, context, index, nullptr);
}

// Takes a new grammar from llama_sampler_init_grammar, or null for none, and frees it when done. It
// then governs each output from its first token, through turns, rewinds and copies.
//
// The token is that of the grammar's whole mask, but sample() tests only those that could matter.
inline kbt_status set_grammar(llama_sampler* sampler, llama_sampler* grammar) {
  if (!detail::IsKbt(sampler)) {
    llama_sampler_free(grammar);
    return KBT_BAD_ARGUMENT;
  }
  detail::StateOf(sampler).SetGrammar(grammar);
  return KBT_OK;
}

// The operator's key, which init refuses in a request. Null clears it.
inline kbt_status set_watermark_key(llama_sampler* sampler, const char* key) {
  if (!detail::IsKbt(sampler)) return status(sampler);
  return kbt_set_watermark_key(detail::StateOf(sampler).sampler(), key);
}

// The sampler inside, for any call of kbt.h; null if there is none. This ends the prompt.
inline kbt_sampler* handle(llama_sampler* sampler) {
  if (!detail::IsKbt(sampler)) return nullptr;
  detail::StateOf(sampler).Start();
  return detail::StateOf(sampler).sampler();
}

// How often the host has accepted another token than the one drawn. Under `overrides`, that is an
// error too.
inline size_t overruled(const llama_sampler* sampler) {
  return detail::IsKbt(sampler) ? detail::StateOf(sampler).overruled() : 0;
}

// The seed in use, given or not. llama_sampler_get_seed knows only llama.cpp's own samplers.
inline uint64_t seed(const llama_sampler* sampler) {
  uint64_t found = LLAMA_DEFAULT_SEED;
  if (detail::IsKbt(sampler)) kbt_get_seed(detail::StateOf(sampler).sampler(), &found);
  return found;
}

// Each is the call of that name in kbt.h, and kbt_last_error() names the cause of a failure.

inline kbt_status append_prompt(llama_sampler* sampler, const llama_token* ids, size_t count) {
  return kbt_append_prompt(handle(sampler), ids, count);
}

inline kbt_status rewind(llama_sampler* sampler, size_t count) {
  return kbt_rewind(handle(sampler), count);
}

inline kbt_status save(llama_sampler* sampler, const char** json) {
  const kbt_status result = kbt_save(handle(sampler), json);
  if (result == KBT_OK) *json = detail::StateOf(sampler).WithNoteOfGrammar(*json);
  return result;
}

inline llama_sampler* branch(llama_sampler* sampler, uint64_t index) {
  kbt_sampler* made = nullptr;
  if (kbt_sampler_branch(handle(sampler), index, &made) != KBT_OK) return nullptr;
  llama_sampler* const copy = detail::Wrap(detail::StateOf(sampler).Copy());
  detail::StateOf(copy).Adopt(made);
  return copy;
}

}  // namespace kbt_llama

#endif  // KBT_LLAMA_H_
