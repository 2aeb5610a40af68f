#include "sampler/internal/rules/watermark.h"

#include <algorithm>
#include <bit>

#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/utf8.h"

namespace kbt::internal {
namespace {

uint64_t HashOf(SipKey key, const Context& context) {
  char bytes[4 * kContextSize];
  for (size_t i = 0; i < sizeof(bytes); ++i)
    bytes[i] = static_cast<char>(IndexOf(context[i / 4]) >> 8 * (i % 4));
  return SipHash(key, {bytes, sizeof(bytes)});
}

}  // namespace

Context ContextAfter(std::span<const Token> text) {
  Context context;
  std::ranges::copy(text.last<kContextSize>(), context.begin());
  return context;
}

uint64_t SipHash(SipKey key, std::string_view bytes) {
  uint64_t a = key[0] ^ 0x736F6D6570736575;
  uint64_t b = key[1] ^ 0x646F72616E646F6D;
  uint64_t c = key[0] ^ 0x6C7967656E657261;
  uint64_t d = key[1] ^ 0x7465646279746573;
  const auto stir = [&](int rounds) {
    for (; rounds > 0; --rounds) {
      a += b;
      c += d;
      b = std::rotl(b, 13) ^ a;
      d = std::rotl(d, 16) ^ c;
      a = std::rotl(a, 32) + d;
      c += b;
      b = std::rotl(b, 17) ^ c;
      d = std::rotl(d, 21) ^ a;
      c = std::rotl(c, 32);
    }
  };
  for (size_t first = 0; first <= bytes.size(); first += 8) {
    const std::string_view part = bytes.substr(first, 8);
    uint64_t word = part.size() < 8 ? uint64_t{bytes.size()} << 56 : 0;
    for (size_t i = 0; i < part.size(); ++i)
      word |= uint64_t{static_cast<uint8_t>(part[i])} << 8 * i;
    d ^= word;
    stir(2);
    a ^= word;
  }
  c ^= 0xFF;
  stir(4);
  return a ^ b ^ c ^ d;
}

absl::Status CheckWatermarkKey(std::string_view key) {
  if (key.empty()) return Refuse("watermark_key is empty");
  // Options and Python give a key as Unicode, so no other bytes could be given again to detect it.
  return IsUtf8(key) ? absl::OkStatus()
                     : Refuse("watermark_key must be UTF-8; write random bytes as hex digits");
}

std::optional<std::string> KeyFingerprint(const Options& options) {
  if (!options.watermark_key) return options.watermark_fingerprint;
  constexpr SipKey kUnlikeAnyOfTheStream = {UINT64_MAX, UINT64_MAX};
  return absl::StrCat(
      absl::Hex(SipHash(kUnlikeAnyOfTheStream, *options.watermark_key), absl::kZeroPad16));
}

WatermarkKeys::WatermarkKeys(std::string_view key) {
  for (uint64_t i = 0; i < keys_.size(); ++i)
    keys_[i] = {SipHash({i, 0}, key), SipHash({i, 1}, key)};
}

Noise WatermarkKeys::NoiseOfVersion1(size_t subkey, const Context& context) const {
  return Noise(HashOf(keys_[subkey], context));
}

uint64_t WatermarkKeys::Hash(const Context& context) const { return HashOf(keys_.back(), context); }

}  // namespace kbt::internal
