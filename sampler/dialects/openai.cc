// An OpenAI chat or completion request.

#include <cmath>

#include "sampler/dialects/keys.h"
#include "sampler/dialects/readers.h"

namespace kbt::internal {

void ReadOpenAi(Request& request, Options& o) {
  request.Read("temperature", o.temperature, {0, 2});
  request.Read("top_p", o.top_p);
  request.Read("frequency_penalty", o.frequency_penalty, {-2, 2});
  request.Read("presence_penalty", o.presence_penalty, {-2, 2});
  if (request.Read("logit_bias", o.logit_bias)) {
    for (const TokenBias& entry : o.logit_bias) {
      if (std::abs(entry.bias) > 100)
        request.Fail("logit_bias",
                     absl::StrCat("expected a bias from -100 to 100; got ", entry.bias));
    }
  }
  request.ReadSeed(o.seed, {-1});

  // OpenAI refuses another engine's key, and a compatible server may honour it. Neither ignores it.
  for (const auto& [key, value] : request.object().get_ref<const Json::object_t&>()) {
    if (request.WasTaken(key) || key == "mask_floor" || !AsksForSampling(key, value)) continue;
    request.Fail(key,
                 absl::StrCat("kbt cannot honour this in the openai dialect; got ", Describe(value),
                              ". Use the dialect of the server that the request is for, or "
                              "put kbt's own options in a \"kbt\" object"));
  }
}

}  // namespace kbt::internal
