// Two confident answers that a float32 probability cannot tell apart.

#include "sampler/two_token/yes_no.h"

#include <cstdio>
#include <vector>

int main() {
  const std::vector<kbt::Token> yes = {0, 1};  // "Yes" and " yes".
  const std::vector<kbt::Token> no = {2};
  for (const std::vector<float>& logits : {std::vector<float>{18, 9, 0, 25}, {20, 9, 0, 25}}) {
    const absl::StatusOr<kbt::YesNo> score = kbt::ScoreYesNo(logits, yes, no);
    if (!score.ok()) return 1;
    std::printf("log-odds %.4f, as a float32 probability %.9f\n", score->log_odds,
                static_cast<float>(score->probability));
  }
}
