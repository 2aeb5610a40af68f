// Minimises the logistic loss, and tells whether it has a minimum.

#ifndef KBT_SAMPLER_TWO_TOKEN_INTERNAL_LIKELIHOOD_H_
#define KBT_SAMPLER_TWO_TOKEN_INTERNAL_LIKELIHOOD_H_

#include <algorithm>
#include <cmath>
#include <vector>

#include "sampler/two_token/internal/points.h"

namespace kbt::internal {

// The loss of a point whose own label has these log-odds: -ln sigmoid(margin).
inline double LossAt(double margin) {
  return std::max(-margin, 0.0) + std::log1p(std::exp(-std::abs(margin)));
}

struct Minimum {
  std::vector<double> weights;
  double bias = 0;
  std::vector<double> margins;  // The log-odds that the model gives each point's own label.
  bool converged = false;
  int iterations = 0;
};

// If a plane parts the points, and there is no penalty, it stops once each is within 1e-6 of
// certain.
Minimum Minimise(const Points& points, double l2, int max_iterations);

// Whether some plane has no point on its wrong side and at least one on its right side, so that
// the unpenalised loss has no minimum. `minimum` is where that loss was taken as far as it goes.
bool IsSeparated(const Points& points, const Minimum& minimum, int max_iterations);

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_TWO_TOKEN_INTERNAL_LIKELIHOOD_H_
