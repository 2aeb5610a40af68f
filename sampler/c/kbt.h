/* kbt's C API: turns a row of logits into the next token. Valid C99 and C++.
 *
 * Conventions:
 * - A function that can fail returns a kbt_status. On failure it changes no handle, and
 *   kbt_last_error() names the cause. Nothing throws, aborts or prints, except that a library
 *   built without C++ exceptions ends the process when memory runs out, as `new` does there.
 * - Pointers are borrowed for the call alone. One may be null only where that is said, or where
 *   its count is 0.
 * - A handle is used by one thread at a time. A kbt_vocab may be shared.
 * - Zero a struct before filling it in. Structs never change; later releases add functions.
 *
 * sampler/sampler.h and docs/options.md give the meaning of each call and option. The library
 * kbt::c_core has every call down to the line that says "Modules".
 */

#ifndef KBT_H_
#define KBT_H_

#include <stddef.h>
#include <stdint.h>

/* A static kbt exports nothing from the shared library that it is linked into. */
#if !defined(KBT_BUILDS_SHARED)
#define KBT_API
#elif defined(_WIN32)
#define KBT_API __declspec(dllexport)
#else
#define KBT_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(performance-enum-size): C99 cannot choose it. */
typedef int32_t kbt_status;
enum {
  KBT_OK = 0,
  KBT_BAD_ARGUMENT = 1,
  KBT_BAD_LOGIT = 2,     /* NaN or +inf in a live token. */
  KBT_NO_CANDIDATE = 3,  /* Every token is -inf, masked out or banned. */
  KBT_OUT_OF_MEMORY = 4, /* A batch or a verification may have recorded some of its tokens. */
  KBT_INTERNAL = 5       /* A fault in kbt, in a callback, or in the system under it. */
};

enum { KBT_F32 = 0, KBT_F16 = 1, KBT_BF16 = 2 };
enum { KBT_SCALE_RAW = 0, KBT_SCALE_TEMPERED = 1, KBT_SCALE_FINAL = 2 };
enum { KBT_CONSISTENT = 0, KBT_INCONSISTENT = 1, KBT_CANNOT_TELL = 2 };
/* NOLINTEND(performance-enum-size) */

/* Of this thread's latest failure. Valid until its next. */
KBT_API const char* kbt_last_error(void);
KBT_API const char* kbt_version(void);
KBT_API const char* kbt_simd_target(void);

/* One sequence being generated. */
typedef struct kbt_sampler kbt_sampler;

/* A sampler with the default options, which draws from softmax(logits) with a seed of its own. */
KBT_API kbt_status kbt_sampler_new(kbt_sampler** sampler);
KBT_API void kbt_sampler_free(kbt_sampler* sampler); /* Null is fine. */

/* Each of these sets one option of docs/options.md, at any step. The options must be valid after
 * every call, so set what an option needs first, such as "eos_token_ids" before "min_new_tokens".
 * The history stays, and a branch stays independent unless you set "sequence". They are the host's
 * own calls: give a client's request to kbt_sampler_from_request. */

/* For a number, such as "top_k", or a switch, which is 0 or 1. */
KBT_API kbt_status kbt_set_number(kbt_sampler* sampler, const char* name, double value);
KBT_API kbt_status kbt_set_seed(kbt_sampler* sampler, uint64_t seed);

/* Replaces a list with `count` entries, which lie end to end in `ids`. `lengths` gives the size of
 * each sequence in "banned_sequences" and the like; null, as for a plain list of bans, means one
 * token each. An empty "allowed_token_ids" allows nothing. `biases` has one for each
 * entry of "logit_bias" or "sequence_bias", and is otherwise null. */
KBT_API kbt_status kbt_set_list(kbt_sampler* sampler, const char* name, const int32_t* ids,
                                const size_t* lengths, const double* biases, size_t count);

/* Names the stages in turn, as in "top_k, top_p, temperature". An empty text is the default. */
KBT_API kbt_status kbt_set_order(kbt_sampler* sampler, const char* stages);

/* Sets the host's key, in UTF-8, or with null clears it. No other call changes it. */
KBT_API kbt_status kbt_set_watermark_key(kbt_sampler* sampler, const char* key);

/* A branch draws independently of its parent and of its other branches, at any depth: take one for
 * each sample of a prompt, or to retry a draw. A clone replays the same draws. */
KBT_API kbt_status kbt_sampler_branch(const kbt_sampler* sampler, uint64_t index,
                                      kbt_sampler** branch);
KBT_API kbt_status kbt_sampler_clone(const kbt_sampler* sampler, kbt_sampler** clone);

typedef struct kbt_row {
  const void* logits;
  size_t size;
  int32_t dtype;        /* KBT_F32, KBT_F16 or KBT_BF16. */
  const int32_t* ids;   /* Null, or for a short list the token of each logit. */
  const uint32_t* mask; /* Null, or a bitmask: bit t % 32 of word t / 32 allows token t. */
  size_t mask_words;    /* Set it with `mask`: tokens beyond these words are dead. */
} kbt_row;

/* Fills a mask of `word_count` words, so that it allows these tokens alone. */
KBT_API kbt_status kbt_pack_mask(const int32_t* ids, size_t count, uint32_t* words,
                                 size_t word_count);

typedef struct kbt_logprobs {
  /* The request, with room for its answers. */
  int32_t scale;
  size_t top;
  int32_t* top_ids;
  double* top_logprobs;
  size_t named_count;
  const int32_t* named_ids;
  double* named_logprobs;

  /* Set by the call. */
  double logprob;   /* Of the drawn token; NaN in a slot that drew none. */
  size_t rank;      /* Of the drawn token, from 1. */
  size_t top_count; /* At most `top`. */
} kbt_logprobs;

/* Draws a token. kbt_sample records it, and kbt_peek leaves that to kbt_push. `logprobs` may be
 * null. The same seed and history replay the same draw: to retry one, branch. */
KBT_API kbt_status kbt_sample(kbt_sampler* sampler, const kbt_row* row, kbt_logprobs* logprobs,
                              int32_t* token);
KBT_API kbt_status kbt_peek(kbt_sampler* sampler, const kbt_row* row, kbt_logprobs* logprobs,
                            int32_t* token);

/* The tokens that the next draw chooses among, by rising id. Both arrays hold row->size values. */
KBT_API kbt_status kbt_probabilities(const kbt_sampler* sampler, const kbt_row* row, int32_t* ids,
                                     double* probabilities, size_t* count);

/* A mask that is costly to compute, such as a grammar that tests tokens one by one. The call sets
 * allowed[i], which starts at 0, if it allows ids[i]. It must not change the sampler. */
typedef struct kbt_lazy_mask {
  void (*allows)(void* context, const int32_t* ids, size_t count, uint8_t* allowed);
  void* context;
} kbt_lazy_mask;

/* A stage of your own. It gets the tokens that are left, best first, and rewrites their logits in
 * place: -INFINITY drops a token, and NAN fails the draw. It must not change the sampler. */
typedef struct kbt_stage {
  void (*run)(void* context, const int32_t* ids, double* logits, size_t count);
  void* context;
} kbt_stage;

/* All that one draw may take and give. The parts combine freely; see sampler/draw.h. */
typedef struct kbt_draw_slot {
  kbt_sampler* sampler; /* Null skips the row, whose token is then -1. */
  kbt_row row;
  kbt_lazy_mask lazy_mask; /* These two are off while their function is null. */
  kbt_stage stage;
  kbt_logprobs* logprobs; /* May be null. */
  int32_t* kept_ids; /* Both null, or with room for row.size values, as in kbt_probabilities. */
  double* kept_probabilities;
  int32_t peeks; /* If not 0, recording the token is left to kbt_push. */

  /* Set by the call. A draw that fails has the token -1, and its sampler is as it was. */
  int32_t token;
  kbt_status status;
  const char* error; /* Empty on success. Valid until this thread's next kbt_draw or batch. */
  size_t kept_count;
} kbt_draw_slot;

/* Runs task(work, i) once for each i below `count`, on any threads, and waits for them all. */
typedef void (*kbt_executor_fn)(void* context, size_t count, void (*task)(void* work, size_t i),
                                void* work);

/* Makes one draw, or a batch of them; `executor` may be null. A draw that fails harms no other, but
 * a malformed slot or a repeated sampler fails them all. The result is the status of the first that
 * failed. */
KBT_API kbt_status kbt_draw(kbt_draw_slot* slots, size_t count, kbt_executor_fn executor,
                            void* context);

KBT_API kbt_status kbt_push(kbt_sampler* sampler, int32_t token);

/* Takes back `count` tokens, for another try. With no seed, those steps get new noise, which no
 * watermark marks. With a seed they replay. */
KBT_API kbt_status kbt_rewind(kbt_sampler* sampler, size_t count);

/* A place in a sampler's output. Restoring it is exact, noise included, as speculation needs. */
typedef struct kbt_checkpoint {
  uint64_t opaque[16];
} kbt_checkpoint;
KBT_API kbt_status kbt_get_checkpoint(const kbt_sampler* sampler, kbt_checkpoint* checkpoint);
KBT_API kbt_status kbt_restore(kbt_sampler* sampler, const kbt_checkpoint* checkpoint);

/* Each starts again. A reset takes a new seed if the options give none; kbt_set_prompt does not. */
KBT_API kbt_status kbt_reset_with_prompt(kbt_sampler* sampler, const int32_t* ids, size_t count);
KBT_API kbt_status kbt_set_prompt(kbt_sampler* sampler, const int32_t* ids, size_t count);

/* For a chat's next turn: the output and then these join the prompt, and a new output starts. */
KBT_API kbt_status kbt_append_prompt(kbt_sampler* sampler, const int32_t* ids, size_t count);

/* The seed in use, given or not. */
KBT_API kbt_status kbt_get_seed(const kbt_sampler* sampler, uint64_t* seed);

typedef struct kbt_loops {
  int32_t is_looping; /* Whether the output is now in a loop. This needs no option. */
  int32_t ended_turn; /* Whether the last token is an end that "break_loops" brought about. */
  size_t broken;      /* How many loops it has acted on in this output. */
} kbt_loops;
KBT_API kbt_status kbt_get_loops(kbt_sampler* sampler, kbt_loops* loops);

/* Each points into the sampler, until it next changes. */
KBT_API kbt_status kbt_get_prompt(const kbt_sampler* sampler, const int32_t** ids, size_t* count);
KBT_API kbt_status kbt_get_output(const kbt_sampler* sampler, const int32_t** ids, size_t* count);

/* Serving. sampler/batch.h and docs/serving.md have the details. */

typedef struct kbt_matrix {
  const void* logits;
  size_t rows;
  size_t columns;
  int32_t dtype;
  size_t stride; /* In logits, from one row to the next; 0 stands for `columns`. */
} kbt_matrix;

/* One row's part in a batch. */
typedef struct kbt_slot {
  kbt_sampler* sampler; /* Null skips the row, whose token is then -1. */
  const uint32_t* mask; /* As in kbt_row. */
  size_t mask_words;
  kbt_logprobs* logprobs; /* May be null. */

  /* Set by the call. A row that fails has the token -1, and its sampler is as it was. */
  int32_t token;
  kbt_status status;
  const char* error; /* Empty on success. Valid until this thread's next batch. */
} kbt_slot;

/* Samples each row with its slot; `executor` may be null. KBT_OK says that the batch ran, so look
 * at the status of every slot. */
KBT_API kbt_status kbt_sample_batch(const kbt_matrix* matrix, kbt_slot* slots,
                                    kbt_executor_fn executor, void* context);

/* Speculative decoding: samples row after row while `draft`, which has one token fewer than there
 * are rows, agrees, and stops after any of eos_token_ids. Writes the `count` tokens emitted.
 * `tokens` has room for one a row. So has `logprobs`, whose requests must be equal, unless it is
 * null. `masks` is null, or has `mask_words` words for each row. */
KBT_API kbt_status kbt_verify(kbt_sampler* sampler, const kbt_matrix* matrix, const int32_t* draft,
                              const uint32_t* masks, size_t mask_words, kbt_logprobs* logprobs,
                              int32_t* tokens, size_t* count);

/* Modules. A library that was built with a module's option off lacks that module's calls. */

/* KBT_DIALECTS: options, requests and saved samplers as JSON. */

/* A vocabulary resolves the text in a request: DRY breakers, biases and bad words. */
typedef struct kbt_vocab kbt_vocab;

/* Writes up to `capacity` ids, with no special tokens added, and returns how many the text has. */
typedef size_t (*kbt_tokenize_fn)(void* context, const char* text, size_t length, int32_t* ids,
                                  size_t capacity);

/* Copies the bytes of each of `count` tokens. `tokenize` may be null; if not, it and `context` are
 * called whenever the vocabulary is used. */
KBT_API kbt_status kbt_vocab_create(const char* const* texts, const size_t* lengths, size_t count,
                                    const int32_t* end_ids, size_t end_count,
                                    kbt_tokenize_fn tokenize, void* context, kbt_vocab** vocab);
KBT_API void kbt_vocab_free(kbt_vocab* vocab); /* Null is fine. */

/* `options` is a JSON object in `dialect`: "kbt" (or null), "openai", "transformers", "llama.cpp",
 * "vllm", "llama-cpp-python" or "sglang". `vocab` may be null, and need not outlive the call.
 *
 * The first takes the host's own options, which in kbt's dialect may hold a watermark_key. The
 * second takes a client's request. Its `defaults` are null, or a JSON object in the same dialect
 * with the keys that the request lacks, and with the host's key and limits: see sampler/dialects.h.
 */
KBT_API kbt_status kbt_sampler_create(const char* options, const char* dialect,
                                      const kbt_vocab* vocab, kbt_sampler** sampler);
KBT_API kbt_status kbt_sampler_from_request(const char* request, const char* dialect,
                                            const kbt_vocab* vocab, const char* defaults,
                                            kbt_sampler** sampler);

/* What that request comes to. `options` is set to JSON in kbt's dialect, with a fingerprint in
 * place of any key. `passed_over`, unless it is null, is set to a list of the keys that had no
 * effect, which ends in a null pointer. Both are valid until this thread next calls this function.
 */
KBT_API kbt_status kbt_read_request(const char* request, const char* dialect,
                                    const kbt_vocab* vocab, const char* defaults,
                                    const char** options, const char* const** passed_over);

/* The whole state as JSON, which every later release loads. Valid until this thread's next save. It
 * lacks any watermark_key, so the loaded sampler then needs kbt_set_watermark_key. */
KBT_API kbt_status kbt_save(const kbt_sampler* sampler, const char** json);
KBT_API kbt_status kbt_load(const char* json, kbt_sampler** sampler);

/* The first changes only the options that the request names, and the second replaces them all. In
 * both, history, adaptive state, the key and the host's limits stay, and so does a branch's
 * independence. */
KBT_API kbt_status kbt_update_options(kbt_sampler* sampler, const char* options,
                                      const char* dialect, const kbt_vocab* vocab);
KBT_API kbt_status kbt_set_options(kbt_sampler* sampler, const char* options, const char* dialect,
                                   const kbt_vocab* vocab);

/* The options in kbt's dialect. Valid until this thread next calls this function. */
KBT_API kbt_status kbt_get_options(const kbt_sampler* sampler, const char** json);

/* KBT_SHARDS: a vocabulary that is split over several ranks. See sampler/shards.h. */

/* Fills `all` with the `size` bytes of every rank's `mine`, as MPI_Allgather does; 0 if it could.
 */
typedef int (*kbt_all_gather_fn)(void* context, const void* mine, size_t size, void* all);

typedef struct kbt_shard {
  size_t offset; /* The id of this rank's first column. */
  size_t ranks;
  kbt_all_gather_fn all_gather;
  void* context;
  const char* failure; /* Null, or why this rank has no logits to give. It reaches every rank. */
} kbt_shard;

/* As kbt_sample_batch, for one rank's columns. */
KBT_API kbt_status kbt_sample_shards(const kbt_matrix* matrix, kbt_slot* slots,
                                     const kbt_shard* shard);

/* KBT_PROVENANCE: a finished text. sampler/provenance and docs/provenance.md have the details. */

typedef struct kbt_detection {
  double p_value;  /* At most the chance that a text written without the key looks this marked. */
  size_t contexts; /* With fewer than 16 and no mark, the text is too short to tell. */
} kbt_detection;

/* Looks for the key's mark. The passage that looks most marked is tokens[*begin] to
 * tokens[*end - 1]. A context that occurs in `leave_out`, such as the prompt, is not scored. */
KBT_API kbt_status kbt_locate_watermark(const int32_t* tokens, size_t count, const char* key,
                                        const int32_t* leave_out, size_t leave_out_count,
                                        kbt_detection* detection, size_t* begin, size_t* end);

typedef struct kbt_text {
  kbt_matrix rows;
  const int32_t* tokens; /* The one that followed each row. */
  const uint32_t* masks; /* Null, or `mask_words` words for each row. */
  size_t mask_words;
} kbt_text;

/* Follows the text through a copy of the sampler. Each array is null, or has room for each row. */
KBT_API kbt_status kbt_score(const kbt_sampler* sampler, const kbt_text* text, int32_t scale,
                             double* logprobs, double* entropies, int32_t* drawn);

typedef struct kbt_replay_report {
  int32_t verdict; /* KBT_CONSISTENT, KBT_INCONSISTENT or KBT_CANNOT_TELL. */
  size_t matches;
  double expected_matches;
  double p_value;
  double largest_loss;
  size_t beyond_margin;
  const char* reason; /* One sentence. Valid until this thread's next replay. */
} kbt_replay_report;

/* Whether the sampler's seed, options and prompt gave the text. The usual `margin` is 0.1. */
KBT_API kbt_status kbt_replay(const kbt_sampler* sampler, const kbt_text* text, double margin,
                              kbt_replay_report* report);

/* KBT_HEAD: drawing from a hidden state, without most of the logits. See sampler/head/head.h and
 * docs/head.md. */

typedef struct kbt_head kbt_head; /* May be shared between threads. */

typedef struct kbt_head_options {
  const float* bias;        /* Null, or one for each row. */
  float scale;              /* 0 stands for 1. */
  float soft_cap;           /* 0 is off. */
  float margin;             /* 0 stands for 6.5. */
  kbt_executor_fn executor; /* Null, or the threads for every call. The head keeps it. */
  void* executor_context;
  int32_t rounds_to_bfloat16; /* If not 0, rounds product + bias, as torch does in that type. */
} kbt_head_options;

/* Weights of a type that kbt does not read. Any threads may call both functions. */
typedef struct kbt_host_weights {
  size_t rows;
  size_t width;
  void (*read)(void* context, int32_t id, float* values);
  void (*multiply)(void* context, const float* state, const void* host, const int32_t* ids,
                   size_t count, float* products);
  void* context;
} kbt_host_weights;

typedef struct kbt_hidden {
  const float* state;
  size_t width;
  const void* host; /* Null, or whatever `multiply` needs. */

  /* For a draw alone. Each may be null or 0. */
  const uint32_t* mask; /* As in kbt_row. */
  size_t mask_words;
  const kbt_lazy_mask* lazy_mask;
  int32_t checks; /* For debugging: also computes the whole row, and counts what differs. */
} kbt_hidden;

typedef struct kbt_head_counts {
  uint64_t draws, whole_rows, tightened, opened, checked, failed_bounds, different_tokens;
} kbt_head_counts;

/* The weights have a row for each token. The first call copies them. `options` may be null. */
KBT_API kbt_status kbt_head_create(const kbt_matrix* weights, const kbt_head_options* options,
                                   kbt_head** head);
KBT_API kbt_status kbt_head_create_for_host(const kbt_host_weights* weights,
                                            const kbt_head_options* options, kbt_head** head);
KBT_API void kbt_head_free(kbt_head* head); /* Null is fine. */

KBT_API kbt_status kbt_sample_from(kbt_sampler* sampler, const kbt_head* head,
                                   const kbt_hidden* hidden, int32_t* token);
KBT_API kbt_status kbt_peek_from(kbt_sampler* sampler, const kbt_head* head,
                                 const kbt_hidden* hidden, int32_t* token);

/* The logits of `count` ids. If `ids` is null, the whole row, which must be `count` long. */
KBT_API kbt_status kbt_head_logits(const kbt_head* head, const kbt_hidden* hidden,
                                   const int32_t* ids, size_t count, float* logits);
KBT_API kbt_status kbt_head_get_counts(const kbt_head* head, kbt_head_counts* counts);

#ifdef __cplusplus
}
#endif

#endif /* KBT_H_ */
