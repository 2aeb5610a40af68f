// A LogisticModel's predictions and its saved form.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sampler/internal/base/json.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/utf8.h"
#include "sampler/two_token/logistic.h"
#include "sampler/two_token/yes_no.h"

namespace kbt {
namespace {

using internal::IsUtf8;
using internal::Json;
using internal::ReadKey;
using internal::Refuse;

constexpr char kFormat[] = "kbt.logistic";
constexpr int kFormatVersion = 1;

bool IsFinite(double value) { return std::isfinite(value); }

absl::Status Check(const LogisticModel& model) {
  if (!std::ranges::all_of(model.weights, IsFinite) || !IsFinite(model.bias)) {
    return Refuse("the model's weights and bias must be finite");
  }
  if (model.features.empty() || model.features.size() == model.weights.size())
    return absl::OkStatus();
  return Refuse("the model has ", model.weights.size(), " weights but ", model.features.size(),
                " feature names");
}

}  // namespace

absl::StatusOr<Prediction> LogisticModel::Predict(std::span<const double> x,
                                                  double temperature) const {
  if (!(temperature > 0 && IsFinite(temperature)))
    return Refuse("temperature must be above 0 and finite; got ", temperature);
  if (x.size() != weights.size())
    return Refuse("the model takes ", weights.size(), " features; got ", x.size());
  const double field = std::inner_product(x.begin(), x.end(), weights.begin(), bias);
  if (!IsFinite(field))
    return Refuse("w.x + b is not finite: a feature is NaN, infinite or too large");
  return Prediction{field / temperature, Sigmoid(field / temperature), field > 0};
}

absl::StatusOr<std::string> LogisticModel::ToJson() const {
  KBT_RETURN_IF_ERROR(Check(*this));
  const Json object = {{"format", kFormat}, {"version", kFormatVersion}, {"weights", weights},
                       {"bias", bias},      {"features", features},      {"classes", classes}};
  if (!std::ranges::all_of(features, IsUtf8) || !std::ranges::all_of(classes, IsUtf8))
    return Refuse("the name of a feature or a class is not UTF-8");
  return object.dump();
}

absl::StatusOr<LogisticModel> LogisticModel::FromJson(std::string_view json) {
  KBT_ASSIGN_OR_RETURN(const auto document,
                       internal::ParseVersioned(json, kFormat, kFormatVersion));
  const Json& object = document.root;
  LogisticModel model;
  KBT_RETURN_IF_ERROR(ReadKey(object, "the model", "weights", model.weights));
  KBT_RETURN_IF_ERROR(ReadKey(object, "the model", "bias", model.bias));
  KBT_RETURN_IF_ERROR(ReadKey(object, "the model", "features", model.features));
  std::vector<std::string> classes;
  KBT_RETURN_IF_ERROR(ReadKey(object, "the model", "classes", classes));
  if (classes.size() != 2) return Refuse("the model must have two classes");
  model.classes = {classes[0], classes[1]};
  KBT_RETURN_IF_ERROR(Check(model));
  return model;
}

}  // namespace kbt
