// A grammar of llama.cpp's, for kbt.llama_cpp.

#include <bit>

#include "sampler/llama/preload/llama_api.h"
#include "sampler/python/binding/bindings.h"

// It needs llama_api.h.
#include "sampler/llama/kbt_llama/grammar.h"

namespace kbt::python {

void BindLlama(nb::module_& module) {
  using kbt_llama::detail::Grammar;
  using kbt_llama::detail::GrammarCalls;
  using Addresses = std::array<uintptr_t, sizeof(GrammarCalls) / sizeof(uintptr_t)>;
  nb::class_<Grammar>(module, "LlamaGrammar", "For kbt.llama_cpp. It frees the llama_sampler.")
      .def(
          "__init__",
          [](Grammar* self, Addresses calls, uintptr_t vocab, uintptr_t sampler) {
            new (self)
                Grammar(std::bit_cast<GrammarCalls>(calls), std::bit_cast<llama_vocab*>(vocab),
                        std::bit_cast<llama_sampler*>(sampler));
          },
          "calls"_a, "vocab"_a, "sampler"_a)
      .def(
          "allows",
          [](const Grammar& self, const nb::ndarray<const Token, nb::c_contig>& ids) {
            std::vector<uint8_t> allowed(ids.size());
            self.Ask(ids.data(), ids.size(), allowed.data());
            return nb::borrow<ArrayLike>(ToNumPy(std::move(allowed)).cast().attr("view")("?"));
          },
          "ids"_a)
      .def("accept", &Grammar::Accept, "token"_a);
}

}  // namespace kbt::python
