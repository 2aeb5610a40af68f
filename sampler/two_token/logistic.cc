#include "sampler/two_token/logistic.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sampler/internal/base/status.h"
#include "sampler/two_token/internal/likelihood.h"

namespace kbt {
namespace {

using internal::Refuse;

absl::Status Check(const internal::Points& points, const FitOptions& options) {
  if (!(options.l2 >= 0 && std::isfinite(options.l2)))
    return Refuse("l2 must be at least 0 and finite; got ", options.l2);
  if (options.max_iterations < 1) return Refuse("max_iterations must be at least 1");
  if (points.size() == 0) return Refuse("there are no rows");
  if (points.features.size() % points.size() != 0) {
    return Refuse(points.features.size(), " features do not make ", points.size(), " equal rows");
  }
  const auto [lowest, highest] = std::ranges::minmax(points.labels);
  if (highest > 1) return Refuse("a label must be 0 or 1; got ", static_cast<int>(highest));
  if (lowest == highest)
    return Refuse("every label is ", static_cast<int>(lowest), "; a fit needs both classes");
  const auto bad =
      std::ranges::find_if_not(points.features, [](double x) { return std::abs(x) <= 1e300; });
  if (bad == points.features.end()) return absl::OkStatus();
  const auto at = static_cast<size_t>(bad - points.features.begin());
  return Refuse("row ", at / points.width(), ", feature ", at % points.width(), " is ", *bad,
                "; it must be from -1e300 to 1e300");
}

}  // namespace

absl::StatusOr<LogisticFit> FitLogistic(std::span<const double> features,
                                        std::span<const uint8_t> labels,
                                        const FitOptions& options) {
  const internal::Points points = {features, labels};
  KBT_RETURN_IF_ERROR(Check(points, options));
  internal::Minimum minimum = internal::Minimise(points, options.l2, options.max_iterations);

  LogisticFit fit;
  fit.separated = options.l2 == 0 && internal::IsSeparated(points, minimum, options.max_iterations);
  fit.converged = minimum.converged && !fit.separated;
  fit.iterations = minimum.iterations;
  for (size_t i = 0; i < points.size(); ++i) {
    const double margin = minimum.margins[i];
    fit.loss += internal::LossAt(margin);
    fit.accuracy += margin > 0 || (margin == 0 && labels[i] == 0) ? 1 : 0;
  }
  fit.loss /= static_cast<double>(points.size());
  fit.accuracy /= static_cast<double>(points.size());
  fit.model = {.weights = std::move(minimum.weights), .bias = minimum.bias};
  return fit;
}

}  // namespace kbt
