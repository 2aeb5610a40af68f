#include "sampler/llama/preload/common.h"

#include <cmath>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "sampler/llama/preload/own_options.h"
#include "sampler/llama/preload/summary.h"
#include "sampler/llama/preload/whole_draw.h"

// A mangled C++ name includes its argument types, so if a release changes them, our function is
// simply never called. Arguments that kbt only passes on are opaque pointers here, since the
// program may use another standard library.
#define KBT_INIT "_Z19common_sampler_initPK11llama_modelR22common_params_sampling"
#define KBT_FREE "_Z19common_sampler_freeP14common_sampler"
#define KBT_GET "_Z18common_sampler_getPK14common_sampler"
#define KBT_SAMPLE "_Z21common_sampler_sampleP14common_samplerP13llama_contextib"
#define KBT_CANDIDATES "_Z29common_sampler_get_candidatesP14common_samplerb"
#define KBT_DRAFT "_Z24common_speculative_draftP18common_speculative"
#define KBT_BEGIN "_Z24common_speculative_beginP18common_speculativeiRKSt6vectorIiSaIiEE"
#define KBT_PARAMETERS "_Z35common_speculative_get_draft_paramsP18common_speculativei"
#define KBT_REREAD "_Z26common_speculative_processP18common_speculativeRK12common_batch"
#define KBT_REREAD_IN_B9222 "_Z26common_speculative_processP18common_speculativeRK11llama_batch"
#define KBT_ACCEPT "_Z25common_speculative_acceptP18common_speculativeit"
#define KBT_STATISTICS "_Z30common_speculative_print_statsPK18common_speculative"
#define KBT_VERIFY \
  "_Z34common_sampler_sample_and_accept_nP14common_samplerP13llama_contextRKSt6vectorIiSaIiEES7_b"
#define KBT_VERIFY_BY_RATIO                                                    \
  "_Z44common_sampler_sample_and_accept_n_rejectionP14common_samplerP13llama_" \
  "contextRKSt6vectorIiSaIiEES7_RKS3_IS3_I16llama_token_dataSaIS8_EESaISA_EEb"
#define KBT_PROBABILITIES "_Z23get_token_probabilitiesP13llama_contextim"

namespace kbt::preload {

using Tokens = std::vector<llama_token>;
llama_sampler* ChainOf(const void* sampler);
void Free(void* sampler);
KBT_INTERPOSES void* Init(const llama_model*, void* parameters) asm(KBT_INIT);
KBT_INTERPOSES Tokens Verify(void* sampler, llama_context*, const void* rows, const void* draft,
                             bool) asm(KBT_VERIFY);
KBT_INTERPOSES llama_token Sample(void* sampler, llama_context*, int index, bool) asm(KBT_SAMPLE);
KBT_INTERPOSES llama_token_data_array* CandidatesOf(void* sampler, bool sort) asm(KBT_CANDIDATES);
KBT_INTERPOSES void Draft(void* drafters) asm(KBT_DRAFT);
drafts::Parameters& ParametersOf(void* drafters, int32_t sequence);
KBT_INTERPOSES void Begin(void* drafters, int32_t sequence, const void* prompt) asm(KBT_BEGIN);
KBT_INTERPOSES bool Reread(void* drafters, const void* batch) asm(KBT_REREAD);
KBT_INTERPOSES bool RereadInB9222(void* drafters, const void* batch) asm(KBT_REREAD_IN_B9222);
KBT_INTERPOSES void Accept(void* drafters, int32_t sequence, uint16_t count) asm(KBT_ACCEPT);
KBT_INTERPOSES void PrintStatistics(const void* drafters) asm(KBT_STATISTICS);
KBT_INTERPOSES Tokens VerifyByRatio(void* sampler, llama_context*, const void* rows,
                                    const void* draft, const void* odds,
                                    bool) asm(KBT_VERIFY_BY_RATIO);
KBT_INTERPOSES std::vector<llama_token_data> Probabilities(llama_context*, int index,
                                                           size_t top) asm(KBT_PROBABILITIES);

namespace {

// The server asks for a row's probabilities straight after its draw.
thread_local struct {
  llama_context* context;
  int index;
  llama_token token;
} latest_draw = {};

// Set while Init runs. An exception through the real one would leak its grammar.
thread_local std::optional<std::string>* refusal = nullptr;

[[noreturn]] void Refuse(std::string_view why) {
  summary::Refused();
  ThrowIfCaught(absl::StrCat("kbt: ", why));
  Stop(why);
}

bool CanTakeWholeDraws() {
  static const bool can =
      dlsym(RTLD_NEXT, KBT_GET) && dlsym(RTLD_NEXT, KBT_SAMPLE) && dlsym(RTLD_NEXT, KBT_CANDIDATES);
  return can;
}

bool CanShareNoise() {
  static const bool can = CanTakeWholeDraws() && dlsym(RTLD_NEXT, KBT_DRAFT) &&
                          dlsym(RTLD_NEXT, KBT_BEGIN) && dlsym(RTLD_NEXT, KBT_PARAMETERS) &&
                          dlsym(RTLD_NEXT, KBT_ACCEPT);
  return can;
}

bool TimeReread(decltype(&Reread) real, void* drafters, const void* batch) {
  bool is_done = false;
  drafts::Reread([&] { is_done = real(drafters, batch); });
  return is_done;
}

llama_sampler* ChainWithKbt(const void* sampler) {
  llama_sampler* const chain =
      CanTakeWholeDraws() ? KBT_REAL_NAMED(ChainOf, KBT_GET)(sampler) : nullptr;
  return SlotSampler::AtEndOf(chain) ? chain : nullptr;
}

}  // namespace

void ReportMissingNames() {
  if (!CanTakeWholeDraws()) {
    Log("this program lacks the common_sampler calls that kbt knows, so it may copy each row "
        "first. That is slower, and changes no token");
  } else if (!dlsym(RTLD_NEXT, KBT_DRAFT)) {
    Log("this program lacks the common_speculative_draft that kbt knows, so its drafts are "
        "its own, and --kbt-options govern them too. That changes no token");
  }
  if (dlsym(RTLD_NEXT, KBT_DRAFT) && !CanShareNoise()) {
    Log("this program lacks calls that kbt needs for drafts, so they are greedy, with llama.cpp's "
        "lengths. That changes no token");
  }
}

void RefuseChain(llama_sampler* chain, std::string_view why) {
  if (!refusal) {
    llama_sampler_free(chain);
    Refuse(why);
  }
  *refusal = why;
}

void* Init(const llama_model* model, void* parameters) {
  std::optional<std::string> why;
  if (KBT_REAL_NAMED(Free, KBT_FREE)) refusal = &why;
  const absl::Cleanup leave = [] { refusal = nullptr; };
  void* const sampler = KBT_REAL_NAMED(Init, KBT_INIT)(model, parameters);
  if (!why) return sampler;
  KBT_REAL_NAMED(Free, KBT_FREE)(sampler);
  Refuse(*why);
}

bool IsReasoningBudget(const llama_sampler* sampler) {
  return llama_sampler_name(sampler) == std::string_view("reasoning-budget");
}

llama_token Sample(void* sampler, llama_context* context, int index, bool grammar_first) {
  const auto real = KBT_REAL_NAMED(Sample, KBT_SAMPLE);
  llama_sampler* const chain = ChainWithKbt(sampler);
  if (!chain) return real(sampler, context, index, grammar_first);
  const WholeDraw whole(chain, context, index);
  latest_draw = {context, index, real(sampler, context, index, /*grammar_first=*/true)};
  return latest_draw.token;
}

// For `n_probs`. The server reads only the first `top` entries, and that of the drawn token.
std::vector<llama_token_data> Probabilities(llama_context* context, int index, size_t top) {
  thread_local Sampler greedy = *Sampler::Create({.temperature = 0});
  const auto [drawn_in, drawn_at, token] = std::exchange(latest_draw, {});
  const float* const row = llama_get_logits_ith(context, index);
  Logprobs logprobs;
  if (drawn_in != context || drawn_at != index || !row ||
      llama_get_sampled_logits_ith(context, index) ||
      !greedy
           .Peek(std::span(row, ColumnsOf(context)), {}, {Scale::kRaw, top, {&token, 1}}, logprobs)
           .ok() ||
      logprobs.top.size() < top) {
    return KBT_REAL_NAMED(Probabilities, KBT_PROBABILITIES)(context, index, top);
  }
  logprobs.top.push_back(logprobs.named[0]);
  std::vector<llama_token_data> listed;
  listed.reserve(logprobs.top.size());
  for (const auto [id, logprob] : logprobs.top)
    listed.push_back({id, row[id], static_cast<float>(std::exp(logprob))});
  return listed;
}

llama_token_data_array* CandidatesOf(void* sampler, bool sort) {
  SlotSampler* const slot = SlotSampler::AtEndOf(ChainWithKbt(sampler));
  llama_token_data_array* const ours = slot ? slot->Candidates() : nullptr;
  return ours ? ours : KBT_REAL_NAMED(CandidatesOf, KBT_CANDIDATES)(sampler, sort);
}

void Draft(void* drafters) {
  const struct Drafting {
    Drafting() { is_drafting = true; }
    ~Drafting() { is_drafting = false; }
  } drafting;
  drafts::Draft(
      drafters,
      [&](int32_t sequence) -> auto& {
        return KBT_REAL_NAMED(ParametersOf, KBT_PARAMETERS)(drafters, sequence);
      },
      [&] { KBT_REAL_NAMED(Draft, KBT_DRAFT)(drafters); });
}

void Begin(void* drafters, int32_t sequence, const void* prompt) {
  KBT_REAL_NAMED(Begin, KBT_BEGIN)(drafters, sequence, prompt);
  if (drafters && CanShareNoise()) drafts::Begin(drafters, sequence);
}

bool Reread(void* drafters, const void* batch) {
  return TimeReread(KBT_REAL_NAMED(Reread, KBT_REREAD), drafters, batch);
}

bool RereadInB9222(void* drafters, const void* batch) {
  return TimeReread(KBT_REAL_NAMED(Reread, KBT_REREAD_IN_B9222), drafters, batch);
}

void Accept(void* drafters, int32_t sequence, uint16_t count) {
  KBT_REAL_NAMED(Accept, KBT_ACCEPT)(drafters, sequence, count);
  drafts::Verified(sequence, count);
}

// The server calls this as each request ends.
void PrintStatistics(const void* drafters) {
  KBT_REAL_NAMED(PrintStatistics, KBT_STATISTICS)(drafters);
  drafts::Report();
}

Tokens Verify(void* sampler, llama_context* context, const void* rows, const void* draft,
              bool grammar_first) {
  SlotSampler* const slot = SlotSampler::AtEndOf(ChainWithKbt(sampler));
  const auto verify = [&] {
    return KBT_REAL_NAMED(Verify, KBT_VERIFY)(sampler, context, rows, draft, grammar_first);
  };
  return slot ? slot->Verify(verify) : verify();
}

// kbt turns the ratio test off where it can, since that test chooses tokens itself, and would break
// a seed or a watermark. A draft that was sampled with other noise needs the test to be accepted.
Tokens VerifyByRatio(void* sampler, llama_context* context, const void* rows, const void* draft,
                     const void* odds, bool grammar_first) {
  const SlotSampler* const slot = SlotSampler::AtEndOf(ChainWithKbt(sampler));
  const bool is_apart = slot && CanShareNoise() && !slot->HasProposed();
  if (is_apart) {
    LogOnce(HasOwnOptions()
                ? "this drafter samples by itself; under --kbt-options, greedy drafts are faster"
                : "this drafter samples by itself, so llama.cpp's ratio test checks its drafts");
  }
  if (KBT_REAL_NAMED(Verify, KBT_VERIFY) && (!is_apart || HasOwnOptions()))
    return Verify(sampler, context, rows, draft, grammar_first);
  return KBT_REAL_NAMED(VerifyByRatio, KBT_VERIFY_BY_RATIO)(sampler, context, rows, draft, odds,
                                                            grammar_first);
}

}  // namespace kbt::preload
