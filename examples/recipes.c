/* The recipes of docs/recipes.md, each with a check that it does what the page says. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kbt.h"

enum { VOCAB = 1000, BOOKS = 2, BEAMS = 2, ROWS = 3, STEPS = 2000 };

#define EXPECT(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, kbt_last_error()), exit(1)))
#define CHECK(call) EXPECT((call) == KBT_OK)

static kbt_sampler* Seeded(void) {
  kbt_sampler* sampler = NULL;
  CHECK(kbt_sampler_new(&sampler));
  CHECK(kbt_set_seed(sampler, 1));
  return sampler;
}

static kbt_row RowOf(const float* logits, size_t size) {
  return (kbt_row){.logits = logits, .size = size, .dtype = KBT_F32};
}

static void KeepNearTheBest(void* gap, const int32_t* ids, double* logits, size_t count) {
  (void)ids;
  for (size_t i = 1; i < count; ++i) {
    if (logits[0] - logits[i] > *(const double*)gap) logits[i] = -INFINITY;
  }
}

static int32_t SampleNearTheBest(kbt_sampler* sampler, kbt_row row, double gap) {
  kbt_draw_slot slot = {.sampler = sampler, .row = row, .stage = {KeepNearTheBest, &gap}};
  CHECK(kbt_draw(&slot, 1, NULL, NULL));
  return slot.token;
}

static void Truncation(void) {
  const float logits[] = {0.5f, 0, 1};
  kbt_sampler* sampler = Seeded();
  int times[3] = {0};
  for (int step = 0; step < STEPS; ++step)
    ++times[SampleNearTheBest(sampler, RowOf(logits, 3), 0.7)];
  EXPECT(times[1] == 0 && fabs((double)times[0] / STEPS - 1 / (1 + exp(0.5))) < 0.05);
  kbt_sampler_free(sampler);
}

static int agreements = 0;
static void Feed(const int32_t frame[BOOKS]) { agreements += frame[0] == frame[1]; }

static void Codebooks(void) {
  static const float even[VOCAB] = {0};
  const kbt_row rows[BOOKS] = {RowOf(even, VOCAB), RowOf(even, VOCAB)};
  kbt_sampler* request = Seeded();
  int32_t frame[BOOKS];

  kbt_sampler* books[BOOKS];
  for (int i = 0; i < BOOKS; ++i) CHECK(kbt_sampler_branch(request, i, &books[i]));
  for (int step = 0; step < STEPS; ++step) {
    for (int i = 0; i < BOOKS; ++i) CHECK(kbt_sample(books[i], &rows[i], NULL, &frame[i]));
    Feed(frame);
  }

  EXPECT(agreements < 10); /* Chance gives 2. */
  for (int i = 0; i < BOOKS; ++i) kbt_sampler_free(books[i]);
  kbt_sampler_free(request);
}

static void Guide(const float* with, const float* without, float scale, size_t size, float* out) {
  for (size_t i = 0; i < size; ++i) {
    const int is_masked = with[i] == -INFINITY || without[i] == -INFINITY;
    out[i] = is_masked ? -INFINITY : without[i] + scale * (with[i] - without[i]);
  }
}

static void Guidance(void) {
  const float with[] = {2, 1, -INFINITY};
  const float without[] = {2, 0, -INFINITY};
  float guided[3];
  kbt_sampler* sampler = Seeded();
  const kbt_row row = RowOf(guided, 3);
  int32_t ids[3];
  double chances[3];
  size_t count = 0;
  Guide(with, without, 3, 3, guided);
  CHECK(kbt_probabilities(sampler, &row, ids, chances, &count));
  EXPECT(count == 2 && fabs(chances[1] / chances[0] - exp(1)) < 1e-9);
  kbt_sampler_free(sampler);
}

typedef struct Beam {
  kbt_sampler* sampler;
  double score;
} Beam;

static size_t Expand(Beam beam, kbt_row row, Beam children[BEAMS]) {
  int32_t ids[BEAMS];
  int32_t unused;
  double logprobs[BEAMS];
  kbt_logprobs best = {
      .scale = KBT_SCALE_FINAL, .top = BEAMS, .top_ids = ids, .top_logprobs = logprobs};
  CHECK(kbt_peek(beam.sampler, &row, &best, &unused));
  for (size_t i = 0; i < best.top_count; ++i) {
    CHECK(kbt_sampler_clone(beam.sampler, &children[i].sampler));
    CHECK(kbt_push(children[i].sampler, ids[i]));
    children[i].score = beam.score + logprobs[i];
  }
  return best.top_count;
}

static void Beams(void) {
  const float logits[] = {0, 0, 0};
  const Beam root = {Seeded(), 0};
  Beam children[BEAMS];
  Beam last[BEAMS];
  const int32_t* ids = NULL;
  size_t count = 0;
  CHECK(kbt_set_number(root.sampler, "no_repeat_ngram_size", 1));
  EXPECT(Expand(root, RowOf(logits, 3), children) == BEAMS);
  EXPECT(Expand(children[1], RowOf(logits, 3), last) == BEAMS);
  CHECK(kbt_get_output(last[1].sampler, &ids, &count));
  EXPECT(count == 2 && ids[0] == 1 && ids[1] == 2 && fabs(last[1].score + log(6)) < 1e-5);
  for (int i = 0; i < BEAMS; ++i) {
    kbt_sampler_free(children[i].sampler);
    kbt_sampler_free(last[i].sampler);
  }
  kbt_sampler_free(root.sampler);
}

static void Dequantise(const int8_t* codes, int zero_point, float scale, size_t size, float* out) {
  for (size_t i = 0; i < size; ++i) out[i] = (float)(codes[i] - zero_point) * scale;
}

static void QuantisedLogits(void) {
  const int8_t codes[] = {127, -128, 127};
  float logits[3];
  const kbt_row row = RowOf(logits, 3);
  kbt_sampler* sampler = Seeded();
  int32_t ids[3];
  double chances[3];
  size_t count = 0;
  Dequantise(codes, 27, 0.25f, 3, logits);
  CHECK(kbt_set_number(sampler, "top_k", 1));
  CHECK(kbt_set_number(sampler, "top_k_keeps_ties", 1));
  CHECK(kbt_probabilities(sampler, &row, ids, chances, &count));
  EXPECT(logits[0] == 25 && count == 2 && ids[1] == 2);
  kbt_sampler_free(sampler);
}

static void FinishedRows(void) {
  const float logits[ROWS][2] = {{0, 99}, {NAN, NAN}, {99, 0}};
  const kbt_matrix matrix = {.logits = logits, .rows = ROWS, .columns = 2, .dtype = KBT_F32};
  kbt_sampler* samplers[ROWS] = {Seeded(), Seeded(), Seeded()};
  const int is_finished[ROWS] = {0, 1, 0};
  const int32_t padding = 7;
  int32_t next[ROWS];

  kbt_slot slots[ROWS] = {0};
  for (int i = 0; i < ROWS; ++i) slots[i].sampler = is_finished[i] ? NULL : samplers[i];
  CHECK(kbt_sample_batch(&matrix, slots, NULL, NULL));
  for (int i = 0; i < ROWS; ++i) {
    if (slots[i].status != KBT_OK) fprintf(stderr, "request %d: %s\n", i, slots[i].error);
    next[i] = slots[i].token < 0 ? padding : slots[i].token;
  }

  EXPECT(next[0] == 1 && next[1] == padding && next[2] == 0 && slots[1].status == KBT_OK);
  for (int i = 0; i < ROWS; ++i) kbt_sampler_free(samplers[i]);
}

int main(void) {
  Truncation();
  Codebooks();
  Guidance();
  Beams();
  QuantisedLogits();
  FinishedRows();
  return 0;
}
