/* Drafts for speculative decoding. The conventions are those of kbt.h, and sampler/draft/drafter.h
 * gives the meaning of each call. */

#ifndef KBT_DRAFT_H_
#define KBT_DRAFT_H_

#include "kbt.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kbt_drafter kbt_drafter;

/* Starts with what `model` has learnt, unless that is null. */
KBT_API kbt_status kbt_drafter_create(const kbt_drafter* model, kbt_drafter** drafter);
KBT_API void kbt_drafter_free(kbt_drafter* drafter); /* It takes null. */

/* Adds to the draft the token that `target` would draw from the draft model's row. `target` is left
 * as it was. `chance` may be null. */
KBT_API kbt_status kbt_drafter_propose(kbt_drafter* drafter, kbt_sampler* target,
                                       const kbt_row* row, int32_t* token, double* chance);

/* Says whether to propose another token, and how many of those proposed to verify. `step` is the
 * cost of a step of the draft model, and passes[n] that of the target's pass with n drafted. */
KBT_API kbt_status kbt_drafter_plan(const kbt_drafter* drafter, double step, const double* passes,
                                    size_t pass_count, int32_t* draft_on, size_t* send);

/* Ends the draft, with the tokens that the target has drawn since it began. */
KBT_API kbt_status kbt_drafter_learn(kbt_drafter* drafter, const int32_t* emitted, size_t count);

#ifdef __cplusplus
}
#endif

#endif /* KBT_DRAFT_H_ */
