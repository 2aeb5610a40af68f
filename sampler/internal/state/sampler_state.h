// What a Sampler holds: everything but the row that a draw depends on.

#ifndef KBT_SAMPLER_INTERNAL_STATE_SAMPLER_STATE_H_
#define KBT_SAMPLER_INTERNAL_STATE_SAMPLER_STATE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "sampler/internal/edit/edits.h"
#include "sampler/internal/edit/history.h"
#include "sampler/internal/rules/formulas.h"
#include "sampler/internal/rules/noise.h"
#include "sampler/internal/state/marker.h"
#include "sampler/internal/state/seed.h"
#include "sampler/options.h"

namespace kbt::internal {

struct Drawn {
  Token token;
  Feedback feedback;  // What the sampler learns if it takes the token.
};

// What keeps a branch independent when its options are replaced.
struct Lineage {
  std::vector<uint64_t> ancestors;  // Their sequence numbers; empty unless this is a branch.
  std::optional<uint64_t> sequence_after_reset;
};

// What a watermark needs to know of this output's latest branch.
struct Branched {
  size_t at;                      // The size of the output then.
  std::optional<uint8_t> subkey;  // The earlier one, if a branch in place keeps it.
};

// The steps that Rewind has taken back from an unseeded sampler, which have new noise. The steps
// before the history's end can be drawn again only after another Rewind, so one range serves.
struct Renewal {
  uint32_t end = 0;    // The size of the history at the first step that was never taken back.
  uint32_t count = 0;  // Of rewinds.
};

struct SamplerState {
  // It first does all that can run out of memory, so that a failure changes nothing.
  void Adopt(Options valid);

  Noise noise() const {
    const Noise ordinary(seed.value(), options.sequence, history.digest());
    if (is_renewed()) return ordinary.Renewed(renewal.count);
    return marker && marker->has_new_context() ? MarkedNoise(ordinary) : ordinary;
  }
  bool is_renewed() const { return history.tokens().size() < renewal.end; }
  Noise MarkedNoise(const Noise& ordinary) const;
  uint8_t Subkey() const;  // The watermark's, for this output.

  // Call before a branch in place, and when a rewind passes the place of a branch.
  void NoteBranch();

  Row::Filters FiltersWith(Mask mask) const {
    return {mask,
            editor.allowed(),
            MaskFloor(options),
            {editor.hosts_banned(), editor.banned()},
            is_drafting};
  }

  // Loads the row and edits it, all but its FindBest.
  absl::Status Edit(Logits logits, Mask mask, SoftRules rules, RepeatFinder& finder, Row& row,
                    SumRequest sums = {}, bool kills_finite_masks = true) const;
  // The same, to the end, with as many soft rules as leave a token. The best is kDead if none do.
  absl::Status Edit(Logits logits, Mask mask, RepeatFinder& finder, Row& row, SumRequest sums = {},
                    bool kills_finite_masks = true) const;
  // The highest finite mask, given the best allowed logit of this row. That may be one itself.
  float FloorUnder(float best, Logits logits) const;

  // Every step asks this: whether it has its watermark's key, and the options' ids fit. Without a
  // vocab_size, only a row tells how large the vocabulary is.
  absl::Status CheckReady(size_t vocab_size) const;
  absl::Status CheckHasKey() const;

  // Equal for samplers whose seed, history and options are.
  uint64_t Fingerprint();

  Options options;
  std::vector<Stage> stages;         // Those that are on, in order.
  bool has_only_prefix_cuts = true;  // Temperature, top-k, top-p and min-p.
  // A temperature that follows the row comes first, and only top-k, top-p and min-p after it.
  bool can_bracket_temperature = false;
  // Models of one family pad their rows differently, so a drafter's may be short.
  bool is_drafting = false;
  uint64_t revision = 0;  // It rises with each change, which shows if a callback made one.
  Token highest_option_id = -1;
  std::optional<uint64_t> options_digest;  // Made when first needed.
  Seed seed;
  Renewal renewal;
  Lineage lineage;
  std::optional<Branched> branched;
  History history;
  Editor editor;
  std::optional<Marker> marker;  // If there is a watermark_key.
  Feedback feedback;
  std::optional<Drawn> peeked;

  // The feedback as it was when the history had this size, for each token that changed it.
  struct Undo {
    size_t size;
    Feedback feedback;
  };
  std::vector<Undo> undo;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_STATE_SAMPLER_STATE_H_
