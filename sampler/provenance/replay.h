// Whether a text came from a stated seed and settings. docs/provenance.md has the method.
// Bazel target //sampler/provenance.

#ifndef KBT_SAMPLER_PROVENANCE_REPLAY_H_
#define KBT_SAMPLER_PROVENANCE_REPLAY_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sampler/sampler.h"

namespace kbt {

// In logits. It allows for float32 or float16 logits that differ in their last bits.
inline constexpr double kUsualMargin = 0.1;

struct ReplayReport {
  enum Verdict : uint8_t {
    kConsistent,    // Every mismatch is within the margin, and chance would not match so well.
    kInconsistent,  // No logits within the margin give this text.
    kCannotTell,    // The prompt is missing, the text is marked, or neither is shown.
  };

  Verdict verdict = kCannotTell;
  std::string reason;  // One sentence.
  size_t steps = 0;
  size_t matches = 0;           // The steps at which the seed draws the given token.
  double expected_matches = 0;  // Under a wrong seed.
  double p_value = 1;           // The chance that a wrong seed matches at least as often.
  // A mismatch's loss is how far its logit must move against those of its rivals for it to be
  // drawn. It is infinite if no move will do.
  double largest_loss = 0;
  size_t beyond_margin = 0;  // The mismatches that lost by more than the margin.
};

// "consistent", "inconsistent" or "cannot tell".
std::string_view VerdictName(ReplayReport::Verdict verdict);

// `sampler` has the seed, the options and the prompt. The rest is as in Sampler::Score.
absl::StatusOr<ReplayReport> Replay(const Sampler& sampler, std::span<const Logits> rows,
                                    std::span<const Token> tokens, double margin = kUsualMargin,
                                    std::span<const Mask> masks = {});

}  // namespace kbt

#endif  // KBT_SAMPLER_PROVENANCE_REPLAY_H_
