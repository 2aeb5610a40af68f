// What a Head is made from, and what it is given at each step.

#ifndef KBT_SAMPLER_HEAD_WEIGHTS_H_
#define KBT_SAMPLER_HEAD_WEIGHTS_H_

#include <cstddef>
#include <functional>
#include <ranges>
#include <span>

#include "sampler/logits.h"

namespace kbt {

inline constexpr size_t kMaxHeadWidth = 16384;

// The vector that the model multiplies by its output weights.
struct HiddenState {
  template <std::ranges::contiguous_range Values>
  HiddenState(const Values& values, const void* host = nullptr) : values(values), host(host) {}

  // If the host rounds the state before it multiplies, these are the rounded values.
  std::span<const float> values;
  const void* host;  // For HostWeights::multiply, such as the state in the host's own type.
};

// Weights of a type that kbt does not read, such as a quantised one. Any threads may call both,
// and their answers are taken to be the same for as long as the Head lives.
struct HostWeights {
  size_t rows = 0;
  size_t width = 0;

  // Writes the `width` values of one token's row.
  std::function<void(Token id, float* values)> read = {};

  // Writes the dot product of each of these rows with the state. They define the logits, and must
  // be within 1e-5 × |row| × |state| of those of the values.
  std::function<void(const HiddenState& state, std::span<const Token> ids, float* products)>
      multiply = {};
};

// A logit is z = (product + bias) × scale, and then soft_cap × tanh(z / soft_cap), in float32.
struct HeadOptions {
  std::span<const float> bias = {};  // Empty, or one for each row. It is copied.
  float scale = 1;
  float soft_cap = 0;               // 0 is off.
  bool rounds_to_bfloat16 = false;  // Rounds product + bias, as torch does in a model of that type.

  // How many standard deviations a bound lies above its estimate. At 6.5, one of a token's two
  // bounds fails once in 10^10 steps. Less is faster, and changes tokens.
  float margin = 6.5;
};

}  // namespace kbt

#endif  // KBT_SAMPLER_HEAD_WEIGHTS_H_
