// What the parts of the Python module share: errors and arrays.

#ifndef KBT_SAMPLER_PYTHON_BINDING_BINDINGS_H_
#define KBT_SAMPLER_PYTHON_BINDING_BINDINGS_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "nanobind/nanobind.h"
#include "nanobind/ndarray.h"
#include "nanobind/stl/array.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/string_view.h"
#include "nanobind/stl/vector.h"
#include "sampler/batch.h"
#include "sampler/internal/base/failure.h"
#include "sampler/logits.h"
#include "sampler/python/binding/gil.h"

namespace kbt::python {

namespace nb = nanobind;
using internal::Failure;
using internal::InRow;
using internal::Take;
using internal::Throw;
using nb::literals::operator""_a;

void BindSampler(nb::module_& module);
void BindBoltzmann(nb::module_& module);
void BindTwoToken(nb::module_& module);
void BindDraft(nb::module_& module);
void BindStudy(nb::module_& module);
void BindLlama(nb::module_& module);
void BindCuda(nb::module_& module);

// The instance of kbt.Error that a Failure becomes. That is safe to throw without the GIL.
nb::object ErrorOf(const absl::Status& status);

// For work of more than microseconds. Around less, getting the GIL back costs more than it frees.
template <class Work>
auto Unlocked(Work work) {
  const WithoutTheGil release;
  return Take(work());
}

// Runs a few tasks at a time, and heeds Ctrl-C between them. Call it without the GIL.
inline Executor Interruptible(Executor executor = {}) {
  return [executor = std::move(executor)](size_t count, const std::function<void(size_t)>& task) {
    const size_t few = executor ? 4 * std::max(1u, std::thread::hardware_concurrency()) : 4;
    for (size_t first = 0; first < count; first += few) {
      internal::RunOn(executor, std::min(few, count - first), [&](size_t i) { task(first + i); });
      const WithTheGil acquire;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
  };
}

// Any object. It is checked by the functions below, which give better errors than a signature.
class ArrayLike : public nb::object {
  static bool IsAnything(PyObject*) { return true; }

 public:
  NB_OBJECT_DEFAULT(ArrayLike, object, "numpy.typing.ArrayLike", IsAnything)
};
using MaybeArray = std::optional<ArrayLike>;

// One row of logits or several. Borrows f32, f16 and bf16 whose rows are contiguous, and copies
// anything else.
class Rows {
 public:
  explicit Rows(nb::handle source, const char* name = "logits");

  size_t rank() const { return array_.ndim(); }
  size_t size() const { return count_; }
  size_t columns() const { return length_; }
  Logits operator[](size_t i) const {
    return {data_ + static_cast<ptrdiff_t>(i) * row_bytes_, length_, type_};
  }
  std::vector<Logits> All() const;
  Logits One() const;  // Refuses several.
  LogitMatrix matrix() const {
    return {data_, count_, length_, type_, row_bytes_ / (type_ == DType::kFloat32 ? 4 : 2)};
  }

 private:
  void Copy(size_t width);

  const char* name_;
  nb::ndarray<nb::ro> array_;
  std::vector<char> copy_;
  const char* data_;
  ptrdiff_t row_bytes_ = 0;
  size_t count_ = 1;
  size_t length_;
  DType type_;
};

// A bitmask of int32 or uint32, or nothing.
class Words {
 public:
  // Given the length of a full row, it refuses ids, or a flag for each token, in place of bits.
  Words(const MaybeArray& source, size_t columns);
  Mask mask() const { return mask_; }

 private:
  nb::ndarray<nb::ro> array_;
  Mask mask_;
};

// A matrix of words, or a sequence with a mask or None for each row.
std::vector<Words> EachMask(const MaybeArray& masks, size_t rows, size_t columns);
std::vector<Mask> MasksOf(std::span<const Words> words);

std::vector<Token> ToIds(nb::handle source, const char* name);

using Doubles = nb::ndarray<const double, nb::c_contig, nb::device::cpu>;
Doubles ToDoubles(nb::handle source, const char* name);

template <class T>
using NumPy = nb::ndarray<nb::numpy, T>;

template <class T>
NumPy<T> InShape(std::vector<T> values, const std::vector<size_t>& shape) {
  auto* owned = new std::vector<T>(std::move(values));
  const nb::capsule owner(owned, [](void* p) noexcept { delete static_cast<std::vector<T>*>(p); });
  return NumPy<T>(owned->data(), shape.size(), shape.data(), owner);
}

template <class T>
NumPy<T> ToNumPy(std::vector<T> values) {
  const size_t size = values.size();
  return InShape(std::move(values), {size});
}

NumPy<double> SoftmaxOf(const Rows& rows, double temperature);  // In their shape.

inline nb::object Decode(std::string_view utf8) {
  return nb::bytes(utf8.data(), utf8.size()).attr("decode")("utf-8", "replace");
}

// Calls a function of one of kbt's Python modules.
template <class... Arguments>
nb::object CallIn(const char* module, const char* function, const Arguments&... arguments) {
  return CallPython(nb::object(nb::module_::import_(module).attr(function)), arguments...);
}

template <class... Arguments>
nb::object Convert(const char* function, const Arguments&... arguments) {
  return CallIn("kbt._convert", function, arguments...);
}

template <class... Arguments>
nb::object ConvertArray(const char* function, const Arguments&... arguments) {
  return CallIn("kbt._arrays", function, arguments...);
}

}  // namespace kbt::python

#endif  // KBT_SAMPLER_PYTHON_BINDING_BINDINGS_H_
