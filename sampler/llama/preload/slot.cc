// llama.cpp draws first, tests the token against the grammar, and only if that fails masks the row
// and draws again. That is quick, but its cuts then see forbidden tokens, and kbt's second draw
// would have the first one's noise. So this asks for the grammar first, and has the grammar only
// make itself known: kbt then tests the few tokens that could win.

#include "sampler/llama/preload/slot.h"

#include <cmath>
#include <span>
#include <vector>

#include "sampler/llama/preload/host.h"

// These are libllama-common's, and no part of llama.h. A C++ symbol spells out its arguments, so
// if they change, ours are never called.
struct common_sampler;
llama_sampler* common_sampler_get(const common_sampler* sampler);
KBT_HIDES llama_token common_sampler_sample(common_sampler* sampler, llama_context* context,
                                            int index, bool grammar_first);
KBT_HIDES llama_token_data_array* common_sampler_get_candidates(common_sampler* sampler, bool sort);

namespace kbt::preload {
namespace {

constexpr char kGet[] = "_Z18common_sampler_getPK14common_sampler";
constexpr char kSample[] = "_Z21common_sampler_sampleP14common_samplerP13llama_contextib";
constexpr char kGetCandidates[] = "_Z29common_sampler_get_candidatesP14common_samplerb";

using kbt_llama::detail::Result;

class RequestState final : public kbt_llama::detail::State {
 public:
  explicit RequestState(const State& made) : State(made) {}
  State* Copy() const override { return new RequestState(*this); }

  // A request that wants probabilities has them read after every draw, its first included. For any
  // other they are not worked out again.
  void NoteCandidatesRead() { wants_probabilities_ |= draws_ <= 1; }

  void Apply(llama_token_data_array& array) override {
    const bool had_failed = status() != KBT_OK;
    if (Record(Draw(array))) return;
    if (!had_failed) Log("error: this text ends here: " + message());
    Select(end(), array);
  }

 private:
  Result Draw(llama_token_data_array& array) {
    const WholeDraw* const whole = WholeDraw::current;
    llama_sampler* const grammar = whole ? whole->grammar : nullptr;
    if (const Result prepared = Prepare(); !prepared.ok()) return prepared;
    const bool keeps = ++draws_ == 1 || wants_probabilities_ || !whole;
    const int32_t threads = whole ? whole->threads : 1;
    kbt_row row = {};
    Result result = KBT_OK;
    if (float* const deferred = whole ? whole->deferred : nullptr) {
      row = WithMaskOf(deferred, array);
      if (keeps) result = Fill(row, threads);
    } else {
      result = Scatter(array, row);
    }
    if (!result.ok()) return result;
    if (keeps) return Keep(row, grammar, array);
    llama_token token = 0;
    result = Peek(row, grammar, threads, token);
    if (result.ok()) Select(token, array);
    return result;
  }

  // The array is a copy of the deferred row, with -inf for any token that the reasoning budget or
  // llguidance has forbidden.
  kbt_row WithMaskOf(const float* deferred, const llama_token_data_array& array) {
    kbt_row row = {};
    row.logits = deferred;
    row.size = array.size;
    Restrict(row, unsuppressed());
    std::vector<uint32_t> words;
    for (const llama_token_data& candidate : std::span(array.data, array.size)) {
      if (candidate.logit != -INFINITY) [[likely]]
        continue;
      words.resize((array.size + 31) / 32, ~0u);
      words[candidate.id / 32] &= ~(1u << candidate.id % 32);
    }
    if (!words.empty()) Restrict(row, &words);
    return row;
  }

  size_t draws_ = 0;
  bool wants_probabilities_ = false;
};

// Null unless kbt is the whole chain.
RequestState* SlotOf(const common_sampler* sampler) {
  llama_sampler* const chain = common_sampler_get(sampler);
  llama_sampler* const first = chain ? llama_sampler_chain_get(chain, 0) : nullptr;
  return kbt_llama::detail::IsKbt(first)
             ? dynamic_cast<RequestState*>(&kbt_llama::detail::StateOf(first))
             : nullptr;
}

struct Guarded {
  llama_sampler* grammar;
  const llama_vocab* vocab;
};

Guarded& GuardedOf(const llama_sampler* self) { return *static_cast<Guarded*>(self->ctx); }

llama_sampler* Guard(llama_sampler* grammar, const llama_vocab* vocab) {
  static kbt_llama::detail::Table table = [] {
    kbt_llama::detail::Table made = {};
    made.known.name = [](const llama_sampler*) { return "grammar"; };
    made.known.accept = [](llama_sampler* self, llama_token token) {
      const auto [grammar, vocab] = GuardedOf(self);
      // An error ends a text at once, and the grammar would abort the process on an early end.
      if (!llama_vocab_is_eog(vocab, token)) return llama_sampler_accept(grammar, token);
      kbt_llama::detail::AcceptIfAllowed(grammar, token);
    };
    made.known.apply = [](llama_sampler* self, llama_token_data_array* array) {
      if (!WholeDraw::current) return llama_sampler_apply(GuardedOf(self).grammar, array);
      WholeDraw::current->grammar = GuardedOf(self).grammar;
    };
    made.known.reset = [](llama_sampler* self) { llama_sampler_reset(GuardedOf(self).grammar); };
    made.known.clone = [](const llama_sampler* self) {
      return Guard(llama_sampler_clone(GuardedOf(self).grammar), GuardedOf(self).vocab);
    };
    made.known.free = [](llama_sampler* self) {
      llama_sampler_free(GuardedOf(self).grammar);
      delete &GuardedOf(self);
    };
    return made;
  }();
  return grammar ? llama_sampler_init(&table.known, new Guarded{grammar, vocab}) : nullptr;
}

}  // namespace

llama_sampler* MakeSlot(const kbt_llama::Vocab& vocab, const char* request, const char* overrides) {
  llama_sampler* const plain = kbt_llama::init(vocab, request, "llama.cpp", overrides);
  if (!plain) return nullptr;
  llama_sampler* const slot =
      kbt_llama::detail::Wrap(new RequestState(kbt_llama::detail::StateOf(plain)));
  llama_sampler_free(plain);
  return slot;
}

bool SeesWholeDraws() {
  return dlsym(RTLD_NEXT, kGet) && dlsym(RTLD_NEXT, kSample) && dlsym(RTLD_NEXT, kGetCandidates);
}

}  // namespace kbt::preload

llama_token common_sampler_sample(common_sampler* sampler, llama_context* context, int index,
                                  bool grammar_first) {
  using namespace kbt::preload;
  static const bool sees = SeesWholeDraws();
  const auto real = KBT_REAL_NAMED(common_sampler_sample, kSample);
  if (!sees || !SlotOf(sampler)) return real(sampler, context, index, grammar_first);
  WholeDraw whole;
  return real(sampler, context, index, true);
}

llama_token_data_array* common_sampler_get_candidates(common_sampler* sampler, bool sort) {
  using namespace kbt::preload;
  static const bool sees = SeesWholeDraws();
  if (RequestState* const slot = sees ? SlotOf(sampler) : nullptr) slot->NoteCandidatesRead();
  return KBT_REAL_NAMED(common_sampler_get_candidates, kGetCandidates)(sampler, sort);
}

KBT_HIDES llama_sampler* llama_sampler_init_grammar(const llama_vocab* vocab, const char* rules,
                                                    const char* root) {
  return kbt::preload::Guard(KBT_REAL(llama_sampler_init_grammar)(vocab, rules, root), vocab);
}

KBT_HIDES llama_sampler* llama_sampler_init_grammar_lazy_patterns(
    const llama_vocab* vocab, const char* rules, const char* root, const char** patterns,
    size_t pattern_count, const llama_token* tokens, size_t token_count) {
  return kbt::preload::Guard(KBT_REAL(llama_sampler_init_grammar_lazy_patterns)(
                                 vocab, rules, root, patterns, pattern_count, tokens, token_count),
                             vocab);
}
