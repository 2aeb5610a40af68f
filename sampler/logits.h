// What every part of kbt takes: a view of one row of logits, and a mask over it.

#ifndef KBT_SAMPLER_LOGITS_H_
#define KBT_SAMPLER_LOGITS_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <optional>
#include <ranges>
#include <span>
#include <vector>

namespace kbt {

using Token = int32_t;

// The longest row, and so one more than the highest token id.
inline constexpr size_t kMaxVocabSize = size_t{1} << 24;

enum class DType : uint8_t { kFloat32, kFloat16, kBFloat16 };

// The bits of a 16-bit float. For a type of your own, give Logits a pointer and a DType.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

template <class T>
concept Logit = std::same_as<T, float> || std::same_as<T, Float16> || std::same_as<T, BFloat16>;

// A read-only view of a row, of any length and alignment. It owns nothing, and kbt keeps no
// pointer into it after a call.
//
// A token is dead if it is masked out, banned or padding, or if its logit is -inf or a number such
// as -1e9 that stands for it (docs/options.md). NaN or +inf is an error only in a live token.
class Logits {
 public:
  Logits(const void* data, size_t size, DType type) : data_(data), size_(size), type_(type) {}

  // From a span, vector or array of float, Float16 or BFloat16.
  template <std::ranges::contiguous_range Row, Logit T = std::ranges::range_value_t<Row>>
  Logits(const Row& row)
      : Logits(std::ranges::data(row), std::ranges::size(row),
               std::same_as<T, float>     ? DType::kFloat32
               : std::same_as<T, Float16> ? DType::kFloat16
                                          : DType::kBFloat16) {}

  // A short list, such as a top-k made on a GPU: token ids[i] has the i-th of `values`, in any
  // order. It gives the results of the full row with every other token dead.
  static Logits ShortList(std::span<const Token> ids, Logits values) {
    values.ids_ = ids;
    return values;
  }

  const void* data() const { return data_; }
  size_t size() const { return size_; }
  DType dtype() const { return type_; }
  const std::optional<std::span<const Token>>& ids() const { return ids_; }

  // The i-th value, which a float holds exactly.
  float operator[](size_t i) const {
    if (type_ != DType::kFloat32) return Widen(data_, i, type_);
    float value;
    std::memcpy(&value, static_cast<const char*>(data_) + i * sizeof(value), sizeof(value));
    return value;
  }

 private:
  static float Widen(const void* data, size_t i, DType type);

  const void* data_;
  size_t size_;
  DType type_;
  std::optional<std::span<const Token>> ids_;
};

// A view of several rows of one length and type, such as the last step of each sequence of a batch.
class LogitMatrix {
 public:
  LogitMatrix(const void* data, size_t rows, size_t columns, DType type)
      : LogitMatrix(data, rows, columns, type, static_cast<ptrdiff_t>(columns)) {}

  // Each row starts `stride` logits after the one before.
  LogitMatrix(const void* data, size_t rows, size_t columns, DType type, ptrdiff_t stride)
      : first_(data, columns, type), rows_(rows), stride_(data ? stride : 0) {}

  size_t rows() const { return rows_; }

  Logits operator[](size_t row) const {
    const ptrdiff_t bytes = stride_ * (first_.dtype() == DType::kFloat32 ? 4 : 2);
    return {static_cast<const char*>(first_.data()) + static_cast<ptrdiff_t>(row) * bytes,
            first_.size(), first_.dtype()};
  }

 private:
  Logits first_;
  size_t rows_;
  ptrdiff_t stride_;
};

// The packed bitmask of xgrammar and llguidance: token t is allowed if bit t % 32 of word t / 32
// is set, so n tokens need (n + 31) / 32 words. Tokens beyond its end are dead, and an empty mask
// kills all; std::nullopt masks none. It is a view: keep the words alive until the call returns.
using Mask = std::optional<std::span<const uint32_t>>;

// The words of the mask that allows these tokens alone. An id that no row can have, such as -1,
// is skipped. Move an old mask in to reuse its memory.
std::vector<uint32_t> PackMask(std::span<const Token> allowed, std::vector<uint32_t> words = {});

inline bool Allows(Mask mask, Token token) {
  const auto id = static_cast<size_t>(token);
  return !mask || (id / 32 < mask->size() && ((*mask)[id / 32] >> id % 32 & 1) != 0);
}

// A mask that is costly to compute, such as a grammar that tests tokens one by one. It is asked
// about a few at a time, and sets allowed[i], which starts at 0, if it allows ids[i].
using LazyMask = std::function<void(std::span<const Token> ids, std::span<uint8_t> allowed)>;

}  // namespace kbt

#endif  // KBT_SAMPLER_LOGITS_H_
