// The randomness of kbt: stream version 1. Users' seeds depend on every constant here.

#ifndef KBT_SAMPLER_INTERNAL_RULES_NOISE_H_
#define KBT_SAMPLER_INTERNAL_RULES_NOISE_H_

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "sampler/internal/base/portable.h"
#include "sampler/logits.h"

namespace kbt::internal {

// Tokens share one random word, and one maximum, in blocks of this many ids.
inline constexpr size_t kBlock = 256;

// SplitMix64, by Steele, Lea and Flood.
inline constexpr uint64_t kGamma = 0x9E3779B97F4A7C15;
inline constexpr uint64_t kMixFirst = 0xBF58476D1CE4E5B9;
inline constexpr uint64_t kMixSecond = 0x94D049BB133111EB;

constexpr uint64_t Word(uint64_t key, uint64_t index) {
  uint64_t z = key + kGamma * (index + 1);
  z = (z ^ z >> 30) * kMixFirst;
  z = (z ^ z >> 27) * kMixSecond;
  return z ^ z >> 31;
}

// The key for which Word(key, index) is `word`. Each step of Word can be undone, so a history
// needs only its latest digest to rewind.
constexpr uint64_t KeyOfWord(uint64_t word, uint64_t index) {
  constexpr uint64_t kUnmixFirst = 0x96DE1B173F119089;
  constexpr uint64_t kUnmixSecond = 0x319642B2D24D8EC3;
  static_assert(kMixFirst * kUnmixFirst == 1 && kMixSecond * kUnmixSecond == 1);
  uint64_t z = (word ^ word >> 31 ^ word >> 62) * kUnmixSecond;
  z = (z ^ z >> 27 ^ z >> 54) * kUnmixFirst;
  return (z ^ z >> 30 ^ z >> 60) - kGamma * (index + 1);
}

// A token's index in the history's digest. As 64 bits, a leading -1 would leave a digest of 0
// alone.
constexpr uint64_t IndexOf(Token token) { return static_cast<uint32_t>(token); }

// The sequence number of a branch. The parent's is hashed first, since Word(a, i) and Word(b, j)
// are equal whenever a and b differ by (j - i) times kGamma.
constexpr uint64_t BranchSequence(uint64_t parent, uint64_t index) {
  return Word(Word(kMixFirst, parent), index);
}

// Uniform, and never 0 or 1.
constexpr double Unit(uint64_t word) {
  return (static_cast<double>(static_cast<int64_t>(word >> 12)) + 0.5) * 0x1p-52;
}

KBT_PORTABLE inline double Exp1(uint64_t word) { return -std::log1p(-Unit(word)); }

// The random numbers of one step. Each token has an independent Exp(1) variate, and minus its
// logarithm is the token's Gumbel noise.
//
// The least of 256 such variates is Exp(1) / 256 and sits at a uniform place, and since the
// exponential has no memory, the others lie an independent Exp(1) above it. They are built in that
// order, so one word gives a block's least variate, which bounds the noise of all its tokens.
class Noise {
 public:
  constexpr Noise(uint64_t seed, uint64_t sequence, uint64_t digest)
      : Noise(Word(Word(seed, sequence), digest)) {}
  constexpr explicit Noise(uint64_t key)
      : key_(key), block_key_(Word(key_, 0)), token_key_(Word(key_, 1)) {}

  // The same noise, for ids that count from `base`, a multiple of kBlock.
  Noise From(size_t base) const {
    Noise shifted = *this;
    shifted.block_key_ += kGamma * (base / kBlock);
    shifted.token_key_ += kGamma * base;
    return shifted;
  }

  // Independent noise for the same step, after this many rewinds.
  constexpr Noise Renewed(uint64_t count) const { return Noise(Word(Word(key_, 5), count)); }

  constexpr uint64_t key() const { return key_; }
  uint64_t block_key() const { return block_key_; }
  uint64_t token_key() const { return token_key_; }
  constexpr uint64_t BlockWord(size_t block) const { return Word(block_key_, block); }
  constexpr uint64_t TokenWord(size_t id) const { return Word(token_key_, id); }

  KBT_PORTABLE double Variate(size_t id) const {
    const uint64_t word = BlockWord(id / kBlock);
    return Exp1(word) / kBlock + (id % kBlock == word % kBlock ? 0 : Exp1(TokenWord(id)));
  }

  // The token with the highest score is drawn: the Gumbel-max trick.
  KBT_PORTABLE double Score(Token id, double level) const {
    return level - std::log(Variate(static_cast<size_t>(id)));
  }

  // At least that score, and far quicker: -ln(1 - u) >= u, and x >= 2^(its exponent).
  double MostScore(Token id, double level) const {
    const uint64_t word = BlockWord(id / kBlock);
    const double least =
        Unit(word) / kBlock + (id % kBlock == word % kBlock ? 0 : Unit(TokenWord(id)));
    const auto exponent = static_cast<int64_t>(std::bit_cast<uint64_t>(least) >> 52) - 1023;
    return level - static_cast<double>(exponent) * std::numbers::ln2 + 1e-9;
  }

  double Coin() const { return Unit(Word(key_, 2)); }

 private:
  uint64_t key_;
  uint64_t block_key_;
  uint64_t token_key_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_NOISE_H_
