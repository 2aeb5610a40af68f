// kbt as a llama.cpp sampler. Header-only C++11 over the C API, so that it compiles against the
// host's own llama.h, whose structs change between releases. Link with libkbt.
//
//   llama_sampler* sampler = kbt_llama::init(vocab, R"({"temperature": 0.7, "top_k": 0})");
//   llama_token token = kbt_llama::sample(sampler, context, -1);  // Or add it to a chain, last.
//
// Tokens accepted before the first draw, or since a reset, are the prompt.
//
// On an error the sampler selects end-of-generation, so that no assertion of the host fails, and
// goes on doing so until it is reset. Ask status() when a text ends.

#ifndef KBT_LLAMA_H_
#define KBT_LLAMA_H_

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "kbt.h"
#include "llama.h"

namespace kbt_llama {

// A model's vocabulary, as kbt needs it. Making one takes milliseconds, so a server keeps it.
class Vocab {
 public:
  Vocab(const llama_vocab* vocab) : vocab_(vocab) {  // Implicit, for hosts that make one sampler.
    std::vector<std::string> pieces(llama_vocab_n_tokens(vocab));
    std::vector<const char*> texts;
    std::vector<size_t> lengths;
    std::vector<llama_token> ends;
    for (llama_token id = 0; id < static_cast<llama_token>(pieces.size()); ++id) {
      std::string& piece = pieces[id];
      const auto fill = [&] {
        return llama_token_to_piece(vocab, id, &piece[0], static_cast<int32_t>(piece.size()), 0,
                                    true);
      };
      piece.resize(std::abs(fill()));  // With too little room, it returns minus what it needs.
      fill();
      texts.push_back(piece.data());
      lengths.push_back(piece.size());
      if (llama_vocab_is_eog(vocab, id)) ends.push_back(id);
    }
    const llama_token eos = llama_vocab_eos(vocab);
    end_ = eos != LLAMA_TOKEN_NULL || ends.empty() ? std::max<llama_token>(eos, 0) : ends[0];
    kbt_vocab* made = nullptr;
    kbt_vocab_create(texts.data(), lengths.data(), texts.size(), ends.data(), ends.size(), Tokenize,
                     const_cast<llama_vocab*>(vocab), &made);
    handle_.reset(made, kbt_vocab_free);
  }

  const kbt_vocab* handle() const { return handle_.get(); }
  size_t size() const { return llama_vocab_n_tokens(vocab_); }
  llama_token end() const { return end_; }

 private:
  static size_t Tokenize(void* vocab, const char* text, size_t length, int32_t* ids,
                         size_t capacity) {
    return std::llabs(llama_tokenize(static_cast<const llama_vocab*>(vocab), text,
                                     static_cast<int32_t>(length), ids,
                                     static_cast<int32_t>(capacity), false, false));
  }

  const llama_vocab* vocab_;
  llama_token end_;
  std::shared_ptr<kbt_vocab> handle_;
};

namespace detail {

struct State {
  std::shared_ptr<kbt_sampler> sampler;
  size_t vocab_size = 0;
  llama_token end = 0;
  bool started = false;
  std::vector<llama_token> prompt;
  kbt_status status = KBT_OK;
  std::string message;
  llama_token_data spare = {};  // For an error on an empty array.

  // For Apply. Not thread_local, since a host may draw after those are destroyed.
  struct Scratch {
    Scratch() = default;
    Scratch(const Scratch&) {}  // A clone needs none of it.
    std::vector<float> logits;
    std::vector<llama_token> ids;
    std::vector<double> probabilities;
  } scratch;

  bool Fail(kbt_status code, const char* why) {
    if (status != KBT_OK) return false;
    status = code;
    message = why;
    return false;
  }
  bool Check(kbt_status code) { return code == KBT_OK || Fail(code, kbt_last_error()); }

  bool Start() {
    if (status != KBT_OK) return false;
    if (!started) started = Check(kbt_set_prompt(sampler.get(), prompt.data(), prompt.size()));
    return started;
  }

  kbt_row Row(const float* logits) const {
    kbt_row row = {};
    row.logits = logits;
    row.size = vocab_size;
    return row;
  }

  // Makes a full row of the candidates, which in a chain's first place are one already.
  bool Scatter(const llama_token_data_array& array, float* full) const {
    const llama_token_data* const data = array.data;
    const size_t in_both = std::min(array.size, vocab_size);
    size_t i = 0;
    for (; i < in_both && static_cast<size_t>(data[i].id) == i; ++i) full[i] = data[i].logit;
    std::fill(full + i, full + vocab_size, -INFINITY);
    for (; i < array.size; ++i) {
      if (static_cast<size_t>(data[i].id) >= vocab_size || full[data[i].id] != -INFINITY)
        return false;
      full[data[i].id] = data[i].logit;
    }
    return true;
  }

  // Only peeks, since a host may apply twice for one token, and then accepts the one it takes.
  bool Apply(llama_token_data_array& array) {
    std::vector<float>& logits = scratch.logits;
    std::vector<llama_token>& ids = scratch.ids;
    std::vector<double>& probabilities = scratch.probabilities;
    logits.resize(vocab_size);
    ids.resize(vocab_size);
    probabilities.resize(vocab_size);
    float* const full = logits.data();
    if (!Scatter(array, full))
      return Fail(KBT_BAD_ARGUMENT, "a candidate is outside the vocabulary, or is listed twice");

    const kbt_row row = Row(full);
    llama_token token = 0;
    size_t kept = 0;
    if (!Start() || !Check(kbt_peek(sampler.get(), &row, nullptr, &token)) ||
        !Check(kbt_probabilities(sampler.get(), &row, ids.data(), probabilities.data(), &kept))) {
      return false;
    }
    const llama_token* const id = ids.data();
    const double* const p = probabilities.data();
    for (size_t i = 0; i < kept; ++i)
      array.data[i] = {id[i], full[id[i]], static_cast<float>(p[i])};
    array.size = kept;
    array.selected = std::lower_bound(id, id + kept, token) - id;
    array.sorted = false;
    return true;
  }

  void SelectEnd(llama_token_data_array& array) {
    if (array.size == 0) array.data = &spare;
    array.data[0] = {end, 0, 1};
    array.size = 1;
    array.selected = 0;
  }
};

inline State& StateOf(const llama_sampler* sampler) { return *static_cast<State*>(sampler->ctx); }

inline llama_sampler_i* Interface();

inline llama_sampler* Clone(const llama_sampler* original) {
  kbt_sampler* copy = nullptr;
  State* state = new State(StateOf(original));
  state->Check(kbt_sampler_clone(state->sampler.get(), &copy));
  state->sampler.reset(copy, kbt_sampler_free);
  return llama_sampler_init(Interface(), state);
}

inline llama_sampler_i* Interface() {
  static llama_sampler_i table = [] {
    llama_sampler_i made = {};  // Members that a later llama.h adds stay null.
    made.name = [](const llama_sampler*) { return "kbt"; };
    made.accept = [](llama_sampler* self, llama_token token) {
      State& state = StateOf(self);
      if (!state.started) return state.prompt.push_back(token);
      if (token != LLAMA_TOKEN_NULL) state.Check(kbt_push(state.sampler.get(), token));
    };
    made.apply = [](llama_sampler* self, llama_token_data_array* array) {
      if (!StateOf(self).Apply(*array)) StateOf(self).SelectEnd(*array);
    };
    made.reset = [](llama_sampler* self) {
      State& state = StateOf(self);
      state.started = false;
      state.prompt.clear();
      state.status = KBT_OK;
      state.message.clear();
      state.Check(kbt_reset(state.sampler.get()));
    };
    made.clone = Clone;
    made.free = [](llama_sampler* self) { delete &StateOf(self); };
    return made;
  }();
  return &table;
}

// By name, since each shared library of a host may have a table of its own.
inline bool IsKbt(const llama_sampler* sampler) {
  return std::string(llama_sampler_name(sampler)) == "kbt";
}

}  // namespace detail

// Null if the options are bad, and kbt_last_error() says why. Free it as any llama_sampler.
inline llama_sampler* init(const Vocab& vocab, const char* options,
                           const char* dialect = "llama.cpp") {
  kbt_sampler* made = nullptr;
  if (kbt_sampler_create(options, dialect, vocab.handle(), &made) != KBT_OK) return nullptr;
  detail::State* state = new detail::State;
  state->sampler.reset(made, kbt_sampler_free);
  state->vocab_size = vocab.size();
  state->end = vocab.end();
  return llama_sampler_init(detail::Interface(), state);
}

// The rest take what init returned, not a chain around it.

// The first error since the last reset, and its cause.
inline kbt_status status(const llama_sampler* sampler) {
  return detail::IsKbt(sampler) ? detail::StateOf(sampler).status
                                : static_cast<kbt_status>(KBT_BAD_ARGUMENT);
}
inline const char* message(const llama_sampler* sampler) {
  return detail::IsKbt(sampler) ? detail::StateOf(sampler).message.c_str()
                                : "this is not a kbt sampler";
}

// Draws and accepts the token that llama_sampler_sample would, straight from the context's logits
// and with no array of candidates. `mask` is a grammar's bitmask.
inline llama_token sample_masked(llama_sampler* sampler, llama_context* context, int32_t index,
                                 const uint32_t* mask, size_t mask_words) {
  if (!detail::IsKbt(sampler)) return LLAMA_TOKEN_NULL;
  detail::State& state = detail::StateOf(sampler);
  kbt_row row = state.Row(llama_get_logits_ith(context, index));
  row.mask = mask;
  row.mask_words = mask_words;
  llama_token token = state.end;
  if (state.Start()) state.Check(kbt_sample(state.sampler.get(), &row, nullptr, &token));
  return token;
}

inline llama_token sample(llama_sampler* sampler, llama_context* context, int32_t index) {
  return sample_masked(sampler, context, index, nullptr, 0);
}

}  // namespace kbt_llama

#endif  // KBT_LLAMA_H_
