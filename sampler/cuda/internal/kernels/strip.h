// A strip is one thread's share of a block: 32 logits, held in registers.
//
// It is four octets that lie 64 ids apart. So the block's eight threads load adjacent bytes, and
// each has four loads in flight.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_KERNELS_STRIP_H_
#define KBT_SAMPLER_CUDA_INTERNAL_KERNELS_STRIP_H_

#include <bit>
#include <cstdint>
#include <type_traits>

#include "sampler/cuda/internal/kernels/job.h"

namespace kbt::internal::gpu {

inline constexpr int kOctet = 8;  // One load of 16-bit logits, and one byte of a mask.
inline constexpr int kStrip = kBlock / kBlockThreads;
inline constexpr int kOctets = kStrip / kOctet;

// The first id of a strip. `thread` counts within the block.
constexpr Token StripStart(int block, int thread) {
  return block * static_cast<int>(kBlock) + thread * kOctet;
}

// How far the i-th id of a strip lies from its first.
constexpr int StripOffset(int i) { return i / kOctet * (kOctet * kBlockThreads) + i % kOctet; }

struct Octet {
  float logits[kOctet];
};

struct Strip {
  Octet octets[kOctets];

  KBT_DEVICE float& operator[](int i) { return octets[i / kOctet].logits[i % kOctet]; }
  KBT_DEVICE float operator[](int i) const { return octets[i / kOctet].logits[i % kOctet]; }

  // Bit i stands for the i-th logit.
  KBT_DEVICE void KeepOnly(uint32_t bits) {
    if (bits == ~0u) return;
    KBT_UNROLL
    for (int i = 0; i < kStrip; ++i) (*this)[i] = bits >> i & 1 ? (*this)[i] : kDead;
  }

  // The sum of 2^((logit - top) * scale), for a finite `top`.
  template <class Team>
  KBT_DEVICE float Mass(float top, float scale) const {
    float sums[kOctets] = {};
    KBT_UNROLL
    for (int i = 0; i < kStrip; ++i) sums[i % kOctets] += Team::Exp2(((*this)[i] - top) * scale);
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
};

// A strip as it is stored. Loading is apart from Unpack so that other work can hide the wait.
template <class Team, DType kType>
class PackedStrip {
 public:
  using Bits = std::conditional_t<kType == DType::kFloat32, uint32_t, uint16_t>;

  // Ids from `size` on are not read, and their values mean nothing.
  KBT_DEVICE PackedStrip(const char* row, int size, Token first) {
    const auto* logits = reinterpret_cast<const Bits*>(row);
    if (reinterpret_cast<uintptr_t>(row) % 16 == 0 && first + StripOffset(kStrip - 1) < size) {
      KBT_UNROLL
      for (int i = 0; i < kStrip; i += kPerLoad)
        Team::Load16Bytes(logits + first + StripOffset(i), words_ + i / kPerWord);
      return;
    }
    KBT_UNROLL
    for (int i = 0; i < kStrip; ++i) {
      const Token id = first + StripOffset(i);
      const uint32_t bits = id < size ? Team::Load(logits + id) : 0;
      words_[i / kPerWord] = i % kPerWord == 0 ? bits : words_[i / kPerWord] | bits << 16;
    }
  }

  KBT_DEVICE Strip Unpack() const {
    Strip strip;
    KBT_UNROLL
    for (int i = 0; i < kStrip; ++i) strip[i] = Widen(words_[i / kPerWord] >> i % kPerWord * 16);
    return strip;
  }

  KBT_DEVICE static float LoadOne(const char* row, Token id) {
    return Widen(Team::Load(reinterpret_cast<const Bits*>(row) + id));
  }

 private:
  static constexpr int kPerWord = 4 / sizeof(Bits);
  static constexpr int kPerLoad = 16 / sizeof(Bits);

  // A 16-bit logit is in the low half.
  KBT_DEVICE static float Widen(uint32_t bits) {
    if (kType == DType::kFloat16) return Team::FromFloat16(static_cast<uint16_t>(bits));
    return std::bit_cast<float>(kType == DType::kBFloat16 ? bits << 16 : bits);
  }

  uint32_t words_[kStrip / kPerWord];
};

// Calls `use.operator()<kType>()` for a type that is known only at run time.
template <class Use>
constexpr auto WithType(DType type, Use use) {
  if (type == DType::kBFloat16) return use.template operator()<DType::kBFloat16>();
  if (type == DType::kFloat16) return use.template operator()<DType::kFloat16>();
  return use.template operator()<DType::kFloat32>();
}

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_KERNELS_STRIP_H_
