/* A use of what this release added to the C API. */

#include <string.h>

#include "kbt.h"
#include "kbt_draft.h"

int main(void) {
  const float logits[] = {3, 1, 0.2f, 2, 2.5f};
  const kbt_row row = {logits, 5, KBT_F32, NULL, NULL, 0};
  const char* request = "{\"seed\": 2, \"temperature\": 0.1, \"vocab_size\": 0}";
  const char* host = "{\"kbt\": {\"vocab_size\": 4}, \"kbt_overrides\": {\"temperature\": 1.7}}";
  const double passes[] = {1, 1.1};
  const int32_t wanted[] = {1, 3, 2, 3, 0, 0, 0, 0};
  int32_t tokens[8], proposed[8], draft_on;
  size_t send, begin, end;
  kbt_detection detection;
  kbt_sampler* sampler = NULL;
  kbt_drafter* drafter = NULL;

  int failed = kbt_sampler_from_request(request, "openai", NULL, host, &sampler) ||
               kbt_drafter_create(NULL, &drafter);
  for (size_t i = 0; i < 8 && !failed; ++i) {
    failed = kbt_drafter_plan(drafter, 0.1, passes, 2, &draft_on, &send) || !draft_on ||
             kbt_drafter_propose(drafter, sampler, &row, &proposed[i], NULL) ||
             kbt_sample(sampler, &row, NULL, &tokens[i]) ||
             kbt_drafter_learn(drafter, &tokens[i], 1);
  }
  failed = failed || kbt_locate_watermark(tokens, 8, "a key", tokens, 5, &detection, &begin, &end);
  kbt_drafter_free(drafter);
  kbt_sampler_free(sampler);
  return failed || detection.contexts != 2 || memcmp(tokens, wanted, sizeof(wanted)) != 0 ||
         memcmp(proposed, wanted, sizeof(wanted)) != 0;
}
