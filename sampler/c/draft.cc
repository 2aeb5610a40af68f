#include "sampler/c/boundary.h"
#include "sampler/c/kbt_draft.h"
#include "sampler/draft/drafter.h"

using namespace kbt::internal;

struct kbt_drafter : kbt::Drafter {};

kbt_status kbt_drafter_create(const kbt_drafter* model, kbt_drafter** drafter) {
  return Guard({{"drafter", drafter}},
               [&] { *drafter = model ? new kbt_drafter(*model) : new kbt_drafter(); });
}

void kbt_drafter_free(kbt_drafter* drafter) { delete drafter; }

kbt_status kbt_drafter_propose(kbt_drafter* drafter, kbt_sampler* target, const kbt_row* row,
                               int32_t* token, double* chance) {
  return Guard({{"drafter", drafter}, {"target", target}, {"row", row}, {"token", token}}, [&] {
    KBT_ASSIGN_OR_RETURN(const kbt::Proposal proposal,
                         drafter->Propose(*target, LogitsOf(*row), MaskOf(*row)));
    *token = proposal.token;
    if (chance) *chance = proposal.chance;
    return absl::OkStatus();
  });
}

kbt_status kbt_drafter_plan(const kbt_drafter* drafter, double step, const double* passes,
                            size_t pass_count, int32_t* draft_on, size_t* send) {
  return Guard({{"drafter", drafter}, {"passes", passes}, {"draft_on", draft_on}, {"send", send}},
               [&] {
                 KBT_ASSIGN_OR_RETURN(const kbt::DraftPlan plan,
                                      drafter->Plan({step, {passes, passes + pass_count}}));
                 *draft_on = plan.draft_on;
                 *send = plan.send;
                 return absl::OkStatus();
               });
}

kbt_status kbt_drafter_learn(kbt_drafter* drafter, const int32_t* emitted, size_t count) {
  return Guard({{"drafter", drafter}, {"emitted", emitted, count}},
               [&] { drafter->Learn({emitted, count}); });
}
