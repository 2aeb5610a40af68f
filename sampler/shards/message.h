// What the shards ask of their slices, and what they send each other in answer.

#ifndef KBT_SAMPLER_SHARDS_MESSAGE_H_
#define KBT_SAMPLER_SHARDS_MESSAGE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "absl/status/status.h"
#include "sampler/internal/rules/finite_masks.h"
#include "sampler/internal/rules/formulas.h"
#include "sampler/internal/rules/rank.h"

namespace kbt::internal {

inline constexpr size_t kTokensPerMessage = 64;
inline constexpr size_t kPrefixesPerMessage = 32;

// No shard sends a query: each comes to the same one from the answers so far.
struct Query {
  enum Kind : uint8_t {
    // The first `count` ranks of the slice, and their ties if top-k keeps those.
    kHead,
    // At most `count` of the slice's records (search.h), from the latest that is not after `last`
    // toward the top.
    kRecords,
    // Evenly spaced tokens after `first` and down to `last`, of the first `count` ranks.
    kQuantiles,
    // What ranks before each record, and the weight of everything down to `last`.
    kPrefixes,
  };

  Kind kind = kHead;
  size_t count = 0;
  Entry first = {};  // For kPrefixes, the top of the whole row.
  Entry last = kLastRank;
  size_t room = kTokensPerMessage;
  double temperature = 0;  // Of the weights; 0 if none are needed.
  std::span<const Entry> records = {};

  // How the slice is edited. Finite masks are judged from the row's `biased_top`, once it is known.
  SoftRules rules = SoftRules::kAll;
  float biased_top = kDead;
};

// Of the tokens that rank before a record.
struct Prefix {
  double weight;
  uint32_t count;
  uint32_t higher;  // Those that do not tie with it.
};

// Plain bytes with no padding. All shards run one release of kbt, and have one byte order.
struct Message {
  uint64_t fingerprint = 0;  // Of the sampler and the mask.
  uint32_t begin = 0;        // The ids of the slice.
  uint32_t end = 0;
  uint8_t code = 0;
  uint8_t is_cut_short = 0;  // For kHead and kRecords: there are more tokens than were sent.
  uint16_t count = 0;        // Of the tokens below.
  uint32_t unused = 0;
  Entry top = {kDead, 0};
  uint32_t before = 0;  // For kQuantiles: the tokens down to `first`, and from there on.
  uint32_t between = 0;
  float biased_top = kDead;  // After the bans and biases.
  Spread spread;             // Only if the query's biased_top could be a finite mask.
  double weight = 0;         // For kPrefixes.
  union {
    Entry token_array[kTokensPerMessage] = {};
    Prefix prefixes[kPrefixesPerMessage];
    char text[sizeof(token_array)];
  };

  static Message Of(const absl::Status& error) {
    Message message;
    message.code = static_cast<uint8_t>(error.code());
    std::memcpy(message.text, error.message().data(),
                std::min(error.message().size(), sizeof(text)));
    return message;
  }

  absl::Status status() const {
    return {static_cast<absl::StatusCode>(code), {text, strnlen(text, sizeof(text))}};
  }

  void Add(Entry token) { token_array[count++] = token; }
  std::span<const Entry> tokens() const {
    return {token_array, std::min<size_t>(count, kTokensPerMessage)};
  }
};

// The place, from 1, of the i-th of `count` quantiles among `between` tokens. The last is last.
constexpr size_t PlaceOfQuantile(size_t i, size_t count, size_t between) {
  return ((i + 1) * between + count - 1) / count;
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_SHARDS_MESSAGE_H_
