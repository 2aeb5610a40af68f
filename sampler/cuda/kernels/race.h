// The lazy race, by a team. Bounds rule out whole blocks and then single tokens; the few that
// remain are scored as the reference scores them.

#ifndef KBT_SAMPLER_CUDA_KERNELS_RACE_H_
#define KBT_SAMPLER_CUDA_KERNELS_RACE_H_

#include <cmath>

#include "sampler/cuda/kernels/ranking.h"

namespace kbt::internal::gpu {

template <class Team>
class Race {
 public:
  KBT_DEVICE Race(Team& team, const Ranking<Team>& ranking, const Clocks& clocks,
                  double temperature)
      : team_(team),
        ranking_(ranking),
        clocks_(clocks),
        temperature_(temperature),
        coldness_(1 / temperature) {}

  // Among the tokens through `last`.
  KBT_DEVICE Entry Winner(Entry last) {
    const Entry top = ranking_.top();
    if (!RanksBefore(top, last)) return top;
    leader_ = {Score(clocks_, top, top.logit, temperature_), top};
    if (ranking_.IsListed(last)) {
      ranking_.ForEach(last, [&](Entry token) { Challenge(token); });
    } else {
      RaceTheLucky(last);
      Confer();
      RaceTheRest(last);
    }
    Confer();
    return leader_.token;
  }

 private:
  struct Runner {
    double score;
    Entry token;
  };

  KBT_DEVICE static Runner Better(Runner a, Runner b) {
    return b.score > a.score || (b.score == a.score && RanksBefore(b.token, a.token)) ? b : a;
  }

  // Above -ln(clock), for any clock of at least this. The margin covers float32 many times over.
  KBT_DEVICE static float Luck(double least_clock) {
    return 1e-3f - logf(static_cast<float>(least_clock));
  }

  KBT_DEVICE bool CouldWin(float logit, float luck) const {
    return (static_cast<double>(logit) - ranking_.top().logit) * coldness_ + luck >= leader_.score;
  }

  KBT_DEVICE_CALL static double Score(Clocks clocks, Entry token, float top, double temperature) {
    return clocks.Score(token.id, Level(token.logit, top, temperature));
  }

  KBT_DEVICE void Challenge(Entry token) {
    leader_ = Better(leader_, {Score(clocks_, token, ranking_.top().logit, temperature_), token});
  }

  KBT_DEVICE void Confer() {
    leader_ = team_.Reduce(leader_, [](Runner a, Runner b) { return Better(a, b); });
  }

  // A thread to a block, for the one token that has the block's least clock.
  KBT_DEVICE void RaceTheLucky(Entry last) {
    for (int block = team_.thread(); block < ranking_.reader().blocks(); block += Team::kThreads) {
      const uint64_t word = clocks_.BlockWord(block);
      const float luck = ranking_.summaries()[block].luck = Luck(Unit(word) / kBlock);
      const Entry head = ranking_.Head(block);
      if (RanksBefore(last, head) || !CouldWin(head.logit, luck)) continue;
      const Token id = head.id + static_cast<Token>(word % kBlock);
      const Entry token = {ranking_.reader().At(id), id};
      if (!RanksBefore(last, token) && CouldWin(token.logit, luck)) Challenge(token);
    }
  }

  // A warp to a block. The clock of any other token is above the unit of its own word.
  KBT_DEVICE void RaceTheRest(Entry last) {
    const auto luck = [&](int block) { return ranking_.summaries()[block].luck; };
    const auto is_open = [&](int block) {
      const Entry head = ranking_.Head(block);
      return !RanksBefore(last, head) && CouldWin(head.logit, luck(block));
    };
    ranking_.ForEachBlock(is_open, [&](int block) {
      ranking_.reader().ForEachIn(team_, block, [&, most = luck(block)](Entry token) {
        if (!RanksBefore(last, token) && CouldWin(token.logit, most) &&
            CouldWin(token.logit, Luck(Unit(clocks_.TokenWord(token.id))))) {
          Challenge(token);
        }
      });
    });
  }

  Team& team_;
  const Ranking<Team>& ranking_;
  const Clocks& clocks_;
  const double temperature_;
  const double coldness_;
  Runner leader_ = {};  // This thread's own, until they confer.
};

}  // namespace kbt::internal::gpu

#endif  // KBT_SAMPLER_CUDA_KERNELS_RACE_H_
