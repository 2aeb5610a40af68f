/* The layout, on 64-bit systems, of what this release added to the C API, and a use of it. */

#include <stddef.h>
#include <string.h>

#include "kbt.h"

#define PIN(condition) _Static_assert(condition, #condition)
PIN(KBT_CONSISTENT == 0 && KBT_INCONSISTENT == 1 && KBT_CANNOT_TELL == 2);
PIN(sizeof(kbt_lazy_mask) == 16 && offsetof(kbt_lazy_mask, context) == 8);
PIN(sizeof(kbt_detection) == 16 && offsetof(kbt_detection, contexts) == 8);
PIN(sizeof(kbt_text) == 64 && offsetof(kbt_text, tokens) == 40 && offsetof(kbt_text, masks) == 48);
PIN(sizeof(kbt_replay_report) == 56 && offsetof(kbt_replay_report, p_value) == 24);
PIN(offsetof(kbt_replay_report, matches) == 8 && offsetof(kbt_replay_report, reason) == 48);
PIN(sizeof(kbt_head_options) == 48 && offsetof(kbt_head_options, soft_cap) == 12);
PIN(offsetof(kbt_head_options, executor) == 24 && offsetof(kbt_head_options, margin) == 16);
PIN(sizeof(kbt_host_weights) == 40 && offsetof(kbt_host_weights, multiply) == 24);
PIN(sizeof(kbt_hidden) == 56 && offsetof(kbt_hidden, mask) == 24);
PIN(offsetof(kbt_hidden, lazy_mask) == 40 && offsetof(kbt_hidden, checks) == 48);
PIN(sizeof(kbt_head_counts) == 56 && offsetof(kbt_head_counts, failed_bounds) == 40);

static void AllButTheFirst(void* context, const int32_t* ids, size_t count, uint8_t* allowed) {
  (void)context;
  for (size_t i = 0; i < count; ++i) allowed[i] = ids[i] != 0;
}

int main(void) {
  const float logits[] = {3, 1, 0.2f, 2, 2.5f};
  const float one = 1;
  const kbt_row row = {logits, 5, KBT_F32, NULL, NULL, 0};
  const kbt_matrix weights = {logits, 5, 1, KBT_F32, 0};
  const kbt_hidden hidden = {&one, 1, NULL, NULL, 0, NULL, 0};
  const kbt_lazy_mask mask = {AllButTheFirst, NULL};
  const int32_t prompt[] = {1, 2};
  const int32_t wanted[] = {0, 1, 4, 4, 2, 2, 2, 1, 4, 4, 1, 4};
  int32_t tokens[12];
  const char* json = NULL;
  kbt_sampler* parent = NULL;
  kbt_sampler* branch = NULL;
  kbt_sampler* loaded = NULL;
  kbt_head* head = NULL;

  int failed = kbt_read_request("{\"seed\": 2}", "openai", NULL, "{\"top_p\": 0.99}", &json, NULL);
  failed = failed || kbt_sampler_create(json, NULL, NULL, &parent) ||
           kbt_reset_with_prompt(parent, prompt, 2) || kbt_sampler_branch(parent, 3, &branch) ||
           kbt_update_options(branch, "{\"temperature\": 1.7}", NULL, NULL) ||
           kbt_append_prompt(branch, prompt, 1) || kbt_save(branch, &json) ||
           kbt_load(json, &loaded) || kbt_head_create(&weights, NULL, &head);
  for (size_t i = 0; i < 12 && !failed; i += 3) {
    kbt_draw_slot lazy = {.sampler = loaded, .row = row, .lazy_mask = mask};
    failed = kbt_sample(loaded, &row, NULL, &tokens[i]) || kbt_draw(&lazy, 1, NULL, NULL) ||
             kbt_sample_from(loaded, head, &hidden, &tokens[i + 2]);
    tokens[i + 1] = lazy.token;
  }
  kbt_head_free(head);
  kbt_sampler_free(loaded);
  kbt_sampler_free(branch);
  kbt_sampler_free(parent);
  return failed || memcmp(tokens, wanted, sizeof(wanted)) != 0;
}
