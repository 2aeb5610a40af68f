// kbt.Head, a Sampler's draws from one, and the hook that kbt.llama_cpp gives to llama.cpp.

#include "sampler/head/head.h"

#include <bit>
#include <map>
#include <string>

#include "nanobind/stl/map.h"
#include "sampler/head/internal/openmp.h"
#include "sampler/llama/ggml/hook.h"
#include "sampler/python/binding/shared.h"

namespace kbt::python {
namespace {

namespace ggml = internal::ggml;

std::vector<float> ToFloats(nb::handle source, const char* name) {
  const Rows rows(source, name);
  const Logits row = rows.One();
  std::vector<float> values(row.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = row[i];
  return values;
}

std::map<std::string, uint64_t> ByName(const HeadCounts& counts) {
  std::map<std::string, uint64_t> all;
  for (const auto& [name, member] : internal::head::kCounts) all[name] = counts.*member;
  return all;
}

Executor OnThreads(int threads) {
  if (threads < 0) Throw("threads must be at least 0; got ", threads);
  const auto parallel =
      std::bit_cast<internal::head::Parallel>(nb::cast<uintptr_t>(Convert("openmp")));
  if (threads > 1 && !parallel)
    Throw("threads: a Head shares an engine's OpenMP threads; import torch first");
  return internal::head::OnOpenMp(parallel, threads);
}

struct OwnedHead {
  // An edit of the caller's weights would not reach the Head's copy, so it is an error.
  void CheckWeights() const { CallPython(watch); }

  nb::object watch;
  Executor executor;
  Head head;
};

void Init(OwnedHead* self, const ArrayLike& source, const MaybeArray& bias, float scale,
          float soft_cap, bool rounds_to_bfloat16, float margin, int threads) {
  if (nb::hasattr(source, "weight"))
    Throw("weights is a layer; pass its .weight, and its .bias if it has one");
  const Rows weights(source, "weights");
  if (weights.rank() != 2) Throw("weights must have 2 dimensions, with a row for each token");
  const std::vector<float> biases = bias ? ToFloats(*bias, "bias") : std::vector<float>();
  if (bias && biases.empty()) Throw("the bias is empty; leave it out");
  Executor executor = OnThreads(threads);
  Head head = Unlocked([&] {
    return Head::Create(weights.matrix(), {biases, scale, soft_cap, rounds_to_bfloat16, margin},
                        Interruptible(executor));
  });
  new (self) OwnedHead{CallIn("kbt._watch", "Watch", source), std::move(executor), std::move(head)};
}

NumPy<float> LogitsOf(const OwnedHead& self, const ArrayLike& state, const MaybeArray& named) {
  self.CheckWeights();
  const std::vector<float> values = ToFloats(state, "state");
  const std::vector<Token> ids = named ? ToIds(*named, "ids") : std::vector<Token>();
  std::vector<float> logits(named ? ids.size() : self.head.rows());
  Unlocked([&] {
    return named ? self.head.LogitsOf(values, ids, logits)
                 : self.head.Logits(values, logits, self.executor);
  });
  return ToNumPy(std::move(logits));
}

template <auto kDraw>
Token DrawFrom(Shared& self, const OwnedHead& head, const ArrayLike& state, const MaybeArray& mask,
               const MaybeAllows& allows, bool checks) {
  head.CheckWeights();
  const std::vector<float> values = ToFloats(state, "state");
  const Words words(mask, head.head.rows());
  const LazyMask lazy = LazyMaskOf(HandleOf(allows));
  return Take(self.WithoutGil([&](Sampler& s) {
    return (head.head.*kDraw)(s, values, {words.mask(), &lazy, &head.executor, checks});
  }));
}

// llama.cpp calls it without the GIL.
class OwnedHook {
 public:
  using Find = nb::typed<nb::callable, uintptr_t(std::string)>;
  using Say = nb::typed<nb::callable, void(std::string)>;

  OwnedHook(const Find& find, const Say& say, bool checks)
      : hook(
            [find](const char* name) {
              const WithTheGil acquire;
              return std::bit_cast<void*>(nb::cast<uintptr_t>(CallPython(find, name)));
            },
            [say](const std::string& line) {
              const WithTheGil acquire;
              try {
                CallPython(say, line);
              } catch (nb::python_error& error) {
                error.discard_as_unraisable(say);
              }
            },
            checks) {}

  ggml::Hook hook;
};

using EngineRow = nb::ndarray<float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void BindGgml(nb::module_& module) {
  nb::class_<OwnedHook>(module, "GgmlHook", "For kbt.llama_cpp: a context's cb_eval, and its data.")
      .def(nb::init<const OwnedHook::Find&, const OwnedHook::Say&, bool>(), "find"_a, "say"_a,
           "checks"_a)
      .def_prop_ro("function",
                   [](const OwnedHook&) { return std::bit_cast<uintptr_t>(&ggml::Hook::Callback); })
      .def_prop_ro("data", [](OwnedHook& self) { return std::bit_cast<uintptr_t>(&self.hook); })
      .def_prop_ro("counts", [](const OwnedHook& self) {
        return ByName(Unlocked([&] { return absl::StatusOr<HeadCounts>(self.hook.counts()); }));
      });
  module.def("ggml_allow_skipping", ggml::AllowSkipping, "is_allowed"_a,
             "Whether this thread's steps may leave deferred rows.");
  module.def(
      "ggml_fill",
      [](const EngineRow& row, unsigned threads) {
        Unlocked([&] { return ggml::Fill({row.data(), row.size()}, threads); });
      },
      "row"_a.noconvert(), "threads"_a, "Replaces a deferred row with its logits.");
  module.def(
      "ggml_peek",
      [](Shared& sampler, const EngineRow& row, const MaybeAllows& allows, unsigned threads) {
        const std::span<float> values(row.data(), row.size());
        const LazyMask lazy = LazyMaskOf(HandleOf(allows));
        const Token token = Take(sampler.WithoutGil([&](Sampler& s) {
          return ggml::IsDeferred(values) ? ggml::Peek(s, values, std::nullopt, lazy, threads)
                                          : s.Peek(values, {.allows = lazy});
        }));
        ggml::Seal(values, token);
        return token;
      },
      "sampler"_a, "row"_a.noconvert(), "allows"_a.none(), "threads"_a,
      "As peek, for a row that may be deferred, which is then left with only that token and no "
      "NaN.");
}

}  // namespace

void BindHead(nb::module_& module, nb::class_<Shared>& sampler) {
  const HeadOptions defaults;
  nb::class_<OwnedHead>(
      module, "Head",
      "A model's output weights, from which Sampler.sample_from draws without most of the "
      "logits.\n\n"
      "`weights` has a row for each token. The Head copies them, so make another after an edit:\n"
      "an array is read-only meanwhile, and a tensor's edit is an error at the next draw. A logit "
      "is\n"
      "(row @ state + bias) * scale, under a soft cap if one is given. `threads` are OpenMP's; 0\n"
      "takes as many as torch does, or 1 without torch. Any samplers and threads may share a "
      "Head.\n"
      "See docs/head.md.")
      .def("__init__", Init, "weights"_a, "bias"_a = nb::none(), nb::kw_only(),
           "scale"_a = defaults.scale, "soft_cap"_a = defaults.soft_cap,
           "rounds_to_bfloat16"_a = false, "margin"_a = defaults.margin, "threads"_a = 0)
      .def("logits", LogitsOf, "state"_a, "ids"_a = nb::none(),
           "The whole row, which defines the token, or the logits of these ids alone.")
      .def(
          "holds",
          [](const OwnedHead& self, const ArrayLike& source) {
            const Rows weights(source, "weights");
            const WithoutTheGil release;
            return self.head.Holds(weights.matrix());
          },
          "weights"_a, "Whether these are, bit for bit, the weights that it copied.")
      .def_prop_ro("rows", [](const OwnedHead& self) { return self.head.rows(); })
      .def_prop_ro("width", [](const OwnedHead& self) { return self.head.width(); })
      .def_prop_ro("screen_bytes", [](const OwnedHead& self) { return self.head.screen_bytes(); })
      .def_prop_ro(
          "counts", [](const OwnedHead& self) { return ByName(self.head.counts()); },
          "Totals over its draws. sampler/head/head.h defines them.");
  const auto def_draw = [&](const char* name, auto function, const char* doc) {
    sampler.def(name, function, "head"_a, "state"_a, "mask"_a = nb::none(), nb::kw_only(),
                "allows"_a = nb::none(), "checks"_a = false, doc);
  };
  def_draw("sample_from", DrawFrom<&Head::Sample>,
           "As sample(head.logits(state)), but computes only the logits that could matter.\n\n"
           "`allows` is as in sample. `checks` also computes the whole row, draws from that,\n"
           "and counts what differs in head.counts.");
  def_draw("peek_from", DrawFrom<&Head::Peek>, "As sample_from, without recording the token.");
  BindGgml(module);
}

}  // namespace kbt::python
