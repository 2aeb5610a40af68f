// What kbt.study builds on.

#include "sampler/study/study.h"

#include "sampler/python/binding/shared.h"

namespace kbt::python {

void BindStudy(nb::module_& module) {
  using study::Study;
  nb::class_<Study>(module, "StudyRecord", "For kbt.study, on one thread: the steps of its texts.")
      .def(nb::init<std::vector<std::string>, std::vector<std::string>, bool>(), "settings"_a,
           "prompts"_a, "wants_page"_a)
      .def(
          "add_step",
          [](Study& self, size_t setting, size_t prompt, Shared& sampler, const ArrayLike& logits,
             Token token, std::string_view piece) {
            const Rows rows(logits);
            Take(sampler.WithoutGil([&](Sampler& s) {
              return self.AddStep(setting, prompt, s, rows.One(), std::nullopt, token, piece);
            }));
          },
          "setting"_a, "prompt"_a, "sampler"_a, "logits"_a, "token"_a, "piece"_a)
      .def(
          "check_steps", [](const Study& self, size_t steps) { Take(self.CheckSteps(steps)); },
          "steps"_a)
      .def("report", [](const Study& self) { return self.Report().dump(); })
      .def(
          "page",
          [](const Study& self, std::string_view subject, std::string_view advice,
             const std::vector<std::string>& texts) {
            return self.Page(subject, advice,
                             [&](Token id) { return id < std::ssize(texts) ? texts[id] : ""; });
          },
          "subject"_a, "advice"_a, "texts"_a);
}

}  // namespace kbt::python
