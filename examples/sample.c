#include <stdio.h>

#include "kbt.h"

int main(void) {
  const float logits[] = {3, 1, 0.2f};
  const kbt_row row = {.logits = logits, .size = 3, .dtype = KBT_F32};
  kbt_sampler* sampler = NULL;
  int32_t token;
  kbt_status status = kbt_sampler_new(&sampler);
  if (status == KBT_OK) status = kbt_set_number(sampler, "temperature", 0.8);
  if (status == KBT_OK) status = kbt_set_seed(sampler, 1);
  if (status == KBT_OK) status = kbt_sample(sampler, &row, NULL, &token);
  if (status == KBT_OK) printf("%d\n", token);
  if (status != KBT_OK) fprintf(stderr, "%s\n", kbt_last_error());
  kbt_sampler_free(sampler);
  return status;
}
