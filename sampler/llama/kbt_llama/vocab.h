// A part of kbt_llama.h.

#ifndef KBT_LLAMA_VOCAB_H_
#define KBT_LLAMA_VOCAB_H_

#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "llama.h"
#include "tokens.h"

namespace kbt_llama {
namespace detail {

// The GGUF file's general.sampling.* values, under the names that a request has for them.
inline std::string DefaultsOf(const llama_model* model) {
  const char* const names[][2] = {{"sequence", "samplers"},
                                  {"temp", "temperature"},
                                  {"top_k", "top_k"},
                                  {"top_p", "top_p"},
                                  {"min_p", "min_p"},
                                  {"xtc_probability", "xtc_probability"},
                                  {"xtc_threshold", "xtc_threshold"},
                                  {"penalty_last_n", "repeat_last_n"},
                                  {"penalty_repeat", "repeat_penalty"},
                                  {"mirostat", "mirostat"},
                                  {"mirostat_tau", "mirostat_tau"},
                                  {"mirostat_eta", "mirostat_eta"}};
  std::string json;
  for (const auto& name : names) {
    char text[512];
    const std::string key = std::string("general.sampling.") + name[0];
    if (llama_model_meta_val_str(model, key.c_str(), text, sizeof(text)) <= 0) continue;
    // The file is a stranger's, so only a list of names or a number may reach the JSON.
    const bool is_list = &name == names;
    const char* const safe = is_list ? "abcdefghijklmnopqrstuvwxyz_-;" : "0123456789.,-";
    if (text[std::strspn(text, safe)] != '\0') continue;
    std::string value;
    for (const char* c = text; *c; ++c)  // llama.cpp prints numbers in the host's locale.
      value += *c == ';' ? "\",\"" : *c == ',' ? "." : std::string(1, *c);
    json += json.empty() ? "\"" : ",\"";
    json += name[1] + (is_list ? "\":[\"" + value + "\"]" : "\":" + value);
  }
  return "{" + json + "}";
}

// Releases up to b9222 lack this call, and suppress nothing.
template <class V>
auto Suppressed(const V* vocab, int32_t* count)
    -> decltype(llama_vocab_get_suppress_tokens(vocab, count)) {
  return llama_vocab_get_suppress_tokens(vocab, count);
}
inline const llama_token* Suppressed(const void*, int32_t*) { return nullptr; }

using SharedMask = std::shared_ptr<const std::vector<uint32_t>>;

// Null if the model suppresses no token.
inline SharedMask Unsuppressed(const llama_vocab* vocab) {
  int32_t count = 0;
  const llama_token* const ids = Suppressed(vocab, &count);
  if (count <= 0) return nullptr;
  std::vector<uint32_t> words((llama_vocab_n_tokens(vocab) + 31) / 32, ~0u);
  for (int32_t i = 0; i < count; ++i) {
    const auto id = static_cast<uint32_t>(ids[i]);
    if (id / 32 < words.size()) words[id / 32] &= ~(1u << id % 32);
  }
  return std::make_shared<std::vector<uint32_t>>(std::move(words));
}

}  // namespace detail

// What kbt needs of a model: its tokens, those that it suppresses, and its sampling defaults.
// Making one takes milliseconds, so a server keeps it. A host that makes one sampler just passes
// the model.
class Vocab {
 public:
  Vocab(const llama_model* model) : Vocab(llama_model_get_vocab(model)) {
    defaults_ = detail::DefaultsOf(model);
  }

  // Without the model's defaults.
  Vocab(const llama_vocab* vocab) : vocab_(vocab), unsuppressed_(detail::Unsuppressed(vocab)) {
    const detail::Tokens tokens(vocab);
    std::vector<const char*> texts;
    std::vector<size_t> lengths;
    for (const std::string& text : tokens.texts) {
      texts.push_back(text.data());
      lengths.push_back(text.size());
    }
    end_ = tokens.end;
    kbt_vocab* made = nullptr;
    kbt_vocab_create(texts.data(), lengths.data(), texts.size(), tokens.ends.data(),
                     tokens.ends.size(), Tokenize, const_cast<llama_vocab*>(vocab), &made);
    handle_.reset(made, kbt_vocab_free);
  }

  const llama_vocab* get() const { return vocab_; }
  const kbt_vocab* handle() const { return handle_.get(); }
  size_t size() const { return llama_vocab_n_tokens(vocab_); }
  llama_token end() const { return end_; }
  const std::string& defaults() const { return defaults_; }  // A request, in llama.cpp's dialect.
  const detail::SharedMask& unsuppressed() const { return unsuppressed_; }

 private:
  static size_t Tokenize(void* vocab, const char* text, size_t length, int32_t* ids,
                         size_t capacity) {
    return detail::Tokenize(static_cast<const llama_vocab*>(vocab), text, length, ids, capacity);
  }

  const llama_vocab* vocab_;
  detail::SharedMask unsuppressed_;
  std::string defaults_ = "{}";
  llama_token end_;
  std::shared_ptr<kbt_vocab> handle_;
};

}  // namespace kbt_llama

#endif  // KBT_LLAMA_VOCAB_H_
