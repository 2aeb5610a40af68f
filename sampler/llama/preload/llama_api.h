// The part of llama.h that this library uses, so that it builds with no llama.cpp. A test compiles
// it after each release's own header, and Misfit, in links.h, tries the structs on the running one.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_LLAMA_API_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_LLAMA_API_H_

#include <cstddef>
#include <cstdint>

extern "C" {

#ifndef LLAMA_H
using llama_token = int32_t;
struct llama_context;
struct llama_model;
struct llama_vocab;
struct llama_sampler;

struct llama_token_data {
  llama_token id;
  float logit;
  float p;
};

struct llama_token_data_array {
  llama_token_data* data;
  size_t size;
  int64_t selected;
  bool sorted;
};

struct llama_logit_bias {
  llama_token token;
  float bias;
};

struct llama_sampler_i {
  const char* (*name)(const llama_sampler*);
  void (*accept)(llama_sampler*, llama_token);
  void (*apply)(llama_sampler*, llama_token_data_array*);
  void (*reset)(llama_sampler*);
  llama_sampler* (*clone)(const llama_sampler*);
  void (*free)(llama_sampler*);
  void* later[32];  // Releases add members, which must be null.
};

struct llama_sampler {
  llama_sampler_i* iface;
  void* ctx;
};

int llama_vocab_type(const llama_vocab*);  // An enum, which is 0 if there is no tokenizer.
#endif

const llama_model* llama_get_model(const llama_context*);
const llama_vocab* llama_model_get_vocab(const llama_model*);
void llama_model_free(llama_model*);
int32_t llama_n_threads(llama_context*);

int32_t llama_vocab_n_tokens(const llama_vocab*);
llama_token llama_vocab_eos(const llama_vocab*);
bool llama_vocab_is_eog(const llama_vocab*, llama_token);
int32_t llama_token_to_piece(const llama_vocab*, llama_token, char*, int32_t, int32_t, bool);
int32_t llama_tokenize(const llama_vocab*, const char*, int32_t, llama_token*, int32_t, bool, bool);

float* llama_get_logits(llama_context*);
float* llama_get_logits_ith(llama_context*, int32_t);
llama_token llama_get_sampled_token_ith(llama_context*, int32_t);
float* llama_get_sampled_probs_ith(llama_context*, int32_t);
float* llama_get_sampled_logits_ith(llama_context*, int32_t);
llama_token* llama_get_sampled_candidates_ith(llama_context*, int32_t);
uint32_t llama_get_sampled_logits_count_ith(llama_context*, int32_t);
bool llama_set_sampler(llama_context*, int32_t, llama_sampler*);

llama_sampler* llama_sampler_init(llama_sampler_i*, void*);
const char* llama_sampler_name(const llama_sampler*);
void llama_sampler_accept(llama_sampler*, llama_token);
void llama_sampler_apply(llama_sampler*, llama_token_data_array*);
void llama_sampler_reset(llama_sampler*);
llama_sampler* llama_sampler_clone(const llama_sampler*);
void llama_sampler_free(llama_sampler*);
llama_token llama_sampler_sample(llama_sampler*, llama_context*, int32_t);

void llama_sampler_chain_add(llama_sampler*, llama_sampler*);
llama_sampler* llama_sampler_chain_get(llama_sampler*, int32_t);
llama_sampler* llama_sampler_chain_remove(llama_sampler*, int32_t);

llama_sampler* llama_sampler_init_logit_bias(int32_t, int32_t, const llama_logit_bias*);
llama_sampler* llama_sampler_init_top_k(int32_t);
llama_sampler* llama_sampler_init_top_p(float, size_t);
llama_sampler* llama_sampler_init_min_p(float, size_t);
llama_sampler* llama_sampler_init_typical(float, size_t);
llama_sampler* llama_sampler_init_xtc(float, float, size_t, uint32_t);
llama_sampler* llama_sampler_init_top_n_sigma(float);
llama_sampler* llama_sampler_init_temp(float);
llama_sampler* llama_sampler_init_temp_ext(float, float, float);
llama_sampler* llama_sampler_init_greedy();
llama_sampler* llama_sampler_init_dist(uint32_t);
llama_sampler* llama_sampler_init_adaptive_p(float, float, uint32_t);
llama_sampler* llama_sampler_init_mirostat(int32_t, uint32_t, float, float, int32_t);
llama_sampler* llama_sampler_init_mirostat_v2(uint32_t, float, float);
llama_sampler* llama_sampler_init_grammar(const llama_vocab*, const char*, const char*);
llama_sampler* llama_sampler_init_grammar_lazy_patterns(const llama_vocab*, const char*,
                                                        const char*, const char**, size_t,
                                                        const llama_token*, size_t);
}

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_LLAMA_API_H_
