// Reads a row eight logits at a time, with its masks and edits applied.

#ifndef KBT_SAMPLER_CUDA_KERNELS_READER_H_
#define KBT_SAMPLER_CUDA_KERNELS_READER_H_

#include <bit>
#include <cstdint>

#include "sampler/cuda/kernels/job.h"
#include "sampler/internal/change.h"

namespace kbt::internal::gpu {

// One load for 16-bit logits and two for float32, and a byte of a mask.
inline constexpr int kOctet = 8;

struct Octet {
  float logits[kOctet];
};

template <class Team>
class Reader {
 public:
  // The model's own logits.
  KBT_DEVICE static Reader Raw(const Job& job, int row) {
    Reader reader;
    reader.logits_ = job.logits + row * job.row_bytes;
    reader.type_ = job.type;
    reader.size_ = job.RequestOf(row).vocab_size;
    return reader;
  }

  KBT_DEVICE static Reader Edited(const Job& job, int row) {
    const Request& request = job.RequestOf(row);
    Reader reader = Raw(job, row);
    if (job.masks) reader.mask_ = reader.Restrict(job.masks + row * job.mask_words, job.mask_words);
    if (request.allowed != 0) {
      reader.allowed_ =
          reader.Restrict(job.InPlan<uint32_t>(request.allowed), request.allowed_words);
    }
    reader.changes_ = job.InPlan<Change>(request.changes);
    reader.block_starts_ = job.InPlan<uint32_t>(request.block_starts);
    return reader;
  }

  KBT_DEVICE int blocks() const { return BlocksOf(size_); }

  // From a multiple of 8. The dead are kDead, and a bad logit is +inf.
  KBT_DEVICE Octet Read(Token first) const {
    uint32_t alive = first >= size_            ? 0
                     : size_ - first >= kOctet ? 0xFF
                                               : (1u << (size_ - first)) - 1;
    if (alive != 0 && mask_) alive &= mask_[first / 32] >> first % 32;
    if (alive != 0 && allowed_) alive &= allowed_[first / 32] >> first % 32;
    Octet octet = {};
    if (alive != 0) octet = Load(first);
    for (int i = 0; i < kOctet; ++i) {
      if ((alive >> i & 1) == 0) octet.logits[i] = kDead;
    }
    if (alive != 0 && changes_) {
      const uint32_t* starts = block_starts_ + first / kBlock;
      octet = Edit(octet, first, changes_ + starts[0], changes_ + starts[1]);
    }
    for (float& logit : octet.logits) logit = logit < INFINITY ? logit : INFINITY;
    return octet;
  }

  KBT_DEVICE float At(Token id) const { return Read(id - id % kOctet).logits[id % kOctet]; }

  // A warp shares a block: this visits one thread's part, the dead included.
  template <class Visit>
  KBT_DEVICE void ForEachIn(const Team& team, int block, Visit visit) const {
    for (int at = team.lane() * kOctet; at < static_cast<int>(kBlock); at += Team::kWarp * kOctet) {
      const Token first = block * static_cast<int>(kBlock) + at;
      const Octet octet = Read(first);
      for (int i = 0; i < kOctet; ++i) visit(Entry{octet.logits[i], first + i});
    }
  }

 private:
  // Tokens beyond a mask are dead.
  KBT_DEVICE const uint32_t* Restrict(const uint32_t* mask, size_t words) {
    if (words < (static_cast<size_t>(size_) + 31) / 32) size_ = static_cast<int>(words * 32);
    return mask;
  }

  template <class Bits>
  struct alignas(16) Packed {
    Bits bits[kOctet];
  };

  template <class Bits>
  KBT_DEVICE Packed<Bits> LoadBits(Token first) const {
    const Bits* from = reinterpret_cast<const Bits*>(logits_) + first;
    if (first + kOctet <= size_ && reinterpret_cast<uintptr_t>(from) % 16 == 0)
      return Team::template LoadAligned<Packed<Bits>>(from);
    Packed<Bits> packed;
    for (int i = 0; i < kOctet; ++i) packed.bits[i] = first + i < size_ ? from[i] : 0;
    return packed;
  }

  KBT_DEVICE Octet Load(Token first) const {
    if (type_ == DType::kFloat32) return std::bit_cast<Octet>(LoadBits<float>(first));
    const Packed<uint16_t> packed = LoadBits<uint16_t>(first);
    Octet octet;
    for (int i = 0; i < kOctet; ++i) {
      octet.logits[i] = type_ == DType::kFloat16
                            ? Team::FromFloat16(packed.bits[i])
                            : std::bit_cast<float>(uint32_t{packed.bits[i]} << 16);
    }
    return octet;
  }

  // Given the changes of its block.
  KBT_DEVICE_CALL static Octet Edit(Octet octet, Token first, const Change* next,
                                    const Change* end) {
    for (const Change* above = end; next < above;) {
      const Change* middle = next + (above - next) / 2;
      if (middle->id < first) {
        next = middle + 1;
      } else {
        above = middle;
      }
    }
    for (int i = 0; i < kOctet; ++i) {
      for (; next < end && next->id == first + i; ++next)
        octet.logits[i] = next->Of(octet.logits[i]);
    }
    return octet;
  }

  const char* logits_ = nullptr;
  DType type_ = DType::kFloat32;
  int size_ = 0;
  const uint32_t* mask_ = nullptr;
  const uint32_t* allowed_ = nullptr;
  const Change* changes_ = nullptr;
  const uint32_t* block_starts_ = nullptr;
};

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_KERNELS_READER_H_
