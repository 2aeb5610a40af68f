// Python's arguments as the parts of a Draw, and its results as Python's.

#ifndef KBT_SAMPLER_PYTHON_BINDING_DRAWS_H_
#define KBT_SAMPLER_PYTHON_BINDING_DRAWS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sampler/draw.h"
#include "sampler/python/binding/bindings.h"

namespace kbt::python {

using MaybeAllows = std::optional<nb::typed<nb::callable, ArrayLike(NumPy<Token>)>>;
using MaybeStage = std::optional<nb::typed<nb::callable, ArrayLike(NumPy<Token>, NumPy<double>)>>;

// Each is empty for no function. They borrow it, and take the GIL to call it.
inline LazyMask LazyMaskOf(nb::handle allows) {
  if (!allows || allows.is_none()) return {};
  return [=](std::span<const Token> ids, std::span<uint8_t> allowed) {
    const WithTheGil acquire;
    const nb::bytes flags(Convert("ask", allows, ToNumPy(std::vector(ids.begin(), ids.end()))));
    std::copy_n(flags.c_str(), allowed.size(), allowed.begin());
  };
}

inline CustomStage StageOf(nb::handle stage) {
  if (!stage || stage.is_none()) return {};
  return [=](std::span<const Token> ids, std::span<double> logits) {
    const WithTheGil acquire;
    const auto given =
        nb::cast<Doubles>(Convert("run_stage", stage, ToNumPy(std::vector(ids.begin(), ids.end())),
                                  ToNumPy(std::vector(logits.begin(), logits.end()))));
    std::copy_n(given.data(), logits.size(), logits.begin());
  };
}

template <class Function>
nb::handle HandleOf(const std::optional<Function>& function) {
  return function ? nb::handle(*function) : nb::handle();
}

// A row, with all that a draw takes beside it.
class Inputs {
 public:
  Inputs(const ArrayLike& logits, const MaybeArray& mask, const MaybeArray& ids,
         const MaybeAllows& allows = {}, const MaybeStage& stage = {},
         const MaybeArray& processed = {})
      : rows_(logits),
        ids_(ids ? std::optional(ToIds(*ids, "ids")) : std::nullopt),
        words_(mask, Columns()) {
    draw = {words_.mask(), LazyMaskOf(HandleOf(allows)), StageOf(HandleOf(stage))};
    if (processed) draw.processed = processed_.emplace(*processed, "processed").One();
  }

  Logits logits() const { return ids_ ? Logits::ShortList(*ids_, rows_.One()) : rows_.One(); }

  Draw draw;

 private:
  size_t Columns() const {  // A short list stands for a row that is at least this long.
    return ids_ && !ids_->empty() ? std::max(0, std::ranges::max(*ids_)) + size_t{1}
                                  : rows_.columns();
  }

  Rows rows_;
  std::optional<std::vector<Token>> ids_;
  Words words_;
  std::optional<Rows> processed_;
};

// kbt.Logprobs.
struct Report : Logprobs {
  std::optional<Distribution> kept = {};
};

// kbt.LogprobRequest.
class OwnedRequest {
 public:
  OwnedRequest(int64_t top, const MaybeArray& named, std::string_view scale)
      : scale_name_(scale), scale_(Take(ScaleNamed(scale))), top_(static_cast<size_t>(top)) {
    if (top < 0) Throw("top must be at least 0; got ", top);
    if (named) named_ = ToIds(*named, "named");
  }

  LogprobRequest view() const { return {scale_, top_, named_}; }

  const std::string& scale_name() const { return scale_name_; }

 private:
  std::string scale_name_;
  Scale scale_;
  size_t top_;
  std::vector<Token> named_;
};

}  // namespace kbt::python

#endif  // KBT_SAMPLER_PYTHON_BINDING_DRAWS_H_
