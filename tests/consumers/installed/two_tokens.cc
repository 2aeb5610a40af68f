// An installed kbt::two_token scores a row and fits, so its optimizer is linked too.

#include <array>
#include <cmath>

#include "sampler/two_token/logistic.h"
#include "sampler/two_token/yes_no.h"

int main() {
  const std::array<float, 3> row = {3, 1, 9};
  const std::array<kbt::Token, 1> yes = {0}, no = {1};
  if (kbt::ScoreYesNo(row, yes, no).value().log_odds != 2) return 1;

  // One label in three is 1 at x = 0, and two in three at x = 1.
  const std::array<double, 6> x = {0, 0, 0, 1, 1, 1};
  const std::array<uint8_t, 6> labels = {0, 0, 1, 0, 1, 1};
  const double weight = kbt::FitLogistic(x, labels).value().model.weights[0];
  return std::abs(weight - std::log(4.0)) < 1e-3 ? 0 : 2;
}
