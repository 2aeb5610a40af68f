#include "kbt.h"

static_assert(__cplusplus == 201703L, "kbt.h must not raise its host's standard");

int Best() {
  const float logits[] = {1, 9, 2};
  const kbt_row row = {logits, 3, KBT_F32, nullptr, nullptr, 0};
  kbt_sampler* sampler = nullptr;
  int32_t token = -1;
  if (kbt_sampler_new(&sampler) == KBT_OK && kbt_set_number(sampler, "top_k", 1) == KBT_OK)
    kbt_sample(sampler, &row, nullptr, &token);
  kbt_sampler_free(sampler);
  return token;
}
