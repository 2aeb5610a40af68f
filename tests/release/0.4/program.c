/* A use of what this release added to the C API. */

#include <string.h>

#include "kbt.h"

int main(void) {
  const float logits[] = {3, 1, 0.2f, 2, 2.5f};
  const int32_t wanted[] = {1, 4, 0, 4, 1, 4, 4, 3};
  const int32_t all[] = {0, 1, 2, 3, 4};
  int32_t tokens[8];
  uint32_t mask[1];
  kbt_checkpoint start;
  kbt_loops loops;
  kbt_draw_slot slot = {.row = {.logits = logits, .size = 5, .dtype = KBT_F32}};

  int failed = kbt_sampler_new(&slot.sampler) || kbt_set_seed(slot.sampler, 2) ||
               kbt_set_number(slot.sampler, "temperature", 1.7) ||
               kbt_set_list(slot.sampler, "allowed_token_ids", all, NULL, NULL, 5) ||
               kbt_set_order(slot.sampler, "top_k,temperature") ||
               kbt_get_checkpoint(slot.sampler, &start) || kbt_draw(&slot, 1, NULL, NULL) ||
               kbt_restore(slot.sampler, &start);
  for (size_t i = 0; i < 8 && !failed; ++i) {
    failed = kbt_draw(&slot, 1, NULL, NULL) != KBT_OK;
    tokens[i] = slot.token;
  }
  failed = failed || kbt_get_loops(slot.sampler, &loops) || kbt_pack_mask(all, 3, mask, 1);
  kbt_sampler_free(slot.sampler);
  return failed || loops.is_looping || mask[0] != 7 || memcmp(tokens, wanted, sizeof(wanted)) != 0;
}
