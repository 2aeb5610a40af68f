/* The layout of the C API on 64-bit systems, and one request through it. */

#include <stddef.h>

#include "kbt.h"

#define PIN(condition) _Static_assert(condition, #condition)
PIN(KBT_OK == 0 && KBT_BAD_ARGUMENT == 1 && KBT_BAD_LOGIT == 2 && KBT_NO_CANDIDATE == 3);
PIN(KBT_OUT_OF_MEMORY == 4 && KBT_INTERNAL == 5);
PIN(KBT_F32 == 0 && KBT_F16 == 1 && KBT_BF16 == 2);
PIN(KBT_SCALE_RAW == 0 && KBT_SCALE_TEMPERED == 1 && KBT_SCALE_FINAL == 2);
PIN(sizeof(kbt_row) == 48 && offsetof(kbt_row, ids) == 24 && offsetof(kbt_row, mask) == 32);
PIN(sizeof(kbt_logprobs) == 80 && offsetof(kbt_logprobs, named_count) == 32);
PIN(offsetof(kbt_logprobs, logprob) == 56 && offsetof(kbt_logprobs, rank) == 64);
PIN(sizeof(kbt_matrix) == 40 && offsetof(kbt_matrix, columns) == 16);
PIN(sizeof(kbt_slot) == 48 && offsetof(kbt_slot, token) == 32 && offsetof(kbt_slot, status) == 36);
PIN(sizeof(kbt_shard) == 40 && offsetof(kbt_shard, ranks) == 8);

int main(void) {
  const float logits[] = {3, 1, 0.2f};
  const kbt_row row = {logits, 3, KBT_F32, NULL, NULL, 0};
  const int32_t wanted[] = {1, 0, 2, 0, 0, 0, 0, 1};
  kbt_sampler* sampler = NULL;
  int failed = kbt_sampler_create("{\"temperature\": 1.7, \"seed\": 2}", "openai", NULL, &sampler);
  for (size_t i = 0; i < 8 && !failed; ++i) {
    int32_t token = -1;
    failed = kbt_sample(sampler, &row, NULL, &token) != KBT_OK || token != wanted[i];
  }
  kbt_sampler_free(sampler);
  return failed;
}
