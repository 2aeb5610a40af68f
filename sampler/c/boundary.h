// Where C meets C++: handles, errors, and the structs that several calls take.

#ifndef KBT_SAMPLER_C_BOUNDARY_H_
#define KBT_SAMPLER_C_BOUNDARY_H_

#include <algorithm>
#include <exception>
#include <functional>
#include <initializer_list>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/base/config.h"
#include "sampler/c/kbt.h"
#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"
#include "sampler/sampler.h"

struct kbt_sampler : kbt::Sampler {};

namespace kbt::internal {

inline thread_local char last_error[512];  // Not a string, since out of memory must be reportable.

inline kbt_status Fail(kbt_status code, std::string_view message) {
  last_error[message.copy(last_error, sizeof(last_error) - 1)] = '\0';
  return code;
}

// Valid until this thread next keeps a text for the same use.
template <class Use>
const char* Keep(std::string text) {
  return (*Scratch<std::string, Use>() = std::move(text)).c_str();
}

inline kbt_status CodeOf(const absl::Status& status) {
  return status.ok()                     ? KBT_OK
         : status.code() == kBadArgument ? KBT_BAD_ARGUMENT
         : status.code() == kBadLogit    ? KBT_BAD_LOGIT
         : status.code() == kNoCandidate ? KBT_NO_CANDIDATE
                                         : KBT_INTERNAL;
}

inline absl::Status CheckType(int32_t dtype) {
  return dtype >= KBT_F32 && dtype <= KBT_BF16 ? absl::OkStatus()
                                               : Refuse("dtype ", dtype, " is unknown");
}

inline absl::Status CheckScale(int32_t scale) {
  if (scale >= KBT_SCALE_RAW && scale <= KBT_SCALE_FINAL) return absl::OkStatus();
  return Refuse("scale ", scale, " is unknown");
}

inline absl::Status CheckWords(const uint32_t* mask, size_t count) {
  return mask || count == 0 ? absl::OkStatus() : Refuse("mask is null, but mask_words is not 0");
}

// A struct must pass its Check before one of the functions below converts it.
inline absl::Status Check(const kbt_row& row) {
  KBT_RETURN_IF_ERROR(CheckType(row.dtype));
  return CheckWords(row.mask, row.mask_words);
}

inline absl::Status Check(const kbt_matrix& m) {
  if (m.stride > 0 && m.stride < m.columns)
    return Refuse("the stride of ", m.stride, " is less than the ", m.columns, " columns");
  return CheckType(m.dtype);
}

inline absl::Status Check(const kbt_logprobs& asked) {
  if ((asked.top > 0 && !(asked.top_ids && asked.top_logprobs)) ||
      (asked.named_count > 0 && !(asked.named_ids && asked.named_logprobs))) {
    return Refuse("an array of the logprobs is null");
  }
  return CheckScale(asked.scale);
}

inline absl::Status Check(const kbt_text& text) {
  KBT_RETURN_IF_ERROR(CheckWords(text.masks, text.mask_words));
  return !text.tokens && text.rows.rows > 0 ? Refuse("tokens is null") : Check(text.rows);
}

inline absl::Status Check(const kbt_hidden& hidden) {
  if (hidden.state == nullptr) return Refuse("state is null");
  if (hidden.lazy_mask && !hidden.lazy_mask->allows)
    return Refuse("the lazy mask's function is null");
  return CheckWords(hidden.mask, hidden.mask_words);
}

// A pointer that a call takes. It may be null only if `count` is 0.
struct Argument {
  template <class T>
  Argument(const char* name, T* pointer, size_t count = 1)
      : name(name), pointer(static_cast<const void*>(pointer)), count(count) {
    if constexpr (requires { Check(*pointer); })
      check = [](const void* given) { return Check(*static_cast<const T*>(given)); };
  }

  const char* name;
  const void* pointer;
  size_t count;
  absl::Status (*check)(const void*) = nullptr;
};

template <class Body>
absl::Status CheckAndRun(std::initializer_list<Argument> arguments, Body& body) {
  for (const auto& [name, pointer, count, check] : arguments) {
    if (pointer == nullptr && count > 0) return Refuse(name, " is null");
    if (pointer && check) KBT_RETURN_IF_ERROR(check(pointer));
  }
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return absl::OkStatus();
  } else {
    return body();
  }
}

// Every entry point goes through here. Its body returns a status, unless it cannot fail.
template <class Body>
kbt_status Guard(std::initializer_list<Argument> arguments, Body body) noexcept {
#ifdef ABSL_HAVE_EXCEPTIONS
  try {
#endif
    const absl::Status status = CheckAndRun(arguments, body);
    return status.ok() ? KBT_OK : Fail(CodeOf(status), status.message());
#ifdef ABSL_HAVE_EXCEPTIONS
  } catch (const std::bad_alloc&) {
    return Fail(KBT_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return Fail(KBT_INTERNAL, error.what());
  } catch (...) {
    return Fail(KBT_INTERNAL, "a callback threw");
  }
#endif
}

inline absl::Status Store(absl::StatusOr<Token> result, int32_t* token) {
  if (result.ok()) *token = *result;
  return result.status();
}

inline absl::Status Store(absl::StatusOr<Sampler> result, kbt_sampler** sampler) {
  if (!result.ok()) return result.status();
  *sampler = new kbt_sampler{*std::move(result)};
  return absl::OkStatus();
}

inline Mask MaskOf(const uint32_t* words, size_t count) {
  return words ? Mask({words, count}) : Mask();
}
inline Mask MaskOf(const kbt_row& row) { return MaskOf(row.mask, row.mask_words); }

// One for each row, or none. They are valid until this thread next calls this.
inline std::span<const Mask> MasksOf(const uint32_t* words, size_t words_each, size_t rows) {
  std::vector<Mask>& masks = *Scratch<std::vector<Mask>>();
  masks.resize(MaskOf(words, words_each) ? rows : 0);
  for (size_t i = 0; i < masks.size(); ++i) masks[i] = MaskOf(words + i * words_each, words_each);
  return masks;
}

inline Logits LogitsOf(const kbt_row& row) {
  const Logits values(row.logits, row.size, static_cast<DType>(row.dtype));
  return row.ids ? Logits::ShortList({row.ids, row.size}, values) : values;
}

inline LogitMatrix MatrixOf(const kbt_matrix& m) {
  return {m.logits, m.rows, m.columns, static_cast<DType>(m.dtype),
          static_cast<ptrdiff_t>(m.stride > 0 ? m.stride : m.columns)};
}

struct HostExecutor {
  using Task = std::function<void(size_t)>;
  void operator()(size_t count, const Task& task) const {
    run(
        context, count, [](void* work, size_t i) { (*static_cast<const Task*>(work))(i); },
        const_cast<Task*>(&task));
  }

  kbt_executor_fn run;
  void* context;
};

// Empty for null. It borrows `mask`.
inline LazyMask LazyMaskOf(const kbt_lazy_mask* mask) {
  if (mask == nullptr) return {};
  return [mask](std::span<const Token> ids, std::span<uint8_t> allowed) {
    mask->allows(mask->context, ids.data(), ids.size(), allowed.data());
  };
}

inline LogprobRequest RequestOf(const kbt_logprobs& asked) {
  return {static_cast<Scale>(asked.scale), asked.top, {asked.named_ids, asked.named_count}};
}

inline void CopyOut(const Logprobs& found, kbt_logprobs& out) {
  std::ranges::transform(found.top, out.top_ids, &TokenLogprob::id);
  std::ranges::transform(found.top, out.top_logprobs, &TokenLogprob::logprob);
  std::ranges::transform(found.named, out.named_logprobs, &TokenLogprob::logprob);
  out.logprob = found.logprob;
  out.rank = found.rank;
  out.top_count = found.top.size();
}

// Returns how many there are.
inline size_t CopyOut(const Distribution& kept, int32_t* ids, double* probabilities) {
  std::ranges::copy(kept.ids, ids);
  std::ranges::copy(kept.probabilities, probabilities);
  return kept.ids.size();
}

// Of a HeadCounts, which belongs to a module that a build may leave out.
kbt_head_counts CountsOf(const auto& c) {
  return {c.draws,   c.whole_rows,    c.tightened,       c.opened,
          c.checked, c.failed_bounds, c.different_tokens};
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_C_BOUNDARY_H_
