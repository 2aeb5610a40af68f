// How the second kernel gets at a row's tokens. It opens only the blocks whose summaries call for
// it, and passes work through queues, since the likely tokens crowd into a few blocks.
//
// Here and in the files that build on this, every thread of the team makes every call and gets the
// same answer. Which thread visits which token varies from run to run, so no answer depends on it.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_KERNELS_ROW_H_
#define KBT_SAMPLER_CUDA_INTERNAL_KERNELS_ROW_H_

#include <cmath>

#include "sampler/cuda/internal/kernels/reader.h"

namespace kbt::internal::gpu {

// A GPU cannot refer to the host's constant, only copy it.
constexpr Entry LastRank() {
  constexpr Entry kCopy = kLastRank;
  return kCopy;
}

// In shared memory. It counts the items that do not fit, and drops them.
template <class Team, class T, int kItems>
struct Queue {
  static constexpr int kCapacity = kItems;

  KBT_DEVICE void Clear() {
    Team::Sync();
    if (Team::thread() == 0) size = 0;
    Team::Sync();
  }
  KBT_DEVICE int Reserve(int count) { return Team::FetchAdd(size, count); }
  KBT_DEVICE void Push(T item) {
    if (const int at = Reserve(1); at < kCapacity) items[at] = item;
  }

  // This thread's share.
  template <class Visit>
  KBT_DEVICE void ForEach(Visit visit) const {
    const int end = size < kCapacity ? size : kCapacity;
    KBT_NO_UNROLL
    for (int i = Team::thread(); i < end; i += Team::kThreads) visit(items[i]);
  }

  int size;
  T items[kCapacity];
};

// In shared memory.
template <class Team>
class Row {
 public:
  KBT_DEVICE void Open(const Job& job, int row, const Task& task) {
    const Summary* summaries = job.SummariesOf(row);
    const Reader<Team> reader(job, row, task);
    Entry top = AfterAll(kDead);
    KBT_NO_UNROLL
    for (int block = Team::thread(); block < reader.blocks(); block += Team::kThreads)
      top = Earlier(top, summaries[block].best);
    top = Team::Reduce(top, [](Entry a, Entry b) { return Earlier(a, b); });
    if (Team::thread() == 0) {
      reader_ = reader;
      summaries_ = summaries;
      top_ = top;
      listed_through_ = BeforeAll(INFINITY);
    }
    Team::Sync();
  }

  // Its logit is kDead if no token is alive, and +inf if one is bad. Then ask nothing more.
  KBT_DEVICE Entry top() const { return top_; }
  KBT_DEVICE const Reader<Team>& reader() const { return reader_; }

  // Visits this thread's share of the blocks, as (index, summary).
  template <class Visit>
  KBT_DEVICE void ForEachSummary(Visit visit) const {
    KBT_NO_UNROLL
    for (int block = Team::thread(); block < reader_.blocks(); block += Team::kThreads)
      visit(block, summaries_[block]);
  }

  // Copies the tokens through `last` to shared memory, if they fit, for later visits.
  KBT_DEVICE_CALL void List(Entry last) {
    if (IsListed(last)) return;
    list_.Clear();
    ForEachUnlisted(last, NoFloor, [&](Entry token) { list_.Push(token); });
    Team::Sync();
    if (Team::thread() == 0)
      listed_through_ = list_.size <= list_.kCapacity ? last : BeforeAll(INFINITY);
    Team::Sync();
  }
  KBT_DEVICE bool IsListed(Entry last) const { return !RanksBefore(listed_through_, last); }

  // Visits this thread's share of the tokens through `last`. It may leave out those whose logits
  // are below floor_of(their block).
  template <class FloorOf, class Visit>
  KBT_DEVICE void ForEach(Entry last, FloorOf floor_of, Visit visit) {
    if (!IsListed(last)) return ForEachUnlisted(last, floor_of, visit);
    list_.ForEach([&](Entry token) {
      if (!RanksBefore(last, token)) visit(token);
    });
  }
  template <class Visit>
  KBT_DEVICE void ForEach(Entry last, Visit visit) {
    ForEach(last, NoFloor, visit);
  }

  // The float32 sum of 2^((logit - top) * scale) through `last`: this thread's share.
  KBT_DEVICE double RoughMass(Entry last, float scale) {
    double sum = 0;
    const auto add = [&](Token first, float) { sum += MassOfStrip(first, last, scale); };
    for (int from = 0; from < reader_.blocks(); from += open_.kCapacity)
      ForEachStrip(from, last, NoFloor, add);
    return sum;
  }

 private:
  struct OpenBlock {
    int block;
    float floor;
  };

  KBT_DEVICE static float NoFloor(int /*block*/) { return kDead; }

  // Visits, as (first id, floor), the strips that may have a token through `last` and above the
  // floor, among as many blocks as the queue holds.
  template <class FloorOf, class Visit>
  KBT_DEVICE void ForEachStrip(int from, Entry last, FloorOf floor_of, Visit visit) {
    open_.Clear();
    const int end = std::min(reader_.blocks(), from + open_.kCapacity);
    KBT_NO_UNROLL
    for (int block = from + Team::thread(); block < end; block += Team::kThreads) {
      const Entry best = summaries_[block].best;
      if (RanksBefore(last, best)) continue;
      const float floor = fmaxf(floor_of(block), last.logit);
      if (best.logit < floor) continue;
      open_.Push({block, floor});
      reader_.Prefetch(block);
    }
    Team::Sync();
    KBT_NO_UNROLL
    for (int i = Team::thread(); i < open_.size * kBlockThreads; i += Team::kThreads) {
      const OpenBlock open = open_.items[i / kBlockThreads];
      visit(StripStart(open.block, i % kBlockThreads), open.floor);
    }
  }

  template <class FloorOf, class Visit>
  KBT_DEVICE void ForEachUnlisted(Entry last, FloorOf floor_of, Visit visit) {
    const auto visit_id = [&](Token id) {
      if (const Entry token = {reader_.At(id), id}; !RanksBefore(last, token)) visit(token);
    };
    for (int from = 0; from < reader_.blocks(); from += open_.kCapacity) {
      ids_.Clear();
      ForEachStrip(from, last, floor_of, [&](Token first, float floor) {
        uint32_t bits = AtLeast(floor, first);
        if (bits == 0) return;
        KBT_NO_UNROLL
        for (int at = ids_.Reserve(Team::CountBits(bits)); bits != 0; bits &= bits - 1, ++at) {
          const Token id = first + StripOffset(Team::LowestBit(bits));
          if (at < ids_.kCapacity) {
            ids_.items[at] = id;
          } else {
            visit_id(id);
          }
        }
      });
      Team::Sync();
      ids_.ForEach(visit_id);
    }
  }

  // A bit for each logit of the strip.
  KBT_DEVICE_CALL uint32_t AtLeast(float floor, Token first) const {
    const Strip strip = reader_.Read(first);
    uint32_t bits = 0;
    KBT_UNROLL
    for (int i = 0; i < kStrip; ++i) bits |= strip[i] >= floor ? 1u << i : 0;
    return bits;
  }

  KBT_DEVICE_CALL float MassOfStrip(Token first, Entry last, float scale) const {
    Strip strip = reader_.Read(first);
    KBT_UNROLL
    for (int i = 0; i < kStrip; ++i)
      strip[i] = RanksBefore(last, {strip[i], first + StripOffset(i)}) ? kDead : strip[i];
    return strip.Mass<Team>(top_.logit, scale);
  }

  Reader<Team> reader_;
  const Summary* summaries_;
  Entry top_;
  Entry listed_through_;
  Queue<Team, Entry, 8 * Team::kThreads> list_;
  Queue<Team, OpenBlock, 4 * Team::kThreads> open_;
  Queue<Team, Token, 8 * Team::kThreads> ids_;
};

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_KERNELS_ROW_H_
