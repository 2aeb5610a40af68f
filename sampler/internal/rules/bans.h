// One owner's bans and biases, a request's or a host's, laid out so that a step need not read long
// lists of bans.

#ifndef KBT_SAMPLER_INTERNAL_RULES_BANS_H_
#define KBT_SAMPLER_INTERNAL_RULES_BANS_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "sampler/options.h"

namespace kbt::internal {

// The tokens of a ban or a bias. It acts on the last, when the history ends in the others.
inline std::span<const Token> IdsOf(const TokenBias& entry) { return {&entry.id, 1}; }
inline std::span<const Token> IdsOf(const SequenceBias& entry) { return entry.ids; }
inline std::span<const Token> IdsOf(const std::vector<Token>& banned) { return banned; }
inline constexpr auto kLastId = [](const auto& entry) { return IdsOf(entry).back(); };

inline bool EndsIn(std::span<const Token> text, std::span<const Token> ending) {
  return text.size() >= ending.size() && std::ranges::equal(text.last(ending.size()), ending);
}

template <class Entry>
bool Acts(const Entry& entry, std::span<const Token> text) {
  return EndsIn(text, IdsOf(entry).first(IdsOf(entry).size() - 1));
}

class Bans {
 public:
  Bans() = default;
  explicit Bans(const Options& owner);

  // The tokens that are banned at every step, as a bitmap for the scan. If they are few, it is
  // empty, since editing those costs less than masking the row.
  std::span<const uint32_t> bitmap() const { return bitmap_; }

  // The places of the entries of `logit_bias` that the bitmap leaves out.
  std::span<const uint32_t> biases() const { return biases_; }

  // Calls ban(id) for each of the other banned sequences that acts after this text.
  template <class Ban>
  void ForEachActing(const Options& owner, std::span<const Token> text, Ban ban) const {
    for (const Token id : always_) ban(id);
    if (text.empty()) return;
    for (const Trigger trigger :
         std::ranges::equal_range(triggers_, text.back(), {}, &Trigger::id)) {
      const std::vector<Token>& ids = owner.banned_sequences[trigger.place];
      if (Acts(ids, text)) ban(ids.back());
    }
  }

 private:
  struct Trigger {
    Token id;  // The last but one of a sequence.
    uint32_t place;
  };

  std::vector<uint32_t> bitmap_;
  std::vector<uint32_t> biases_;
  std::vector<Token> always_;
  std::vector<Trigger> triggers_;  // By rising id.
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_RULES_BANS_H_
