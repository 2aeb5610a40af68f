#include "sampler/internal/edit/repeats.h"

#include <algorithm>

#include "sampler/internal/kernels/kernels.h"

namespace kbt::internal {

std::span<const Repeat> RepeatFinder::Find(std::span<const Token> text, size_t least,
                                           size_t vocab_size) {
  const size_t size = text.size();
  if (size <= least) return {};
  Begin(size, vocab_size);
  uint32_t* length_at = length_at_shift_.data();
  for (size_t i = 1; least == 0 && i < size; ++i) List(text[i], 0);

  // The Z algorithm, run backward. It visits only the shifts that line the last token up with an
  // earlier copy, and these are the only ones that it looks up.
  const auto back = [&](size_t distance) { return text[size - 1 - distance]; };
  const Kernels& kernels = ActiveKernels();
  size_t box_begin = 0;
  size_t box_end = 0;
  for (size_t end = size; (end = kernels.find_last(text.first(end - 1), text.back())) > 0;) {
    const size_t shift = size - end;
    size_t length =
        shift < box_end ? std::min<size_t>(box_end - shift, length_at[shift - box_begin]) : 1;
    while (length < end && back(length) == back(shift + length)) ++length;
    if (shift + length > box_end) {
      box_begin = shift;
      box_end = shift + length;
    }
    length_at[shift] = static_cast<uint32_t>(length);
    if (length >= least) List(text[end], length);
  }
  return LongestOfEach();
}

void RepeatFinder::Begin(size_t size, size_t vocab_size) {
  length_at_shift_.Fit(size);
  repeats_.Fit(2 * size);
  longest_of_token_.Fit(vocab_size);
  count_ = 0;
  vocab_size_ = vocab_size;
}

std::span<const Repeat> RepeatFinder::LongestOfEach() {
  // Lengths are stored one higher, so that 0 can mark a token as done.
  uint32_t* longest = longest_of_token_.data();
  Repeat* repeats = repeats_.data();
  const std::span<const Repeat> all(repeats, count_);
  for (const auto [next, length] : all) longest[next] = 0;
  for (const auto [next, length] : all) longest[next] = std::max(longest[next], length + 1);
  size_t count = 0;
  for (const auto [next, length] : all) {
    if (longest[next] > 0) repeats[count++] = {next, longest[next] - 1};
    longest[next] = 0;
  }
  return {repeats, count};
}

}  // namespace kbt::internal
