// The noise of a marked step: watermark stream version 1. Marked texts depend on all of it.

#ifndef KBT_SAMPLER_INTERNAL_RULES_WATERMARK_H_
#define KBT_SAMPLER_INTERNAL_RULES_WATERMARK_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "sampler/internal/rules/noise.h"
#include "sampler/logits.h"
#include "sampler/options.h"

namespace kbt::internal {

// The tokens before a step, which its noise is made from.
inline constexpr size_t kContextSize = 4;
using Context = std::array<Token, kContextSize>;

// Of the step that follows `text`, which has at least kContextSize tokens.
Context ContextAfter(std::span<const Token> text);

// SipHash-2-4, by Aumasson and Bernstein.
using SipKey = std::array<uint64_t, 2>;
uint64_t SipHash(SipKey key, std::string_view bytes);

// No message has the key in it.
absl::Status CheckWatermarkKey(std::string_view key);

// What stored options hold in place of their key: a hash of it, in hex. Nothing if they have
// neither.
std::optional<std::string> KeyFingerprint(const Options& options);

// With one key, all seeds would give one text. So there are two, and the seed picks at each step.
class WatermarkKeys {
 public:
  static constexpr size_t kCount = 2;

  explicit WatermarkKeys(std::string_view key);

  Noise NoiseOf(size_t which, const Context& context) const;
  static size_t Pick(const Noise& ordinary) { return Word(ordinary.key(), 3) >> 63; }

 private:
  std::array<SipKey, kCount> keys_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_WATERMARK_H_
