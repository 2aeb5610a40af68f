// The noise of a marked step: watermark streams 1 and 2. Marked texts depend on all of it.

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

// A context has one noise for each of several subkeys, and the seed chooses among them.
//
// Version 1 has two, and chooses at each step, so a context allows only two answers. Version 2 has
// 256, which between them give each answer about its share. It keeps one for a whole output, since
// a choice at each step would bury the evidence under that of the other 255.
class WatermarkKeys {
 public:
  static constexpr size_t kSubkeysOfVersion1 = 2;
  static constexpr size_t kSubkeys = 256;

  explicit WatermarkKeys(std::string_view key);

  Noise NoiseOfVersion1(size_t subkey, const Context& context) const;  // For the detector.

  uint64_t Hash(const Context& context) const;
  static Noise NoiseOf(size_t subkey, uint64_t hash) { return Noise(Word(hash, subkey)); }

  // From the ordinary noise of the output's first step.
  static uint8_t Pick(const Noise& first) { return Word(first.key(), 4) >> 56; }

  // One step in eight stays unmarked, so that texts with one subkey part, and no token is
  // impossible.
  static bool Skips(const Noise& ordinary) { return Word(ordinary.key(), 3) >> 61 == 0; }

  // So do this many at the start of an output, where the detector has no context, and after a
  // branch.
  static constexpr size_t kUnmarkedStart = kContextSize;

  // A branch takes a subkey of its own, or siblings would vote alike. But Discard's branch has no
  // sibling, so it keeps the subkey, and the evidence, once the output is this long.
  static constexpr size_t kShortestInherited = 16;

 private:
  std::array<SipKey, kSubkeysOfVersion1 + 1> keys_;  // The last is that of version 2.
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_WATERMARK_H_
