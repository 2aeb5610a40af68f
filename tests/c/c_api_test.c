/* The C API, from C99. The consumer tests build this against each installed library too. */

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kbt.h"

static int failures = 0;

static void Expect(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s (last error: %s)\n", line, text, kbt_last_error());
  ++failures;
}
#define EXPECT(condition) Expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == KBT_OK)
#define FAILS(call, code, words) EXPECT((call) == (code) && strstr(kbt_last_error(), words) != NULL)
#define REFUSED(call, words) FAILS(call, KBT_BAD_ARGUMENT, words)

static const float kLogits[] = {3, 1, 0.2f};
static const kbt_row kRow = {.logits = kLogits, .size = 3};

static kbt_sampler* Make(const char* options) {
  kbt_sampler* sampler = NULL;
  OK(kbt_sampler_create(options, NULL, NULL, &sampler));
  return sampler;
}

static int Draws(kbt_sampler* sampler, const kbt_row* row, const char* digits) {
  for (; *digits != '\0'; ++digits) {
    int32_t token = -1;
    if (kbt_sample(sampler, row, NULL, &token) != KBT_OK || token != *digits - '0') return 0;
  }
  return 1;
}

/* The tokens are those of tests/data/vectors.jsonl. */
static void TestHistory(void) {
  static const uint16_t zeros[4] = {0};
  static const int32_t prompt[] = {3, 1};
  const kbt_row even = {.logits = zeros, .size = 4, .dtype = KBT_BF16};
  kbt_sampler* sampler = Make("{\"temperature\": 1.7, \"seed\": 587024679}");
  kbt_sampler* copy = NULL;
  const int32_t* ids = NULL;
  size_t count = 0;
  uint64_t seed = 0;
  int32_t token = -1;
  const char* json = NULL;
  EXPECT(Draws(sampler, &kRow, "001102000100"));
  OK(kbt_sampler_clone(sampler, &copy));
  EXPECT(Draws(copy, &kRow, "120000110002"));
  kbt_sampler_free(copy);
  OK(kbt_rewind(sampler, 7));
  OK(kbt_peek(sampler, &kRow, NULL, &token));
  OK(kbt_push(sampler, token));
  OK(kbt_get_output(sampler, &ids, &count));
  EXPECT(count == 6 && ids[5] == 2);

  OK(kbt_set_options(sampler, "{\"seed\": 4075944232}", "openai", NULL));
  OK(kbt_set_prompt(sampler, prompt, 2));
  EXPECT(Draws(sampler, &even, "012201032130"));
  OK(kbt_get_prompt(sampler, &ids, &count));
  OK(kbt_get_seed(sampler, &seed));
  OK(kbt_get_options(sampler, &json));
  EXPECT(count == 2 && seed == 4075944232u &&
         strcmp(json, "{\"seed\":4075944232,\"version\":4}") == 0);

  OK(kbt_set_options(sampler, "{\"seed\": 1022351568}", NULL, NULL));
  OK(kbt_reset_with_prompt(sampler, NULL, 0));
  OK(kbt_sampler_clone(sampler, &copy));
  OK(kbt_update_options(copy, "{\"sequence\": 5}", NULL, NULL));
  EXPECT(Draws(copy, &even, "020311223032"));
  kbt_sampler_free(copy);
  kbt_sampler_free(sampler);
}

static void TestMasksListsAndLogprobs(void) {
  static const int32_t listed[] = {33, 2, 1};
  static const uint32_t mask[] = {0x6, 0};
  static const int32_t named = 33;
  const kbt_row row = {.logits = kLogits, .size = 3, .ids = listed, .mask = mask, .mask_words = 2};
  kbt_sampler* sampler = Make("{\"seed\": 1}");
  int32_t token = -1, ids[5];
  double values[5], of_named = 0;
  size_t count = 0;
  kbt_logprobs logprobs = {.top = 5,
                           .top_ids = ids,
                           .top_logprobs = values,
                           .named_count = 1,
                           .named_ids = &named,
                           .named_logprobs = &of_named};
  OK(kbt_sample(sampler, &row, &logprobs, &token));
  EXPECT(logprobs.top_count == 3 && ids[0] == 33 && fabs(of_named - log(0.8360188)) < 1e-6);
  EXPECT(token != 33 && ids[logprobs.rank - 1] == token &&
         values[logprobs.rank - 1] == logprobs.logprob);
  logprobs.scale = KBT_SCALE_FINAL;
  OK(kbt_peek(sampler, &row, &logprobs, &token));
  EXPECT(logprobs.top_count == 2 && of_named == -INFINITY);
  OK(kbt_probabilities(sampler, &row, ids, values, &count));
  EXPECT(count == 2 && ids[0] == 1 && ids[1] == 2 && fabs(values[1] - 1 / (1 + exp(-0.8))) < 1e-6);
  kbt_sampler_free(sampler);
}

static size_t ByLetter(void* first_letter, const char* text, size_t length, int32_t* ids,
                       size_t capacity) {
  for (size_t i = 0; i < length && i < capacity; ++i) ids[i] = text[i] - *(const char*)first_letter;
  return length;
}

static void TestVocabulary(void) {
  static const char* const texts[] = {"a", "b", "c"};
  static const size_t lengths[] = {1, 1, 1};
  const char* request = "{\"logit_bias\": [[\"ab\", false]]}";
  char first_letter = 'a';
  kbt_vocab* vocab = NULL;
  kbt_sampler* sampler = NULL;
  REFUSED(kbt_sampler_create(request, "llama.cpp", NULL, &sampler), "vocabulary");
  OK(kbt_vocab_create(texts, lengths, 3, NULL, 0, ByLetter, &first_letter, &vocab));
  OK(kbt_sampler_create(request, "llama.cpp", vocab, &sampler));
  kbt_vocab_free(vocab);
  EXPECT(Draws(sampler, &kRow, "2222"));
  kbt_sampler_free(sampler);
}

static void TestBadInput(void) {
  static const float bad[] = {1, NAN};
  static const uint32_t none = 0;
  kbt_sampler* sampler = Make("{}");
  kbt_sampler* other = NULL;
  kbt_vocab* vocab = NULL;
  const int32_t* ids = NULL;
  size_t count = 1;
  int32_t token = -7;
  REFUSED(kbt_sampler_create("{\"top_k\": ", NULL, NULL, &other), "not valid JSON");
  REFUSED(kbt_sampler_create("{}", "klingon", NULL, &other), "klingon");
  REFUSED(kbt_sampler_create(NULL, NULL, NULL, &other), "options is null");
  REFUSED(kbt_sampler_create("{}", NULL, NULL, NULL), "sampler is null");
  REFUSED(kbt_vocab_create(NULL, NULL, 1, NULL, 0, NULL, NULL, &vocab), "texts is null");
  REFUSED(kbt_sample(NULL, &kRow, NULL, &token), "sampler is null");
  REFUSED(kbt_sample(sampler, NULL, NULL, &token), "row is null");
  REFUSED(kbt_sample(sampler, &kRow, NULL, NULL), "token is null");
  REFUSED(kbt_sample(sampler, &(kbt_row){.size = 3}, NULL, &token), "null");
  REFUSED(kbt_sample(sampler, &(kbt_row){.logits = bad}, NULL, &token), "empty");
  REFUSED(kbt_sample(sampler, &((kbt_row){.logits = bad, .size = 1, .dtype = 256}), NULL, &token),
          "dtype 256");
  REFUSED(
      kbt_sample(sampler, &((kbt_row){.logits = bad, .size = 1, .mask_words = 1}), NULL, &token),
      "mask is null");
  REFUSED(kbt_sample(sampler, &kRow, &(kbt_logprobs){.top = 1}, &token), "null");
  REFUSED(kbt_sample(sampler, &kRow, &(kbt_logprobs){.scale = 3}, &token), "scale 3");
  REFUSED(kbt_set_prompt(sampler, NULL, 1), "ids is null");
  REFUSED(kbt_rewind(sampler, 1), "rewind");
  REFUSED(kbt_reset_with_prompt(NULL, NULL, 0), "null");
  FAILS(kbt_sample(sampler, &((kbt_row){.logits = bad, .size = 2}), NULL, &token), KBT_BAD_LOGIT,
        "token 1");
  FAILS(kbt_sample(sampler, &((kbt_row){.logits = bad, .size = 2, .mask = &none}), NULL, &token),
        KBT_NO_CANDIDATE, "no_candidate");
  OK(kbt_get_output(sampler, &ids, &count));
  OK(kbt_set_prompt(sampler, NULL, 0));
  EXPECT(token == -7 && other == NULL && count == 0);
  kbt_sampler_free(sampler);
  kbt_sampler_free(NULL);
}

static void RunBackwards(void* calls, size_t count, void (*task)(void*, size_t), void* work) {
  ++*(int*)calls;
  while (count > 0) task(work, --count);
}

static void TestBatch(void) {
  static const float padded[] = {3, 1, 0.2f, 99, 1, NAN, 1, 99, 0.2f, 1, 3, 99};
  const kbt_matrix matrix = {.logits = padded, .rows = 3, .columns = 3, .stride = 4};
  const uint32_t first_two = 3;
  kbt_logprobs logprobs = {.scale = KBT_SCALE_RAW};
  kbt_slot slots[3] = {
      {.logprobs = &logprobs}, {.token = 0}, {.mask = &first_two, .mask_words = 1}};
  int calls = 0;
  for (int i = 0; i < 3; ++i) slots[i].sampler = Make("{\"temperature\": 0}");
  OK(kbt_sample_batch(&matrix, slots, RunBackwards, &calls));
  EXPECT(calls == 1 && slots[0].token == 0 && slots[1].token == -1 && slots[2].token == 1);
  EXPECT(slots[0].status == KBT_OK && *slots[0].error == '\0');
  EXPECT(slots[1].status == KBT_BAD_LOGIT && strstr(slots[1].error, "token 1 is NaN") != NULL);
  EXPECT(fabs(exp(logprobs.logprob) - 0.8360) < 1e-4);
  kbt_sampler_free(slots[1].sampler);
  slots[1].sampler = slots[0].sampler;
  REFUSED(kbt_sample_batch(&matrix, slots, NULL, NULL), "same sampler");
  EXPECT(slots[2].token == -1 && slots[2].status == KBT_BAD_ARGUMENT);
  REFUSED(kbt_sample_batch(&((kbt_matrix){padded, 3, 3, KBT_F32, 2}), slots, NULL, NULL), "stride");
  REFUSED(kbt_sample_batch(&matrix, NULL, NULL, NULL), "slots is null");
  kbt_sampler_free(slots[0].sampler);
  kbt_sampler_free(slots[2].sampler);
}

static void TestVerify(void) {
  static const float rows[] = {3, 1, 0, 0, 3, 1, 1, 0, 3};
  static const int32_t draft[] = {0, 1};
  static const uint32_t masks[] = {7, 5, 7};
  const kbt_matrix matrix = {.logits = rows, .rows = 3, .columns = 3};
  kbt_sampler* sampler = Make("{\"temperature\": 0}");
  kbt_logprobs logprobs[3] = {{.top = 0}};
  int32_t tokens[3];
  size_t count = 0;
  OK(kbt_verify(sampler, &matrix, draft, NULL, 0, NULL, tokens, &count));
  EXPECT(count == 3 && tokens[0] == 0 && tokens[1] == 1 && tokens[2] == 2);
  OK(kbt_verify(sampler, &matrix, draft, masks, 1, logprobs, tokens, &count));
  EXPECT(count == 2 && tokens[1] == 2 && logprobs[0].rank == 1 && logprobs[1].rank == 2);
  logprobs[2].scale = KBT_SCALE_FINAL;
  REFUSED(kbt_verify(sampler, &matrix, draft, NULL, 0, logprobs, tokens, &count), "different");
  REFUSED(kbt_verify(sampler, &matrix, NULL, NULL, 0, NULL, tokens, &count), "draft is null");
  kbt_sampler_free(sampler);
}

/* Two ranks in turn: the first leaves its message and gives up, and the second hears both. */
static char left[4096];
static int Leave(void* context, const void* mine, size_t size, void* all) {
  (void)context, (void)all;
  memcpy(left, mine, size);
  return 7;
}
static int HearBoth(void* context, const void* mine, size_t size, void* all) {
  (void)context;
  memcpy(all, left, size);
  memcpy((char*)all + size, mine, size);
  return 0;
}

static void TestCheckpoint(void) {
  static const float flat[50000];
  const kbt_row row = {.logits = flat, .size = 50000};
  kbt_sampler* sampler = Make("{}");
  kbt_checkpoint start;
  int32_t tokens[2];
  OK(kbt_get_checkpoint(sampler, &start));
  for (int i = 0; i < 2; ++i) {
    OK(kbt_sample(sampler, &row, NULL, &tokens[i]));
    OK(kbt_rewind(sampler, 1));
    OK(kbt_restore(sampler, &start));
  }
  EXPECT(tokens[0] == tokens[1]);
  start.opaque[0] = 9;
  FAILS(kbt_restore(sampler, &start), KBT_BAD_ARGUMENT, "no longer leads");
  kbt_sampler_free(sampler);
}

static void TestShards(void) {
  const kbt_matrix low = {.logits = kLogits, .rows = 1, .columns = 1};
  const kbt_matrix high = {.logits = kLogits + 1, .rows = 1, .columns = 2};
  kbt_shard first = {.offset = 0, .ranks = 2, .all_gather = Leave};
  const kbt_shard second = {.offset = 1, .ranks = 2, .all_gather = HearBoth};
  kbt_slot slot = {.sampler =
                       Make("{\"temperature\": 1.7, \"seed\": 587024679, \"vocab_size\": 3}")};
  for (const char* digit = "001102000100"; *digit != '\0'; ++digit) {
    FAILS(kbt_sample_shards(&low, &slot, &first), KBT_INTERNAL, "all_gather returned 7");
    OK(kbt_sample_shards(&high, &slot, &second));
    EXPECT(slot.token == *digit - '0');
  }
  first.failure = "the model crashed";
  EXPECT(kbt_sample_shards(&low, &slot, &first) != KBT_OK);
  OK(kbt_sample_shards(&high, &slot, &second));
  EXPECT(slot.token == -1 && strcmp(slot.error, "rank 0: the model crashed") == 0);
  REFUSED(kbt_sample_shards(&low, &slot, NULL), "null");
  kbt_sampler_free(slot.sampler);
}

static void TestIndependentDraws(void) {
  static const float even[1000] = {0};
  static const int32_t prompt[] = {-200, 1000};
  const kbt_row row = {.logits = even, .size = 1000};
  kbt_sampler* parent =
      Make("{\"seed\": 1, \"mirostat\": 2, \"mirostat_tau\": 12, \"vocab_size\": 999}");
  kbt_sampler* branch = NULL;
  kbt_sampler* loaded = NULL;
  const char* json = NULL;
  const int32_t* ids = NULL;
  size_t count = 0;
  int32_t tokens[3] = {0};
  OK(kbt_reset_with_prompt(parent, prompt, 2));
  OK(kbt_sample(parent, &row, NULL, tokens));
  OK(kbt_append_prompt(parent, prompt, 1));
  OK(kbt_get_prompt(parent, &ids, &count));
  EXPECT(count == 4 && ids[2] == tokens[0] && ids[3] == -200);
  OK(kbt_sampler_branch(parent, 0, &branch));
  OK(kbt_update_options(branch, "{\"top_p\": 1}", "openai", NULL));
  OK(kbt_save(branch, &json));
  OK(kbt_load(json, &loaded));
  OK(kbt_sample(parent, &row, NULL, &tokens[0]));
  OK(kbt_sample(branch, &row, NULL, &tokens[1]));
  OK(kbt_sample(loaded, &row, NULL, &tokens[2]));
  EXPECT(tokens[0] != tokens[1] && tokens[1] == tokens[2]);
  REFUSED(kbt_load("{}", &loaded), "kbt.sampler");
  kbt_sampler_free(parent);
  kbt_sampler_free(branch);
  kbt_sampler_free(loaded);
}

static void TestReading(void) {
  const char* options = NULL;
  const char* const* keys = NULL;
  OK(kbt_read_request("{\"n\": 2}", "openai", NULL, "{\"top_p\": 0.5}", &options, &keys));
  EXPECT(strcmp(options, "{\"top_p\":0.5,\"version\":4}") == 0);
  EXPECT(strcmp(keys[0], "n") == 0 && keys[1] == NULL);
  REFUSED(kbt_read_request("{\"n\": 2}", NULL, NULL, NULL, &options, NULL), "unknown option");
}

static void AllowsAllBut(void* banned, const int32_t* ids, size_t count, uint8_t* allowed) {
  for (size_t i = 0; i < count; ++i) allowed[i] = ids[i] != *(const int32_t*)banned;
}

static void DropsTheBest(void* seen, const int32_t* ids, double* logits, size_t count) {
  (void)ids;
  *(size_t*)seen = count;
  logits[0] = -INFINITY;
}

static void Spoils(void* context, const int32_t* ids, double* logits, size_t count) {
  (void)context, (void)ids;
  logits[count - 1] = NAN;
}

static void TestOneDraw(void) {
  static const float logits[] = {5, 4, 3, 2, 1, 0};
  static const int32_t allowed[] = {0, 2, 3, 4, 5};
  kbt_sampler* sampler = Make("{\"top_k\": 2}");
  int32_t banned = 0, kept[6];
  size_t seen = 0, count = 0;
  uint32_t mask = 0;
  double chances[6];
  const int32_t* output = NULL;
  kbt_logprobs logprobs = {.scale = KBT_SCALE_FINAL};
  kbt_draw_slot slots[2] = {{.sampler = sampler,
                             .row = {.logits = logits, .size = 6, .mask = &mask, .mask_words = 1},
                             .lazy_mask = {AllowsAllBut, &banned},
                             .stage = {DropsTheBest, &seen},
                             .logprobs = &logprobs,
                             .kept_ids = kept,
                             .kept_probabilities = chances}};
  OK(kbt_pack_mask(allowed, 5, &mask, 1));
  EXPECT(mask == 0x3d);
  REFUSED(kbt_pack_mask(allowed, 5, &mask, 0), "word_count");

  /* The masks take 0 and 1, top-k leaves 2 and 3, and the stage drops 2. */
  OK(kbt_draw(slots, 2, NULL, NULL));
  EXPECT(slots[0].token == 3 && seen == 2 && logprobs.logprob == 0);
  EXPECT(slots[0].kept_count == 1 && kept[0] == 3 && chances[0] == 1);
  EXPECT(slots[1].token == -1 && slots[1].status == KBT_OK);

  slots[0].peeks = 1;
  OK(kbt_draw(slots, 1, NULL, NULL));
  slots[0].peeks = 0;
  slots[0].stage.run = Spoils;
  FAILS(kbt_draw(slots, 1, NULL, NULL), KBT_BAD_LOGIT, "NaN");
  EXPECT(slots[0].token == -1 && strstr(slots[0].error, "NaN") != NULL);
  EXPECT(logprobs.rank == 0);
  OK(kbt_get_output(sampler, &output, &count));
  EXPECT(count == 1 && output[0] == 3);
  kbt_sampler_free(sampler);
}

/* Token i's row is (i, 1). */
static void ReadRow(void* context, int32_t id, float* values) {
  (void)context;
  values[0] = (float)id;
  values[1] = 1;
}

static void MultiplyRows(void* context, const float* state, const void* host, const int32_t* ids,
                         size_t count, float* products) {
  size_t i = 0;
  *(const void**)context = host;
  for (; i < count; ++i) products[i] = (float)ids[i] * state[0] + state[1];
}

static void TestHead(void) {
  static const float values[] = {0, 1, 1, 1, 2, 1};
  static const float bias[] = {0, 0, -0.5f};
  static const float state[] = {1, 5};
  static const uint32_t not_the_last = 3;
  const void* seen = NULL;
  const kbt_matrix weights = {.logits = values, .rows = 3, .columns = 2};
  const kbt_host_weights own = {3, 2, ReadRow, MultiplyRows, (void*)&seen};
  const kbt_head_options options = {.bias = bias, .scale = 2};
  kbt_head* heads[2] = {NULL, NULL};
  size_t i = 0;
  OK(kbt_head_create(&weights, &options, &heads[0]));
  OK(kbt_head_create_for_host(&own, &options, &heads[1]));
  for (; i < 2; ++i) {
    kbt_sampler* sampler = Make("{\"temperature\": 0}");
    kbt_hidden hidden = {.state = state, .width = 2, .host = bias, .checks = 1};
    kbt_head_counts counts;
    float logits[3];
    int32_t token = -1;
    OK(kbt_head_logits(heads[i], &hidden, NULL, 3, logits));
    EXPECT(logits[0] == 10 && logits[1] == 12 && logits[2] == 13);
    OK(kbt_sample_from(sampler, heads[i], &hidden, &token));
    OK(kbt_head_logits(heads[i], &hidden, &token, 1, logits));
    EXPECT(token == 2 && logits[0] == 13);
    hidden.mask = &not_the_last;
    hidden.mask_words = 1;
    OK(kbt_peek_from(sampler, heads[i], &hidden, &token));
    OK(kbt_head_get_counts(heads[i], &counts));
    EXPECT(token == 1 && counts.draws == 2 && counts.checked == 2 && counts.failed_bounds == 0);
    hidden.width = 1;
    REFUSED(kbt_sample_from(sampler, heads[i], &hidden, &token), "the state has 1 values");
    REFUSED(kbt_sample_from(sampler, NULL, &hidden, &token), "null");
    kbt_sampler_free(sampler);
    kbt_head_free(heads[i]);
  }
  EXPECT(seen == bias);
}

static void TestHeadInBFloat16(void) {
  static const float weight = 257; /* It lies between 256 and 258, in bfloat16. */
  static const float state = 1;
  const kbt_matrix weights = {.logits = &weight, .rows = 1, .columns = 1};
  const kbt_hidden hidden = {.state = &state, .width = 1};
  kbt_head_options options = {.rounds_to_bfloat16 = 0};
  for (; options.rounds_to_bfloat16 < 2; ++options.rounds_to_bfloat16) {
    kbt_head* head = NULL;
    float logit = 0;
    OK(kbt_head_create(&weights, &options, &head));
    OK(kbt_head_logits(head, &hidden, NULL, 1, &logit));
    EXPECT(logit == (options.rounds_to_bfloat16 ? 256 : 257));
    kbt_head_free(head);
  }
}

static void TestFinishedText(void) {
  enum { kSteps = 40, kTokens = 50 };
  static const float flat[kSteps * kTokens] = {0};
  const kbt_row row = {.logits = flat, .size = kTokens};
  kbt_sampler* sampler = Make("{\"seed\": 1}");
  int32_t tokens[kSteps];
  int32_t drawn[kSteps];
  double logprobs[kSteps];
  const kbt_text text = {.rows = {.logits = flat, .rows = kSteps, .columns = kTokens},
                         .tokens = tokens};
  kbt_detection detection;
  kbt_replay_report report;
  size_t i = 0;
  OK(kbt_set_watermark_key(sampler, "k"));
  OK(kbt_set_options(sampler, "{\"seed\": 1}", "openai", NULL)); /* A request keeps the key. */
  for (; i < kSteps; ++i) OK(kbt_sample(sampler, &row, NULL, &tokens[i]));
  size_t begin = 1, end = 0;
  OK(kbt_locate_watermark(tokens, kSteps, "k", tokens, kSteps, &detection, &begin, &end));
  EXPECT(detection.contexts == 0 && detection.p_value == 1);
  OK(kbt_locate_watermark(tokens, kSteps, "k", NULL, 0, &detection, &begin, &end));
  EXPECT(begin == 0 && end == kSteps);
  OK(kbt_locate_watermark(tokens, kSteps, "k", NULL, 0, &detection, &begin, &end));
  EXPECT(detection.p_value < 1e-9 && detection.contexts == kSteps - 4);
  OK(kbt_reset_with_prompt(sampler, NULL, 0));
  OK(kbt_score(sampler, &text, KBT_SCALE_FINAL, logprobs, NULL, drawn));
  EXPECT(memcmp(drawn, tokens, sizeof(tokens)) == 0 && logprobs[7] < -3.91 && logprobs[7] > -3.92);
  OK(kbt_replay(sampler, &text, 0.1, &report));
  EXPECT(report.verdict == KBT_CANNOT_TELL && report.matches == kSteps);
  EXPECT(strstr(report.reason, "Marked") != NULL);
  OK(kbt_set_watermark_key(sampler, NULL));
  OK(kbt_replay(sampler, &text, 0.1, &report));
  EXPECT(report.verdict == KBT_INCONSISTENT);
  REFUSED(kbt_set_watermark_key(sampler, ""), "empty");
  REFUSED(kbt_replay(sampler, &text, 0.1, NULL), "null");
  kbt_sampler_free(sampler);
}

static void TestHostsLimits(void) {
  const char* defaults =
      "{\"watermark_key\": \"hunter2\", \"kbt\": {\"logit_bias\": {\"0\": false}}}";
  const char* lifts = "{\"temperature\": 0, \"kbt\": {\"logit_bias\": null}}";
  const char* json = NULL;
  kbt_sampler* sampler = NULL;
  kbt_sampler* loaded = NULL;
  int32_t token = -1;
  OK(kbt_sampler_from_request(lifts, "openai", NULL, defaults, &sampler));
  OK(kbt_update_options(sampler, lifts, "openai", NULL));
  OK(kbt_set_options(sampler, lifts, NULL, NULL));
  OK(kbt_read_request(lifts, "openai", NULL, defaults, &json, NULL));
  EXPECT(strstr(json, "hunter2") == NULL);
  OK(kbt_set_options(sampler, json, NULL, NULL));
  REFUSED(kbt_set_options(sampler, "{\"watermark_key\": null}", NULL, NULL), "cannot set or clear");
  OK(kbt_save(sampler, &json));
  EXPECT(strstr(json, "hunter2") == NULL);
  OK(kbt_load(json, &loaded));
  REFUSED(kbt_sample(loaded, &kRow, NULL, &token), "give it again");
  OK(kbt_set_watermark_key(loaded, "hunter2"));
  OK(kbt_sample(loaded, &kRow, NULL, &token));
  EXPECT(token == 1);
  kbt_sampler_free(loaded);
  kbt_sampler_free(sampler);
}

/* Each kind of option, by name, against the same in JSON. */
static void TestOptionsByName(void) {
  static const int32_t ids[] = {2, 1, 0};
  static const size_t lengths[] = {2, 1};
  static const double biases[] = {-INFINITY, 0.5};
  static char expected[1000];
  kbt_sampler* sampler = Make(
      "{\"temperature\": 0.7, \"top_k\": 2, \"top_k_keeps_ties\": true, \"mask_floor\": -9,"
      " \"seed\": 18446744073709551615, \"sequence\": 3, \"eos_token_ids\": [2, 1],"
      " \"allowed_token_ids\": [2, 1, 0], \"logit_bias\": [[2, \"-inf\"], [1, 0.5]],"
      " \"sequence_bias\": [[[2, 1], \"-inf\"], [[0], 0.5]], \"banned_sequences\": [[2, 1], [0]],"
      " \"dry_sequence_breakers\": [[2], [1]], \"order\": [\"top_k\", \"temperature\"]}");
  const char* json = "";
  int32_t token = -1;
  OK(kbt_get_options(sampler, &json));
  snprintf(expected, sizeof(expected), "%s", json);
  kbt_sampler_free(sampler);

  OK(kbt_sampler_new(&sampler));
  OK(kbt_set_number(sampler, "temperature", 0.7));
  OK(kbt_set_number(sampler, "top_k", 2));
  OK(kbt_set_number(sampler, "top_k_keeps_ties", 1));
  OK(kbt_set_number(sampler, "mask_floor", -9));
  OK(kbt_set_number(sampler, "sequence", 3));
  OK(kbt_set_seed(sampler, UINT64_MAX));
  OK(kbt_set_list(sampler, "eos_token_ids", ids, NULL, NULL, 2));
  OK(kbt_set_list(sampler, "allowed_token_ids", ids, NULL, NULL, 3));
  OK(kbt_set_list(sampler, "logit_bias", ids, NULL, biases, 2));
  OK(kbt_set_list(sampler, "sequence_bias", ids, lengths, biases, 2));
  OK(kbt_set_list(sampler, "banned_sequences", ids, lengths, NULL, 2));
  OK(kbt_set_list(sampler, "dry_sequence_breakers", ids, NULL, NULL, 2));
  OK(kbt_set_order(sampler, "top_k, temperature"));

  REFUSED(kbt_set_number(sampler, "temprature", 1), "no option \"temprature\"");
  REFUSED(kbt_set_number(sampler, "host_policy", 1), "no option");
  REFUSED(kbt_set_number(sampler, "temperature", NAN), "temperature must be");
  REFUSED(kbt_set_number(sampler, "top_p", 1 + 0x1p-52), "got 1.0000000000000002");
  REFUSED(kbt_set_number(sampler, "top_k", 1.5), "top_k: expected a whole number");
  REFUSED(kbt_set_number(sampler, "top_k", NAN), "whole number");
  REFUSED(kbt_set_number(sampler, "seed", 0x1p53), "under 2^53");
  REFUSED(kbt_set_number(sampler, "sequence", -1), "from 0");
  REFUSED(kbt_set_number(sampler, "dry_sees_prompt", 2), "0 or 1");
  REFUSED(kbt_set_number(sampler, "logit_bias", 1), "try kbt_set_list");
  REFUSED(kbt_set_number(sampler, "watermark_key", 1), "try kbt_set_list");
  REFUSED(kbt_set_number(sampler, "min_p", 0.1), "order leaves it out");
  REFUSED(kbt_set_number(sampler, NULL, 1), "name is null");
  REFUSED(kbt_set_list(sampler, "top_k", ids, NULL, NULL, 1), "try kbt_set_number");
  REFUSED(kbt_set_list(sampler, "order", ids, NULL, NULL, 1), "kbt_set_order");
  REFUSED(kbt_set_list(sampler, "logit_bias", ids, NULL, NULL, 1), "biases is null");
  REFUSED(kbt_set_list(sampler, "eos_token_ids", ids, NULL, biases, 1), "no biases");
  REFUSED(kbt_set_list(sampler, "eos_token_ids", ids, lengths, NULL, 1), "lengths must be null");
  REFUSED(kbt_set_list(sampler, "eos_token_ids", NULL, NULL, NULL, 1), "ids is null");
  REFUSED(kbt_set_order(sampler, "top_k,temp"), "\"temp\" is not a stage");
  OK(kbt_get_options(sampler, &json));
  EXPECT(strcmp(json, expected) == 0);

  /* An empty list allows nothing, even where it has no address. */
  OK(kbt_set_list(sampler, "allowed_token_ids", NULL, NULL, NULL, 0));
  EXPECT(kbt_sample(sampler, &kRow, NULL, &token) == KBT_NO_CANDIDATE);
  kbt_sampler_free(sampler);

  OK(kbt_sampler_new(&sampler));
  OK(kbt_set_seed(sampler, 587024679));
  OK(kbt_set_number(sampler, "temperature", 1.7));
  EXPECT(Draws(sampler, &kRow, "001102000100"));
  kbt_sampler_free(sampler);
}

static void TestLoops(void) {
  kbt_sampler* sampler = NULL;
  kbt_loops loops = {0};
  OK(kbt_sampler_new(&sampler));
  for (int i = 0; i < 200; ++i) OK(kbt_push(sampler, 0));
  OK(kbt_get_loops(sampler, &loops));
  EXPECT(loops.is_looping && loops.broken == 0);
  OK(kbt_set_number(sampler, "break_loops", 1));
  OK(kbt_set_number(sampler, "temperature", 0));
  EXPECT(Draws(sampler, &kRow, "1"));
  OK(kbt_get_loops(sampler, &loops));
  EXPECT(loops.broken == 1 && !loops.ended_turn);
  kbt_sampler_free(sampler);
}

int main(void) {
  TestLoops();
  TestOptionsByName();
  TestHostsLimits();
  TestHeadInBFloat16();
  TestFinishedText();
  TestHead();
  TestOneDraw();
  TestHistory();
  TestIndependentDraws();
  TestReading();
  TestMasksListsAndLogprobs();
  TestVocabulary();
  TestBadInput();
  TestBatch();
  TestVerify();
  TestCheckpoint();
  TestShards();
  printf("kbt %s on %s: %d failures\n", kbt_version(), kbt_simd_target(), failures);
  return failures != 0;
}
