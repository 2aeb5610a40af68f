// Python's arrays as kbt's rows, masks and ids.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "sampler/internal/rules/row_checks.h"
#include "sampler/python/binding/bindings.h"

namespace kbt::python {
namespace {

using Code = nb::dlpack::dtype_code;

// Only a plain ndarray goes straight to nanobind. Given anything else, it would run Python code and
// discard its exceptions, an interrupt among them, and would trust whatever pointer it was handed.
nb::ndarray<nb::ro> Borrow(nb::handle source, const char* converter, const char* name) {
  static const nb::handle ndarray =
      nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
  nb::ndarray<nb::ro> array;
  if (!source.type().is(ndarray) || !nb::try_cast(source, array, /*convert=*/false)) {
    array = nb::cast<nb::ndarray<nb::ro>>(ConvertArray(converter, source, name), /*convert=*/false);
  }
  if (array.device_type() != nb::device::cpu::value) {
    Throw(name, " must be in the CPU's memory; copy them there with .cpu()");
  }
  return array;
}

bool Is(const nb::ndarray<nb::ro>& array, Code code, int bits) {
  return array.dtype() ==
         nb::dlpack::dtype{static_cast<uint8_t>(code), static_cast<uint8_t>(bits), 1};
}

}  // namespace

Rows::Rows(nb::handle source, const char* name)
    : name_(name),
      array_(Borrow(source, "logits", name)),
      data_(static_cast<const char*>(array_.data())) {
  const size_t rank = array_.ndim();
  if (rank == 0 || rank > 2) {
    Throw(name, " must have 1 or 2 dimensions; got ", rank, ". Take ", name,
          "[:, -1] for a batch's last step, or ", name, "[0] for one sequence's steps");
  }
  const bool is_double = Is(array_, Code::Float, 64);
  type_ = Is(array_, Code::Float, 16)    ? DType::kFloat16
          : Is(array_, Code::Bfloat, 16) ? DType::kBFloat16
                                         : DType::kFloat32;
  if (type_ == DType::kFloat32 && !is_double && !Is(array_, Code::Float, 32)) {
    Throw(name, " must be float32, float16, bfloat16 or float64");
  }
  length_ = array_.shape(rank - 1);
  if (rank == 2) {
    count_ = array_.shape(0);
    row_bytes_ = array_.stride(0) * static_cast<ptrdiff_t>(array_.itemsize());
  }
  if (is_double || array_.stride(rank - 1) != 1) Copy(array_.itemsize());
}

void Rows::Copy(size_t width) {
  const size_t narrow = std::min<size_t>(width, sizeof(float));
  const ptrdiff_t step = array_.stride(array_.ndim() - 1) * static_cast<ptrdiff_t>(width);
  copy_.resize(count_ * length_ * narrow);
  char* to = copy_.data();
  for (size_t row = 0; row < count_; ++row) {
    const char* from = data_ + static_cast<ptrdiff_t>(row) * row_bytes_;
    for (size_t i = 0; i < length_; ++i, from += step, to += narrow) {
      if (width == narrow) {
        std::memcpy(to, from, narrow);
        continue;
      }
      double wide;
      std::memcpy(&wide, from, sizeof(wide));
      const auto value = static_cast<float>(wide);
      if (std::isinf(value) && !std::isinf(wide))
        Throw("token ", i, ": ", wide, " is beyond the range of float32");
      std::memcpy(to, &value, sizeof(value));
    }
  }
  data_ = copy_.data();
  row_bytes_ = static_cast<ptrdiff_t>(length_ * narrow);
}

std::vector<Logits> Rows::All() const {
  std::vector<Logits> all;
  all.reserve(count_);
  for (size_t i = 0; i < count_; ++i) all.push_back((*this)[i]);
  return all;
}

Logits Rows::One() const {
  if (count_ != 1) Throw("expected one row of ", name_, "; got ", count_);
  return (*this)[0];
}

Words::Words(const MaybeArray& source, size_t columns) {
  constexpr char kPack[] = "; kbt.mask(ids or booleans, size) packs one";
  if (!source) return;
  array_ = Borrow(*source, "words", "mask");
  const size_t rank = array_.ndim();
  if (!(Is(array_, Code::Int, 32) || Is(array_, Code::UInt, 32)) || rank == 0 ||
      array_.size() != array_.shape(rank - 1) ||
      (array_.size() > 1 && array_.stride(rank - 1) != 1)) {
    Throw("mask must be one contiguous row of int32 or uint32 words, with a bit for each token",
          kPack);
  }
  mask_ = std::span(static_cast<const uint32_t*>(array_.data()), array_.size());
  if (columns > 1 && mask_->size() == columns && std::ranges::max(*mask_) == 1) {
    Throw("mask has a 0 or 1 for each token", kPack);
  }
  const bool is_list = nb::isinstance<nb::list>(*source) || nb::isinstance<nb::tuple>(*source);
  if (internal::LooksLikeIds(*mask_, columns) ||
      (is_list && internal::IsFarShorter(mask_->size(), columns))) {
    Throw("mask looks like ", mask_->size(), " token ids, where the bitmask of this row has ",
          (columns + 31) / 32, " words", kPack);
  }
}

std::vector<Words> EachMask(const MaybeArray& masks, size_t rows, size_t columns) {
  std::vector<Words> each;
  if (!masks) return each;
  for (const nb::handle mask : Convert("each", *masks, rows, "masks")) {
    each.push_back(InRow(each.size(), [&] {
      return Words(mask.is_none() ? MaybeArray() : nb::borrow<ArrayLike>(mask), columns);
    }));
  }
  return each;
}

std::vector<Mask> MasksOf(std::span<const Words> words) {
  std::vector<Mask> each(words.size());
  std::ranges::transform(words, each.begin(), &Words::mask);
  return each;
}

std::vector<Token> ToIds(nb::handle source, const char* name) {
  const auto ids =
      nb::cast<nb::ndarray<const Token, nb::c_contig>>(ConvertArray("ids", source, name));
  return {ids.data(), ids.data() + ids.size()};
}

Doubles ToDoubles(nb::handle source, const char* name) {
  return nb::cast<Doubles>(ConvertArray("doubles", source, name));
}

}  // namespace kbt::python
