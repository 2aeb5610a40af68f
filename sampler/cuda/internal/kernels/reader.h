// Reads a row with its masks and edits applied.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_KERNELS_READER_H_
#define KBT_SAMPLER_CUDA_INTERNAL_KERNELS_READER_H_

#include <algorithm>
#include <cstdint>

#include "sampler/cuda/internal/kernels/strip.h"
#include "sampler/internal/rules/change.h"

namespace kbt::internal::gpu {

template <class Team>
class Reader {
 public:
  Reader() = default;  // Trivial, for shared memory.
  KBT_DEVICE Reader(const Job& job, int row, const Task& task)
      : logits_(job.LogitsOf(row)),
        type_(job.type),
        size_(task.request->vocab_size),
        mask_{task.mask, job.mask_words},
        allowed_{job.InPlan<uint32_t>(task.request->allowed), task.request->allowed_words},
        changes_(job.InPlan<Change>(task.request->changes)),
        block_starts_(job.InPlan<uint32_t>(task.request->block_starts)) {}

  KBT_DEVICE int size() const { return size_; }
  KBT_DEVICE int blocks() const { return BlocksOf(size_); }
  KBT_DEVICE bool has_edits() const { return mask_.words || allowed_.words || changes_; }

  // The model's own logit, for an id below size().
  KBT_DEVICE float RawAt(Token id) const {
    return WithType(type_,
                    [&]<DType kType>() { return PackedStrip<Team, kType>::LoadOne(logits_, id); });
  }

  // Any id of one of the blocks.
  KBT_DEVICE_CALL float At(Token id) const {
    if (id >= size_ || (mask_.From(id) & allowed_.From(id) & 1) == 0) return kDead;
    float logit = RawAt(id);
    if (!changes_) return logit;
    const uint32_t* starts = block_starts_ + id / kBlock;
    const Change* end = changes_ + starts[1];
    KBT_NO_UNROLL
    for (const Change* c = FirstFrom(id, changes_ + starts[0], end); c < end && c->id == id; ++c)
      logit = c->Of(logit);
    return logit;
  }

  KBT_DEVICE Strip Read(Token first) const {
    Strip strip = WithType(type_, [&]<DType kType>() {
      return PackedStrip<Team, kType>(logits_, size_, first).Unpack();
    });
    KillPadding(strip, first);
    Edit(strip, first);
    return strip;
  }

  KBT_DEVICE void KillPadding(Strip& strip, Token first) const {
    if (first + StripOffset(kStrip - 1) < size_) return;
    KBT_UNROLL
    for (int i = 0; i < kStrip; ++i) strip[i] = StripOffset(i) < size_ - first ? strip[i] : kDead;
  }

  KBT_DEVICE void Edit(Strip& strip, Token first) const {
    if (mask_.words || allowed_.words) strip.KeepOnly(mask_.Of(first) & allowed_.Of(first));
    if (!changes_ || first >= size_) return;
    const uint32_t* starts = block_starts_ + first / kBlock;
    const Change* begin = changes_ + starts[0];
    const Change* end = changes_ + starts[1];
    if (begin == end) return;
    KBT_UNROLL
    for (int i = 0; i < kOctets; ++i)
      strip.octets[i] = Changed(strip.octets[i], first + StripOffset(i * kOctet), begin, end);
  }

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

  KBT_DEVICE static const Change* FirstFrom(Token id, const Change* begin, const Change* end) {
    for (auto count = static_cast<uint32_t>(end - begin); count > 0;) {
      const uint32_t half = count / 2;
      const bool is_below = begin[half].id < id;
      if (is_below) begin += half + 1;
      count = is_below ? count - half - 1 : half;
    }
    return begin;
  }

  KBT_DEVICE static Octet Changed(Octet octet, Token first, const Change* begin,
                                  const Change* end) {
    KBT_NO_UNROLL
    for (const Change* c = FirstFrom(first, begin, end); c < end && c->id < first + kOctet; ++c) {
      // Registers cannot be indexed.
      float logit = 0;
      KBT_UNROLL
      for (int i = 0; i < kOctet; ++i) logit = c->id == first + i ? octet.logits[i] : logit;
      logit = c->Of(logit);
      KBT_UNROLL
      for (int i = 0; i < kOctet; ++i)
        octet.logits[i] = c->id == first + i ? logit : octet.logits[i];
    }
    return octet;
  }

  const char* logits_;
  DType type_;
  int size_;
  Bitmask mask_;
  Bitmask allowed_;
  const Change* changes_;
  const uint32_t* block_starts_;
};

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_KERNELS_READER_H_
