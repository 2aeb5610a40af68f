// A row of which only upper bounds are known, until a token is *opened* and its true logit found.
//
// Opening is what costs: a grammar has to test the token, or a dot product has to be computed.
// Every edit is monotonic, so the edits of a bound are a bound on the edited logit.

#ifndef KBT_SAMPLER_INTERNAL_LAZY_BOUNDED_ROW_H_
#define KBT_SAMPLER_INTERNAL_LAZY_BOUNDED_ROW_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sampler/internal/kernels/buffer.h"
#include "sampler/internal/rules/rank.h"
#include "sampler/internal/state/sampler_state.h"
#include "sampler/logits.h"

namespace kbt::internal {

// What lies behind bounds that are not the logits themselves. Both calls give values before edits.
class Refiner {
 public:
  virtual void Tighten(std::span<const Token> ids, float* bounds) = 0;  // Far cheaper than Open.
  virtual void Open(std::span<const Token> ids, float* logits) = 0;

 protected:
  ~Refiner() = default;
};

// What opens a token. Either may be null. An opened token is dead unless `allows` allows it.
struct LogitSource {
  const LazyMask* allows = nullptr;
  Refiner* refiner = nullptr;
};

class BoundedRow {
 public:
  // False if a live bound is NaN or +inf, or if the options do not fit the row.
  bool Load(const SamplerState& state, Logits bounds, Mask mask, LogitSource source);

  // The live tokens that have been opened, in no order.
  std::span<const Entry> opened() const { return opened_; }
  float OpenedAt(Token id) const { return known_[id]; }
  Entry NthOpened(size_t rank);  // From 1; kLastRank if there are fewer.

  // Whether an opened token was NaN or +inf, or could be a finite mask. Only the whole row can tell
  // what comes of that. An unopened one changes nothing, since its bound holds if it is dead.
  bool is_in_doubt() const { return is_in_doubt_; }

  // Afterwards every unopened token is under `floor`, or is under NthOpened(rank) if `rank` is not
  // 0. So the opened tokens down to the higher of those two are the true ranking.
  void OpenDownTo(float floor, size_t rank);

  // The winner among the tokens down to `last`. `top` must be the true first rank.
  Entry GumbelArgmax(Entry top, Entry last, double temperature, const Noise& noise);

  // An upper bound on the weight of the unopened tokens from `floor` up. It tightens them all.
  double MostUnopenedWeight(Entry top, float floor, double temperature);

 private:
  enum Stage : uint8_t { kLoose = 0, kTight = 1, kOpen = 2, kStageBits = 3, kIsEdited = 4 };

  // Its key is the most that it could come to: its logit, or its score.
  struct Unopened {
    Token id;
    float bound;
    float noise;
  };

  Stage StageOf(Token id) const { return static_cast<Stage>(flags_[id] & kStageBits); }
  void Learn(Token id, float unedited, Stage stage);
  size_t Gather(float floor);
  void Tighten(size_t count);
  void Open(std::span<const Unopened> unopened);

  // Opens those of the `count` gathered tokens that matter, the highest keys first. `matters` may
  // grow stricter each time that `update` is called.
  template <class Key, class Matters, class Update>
  void OpenBestFirst(size_t count, Key key, Matters matters, Update update);

  LogitSource source_;
  Row row_;  // The first bounds, edited. It never changes, and `known_` overrides it.
  float mask_floor_ = kDead;
  double doubtful_floor_ = kDead;  // No finite mask lies above it.
  bool is_in_doubt_ = false;
  std::vector<uint32_t> allowed_;

  // A token's changes are a linked list, in the order in which they apply.
  ChangeList changes_;
  size_t first_penalty_ = 0;
  Buffer<uint32_t> first_change_;
  Buffer<uint32_t> next_change_;
  RepeatFinder repeats_;

  Buffer<uint8_t> flags_;
  Buffer<float> known_;   // By id, for the tokens that are not kLoose.
  Buffer<float> biased_;  // By id, for the edited tokens: their logits before any penalty.
  std::vector<Entry> opened_;

  // What a kernel gathered.
  Buffer<Token> ids_;
  Buffer<float> bounds_;
  Buffer<float> noises_;

  Buffer<Unopened> unopened_;
  Buffer<Token> asked_;
  Buffer<float> answers_;
  Buffer<uint8_t> verdicts_;
  Buffer<double> weights_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_LAZY_BOUNDED_ROW_H_
