// The second kernel: a team cuts and races one row, and reads few of its blocks again.

#ifndef KBT_SAMPLER_CUDA_KERNELS_DRAW_H_
#define KBT_SAMPLER_CUDA_KERNELS_DRAW_H_

#include <cmath>

#include "sampler/cuda/kernels/race.h"
#include "sampler/cuda/kernels/scan.h"

namespace kbt::internal::gpu {

// Each cut keeps a prefix of the ranking. Top-k and min-p are made at once; top-p waits.
template <class Team>
class Window {
 public:
  KBT_DEVICE Window(Ranking<Team>& ranking, const PrefixCuts& cuts)
      : ranking_(ranking), cuts_(cuts) {
    Entry top_k = cuts.temperature == 0 ? ranking.top() : LastRank();
    if (cuts.top_k > 0) top_k = ranking.Nth(cuts.top_k);
    if (cuts.keep_ties) top_k = AfterAll(top_k.logit);
    spared_ = ranking.Nth(cuts.has_min_p() || cuts.has_top_p() ? cuts.min_keep : 1);
    const Entry min_p = Later(cuts.MinPFloor(ranking.top()), spared_);
    last_ = Earlier(top_k, min_p);
    top_p_sees_ = Earlier(cuts.top_p_follows_top_k ? top_k : LastRank(),
                          cuts.top_p_follows_min_p ? min_p : LastRank());
  }

  // If top-p keeps the winner, it would have won after that cut too. If not, top-p keeps no later
  // rank either, and the same clocks race the ranks before it.
  KBT_DEVICE Entry Winner(Team& team, const Clocks& clocks) {
    Race<Team> race(team, ranking_, clocks, cuts_.temperature);
    for (;;) {
      const Entry winner = race.Winner(last_);
      if (TopPKeeps(winner)) return winner;
      last_ = JustBefore(winner);
    }
  }

  // The last token that all the cuts keep.
  KBT_DEVICE Entry Last() {
    if (!cuts_.has_top_p()) return last_;
    const Entry end = ranking_.NucleusEnd(top_p_sees_, cuts_.top_p_temperature, cuts_.top_p);
    return Earlier(last_, Later(end, spared_));
  }

 private:
  KBT_DEVICE bool TopPKeeps(Entry token) const {
    if (!cuts_.has_top_p() || !RanksBefore(spared_, token)) return true;
    const double temperature = cuts_.top_p_temperature;
    const double before = ranking_.Mass(JustBefore(token), temperature);
    if (HasRoughMass(cuts_)) {
      const double edge = cuts_.top_p * ranking_.RoughMass(temperature);
      if (fabs(before - edge) > kMassError * edge) return before < edge;
    }
    return before < JustUnder(cuts_.top_p) * ranking_.Mass(top_p_sees_, temperature);
  }

  Ranking<Team>& ranking_;
  const PrefixCuts& cuts_;
  Entry spared_ = {};  // By min_keep, from min-p and top-p.
  Entry top_p_sees_ = {};
  Entry last_ = {};
};

template <class Team>
KBT_DEVICE double LogprobOf(Token id, const Ranking<Team>& ranking, Entry last,
                            double temperature) {
  if (temperature == 0) return 0;
  return Level(ranking.reader().At(id), ranking.top().logit, temperature) -
         log(ranking.Mass(last, temperature));
}

template <class Team>
KBT_DEVICE Result DrawRow(Team& team, const Job& job, int row, ShortList<Team>& list) {
  uint64_t digest = job.previous ? job.previous[row].digest : 0;
  int32_t length = job.previous ? job.previous[row].length : 0;
  const auto failure = [&](Outcome outcome) { return Result{-1, outcome, digest, NAN, length}; };
  if (!job.FitsPlan()) return failure(Outcome::kWrongShape);
  const Request& request = job.RequestOf(row);
  if (!job.previous) digest = request.digest, length = request.length;
  if (request.reads_history && digest != request.digest) return failure(Outcome::kStalePlan);

  const Clocks clocks(request.seed, request.sequence, digest);
  Ranking<Team> ranking(team, Reader<Team>::Edited(job, row), job.SummariesOf(row), list,
                        clocks.key());
  if (ranking.top().logit == INFINITY) return failure(Outcome::kBadLogit);
  if (ranking.top().logit == kDead) return failure(Outcome::kNoCandidate);
  Window<Team> window(ranking, request.cuts);
  const Token token = window.Winner(team, clocks).id;

  double logprob = NAN;
  if (request.logprob == Logprob::kRaw) {
    const Ranking<Team> raw(team, Reader<Team>::Raw(job, row), nullptr, list, 0);
    if (raw.top().logit == INFINITY) return failure(Outcome::kBadLogit);
    logprob = LogprobOf(token, raw, LastRank(), 1);
  } else if (request.logprob != Logprob::kNone) {
    const Entry last = request.logprob == Logprob::kFinal ? window.Last() : LastRank();
    logprob = LogprobOf(token, ranking, last, request.cuts.temperature);
  }
  return {token, Outcome::kDrawn, Word(digest, token), logprob, length + 1, token};
}

template <class Team>
KBT_DEVICE void Draw(Team& team, const Job& job, int row, ShortList<Team>& list) {
  const Result result = DrawRow(team, job, row, list);
  team.Sync();  // The results may be the previous ones, which every thread reads.
  if (team.thread() == 0) job.results[row] = result;
}

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_KERNELS_DRAW_H_
