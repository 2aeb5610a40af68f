// The tokens still in the running: consecutive ranks of a row, at a temperature.

#ifndef KBT_SAMPLER_INTERNAL_DRAW_WINDOW_H_
#define KBT_SAMPLER_INTERNAL_DRAW_WINDOW_H_

#include <cstddef>
#include <optional>
#include <span>
#include <utility>

#include "sampler/internal/draw/nucleus.h"
#include "sampler/internal/edit/row.h"
#include "sampler/internal/kernels/buffer.h"
#include "sampler/internal/kernels/kernels.h"
#include "sampler/internal/rules/clocks.h"
#include "sampler/internal/rules/rank.h"

namespace kbt::internal {

// Stages are written against these primitives alone. A cut only moves an end of the range, and
// nothing here sorts more tokens than it returns.
//
// Whenever a cut has had to gather the tokens above some floor, later sums run over that packed
// copy instead of the whole row. Top-k and top-p cuts wait until something depends on them, since
// the race can mostly do without; that is why the queries are not const.
class Window {
 public:
  // All the live tokens of a finished row, which must outlive their use, at temperature 1.
  void Open(const Row& row);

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
  double Deviation();                             // Of the logits, unweighted.
  double LogZ() { return LogZAt(temperature_); }  // Of the levels.
  double LogZAt(double temperature);
  Moments Weigh() { return WeighAt(temperature_); }
  Moments WeighAt(double temperature);
  Entry Nth(size_t rank);                     // From 1; the last token if there are fewer.
  Entry LastThrough(Entry floor);             // The last token down to here; at least the top.
  std::span<const Entry> Head(size_t count);  // In rank order, until the next call.
  // Every token with its probability, in id order, until the next call.
  std::pair<std::span<const Token>, std::span<const double>> All();

  // Cuts. Each leaves at least the top, or `first`.
  void SetTemperature(double temperature);  // 0 keeps the top alone.
  void KeepThrough(Entry last);
  void KeepFirst(size_t count, bool keep_ties);
  void KeepMass(double mass, Entry at_least_through);
  void KeepNearestMean(double mass, size_t at_least);
  void DropBefore(Entry first);

  // The token that wins with these clocks.
  Entry Race(const Clocks& clocks);

 private:
  struct List {
    Buffer<float> logits;
    Buffer<Token> ids;
    size_t size = 0;

    Entry operator[](size_t i) const { return {logits[i], ids[i]}; }
    Entry NthTie(float logit, double nth) const;
  };

  struct RankCut {
    size_t count;
    bool keep_ties;
  };

  bool IsOneToken() const { return !RanksBefore(range_.first, range_.last); }
  void Gather(Entry last, size_t enough = SIZE_MAX);
  float GuessFloor(size_t count);
  Entry GatherFirst(size_t count, bool all_ties);
  void Pack();
  double PackAndWeigh(Entry last, double temperature);
  Entry FloorOfTail(double tail_mass, double log_z, double temperature) const;
  void Settle();
  void SettleRankCut();
  void SettleNucleus();
  bool SurelyKeeps(Entry token) const;

  const Kernels* kernels_ = nullptr;
  RowView row_;   // Its tops may count tokens that DropBefore removed.
  RowView view_;  // row_ or the packed copy: all of the window, and nothing above its top.
  Range range_ = {};
  double temperature_ = 1;
  bool frozen_ = false;
  // Cuts still to be made, in this order.
  std::optional<RankCut> rank_cut_;
  std::optional<Nucleus> nucleus_;

  List gathered_;
  List packed_;
  Buffer<float> packed_tops_;
  Buffer<float> sampled_tops_;
  Buffer<float> work_;
  Buffer<double> keys_;
  Buffer<double> weights_;
  Buffer<Entry> head_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DRAW_WINDOW_H_
