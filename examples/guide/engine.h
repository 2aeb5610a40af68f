/* The least of an engine, on llama.cpp: a model that reads tokens and gives a row of logits.
 * It has no sampling in it. Valid C99 and C++. */

#ifndef KBT_EXAMPLES_GUIDE_ENGINE_H_
#define KBT_EXAMPLES_GUIDE_ENGINE_H_

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "llama.h"

#define MOST_TOKENS 256

typedef struct Engine {
  struct llama_model* model;
  struct llama_context* context;
  const struct llama_vocab* vocab;
  size_t vocab_size;
} Engine;

/* Two turns of a chat, in SmolLM2's template. */
static const char kFirstTurn[] =
    "<|im_start|>user\nIs France in Europe? Be brief.<|im_end|>\n<|im_start|>assistant\n";
static const char kSecondTurn[] =
    "\n<|im_start|>user\nWhat is its capital?<|im_end|>\n<|im_start|>assistant\n";

static inline void Stop(const char* why) {
  fprintf(stderr, "error: %s\n", why);
  exit(1);
}

static inline void LogErrors(enum ggml_log_level level, const char* text, void* unused) {
  (void)unused;
  if (level == GGML_LOG_LEVEL_ERROR) fputs(text, stderr);
}

static inline Engine OpenEngine(const char* gguf) {
  Engine engine;
  struct llama_context_params params = llama_context_default_params();
  params.n_ctx = 4 * MOST_TOKENS;
  params.n_threads = params.n_threads_batch = 2;
  llama_log_set(LogErrors, NULL);
  ggml_backend_load_all();
  engine.model = llama_model_load_from_file(gguf, llama_model_default_params());
  engine.context = engine.model ? llama_init_from_model(engine.model, params) : NULL;
  if (!engine.context) Stop("cannot load the model");
  engine.vocab = llama_model_get_vocab(engine.model);
  engine.vocab_size = (size_t)llama_vocab_n_tokens(engine.vocab);
  return engine;
}

static inline void CloseEngine(Engine engine) {
  llama_free(engine.context);
  llama_model_free(engine.model);
}

/* `ids` has room for MOST_TOKENS. Returns how many there are. */
static inline size_t Tokenize(Engine engine, const char* text, int32_t* ids) {
  const int32_t count =
      llama_tokenize(engine.vocab, text, (int32_t)strlen(text), ids, MOST_TOKENS, false, true);
  if (count <= 0) Stop("the text is empty or too long");
  return (size_t)count;
}

static inline int32_t FirstToken(Engine engine, const char* text) {
  int32_t ids[MOST_TOKENS];
  Tokenize(engine, text, ids);
  return ids[0];
}

/* Adds tokens to the text so far, and returns the logits of the next one. */
static inline const float* Read(Engine engine, int32_t* ids, size_t count) {
  if (llama_decode(engine.context, llama_batch_get_one(ids, (int32_t)count)) != 0)
    Stop("the context is full");
  return llama_get_logits_ith(engine.context, -1);
}

static inline bool IsEnd(Engine engine, int32_t token) {
  return llama_vocab_is_eog(engine.vocab, token);
}

static inline void PrintToken(Engine engine, int32_t token) {
  char piece[256];
  const int32_t length = llama_token_to_piece(engine.vocab, token, piece, sizeof(piece), 0, false);
  if (length > 0) fwrite(piece, 1, (size_t)length, stdout);
}

#endif /* KBT_EXAMPLES_GUIDE_ENGINE_H_ */
