// A part of kbt_llama.h: what stands behind the llama_sampler.

#ifndef KBT_LLAMA_STATE_H_
#define KBT_LLAMA_STATE_H_

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "llama.h"

// These need llama.h.
#include "grammar.h"
#include "vocab.h"

namespace kbt_llama {
namespace detail {

// A status, and the cause of a failure.
struct Result {
  Result(kbt_status of_a_call) : code(of_a_call), why(kbt_last_error()) {}
  explicit Result(const char* refusal) : code(KBT_BAD_ARGUMENT), why(refusal) {}
  bool ok() const { return code == KBT_OK; }

  kbt_status code;
  const char* why;
};

// A Head fills this in, so that a program without one needs none of its code.
struct SkippedRows {
  int32_t (*is_one)(const float* row, size_t size);
  kbt_status (*draw)(kbt_draw_slot& slot, int32_t threads);
};
inline std::atomic<const SkippedRows*>& skipped_rows() {
  static std::atomic<const SkippedRows*> calls(nullptr);
  return calls;
}

inline bool IsSkipped(const kbt_row& row) {
  const SkippedRows* const calls = skipped_rows();
  return calls && !row.ids && calls->is_one(static_cast<const float*>(row.logits), row.size);
}

class State {
 public:
  State(const Vocab& vocab, kbt_sampler* owned)
      : sampler_(owned, kbt_sampler_free),
        vocab_(vocab.get()),
        vocab_size_(vocab.size()),
        end_(vocab.end()),
        unsuppressed_(vocab.unsuppressed()) {}

  // A copy shares the sampler until it adopts its own.
  State* Copy() const {
    State* const copy = new State(*this);
    if (grammar_) copy->grammar_ = std::make_shared<Grammar>(*grammar_);
    return copy;
  }
  void Adopt(kbt_sampler* owned) { sampler_.reset(owned, kbt_sampler_free); }

  kbt_sampler* sampler() const { return sampler_.get(); }
  kbt_status status() const { return status_; }
  const std::string& message() const { return message_; }

  size_t overruled() const { return overruled_; }

  bool has_overrides = false;
  bool lacks_grammar = false;  // It was saved with one.

  const char* WithNoteOfGrammar(const char* saved) {
    if (!grammar_ && !lacks_grammar) return saved;
    scratch_.saved = "{\"has_grammar\":true," + std::string(saved + 1);
    return scratch_.saved.c_str();
  }

  void SetGrammar(llama_sampler* owned) {
    lacks_grammar = false;
    const GrammarCalls calls = {llama_sampler_apply, llama_sampler_accept, llama_sampler_reset,
                                llama_sampler_clone, llama_sampler_free,   llama_token_to_piece};
    grammar_ = owned ? std::make_shared<Grammar>(calls, vocab_, owned) : nullptr;
    read_.clear();
  }

  // Ends the prompt, if that has not been done.
  void Start() {
    if (started_ || status_ != KBT_OK) return;
    started_ = Record(kbt_set_prompt(sampler(), prompt_.data(), prompt_.size()));
  }

  // Keeps the first error since a reset. Returns whether this result is a success.
  bool Record(const Result& result) {
    if (!result.ok() && status_ == KBT_OK) {
      status_ = result.code;
      message_ = result.why;
    }
    return result.ok();
  }
  void KeepTheHistory() { started_ = true; }

  void Accept(llama_token token) {
    if (!started_) return prompt_.push_back(token);
    if (token == LLAMA_TOKEN_NULL) return;
    if (drawn_ != LLAMA_TOKEN_NULL && drawn_ != token) Record(Overrule());
    drawn_ = LLAMA_TOKEN_NULL;
    Record(kbt_push(sampler(), token));
  }

  void Reset() {
    started_ = false;
    drawn_ = LLAMA_TOKEN_NULL;
    prompt_.clear();
    status_ = KBT_OK;
    message_.clear();
    Record(kbt_reset_with_prompt(sampler(), nullptr, 0));
  }

  // Only peeks, since a host may apply twice for one token, and then accepts the one it takes.
  void Apply(llama_token_data_array& array) {
    const bool has_drawn = Record(DrawFrom(array));
    if (!has_drawn) GiveUp(array);
    drawn_ = has_drawn ? array.data[array.selected].id : LLAMA_TOKEN_NULL;
  }

  llama_token Sample(llama_context* context, int32_t index, const uint32_t* mask, size_t mask_words,
                     kbt_logprobs* logprobs) {
    llama_token token = drawn_ = LLAMA_TOKEN_NULL;
    Result result = Prepare();
    if (result.ok()) result = DrawFrom(context, index, mask, mask_words, logprobs, token);
    if (result.ok()) result = kbt_push(sampler(), token);
    return Record(result) ? token : LLAMA_TOKEN_NULL;
  }

 private:
  State(const State&) = default;

  Result Overrule() {
    ++overruled_;
    if (!has_overrides) return KBT_OK;
    return Result("the overrides cannot apply: the host took another token than kbt's");
  }

  // Brings the grammar up to date. An earlier error stands until a reset.
  Result Prepare() {
    Start();
    if (lacks_grammar) return Result("this sampler was saved with a grammar; call set_grammar");
    if (status_ != KBT_OK || !grammar_) return status_;
    const llama_token* output = nullptr;
    size_t count = 0;
    const Result result = kbt_get_output(sampler(), &output, &count);
    if (!result.ok()) return result;
    if (count < read_.size() || !std::equal(read_.begin(), read_.end(), output)) {
      grammar_->Reset();  // A grammar cannot step back, so it reads again.
      read_.clear();
    }
    for (const llama_token* next = output + read_.size(); next != output + count; ++next) {
      uint8_t allowed = 0;
      if (static_cast<size_t>(*next) < vocab_size_) grammar_->Ask(next, 1, &allowed);
      if (!allowed || !grammar_->Accept(*next))
        return Result("the output has a token that the grammar does not allow");
      read_.push_back(*next);
    }
    return result;
  }

  // Makes a full row of the candidates, which in a chain's first place are one already.
  Result Scatter(const llama_token_data_array& array, kbt_row& row) {
    scratch_.logits.resize(vocab_size_);
    float* const full = scratch_.logits.data();
    const llama_token_data* const data = array.data;
    const size_t in_both = std::min(array.size, vocab_size_);
    size_t i = 0;
    for (constexpr size_t kRun = 8; i + kRun <= in_both; i += kRun) {  // One branch a run.
      size_t misplaced = 0;
#pragma GCC unroll 8
      for (size_t j = 0; j < kRun; ++j) {
        full[i + j] = data[i + j].logit;
        misplaced |= static_cast<uint32_t>(data[i + j].id) ^ (i + j);
      }
      if (misplaced != 0) break;
    }
    std::fill(full + i, full + vocab_size_, -INFINITY);
    for (; i < array.size; ++i) {
      if (static_cast<size_t>(data[i].id) >= vocab_size_ || full[data[i].id] != -INFINITY)
        return Result("a candidate is outside the vocabulary, or is listed twice");
      full[data[i].id] = data[i].logit;
    }
    row.logits = full;
    row.size = vocab_size_;
    Restrict(row, unsuppressed_.get());
    return KBT_OK;
  }

  kbt_draw_slot SlotFor(const kbt_row& row) const {
    kbt_draw_slot slot = {};
    slot.sampler = sampler();
    slot.row = row;
    slot.peeks = 1;
    if (!grammar_) return slot;
    slot.lazy_mask.context = grammar_.get();
    slot.lazy_mask.allows = [](void* grammar, const int32_t* ids, size_t count, uint8_t* allowed) {
      static_cast<Grammar*>(grammar)->Ask(ids, count, allowed);
    };
    return slot;
  }

  // Leaves in the array the tokens that the stages keep, with their probabilities, and selects one.
  Result Keep(const kbt_row& row, llama_token_data_array& array) {
    scratch_.ids.resize(vocab_size_);
    scratch_.probabilities.resize(vocab_size_);
    kbt_draw_slot slot = SlotFor(row);
    const llama_token* const id = slot.kept_ids = scratch_.ids.data();
    const double* const p = slot.kept_probabilities = scratch_.probabilities.data();
    const Result result = kbt_draw(&slot, 1, nullptr, nullptr);
    if (!result.ok()) return result;
    const auto* const logits = static_cast<const float*>(row.logits);
    array.size = slot.kept_count;
    for (size_t i = 0; i < array.size; ++i)
      array.data[i] = {id[i], logits[id[i]], static_cast<float>(p[i])};
    array.selected = std::lower_bound(id, id + array.size, slot.token) - id;
    array.sorted = false;
    return KBT_OK;
  }

  void Select(llama_token token, llama_token_data_array& array) {
    if (array.size == 0) array.data = &spare_;
    array.data[0] = {token, 0, 1};
    array.size = 1;
    array.selected = 0;
  }

  // Selects end-of-generation, unless an earlier sampler has forbidden it. That may be a grammar,
  // which would abort on it, so then it selects the best token that was not forbidden.
  void GiveUp(llama_token_data_array& array) {
    llama_token_data best = {end_, -INFINITY, 0};
    bool may_end = true;
    for (size_t i = 0; i < array.size; ++i) {
      const llama_token_data& candidate = array.data[i];
      if (candidate.id == end_) may_end = candidate.logit != -INFINITY;
      if (!(candidate.logit <= best.logit) && candidate.logit != -INFINITY) best = candidate;
    }
    Select(may_end ? end_ : best.id, array);
  }

  void Restrict(kbt_row& row, const std::vector<uint32_t>* words) {
    if (!words) return;
    std::vector<uint32_t> both(*words);
    if (row.mask) both.resize(std::min(both.size(), row.mask_words));
    for (size_t i = 0; row.mask && i < both.size(); ++i) both[i] &= row.mask[i];
    scratch_.mask.swap(both);
    row.mask = scratch_.mask.data();
    row.mask_words = scratch_.mask.size();
  }

  Result DrawFrom(llama_token_data_array& array) {
    kbt_row row = {};
    Result result = Prepare();
    if (result.ok()) result = Scatter(array, row);
    if (!result.ok()) return result;
    // Whatever an earlier sampler did to a deferred row is lost, so a chain cannot draw from one.
    if (IsSkipped(row)) {
      return Result(
          "decode_and_sample skipped these logits, so call kbt_llama::logits before a chain");
    }
    return Keep(row, array);
  }

  Result DrawFrom(llama_context* context, int32_t index, const uint32_t* mask, size_t mask_words,
                  kbt_logprobs* logprobs, llama_token& token) {
    token = llama_get_sampled_token_ith(context, index);
    if (token != LLAMA_TOKEN_NULL) {
      if (!mask && !logprobs && !grammar_) return Overrule();
      return Result(
          "the context's backend sampler has chosen the token, so no mask, grammar or logprobs can "
          "apply");
    }
    kbt_row row = RowOf(context, index);
    row.mask = mask;
    row.mask_words = mask_words;
    Restrict(row, unsuppressed_.get());
    kbt_draw_slot slot = SlotFor(row);
    slot.logprobs = logprobs;
    const Result result = IsSkipped(row)
                              ? skipped_rows().load()->draw(slot, llama_n_threads(context))
                              : kbt_draw(&slot, 1, nullptr, nullptr);
    token = slot.token;
    return result;
  }

  // A backend sampler, such as top-k, may have left only a short list.
  kbt_row RowOf(llama_context* context, int32_t index) const {
    kbt_row row = {};
    row.logits = llama_get_sampled_logits_ith(context, index);
    if (row.logits) {
      row.size = llama_get_sampled_logits_count_ith(context, index);
      row.ids = llama_get_sampled_candidates_ith(context, index);
    } else {
      row.logits = llama_get_logits_ith(context, index);
      row.size = vocab_size_;
    }
    return row;
  }

  std::shared_ptr<kbt_sampler> sampler_;
  const llama_vocab* vocab_;
  size_t vocab_size_;
  llama_token end_;
  SharedMask unsuppressed_;
  std::shared_ptr<Grammar> grammar_;
  std::vector<llama_token> read_;  // The output, as far as the grammar has read it.
  bool started_ = false;
  llama_token drawn_ = LLAMA_TOKEN_NULL;  // By Apply, until a token is accepted.
  size_t overruled_ = 0;
  std::vector<llama_token> prompt_;
  kbt_status status_ = KBT_OK;
  std::string message_;
  llama_token_data spare_ = {};  // For an error on an empty array.

  // Not thread_local, since a host may draw after those are destroyed.
  struct Scratch {
    Scratch() = default;
    Scratch(const Scratch&) {}  // A copy needs none of it.
    std::vector<float> logits;
    std::vector<llama_token> ids;
    std::vector<double> probabilities;
    std::vector<uint32_t> mask;
    std::string saved;
  } scratch_;
};

inline State& StateOf(const llama_sampler* sampler) { return *static_cast<State*>(sampler->ctx); }

// Members that a later llama.h adds must be null, even in a program built against an earlier one.
struct Table {
  llama_sampler_i known;
  void* later[32];
};

inline llama_sampler* Wrap(State* owned) {
  static Table table = [] {
    Table made = {};
    made.known.name = [](const llama_sampler*) { return "kbt"; };
    made.known.accept = [](llama_sampler* self, llama_token token) { StateOf(self).Accept(token); };
    made.known.apply = [](llama_sampler* self, llama_token_data_array* array) {
      StateOf(self).Apply(*array);
    };
    made.known.reset = [](llama_sampler* self) { StateOf(self).Reset(); };
    made.known.clone = [](const llama_sampler* self) {
      State* const state = StateOf(self).Copy();
      kbt_sampler* copy = nullptr;
      state->Record(kbt_sampler_clone(state->sampler(), &copy));
      state->Adopt(copy);
      return Wrap(state);
    };
    made.known.free = [](llama_sampler* self) { delete &StateOf(self); };
    return made;
  }();
  return llama_sampler_init(&table.known, owned);
}

// By name, since each shared library of a host may have a table of its own.
inline bool IsKbt(const llama_sampler* sampler) {
  return sampler && std::strcmp(llama_sampler_name(sampler), "kbt") == 0;
}

}  // namespace detail
}  // namespace kbt_llama

#endif  // KBT_LLAMA_STATE_H_
