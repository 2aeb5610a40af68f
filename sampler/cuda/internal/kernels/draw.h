// The second kernel: a team cuts one row and draws from it, and reads few of its blocks again.

#ifndef KBT_SAMPLER_CUDA_INTERNAL_KERNELS_DRAW_H_
#define KBT_SAMPLER_CUDA_INTERNAL_KERNELS_DRAW_H_

#include <cmath>

#include "sampler/cuda/internal/kernels/gumbel.h"
#include "sampler/cuda/internal/kernels/ranking.h"
#include "sampler/internal/rules/finite_masks.h"

namespace kbt::internal::gpu {

template <class Team>
struct SharedMemory {
  Row<Team> row;
  Ranking<Team> ranking;
};

// Each cut keeps a prefix of the ranking. Top-k and min-p are made at once; top-p waits.
template <class Team>
class Candidates {
 public:
  KBT_DEVICE Candidates(SharedMemory<Team>& shared, const Request& request)
      : row_(shared.row), ranking_(shared.ranking), request_(request), cuts_(request.cuts) {
    Entry kth = cuts_.temperature == 0 ? row_.top() : LastRank();
    if (cuts_.top_k > 0) kth = ranking_.Nth(row_, cuts_.top_k);
    spared_ = ranking_.Nth(row_, cuts_.has_min_p() || cuts_.has_top_p() ? cuts_.min_keep : 1);
    const PrefixCuts::Ends ends = cuts_.EndsOf(row_.top(), kth, spared_);
    top_p_sees_ = ends.before_top_p;
    last_ = ends.without_top_p;
    if (cuts_.top_p_follows_min_p) row_.List(top_p_sees_);
  }

  // If top-p keeps the winner, it would have won after that cut too. If not, top-p keeps no later
  // rank either, so the draw is made again among the earlier ones, with the same noise.
  KBT_DEVICE Entry Winner(uint64_t digest) {
    for (;;) {
      const Entry winner = GumbelArgmax<Team>::Winner(row_, last_, request_, digest);
      if (TopPKeeps(winner)) return winner;
      last_ = JustBefore(winner);
    }
  }

  // The last token that all the cuts keep.
  KBT_DEVICE Entry Last() {
    if (!cuts_.has_top_p()) return last_;
    const Entry end = ranking_.NucleusEnd(row_, top_p_sees_, cuts_.top_p_temperature, cuts_.top_p);
    return Earlier(last_, Later(end, spared_));
  }

 private:
  KBT_DEVICE bool TopPKeeps(Entry token) const {
    if (!cuts_.has_top_p() || !RanksBefore(spared_, token)) return true;
    if (request_.top_p_scale > 0) {
      if (const auto keeps = RoughlyInNucleus(row_, token, cuts_.top_p, request_.top_p_scale))
        return *keeps;
    }
    const Masses mass = ExactMasses(row_, JustBefore(token), top_p_sees_, cuts_.top_p_temperature);
    return mass.through_middle < NucleusWeight(cuts_.top_p, mass.through_last);
  }

  Row<Team>& row_;
  Ranking<Team>& ranking_;
  const Request& request_;
  const PrefixCuts& cuts_;
  Entry spared_ = {};  // By min_keep, from min-p and top-p.
  Entry top_p_sees_ = {};
  Entry last_ = {};
};

struct Drawn {
  Outcome outcome;
  Token token = -1;
  double logprob = NAN;
};

template <class Team>
KBT_DEVICE bool RepeatsASlot(const Job& job, int row) {
  int repeats = 0;
  KBT_NO_UNROLL
  for (int i = Team::thread(); i < row; i += Team::kThreads)
    repeats += job.step.slots[i] == job.step.slots[row];
  return Team::Reduce(repeats, [](int a, int b) { return a + b; }) > 0;
}

// Any other finite mask has no weight beside the best token, and so moves no cut that is offered.
template <class Team>
KBT_DEVICE_CALL bool IsFiniteMask(float best, const Reader<Team>& reader) {
  Spread spread;
  KBT_NO_UNROLL
  for (Token id = Team::thread(); id < reader.size(); id += Team::kThreads)
    spread = spread.With(Spread::Of(reader.RawAt(id)));
  return Team::Reduce(spread, [](Spread a, Spread b) { return a.With(b); }).Masks(best);
}

template <class Team>
KBT_DEVICE Drawn DrawRow(const Job& job, int index, const Task& task, SharedMemory<Team>& shared) {
  const Request& request = *task.request;
  if (RepeatsASlot<Team>(job, index)) return {Outcome::kRepeatedSlot};
  Row<Team>& row = shared.row;
  row.Open(job, index, task);
  if (row.top().logit == INFINITY) return {Outcome::kBadLogit};
  if (row.top().logit == kDead || (row.top().logit <= HighestLoneMask(request.cuts.temperature) &&
                                   IsFiniteMask(row.top().logit, row.reader()))) {
    return {Outcome::kNoCandidate};
  }
  Candidates<Team> candidates(shared, request);
  const Entry token = candidates.Winner(job.step.digests[job.step.slots[index]]);

  if (request.logprob == Logprob::kNone) return {Outcome::kDrawn, token.id};
  const bool is_raw = request.logprob == Logprob::kRaw;
  const double temperature = is_raw ? 1 : request.cuts.temperature;
  if (temperature == 0) return {Outcome::kDrawn, token.id, 0};
  const float logit = is_raw ? row.reader().RawAt(token.id) : token.logit;
  LogSum sum = {row.top().logit, 0};
  if (request.logprob_scale > 0) {
    sum = ScannedLogSum(row, request.logprob_scale);
    if (sum.top == INFINITY) return {Outcome::kBadLogit};
  } else {
    const Entry last = request.logprob == Logprob::kFinal ? candidates.Last() : LastRank();
    sum.log_z = log(ExactMass(row, last, temperature));
  }
  return {Outcome::kDrawn, token.id, Level(logit, sum.top, temperature) - sum.log_z};
}

template <class Team>
KBT_DEVICE void Draw(const Job& job, int row, SharedMemory<Team>& shared) {
  const Task task = Task::Of(job, row);
  const Drawn drawn = task.request ? DrawRow(job, row, task, shared) : Drawn{task.outcome};
  Team::Sync();  // On the host, the team goes on to the next row with the same shared memory.
  if (Team::thread() != 0) return;
  job.step.tokens[row] = drawn.token;
  job.step.outcomes[row] = drawn.outcome;
  if (job.step.logprobs) job.step.logprobs[row] = static_cast<float>(drawn.logprob);
}

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_INTERNAL_KERNELS_DRAW_H_
