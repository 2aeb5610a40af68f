// kbt._core: the errors, and the parts.

#include "sampler/dialects.h"
#include "sampler/errors.h"
#include "sampler/python/binding/bindings.h"
#include "sampler/simd.h"
#include "sampler/version.h"

namespace kbt::python {

nb::object ErrorOf(const absl::Status& status) {
  const absl::StatusCode code = status.code();
  const char* name = code == kBadLogit      ? "BadLogit"
                     : code == kNoCandidate ? "NoCandidate"
                     : code == kNoSolution  ? "NoSolution"
                                            : "BadArgument";
  return CallIn("kbt._errors", name, Decode(status.message()));
}

namespace {

void Translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure& failure) {
    const nb::object error = ErrorOf(failure.status);
    PyErr_SetObject(error.type().ptr(), error.ptr());
  }
}

void Bind(nb::module_& module) {
  nb::register_exception_translator(Translate);
  nb::set_leak_warnings(false);  // A daemon thread keeps its objects when Python exits.
  module.attr("VERSION") = kVersion;
  module.def("simd_target", SimdTarget,
             "The instruction set in use. All of them give the same tokens.");
  module.def("simd_targets", SimdTargets, "Those that this CPU can run, best first.");
  module.def(
      "set_simd_target", [](std::string_view name) { Take(SetSimdTarget(name)); }, "name"_a,
      "Switches the whole process to one of simd_targets().");
  module.def("dialects", DialectNames, "The names of the request formats that kbt reads.");
  BindSampler(module);
  BindBoltzmann(module);
  BindTwoToken(module);
  BindDraft(module);
  BindStudy(module);
  BindLlama(module);
#ifdef KBT_CUDA
  BindCuda(module);
#endif
}

}  // namespace
}  // namespace kbt::python

NB_MODULE(_core, module) { kbt::python::Bind(module); }
