// A step in two halves, for an engine that runs processors of its own between edits and stages.

#include "sampler/dialects/merge.h"
#include "sampler/internal/edit/sampler_state.h"
#include "sampler/internal/rules/option_table.h"
#include "sampler/python/binding/shared.h"

namespace kbt::python {

void BindHalves(nb::module_& module) {
  module.def(
      "edit",
      [](Shared& sampler,
         const nb::ndarray<float, nb::ndim<1>, nb::c_contig, nb::device::cpu>& row) {
        Take(sampler.WithoutGil([&](Sampler& s) {
          return internal::StateOf(s).EditInPlace({row.data(), row.size()});
        }));
      },
      "sampler"_a, "row"_a.noconvert(), "Applies the sampler's edits to the row, in place.");
  module.def(
      "after_edits",
      [](Shared& sampler) -> std::optional<Shared*> {
        Sampler copy = sampler.WithHistory([](Sampler& s) { return s; });
        if (internal::FirstEdit(copy.options()).empty()) return std::nullopt;
        Take(copy.SetOptions(Take(internal::AfterEdits(copy.options()))));
        return new Shared(std::move(copy));
      },
      "sampler"_a, nb::rv_policy::take_ownership,
      "A copy that draws from a row which `edit` has seen to, or None if there is no edit.");
}

}  // namespace kbt::python
