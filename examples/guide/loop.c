/* The decode loop of docs/guide.md, in C. Usage: loop_in_c MODEL.gguf */

#include "examples/guide/engine.h"
#include "kbt.h"

static void Check(kbt_status status) {
  if (status != KBT_OK) Stop(kbt_last_error());
}

static void Answer(Engine engine, kbt_sampler* sampler, const char* turn, const uint32_t* mask) {
  int32_t ids[MOST_TOKENS];
  const size_t count = Tokenize(engine, turn, ids);
  Check(kbt_append_prompt(sampler, ids, count));
  kbt_row row = {.logits = Read(engine, ids, count), .size = engine.vocab_size, .dtype = KBT_F32};
  double total = 0;
  for (int step = 0; step < MOST_TOKENS; ++step) {
    row.mask = step == 0 ? mask : NULL;
    row.mask_words = row.mask ? (row.size + 31) / 32 : 0;
    kbt_logprobs logprobs = {.scale = KBT_SCALE_RAW};
    int32_t token;
    Check(kbt_sample(sampler, &row, &logprobs, &token));
    total += logprobs.logprob;
    row.logits = Read(engine, &token, 1);
    if (IsEnd(engine, token)) break;
    PrintToken(engine, token);
  }
  printf(" [logprob %.1f]\n", total);
}

static void Chat(Engine engine) {
  kbt_sampler* sampler = NULL;
  Check(kbt_sampler_create("{\"temperature\": 0.5, \"min_p\": 0.1, \"seed\": 1}", "kbt", NULL,
                           &sampler));
  const size_t words = (engine.vocab_size + 31) / 32;
  uint32_t* yes_or_no = malloc(words * sizeof(uint32_t));
  if (!yes_or_no) Stop("out of memory");
  const int32_t allowed[] = {FirstToken(engine, "Yes"), FirstToken(engine, "No")};
  Check(kbt_pack_mask(allowed, 2, yes_or_no, words));

  Answer(engine, sampler, kFirstTurn, yes_or_no);
  Answer(engine, sampler, kSecondTurn, NULL);
  free(yes_or_no);
  kbt_sampler_free(sampler);
}

int main(int argc, char** argv) {
  if (argc != 2) Stop("usage: loop_in_c MODEL.gguf");
  const Engine engine = OpenEngine(argv[1]);
  Chat(engine);
  CloseEngine(engine);
  return 0;
}
