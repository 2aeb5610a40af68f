// Reads a row with its mask applied.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_KERNELS_READER_H_
#define KBT_SAMPLER_CUDA_INTERNAL_KERNELS_READER_H_

#include <algorithm>
#include <cstdint>

#include "sampler/cuda/internal/kernels/strip.h"

namespace kbt::internal::gpu {

template <class Team>
class Reader {
 public:
  Reader() = default;  // Trivial, for shared memory.
  KBT_DEVICE Reader(const Job& job, int row, const Task& task)
      : logits_(job.LogitsOf(row)),
        type_(job.type),
        size_(task.request->vocab_size),
        mask_{task.mask, job.step.mask_words} {}

  KBT_DEVICE int size() const { return size_; }
  KBT_DEVICE int blocks() const { return BlocksOf(size_); }
  KBT_DEVICE bool has_mask() const { return mask_.words != nullptr; }

  // The model's own logit, for an id below size().
  KBT_DEVICE float RawAt(Token id) const {
    return WithType(type_,
                    [&]<DType kType>() { return PackedStrip<Team, kType>::LoadOne(logits_, id); });
  }

  // Any id of one of the blocks.
  KBT_DEVICE_CALL float At(Token id) const {
    return id < size_ && (mask_.From(id) & 1) != 0 ? RawAt(id) : kDead;
  }

  KBT_DEVICE Strip Read(Token first) const {
    Strip strip = WithType(type_, [&]<DType kType>() {
      return PackedStrip<Team, kType>(logits_, size_, first).Unpack();
    });
    KillPadding(strip, first);
    ApplyMask(strip, first);
    return strip;
  }

  KBT_DEVICE void KillPadding(Strip& strip, Token first) const {
    if (first + StripOffset(kStrip - 1) < size_) return;
    KBT_UNROLL
    for (int i = 0; i < kStrip; ++i) strip[i] = StripOffset(i) < size_ - first ? strip[i] : kDead;
  }

  KBT_DEVICE void ApplyMask(Strip& strip, Token first) const { strip.KeepOnly(mask_.Of(first)); }

  // Starts to bring a block into the cache.
  KBT_DEVICE void Prefetch(int block) const {
    constexpr int kLineBytes = 128;
    const int width = type_ == DType::kFloat32 ? 4 : 2;
    const int end = std::min(size_, StripStart(block + 1, 0)) * width;
    KBT_NO_UNROLL
    for (int at = StripStart(block, 0) * width; at < end; at += kLineBytes)
      Team::Prefetch(logits_ + at);
  }

 private:
  // Null allows every token, and otherwise those beyond its end are dead.
  struct Bitmask {
    const uint32_t* words;
    size_t size;

    // The bit of this id, and above it the rest of its word.
    KBT_DEVICE uint32_t From(uint32_t id) const {
      return !words ? ~0u : id / 32 < size ? Team::Load(words + id / 32) >> id % 32 : 0;
    }

    KBT_DEVICE uint32_t Of(Token strip_start) const {
      if (!words) return ~0u;
      uint32_t bits = 0;
      KBT_UNROLL
      for (int i = 0; i < kStrip; i += kOctet)
        bits |= (From(strip_start + StripOffset(i)) & 0xFF) << i;
      return bits;
    }
  };

  const char* logits_;
  DType type_;
  int size_;
  Bitmask mask_;
};

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_KERNELS_READER_H_
