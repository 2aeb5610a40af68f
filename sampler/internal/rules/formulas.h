// The scalar formulas of the stages and edits that have one. The reference and the fast path both
// call them; the peer tests hold them to the engines that they come from.

#ifndef KBT_SAMPLER_INTERNAL_RULES_FORMULAS_H_
#define KBT_SAMPLER_INTERNAL_RULES_FORMULAS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "sampler/internal/rules/finite_masks.h"
#include "sampler/internal/rules/rank.h"
#include "sampler/options.h"

namespace kbt::internal {

// Top-h and mirostat 1 look at this many of the best tokens.
inline constexpr size_t kHeadSize = 100;

// What mirostat and adaptive-p have learnt. Each part is unset until its stage first draws.
struct Feedback {
  struct Average {
    double sum;
    double weight;
    bool operator==(const Average&) const = default;
  };
  std::optional<double> mu;      // Mirostat's bound on surprise, in bits.
  std::optional<Average> drawn;  // The decayed mean probability of adaptive-p's draws.

  // Those two, or their starting values.
  double Mu(const Options& options) const { return mu.value_or(2 * options.mirostat_tau); }
  Average Drawn(const Options& options) const;

  // The probability that adaptive-p now aims at, to bring its running mean to the target.
  double Aim(const Options& options) const;

  // After drawing a token that had this logprob: final for mirostat, and from before the rewrite
  // for adaptive-p.
  Feedback After(const Options& options, double logprob) const;

  bool operator==(const Feedback&) const = default;
};

// For `count` candidates with this entropy.
double DynamicTemperature(const Options& options, double entropy, size_t count);

// How many of `head`, the best kHeadSize tokens in rank order, top-h keeps.
size_t TopHCount(std::span<const Entry> head, double temperature, double share);

// How many tokens mirostat 1 keeps, from a Zipf law fitted to `head`.
size_t MirostatCount(std::span<const Entry> head, double temperature, double mu, size_t vocab_size);

// What DRY subtracts from a token that would prolong a repeat of this length.
float DryPenalty(const Options& options, size_t length);

// The length from which that stops growing.
size_t DrySaturation(const Options& options);

// Rounded to float32, as the host's masked logits were. kDead if there is none.
float MaskFloor(const Options& options);

// The temperature at which a logit is judged to be a finite mask: the highest dynamic one. One that
// is searched for leaves the option at 1.
inline double MaskTemperature(const Options& options) {
  return options.temperature + options.dynatemp_range;
}

// Whether the best edited logit is so far above the finite masks' floor that no logit under it can
// be drawn or move a cut that keeps a prefix: the noise spans under 50, and 2^24 * e^-60 is lost in
// rounding.
bool IsClearOfFloor(float best, float floor, const Options& options);

// Least lengths and n-gram bans are *soft rules*, which yield if they would leave no token.
enum class SoftRules : uint8_t { kAll, kLengths, kNone };
bool HasSoftRules(const Options& options);
inline constexpr SoftRules kYieldingOrder[] = {SoftRules::kAll, SoftRules::kLengths,
                                               SoftRules::kNone};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_FORMULAS_H_
