// An OpenAI chat or completion request.

#include <cmath>

#include "sampler/internal/dialects/readers.h"

namespace kbt::internal {

Options ReadOpenAi(Request& request) {
  Options o;
  request.Read("temperature", o.temperature, {0, 2});
  request.Read("top_p", o.top_p);
  request.Read("frequency_penalty", o.frequency_penalty, {-2, 2});
  request.Read("presence_penalty", o.presence_penalty, {-2, 2});
  request.Read("logit_bias", o.logit_bias);
  for (const TokenBias& entry : o.logit_bias) {
    if (std::abs(entry.bias) > 100) {
      request.Fail("logit_bias",
                   absl::StrCat("expected a bias from -100 to 100; got ", entry.bias));
    }
  }
  o.seed = request.Seed();
  return o;
}

}  // namespace kbt::internal
