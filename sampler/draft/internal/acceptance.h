// The chance that a proposal is accepted: a logistic regression that learns from each verdict.

#ifndef KBT_SAMPLER_DRAFT_INTERNAL_ACCEPTANCE_H_
#define KBT_SAMPLER_DRAFT_INTERNAL_ACCEPTANCE_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <numeric>

namespace kbt::internal {

class Acceptance {
 public:
  // The features are a constant 1, the lead of the proposal's Gumbel score over its rivals', and
  // the proposal's logprob.
  using Features = std::array<double, 3>;

  // The correlation of a proposal's chance with its verdict. This, and the first weights, were
  // fitted to 1,600 proposals of SmolLM2-135M for SmolLM2-1.7B.
  static constexpr double kForesight = 0.56;

  double ChanceOf(const Features& x) const { return 1 / (1 + std::exp(-Dot(weights_, x))); }
  double usual() const { return usual_; }  // Before the row is known.

  // One Newton step on a Gaussian belief about the weights, which is an extended Kalman filter.
  void Learn(const Features& x, bool is_accepted) {
    const double p = ChanceOf(x);
    const double verdict = is_accepted ? 1 : 0;
    const double curvature = std::max(p * (1 - p), kLeastCurvature);
    Features gain;
    for (size_t i = 0; i < x.size(); ++i) gain[i] = Dot(covariance_[i], x);
    const double damping = 1 + curvature * Dot(gain, x);
    for (size_t i = 0; i < x.size(); ++i) {
      weights_[i] += gain[i] * (verdict - p) / damping;
      for (size_t j = 0; j < x.size(); ++j) {
        // The belief drifts back to its first width, so that old verdicts fade.
        const double narrowed = covariance_[i][j] - curvature * gain[i] * gain[j] / damping;
        covariance_[i][j] = std::lerp(narrowed, kFirstCovariance[i][j], kDrift);
      }
    }
    verdicts_ = std::min(verdicts_ + 1, kVerdictsAveraged);
    usual_ += (verdict - usual_) / verdicts_;
  }

 private:
  static constexpr std::array<Features, 3> kFirstCovariance = {
      {{0.5, 0, 0}, {0, 0.05, 0}, {0, 0, 0.05}}};
  static constexpr double kLeastCurvature = 0.02;  // A surprise would otherwise move it too far.
  static constexpr double kDrift = 2e-4;
  static constexpr double kVerdictsAveraged = 48;

  static double Dot(const Features& a, const Features& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  }

  Features weights_ = {0.5, 0.75, 0.5};
  double usual_ = 0.7;
  double verdicts_ = 12;
  std::array<Features, 3> covariance_ = kFirstCovariance;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DRAFT_INTERNAL_ACCEPTANCE_H_
