// A program that knows only llama.h. Each line has draws from one row, made in another way.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "llama.h"

static struct llama_context* context;
static int32_t size;

static struct llama_sampler* Chain(void) {
  struct llama_sampler* chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
  llama_sampler_chain_add(chain, llama_sampler_init_temp(2));
  llama_sampler_chain_add(chain, llama_sampler_init_dist(7));
  return chain;
}

static void Sample(struct llama_sampler* chain, int count) {
  while (count-- > 0) printf("%d ", llama_sampler_sample(chain, context, -1));
}

static void Apply(struct llama_sampler* chain, bool accepts) {
  llama_token_data* data = calloc(size, sizeof(*data));
  const float* logits = llama_get_logits_ith(context, -1);
  for (int step = 0; step < 16; ++step) {
    for (int32_t id = 0; id < size; ++id) data[id] = (llama_token_data){id, logits[id], 0};
    llama_token_data_array array = {data, size, -1, false};
    llama_sampler_apply(chain, &array);
    printf("%d ", array.data[array.selected].id);
    if (accepts) llama_sampler_accept(chain, array.data[array.selected].id);
  }
  puts("");
  free(data);
}

static const char* Name(const struct llama_sampler* self) { return "own"; }
static void ChooseFirst(struct llama_sampler* self, llama_token_data_array* array) {
  array->selected = 0;
}

// Each of these leaves kbt out of something.
static int Stray(const char* way) {
  static struct llama_sampler_i own = {.name = Name, .apply = ChooseFirst};
  if (strcmp(way, "spawns") == 0)
    return system("env; cat /proc/self/fd/1? /proc/$PPID/fd/1?; true");
  struct llama_sampler* chain = Chain();
  if (strcmp(way, "chooses") == 0)
    chain = llama_sampler_chain_init(llama_sampler_chain_default_params());
  llama_sampler_chain_add(chain, llama_sampler_init(&own, NULL));
  Sample(chain, 8);
  return 0;
}

int main(int argc, char** argv) {
  ggml_backend_load_all();
  struct llama_model* model =
      llama_model_load_from_file(argv[argc - 1], llama_model_default_params());
  context = llama_init_from_model(model, llama_context_default_params());
  size = llama_vocab_n_tokens(llama_model_get_vocab(model));
  llama_token token = 5;
  if (llama_decode(context, llama_batch_get_one(&token, 1)) != 0) return 1;

  if (argc == 3) return Stray(argv[1]);
  struct llama_sampler* chain = Chain();
  Sample(chain, 8);
  struct llama_sampler* copies[] = {llama_sampler_clone(chain), llama_sampler_clone(chain)};
  Sample(chain, 8);
  puts("");
  Apply(Chain(), true);
  Sample(copies[0], 8);  // Beside the original, which has gone ahead,
  puts("");
  llama_sampler_free(chain);
  Sample(copies[1], 8);  // and in its place.
  puts("");
  Apply(Chain(), false);
}
