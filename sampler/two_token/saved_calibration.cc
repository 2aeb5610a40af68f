// A Calibration's saved form.

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "sampler/internal/base/json.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/utf8.h"
#include "sampler/two_token/calibration.h"

namespace kbt {
namespace {

constexpr char kCalibrationFormat[] = "kbt.calibration";
constexpr int kCalibrationVersion = 1;

// Calls visit(key, field) for each field, so that saving and loading cannot disagree.
template <class Fit, class Visit>
void ForEachField(Fit& fit, Visit visit) {
  if constexpr (requires { fit.slope; }) {
    visit("slope", fit.slope);
    visit("bias", fit.bias);
    visit("yes", fit.yes);
    visit("no", fit.no);
  } else {
    visit("temperature", fit.temperature);
    visit("skipped", fit.skipped);
  }
  visit("classes", fit.classes);
  visit("loss_before", fit.before.loss);
  visit("loss_after", fit.after.loss);
  visit("calibration_error_before", fit.before.calibration_error);
  visit("calibration_error_after", fit.after.calibration_error);
  visit("base_rate_loss", fit.base_rate_loss);
}

template <class Fit>
absl::Status CheckFit(const Fit& fit) {
  absl::Status status;
  ForEachField(fit, [&]<class T>(std::string_view key, const T& value) {
    if constexpr (std::is_same_v<T, double>) {
      if (!std::isfinite(value)) status.Update(internal::Refuse(key, " must be finite"));
      if ((key == "temperature" || key == "slope") && value <= 0)
        status.Update(internal::Refuse(key, " must be above 0; got ", value));
    }
  });
  if (!fit.classes.empty() && fit.classes.size() != 2)
    status.Update(internal::Refuse("a calibration has two classes, or none"));
  if (!std::ranges::all_of(fit.classes, internal::IsUtf8))
    status.Update(internal::Refuse("the name of a class is not UTF-8"));
  return status;
}

template <class Fit>
absl::StatusOr<Calibration> ReadFit(const internal::Json& object) {
  Fit fit;
  absl::Status status;
  ForEachField(fit, [&](const char* key, auto& value) {
    status.Update(internal::ReadKey(object, "the calibration", key, value));
  });
  KBT_RETURN_IF_ERROR(status);
  KBT_RETURN_IF_ERROR(CheckFit(fit));
  return fit;
}

}  // namespace

absl::StatusOr<std::string> SaveCalibration(const Calibration& calibration) {
  internal::Json object = {
      {"format", kCalibrationFormat},
      {"version", kCalibrationVersion},
      {"method", std::holds_alternative<PlattScaling>(calibration) ? "platt" : "temperature"}};
  KBT_RETURN_IF_ERROR(std::visit(
      [&](const auto& fit) {
        ForEachField(fit, [&](const char* key, const auto& value) { object[key] = value; });
        return CheckFit(fit);
      },
      calibration));
  return object.dump();
}

absl::StatusOr<Calibration> LoadCalibration(std::string_view json) {
  KBT_ASSIGN_OR_RETURN(auto document,
                       internal::ParseVersioned(json, kCalibrationFormat, kCalibrationVersion));
  const internal::Json& method = document.root["method"];
  if (method == "platt") return ReadFit<PlattScaling>(document.root);
  if (method == "temperature") return ReadFit<TemperatureCalibration>(document.root);
  return internal::Refuse("the method must be platt or temperature; got ",
                          internal::DescribeName(method));
}

}  // namespace kbt
