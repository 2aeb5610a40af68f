// The tokens that the stages have kept so far: consecutive ranks of a row, at a temperature.

#ifndef KBT_SAMPLER_INTERNAL_DRAW_CANDIDATES_H_
#define KBT_SAMPLER_INTERNAL_DRAW_CANDIDATES_H_

#include <cstddef>
#include <optional>
#include <span>
#include <utility>

#include "sampler/internal/draw/nucleus.h"
#include "sampler/internal/draw/sorter.h"
#include "sampler/internal/edit/row.h"
#include "sampler/internal/kernels/buffer.h"
#include "sampler/internal/kernels/kernels.h"
#include "sampler/internal/rules/noise.h"
#include "sampler/internal/rules/rank.h"

namespace kbt::internal {

// All the tokens of a row under this level weigh less than 2^24 * e^-54, which 1 + x rounds away.
inline constexpr double kWeightlessLevel = -54;

// Stages are written against these primitives alone. A cut only moves an end of the range, and
// nothing here sorts more tokens than it returns.
//
// Top-k and top-p are deferred: KeepFirst and KeepMass only note them, because GumbelArgmax can
// mostly tell whether they keep its winner without finding where they end. Any query makes them
// first, which is why the queries are not const. Until then `range_` is too long, and has only the
// other cuts. That is sound since each of these cuts keeps a prefix, and the shorter prefix wins.
class Candidates {
 public:
  // All the live tokens of a finished row, which must outlive their use, at temperature 1.
  void Open(const Row& row) { Open(row.view(), {row.best(), row.last()}, row.most_alive()); }
  void Open(const RowView& row, Range range, size_t most_alive);

  Entry top() const { return range_.first; }
  double temperature() const { return frozen_ ? 0 : temperature_; }
  double divisor() const { return temperature_; }  // The temperature, but never 0.

  // The place after the last token with at least this level, or within this gap of the top.
  Entry FloorAtLevel(double level) const { return FloorAtGap(level * temperature_); }
  Entry FloorAtGap(double gap) const { return internal::FloorAtGap(top().logit, gap); }

  // Queries.
  bool Contains(Entry token);
  size_t Count() { return CountThrough(kLastRank); }
  size_t CountThrough(Entry last);
  // Of the logits, unweighted: bounds that are equal unless the scan's sums made them.
  std::pair<double, double> Deviation(bool is_exact);
  // Of the levels.
  double LogZ() { return LogZAt(temperature_); }
  double LogZAt(double temperature);
  Moments Weigh() { return WeighAt(temperature_); }
  Moments WeighAt(double temperature);
  // As many of the moments as `kind` has, in float32 if the candidates are a whole row.
  Moments Estimate(Sums kind) { return EstimateAt(kind, temperature_); }
  Moments EstimateAt(Sums kind, double temperature);
  // Whether floors at these two gaps, of which the first is higher, would keep the same tokens.
  bool IsEmptyBetween(double high, double low);
  Entry Nth(size_t rank);                     // From 1; the last token if there are fewer.
  Entry LastThrough(Entry floor);             // The last token down to here; at least the top.
  std::span<const Entry> Head(size_t count);  // In rank order, until the next call.
  // Every token with its logit or its probability, in id order, until the next call.
  std::pair<std::span<const Token>, std::span<const float>> AllLogits();
  struct Softmax {
    std::span<const Token> ids;
    std::span<const double> probabilities;
    double log_z;
  };
  Softmax All();

  // Cuts. Each leaves at least the top, or `first`.
  void SetTemperature(double temperature);  // 0 keeps the top alone.
  void KeepThrough(Entry last);
  void KeepFirst(size_t count, bool keep_ties);
  void KeepMass(double mass, Entry at_least_through);
  void KeepNearestMean(double mass, size_t at_least);
  void DropBefore(Entry first);

  // The token with the highest score under this noise.
  Entry GumbelArgmax(const Noise& noise);

 private:
  struct List {
    Buffer<float> logits;
    Buffer<Token> ids;
    size_t size = 0;

    Entry operator[](size_t i) const { return {logits[i], ids[i]}; }
    Entry NthTie(float logit, double nth) const;
  };

  struct TopK {
    size_t count;
    bool keep_ties;
  };

  struct KnownZ {
    double temperature;
    double log_z;
  };

  bool IsOneToken() const { return !RanksBefore(range_.first, range_.last); }

  // A cut by mass first guesses that few tokens share its tail, and so gathers few.
  static constexpr size_t kGuessesOfTail[] = {256, 8192};
  static constexpr double kFlatLogZ = 4;  // No guess holds in a row whose top has under 2 %.

  // These take the range to work on, which starts at the top, and never make a deferred cut.
  void Gather(Range range, size_t enough = SIZE_MAX);
  float GuessFloor(Range range, size_t count);
  Entry GatherFirst(Range range, size_t count, bool all_ties);
  Moments MomentsOf(Range range, SumRequest request, bool is_exact) const;
  void Pack();
  double PackAndWeigh(Range range, double temperature);

  std::optional<Range> NearestMean(const Moments& moments, double mass, size_t at_least,
                                   size_t tail_count);

  void MakeDeferredCuts();
  void MakeTopK();
  void MakeTopP();
  std::optional<Entry> EndOf(const Nucleus& nucleus, const Moments& moments, size_t tail_count);
  void PackWhatIsLeft();
  bool SurelyKeeps(Entry token) const;
  Entry ArgmaxOfList(const Noise& noise) const;

  const Kernels* kernels_ = nullptr;
  // Mostly indexed by id, as the noise is, so only GumbelArgmax reads it. Its tops may be those of
  // tokens that DropBefore removed.
  RowView whole_row_;
  // What every sum and count reads: the whole row, until a cut has had to gather the tokens above
  // some floor, and then that packed copy. It has all the candidates, and nothing above their top
  // once the deferred cuts are made.
  RowView compact_;
  Range range_ = {};
  double temperature_ = 1;
  bool frozen_ = false;  // The temperature is 0.
  // The deferred cuts, in the order in which they are to be made.
  bool has_dropped_ = false;  // DropBefore has left tokens in `compact_`.
  std::optional<TopK> top_k_;
  std::optional<Nucleus> top_p_;
  std::optional<KnownZ> known_z_;  // From before any cuts of the tail.

  size_t room_ = 0;  // What the buffers below are known to hold, in tokens and in blocks.
  size_t room_for_blocks_ = 0;
  List gathered_;
  List packed_;
  Buffer<float> packed_tops_;
  Buffer<float> sampled_tops_;
  Buffer<float> work_;
  Buffer<double> keys_;
  Buffer<double> weights_;
  Buffer<Entry> head_;
  Sorter sorter_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_CANDIDATES_H_
