// A step in two halves, for an engine that runs processors of its own between edits and stages.

#include <iterator>

#include "sampler/dialects/limits.h"
#include "sampler/internal/base/scratch.h"
#include "sampler/internal/rules/option_table.h"
#include "sampler/internal/state/sampler_state.h"
#include "sampler/python/binding/shared.h"

namespace kbt::python {
namespace {

using EngineRow = nb::ndarray<float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

std::span<float> SpanOf(const EngineRow& row) { return {row.data(), row.size()}; }

// NaN and a row with no live token are left for the draw to refuse.
void EditInPlace(const Sampler& sampler, std::span<float> logits, internal::SoftRules rules) {
  const internal::Scratch<internal::Row> row;
  const internal::Scratch<internal::RepeatFinder> finder;
  Take(internal::StateOf(sampler).Edit(logits, std::nullopt, rules, *finder, *row));
  for (size_t id = 0; id < logits.size(); ++id) logits[id] = row->At(static_cast<Token>(id));
}

}  // namespace

void BindHalves(nb::module_& module) {
  module.def(
      "edit",
      [](Shared& sampler, const EngineRow& row, size_t yielded) {
        if (yielded >= std::size(internal::kYieldingOrder))
          Throw("there are not so many soft rules");
        return sampler.WithoutGil([&](Sampler& s) {
          EditInPlace(s, SpanOf(row), internal::kYieldingOrder[yielded]);
          return internal::HasSoftRules(s.options()) &&
                 yielded + 1 < std::size(internal::kYieldingOrder);
        });
      },
      "sampler"_a, "row"_a.noconvert(), "yielded"_a,
      "Applies the sampler's edits in place, less so many soft rules. True if one more could "
      "yield.");
  module.def(
      "score_step",
      [](Shared& sampler, const EngineRow& row, Token token, std::string_view scale_name) {
        const Scale scale = Take(ScaleNamed(scale_name));
        Scores scores;
        sampler.WithoutGil([&](Sampler& s) {
          Take(internal::ScoreStep(s, SpanOf(row), std::nullopt, token, scale, scores));
          Take(s.Push(token));
        });
        return scores;
      },
      "sampler"_a, "row"_a.noconvert(), "token"_a, "scale"_a,
      "Scores one token, and records it as if it had been drawn.");
  module.def(
      "after_edits",
      [](Shared& sampler) -> std::optional<Shared*> {
        Sampler copy = sampler.WithHistory([](Sampler& s) { return s; });
        if (internal::FirstEdit(copy.options()).empty()) return std::nullopt;
        Options o = copy.options();
        for (const internal::Field& field : internal::Fields()) {
          if (field.role == internal::Role::kEdit && field.name != "reasoning_budget")
            ClearField(field, o);
        }
        if (const auto policy = std::exchange(o.host_options, {}).policy) {
          Take(internal::Narrow(policy->limits, o));
          internal::TakeOutBiases(policy->limits, o);
        }
        Take(copy.SetOptions(std::move(o)));
        return new Shared(std::move(copy));
      },
      "sampler"_a, nb::rv_policy::take_ownership,
      "A copy that draws from a row which `edit` has seen to, or None if there is no edit.");
}

}  // namespace kbt::python
