// Draws the next token from a hidden state, without computing most of the logits.
//
//   auto head = kbt::Head::Create({weights, vocab_size, width, kbt::DType::kBFloat16});
//   absl::StatusOr<kbt::Token> token = head->Sample(sampler, hidden_state);
//
// A model's *head* is the matrix product that turns its last hidden state into logits. A Head keeps
// a *screen*, a copy of those weights in 2 bits, which gives an upper bound on each logit. It
// computes a true logit only where the bound could change the token.
//
// The token is that of the whole row unless such a bound fails, which is improbable, not
// impossible: see docs/head.md. Bazel target //sampler/head.

#ifndef KBT_SAMPLER_HEAD_HEAD_H_
#define KBT_SAMPLER_HEAD_HEAD_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sampler/batch.h"
#include "sampler/head/weights.h"
#include "sampler/sampler.h"

namespace kbt {

// What else a draw may take. Each is borrowed for the call.
struct HeadDraw {
  Mask mask = std::nullopt;
  const LazyMask* allows = nullptr;
  const Executor* executor = nullptr;  // The host's threads. Without it, this thread does all.

  // For debugging: also computes the whole row, draws from that, and counts what differs.
  bool checks = false;
};

// Totals over all the draws from a Head.
struct HeadCounts {
  uint64_t draws = 0;
  uint64_t whole_rows = 0;  // Draws that could not use the screen.
  uint64_t tightened = 0;   // Tokens whose second bit was read.
  uint64_t opened = 0;      // Tokens whose true logit was computed, outside whole rows.
  uint64_t checked = 0;     // Draws with `checks` that used the screen. The next two are of those.
  uint64_t failed_bounds = 0;
  uint64_t different_tokens = 0;
};

namespace internal::head {
inline constexpr std::pair<const char*, uint64_t HeadCounts::*> kCounts[] = {
    {"draws", &HeadCounts::draws},
    {"whole_rows", &HeadCounts::whole_rows},
    {"tightened", &HeadCounts::tightened},
    {"opened", &HeadCounts::opened},
    {"checked", &HeadCounts::checked},
    {"failed_bounds", &HeadCounts::failed_bounds},
    {"different_tokens", &HeadCounts::different_tokens},
};
}  // namespace internal::head

// Read-only, so any samplers and threads may share one. A copy shares the screen.
class Head {
 public:
  // A row of `weights` for each token. The Head copies them, so that no later edit can put them out
  // of step with the screen. NaN or infinity among them is an error.
  static absl::StatusOr<Head> Create(LogitMatrix weights, const HeadOptions& options = {},
                                     const Executor& executor = {});
  static absl::StatusOr<Head> Create(HostWeights weights, const HeadOptions& options = {},
                                     const Executor& executor = {});

  // As Sampler::Sample and Peek on the whole row. The screen serves every edit and mask, and
  // temperature, top-k, top-p and min-p. Any other stage computes the whole row.
  absl::StatusOr<Token> Sample(Sampler& sampler, const HiddenState& state,
                               const HeadDraw& draw = {}) const;
  absl::StatusOr<Token> Peek(Sampler& sampler, const HiddenState& state,
                             const HeadDraw& draw = {}) const;

  // The whole row, which defines the token, and is what logprobs need. For weights that kbt reads
  // itself it is the same on every CPU, but for the C library's tanh under a soft cap.
  absl::Status Logits(const HiddenState& state, std::span<float> row,
                      const Executor& executor = {}) const;

  // The logits of these tokens alone, such as "yes" and "no".
  absl::Status LogitsOf(const HiddenState& state, std::span<const Token> ids,
                        std::span<float> logits) const;

  // Whether these are, bit for bit, the weights that it copied.
  bool Holds(LogitMatrix weights) const;

  size_t rows() const;
  size_t width() const;
  size_t screen_bytes() const;
  HeadCounts counts() const;

 private:
  struct Parts;
  explicit Head(std::shared_ptr<Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<Parts> parts_;
};

}  // namespace kbt

#endif  // KBT_SAMPLER_HEAD_HEAD_H_
