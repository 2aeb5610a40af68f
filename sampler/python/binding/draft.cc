// kbt.Drafter.

#include "sampler/draft/drafter.h"
#include "sampler/python/binding/record.h"
#include "sampler/python/binding/shared.h"

namespace kbt::python {

// Each call has the GIL while it touches the Drafter, so threads cannot corrupt one.
void BindDraft(nb::module_& module) {
  Record<Proposal>(module, "Proposal", "A drafted token.")
      .Field("token", &Proposal::token)
      .Field("chance", &Proposal::chance, "That the target draws it, if it draws those before it.");
  Record<DraftPlan>(module, "DraftPlan", "What Drafter.plan advises.")
      .Field("draft_on", &DraftPlan::draft_on, "Whether to propose another token.")
      .Field("send", &DraftPlan::send, "How many of those proposed so far to verify.");
  nb::class_<Drafter>(module, "Drafter",
                      "One sequence's drafts for speculative decoding. It changes no token.")
      .def(nb::init<>())
      .def("__copy__", [](const Drafter& self) { return self; })
      .def("__deepcopy__", [](const Drafter& self, nb::handle) { return self; })
      .def_prop_ro(
          "draft",
          [](const Drafter& self) { return std::vector(self.draft().begin(), self.draft().end()); },
          "The tokens proposed since the last `learn`.")
      .def(
          "propose",
          [](Drafter& self, Shared& target, const ArrayLike& logits, const MaybeArray& mask,
             const MaybeArray& ids) {
            const Inputs in(logits, mask, ids);
            Drafter next = self;
            const Proposal proposal = Take(target.With(
                [&](Sampler& s) { return next.Propose(s, in.logits(), in.draw.mask); }));
            self = next;
            return proposal;
          },
          "target"_a, "logits"_a, "mask"_a = nb::none(), nb::kw_only(), "ids"_a = nb::none(),
          "Adds to the draft the token that `target` would draw from the draft model's row.\n\n"
          "With `ids`, the row is a short list. `target` is left as it was.")
      .def(
          "plan",
          [](const Drafter& self, double step, const ArrayLike& passes) {
            const Doubles costs = ToDoubles(passes, "passes");
            return Take(self.Plan({step, {costs.data(), costs.data() + costs.size()}}));
          },
          "step"_a, "passes"_a,
          "Given the cost of a step of the draft model, and of the target's pass with 0, 1, 2...\n"
          "drafted tokens, in any one unit.")
      .def(
          "learn",
          [](Drafter& self, const ArrayLike& emitted) { self.Learn(ToIds(emitted, "emitted")); },
          "emitted"_a, "Ends the draft, with the tokens that the target has drawn since it began.");
}

}  // namespace kbt::python
