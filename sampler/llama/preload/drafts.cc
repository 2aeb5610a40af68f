#include "sampler/llama/preload/drafts.h"

#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sampler/internal/rules/noise.h"
#include "sampler/llama/preload/draft_lengths.h"
#include "sampler/llama/preload/host.h"
#include "sampler/llama/preload/launch.h"

namespace kbt::preload::drafts {
namespace {

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

uint64_t Digest(uint64_t digest, Token token) {
  return internal::Word(digest, internal::IndexOf(token));
}

// The drafting state of one request.
struct Seat {
  const Tie* target = nullptr;
  Text* text = nullptr;
  Drafter drafter;
  DraftLengths::Request request;
  // The length of its output at its latest draft.
  size_t length = 0;
  bool has_others = false;  // Some drafter that does not sample, such as one of n-grams.

  struct Round {
    Parameters* parameters = nullptr;  // Null if it takes no part.
    int32_t longest = 0;               // As the server set it.
    std::variant<size_t, DraftCosts> rule;
    const Tie* drafter = nullptr;
    bool draft_on = true;
    size_t send = 0;
    // How many tokens llama.cpp's drafter kept.
    size_t kept = 0;
    std::optional<size_t> accepted = {};

    size_t sent() const { return std::min(send, kept); }
  } round;

  DraftPlan Plan() const {
    const size_t count = drafter.draft().size();
    if (const size_t* trial = std::get_if<size_t>(&round.rule)) return {count < *trial, count};
    return drafter.Plan(std::get<DraftCosts>(round.rule)).value_or(DraftPlan{true, count});
  }
};

struct Server {
  void* drafters = nullptr;
  std::map<int32_t, Seat> seats;
  int32_t beginning = -1;
  // The next three are learnt only from unseeded requests, since a seeded one must repeat its
  // lengths.
  Drafter learnt;
  size_t shortest = 1;
  bool has_others = false;
  DraftLengths lengths;

  // The round under way, if `start` is set.
  std::optional<double> start;
  std::vector<double> steps;  // When each step of the draft model ended.
  double drafted = 0;
  double reread = 0;

  // For the log.
  size_t sent = 0;
  size_t accepted = 0;
  size_t timed_rounds = 0;
  double seconds = 0;
  // The time that the same tokens would have taken with no drafter.
  double plain_seconds = 0;
};

// The server drafts, decodes and samples on different threads, though by turns.
std::recursive_mutex mutex;
Server& server = *new Server;  // Outlives every thread.

bool ChoosesLengths() { return Launched().fixed_drafts.empty(); }

// Records the round's times, but only if the next round has the same slots. Otherwise they include
// a prompt or a wait.
void EndRound(const std::vector<Seat*>& next) {
  size_t slots = 0;
  size_t sent = 0;
  size_t accepted = 0;
  size_t limit = 0;
  bool counts = server.start.has_value();
  for (auto& [sequence, seat] : server.seats) {
    Seat::Round round = std::exchange(seat.round, {});
    const bool goes_on = std::ranges::count(next, &seat) > 0;
    counts &= !round.parameters == !goes_on;
    if (!round.parameters) continue;
    // The server threw the draft away, for being shorter than --spec-draft-n-min.
    if (goes_on && round.sent() > 0 && !round.accepted) {
      seat.request.shortest = std::max(seat.request.shortest, round.kept + 1);
      if (!seat.request.repeatable) server.shortest = seat.request.shortest;
      round.send = 0;
    }
    counts &= round.accepted.has_value() == (round.sent() > 0);
    if (round.accepted && round.sent() == 0) {
      LogOnce("some drafts come from no sampler, so their tokens and lengths stay llama.cpp's");
      seat.has_others = true;
      if (!seat.request.repeatable) server.has_others = true;
    }
    ++slots;
    sent += round.sent();
    accepted += round.accepted.value_or(0);
    limit = std::max(limit, seat.request.limit);
  }
  if (!counts || slots == 0) return;
  const double now = Now();
  const double start = server.start.value_or(now);
  RoundTimes times = {
      (2 * sent + slots) / (2 * slots), {}, {}, now - server.drafted, server.reread};
  if (const std::vector<double>& steps = server.steps; !steps.empty()) {
    times.first_step = steps[0] - start;
    if (steps.size() > 1)
      times.later_step = (steps.back() - steps[0]) / static_cast<double>(steps.size() - 1);
  }
  const MeasuredCosts& costs = server.lengths.Add(times, slots, limit);
  if (!costs.is_ready()) return;
  ++server.timed_rounds;
  server.seconds += now - start;
  server.plain_seconds +=
      costs.plain() * (1 + static_cast<double>(accepted) / static_cast<double>(slots));
}

// Learns from the tokens that the target has drawn. Returns false if they show that the tie is
// wrong.
bool CatchUp(Seat& seat, const Parameters& parameters) {
  bool holds = false;
  seat.text->LookAhead([&](Sampler& sampler) {
    const std::span<const Token> output = sampler.output();
    holds = output.size() > seat.length && output.back() == parameters.last;
    if (!holds) return;
    if (seat.length == 0) {
      const bool repeats = sampler.options().seed || sampler.options().temperature == 0;
      if (repeats)
        seat.request.repeatable =
            std::accumulate(sampler.prompt().begin(), sampler.prompt().end(), uint64_t{0}, Digest);
      if (!repeats) {
        seat.drafter = server.learnt;
        seat.request.shortest = server.shortest;
        seat.has_others = server.has_others;
      }
    } else {
      seat.drafter.Learn(output.subspan(seat.length));
      if (!seat.request.repeatable) server.learnt = seat.drafter;
      ++seat.request.round;
    }
    seat.length = output.size();
  });
  return holds;
}

Seat* SeatDraftedBy(const Tie* drafter) {
  Seat* next = nullptr;
  for (auto& [sequence, seat] : server.seats) {
    const Seat::Round& round = seat.round;
    if (round.drafter == drafter) return &seat;
    if (!next && round.parameters && round.parameters->drafting && !round.drafter) next = &seat;
  }
  return next;
}

}  // namespace

void Begin(void* drafters, int32_t sequence) {
  const std::scoped_lock lock(mutex);
  if (server.drafters != drafters) server = {};
  server.drafters = drafters;
  server.seats[sequence] = {};
  server.beginning = sequence;
  server.start.reset();
}

void Draft(void* drafters, const std::function<Parameters&(int32_t)>& parameters_of,
           const std::function<void()>& draft) {
  const std::scoped_lock lock(mutex);
  if (drafters != server.drafters) return draft();
  std::vector<Seat*> seats;
  std::vector<Parameters*> parameters;
  for (auto& [sequence, seat] : server.seats) {
    Parameters& own = parameters_of(sequence);
    if (!seat.text || !own.drafting) continue;
    if (!CatchUp(seat, own)) {
      LogOnce("this program's drafts do not fit kbt, so they are greedy, with llama.cpp's lengths");
      continue;
    }
    seats.push_back(&seat);
    parameters.push_back(&own);
  }
  EndRound(seats);
  for (size_t i = 0; i < seats.size(); ++i) {
    Seat& seat = *seats[i];
    seat.round = {parameters[i], parameters[i]->longest,
                  ChoosesLengths() ? server.lengths.For(seat.request, seats.size()) : SIZE_MAX};
    seat.round.draft_on = seat.Plan().draft_on;
    if (!seat.round.draft_on && !seat.has_others) parameters[i]->drafting = false;
  }
  server.steps.clear();
  server.reread = 0;
  server.start = Now();
  draft();
  server.drafted = Now();
  for (Seat* seat : seats) {
    // A drafter that stops by itself, after a token that it kept, is at its limit.
    const Seat::Round& round = seat->round;
    if (round.draft_on && round.kept > 0 && round.kept == seat->drafter.draft().size() &&
        std::cmp_not_equal(round.kept, round.longest)) {
      seat->request.limit = round.kept;
    }
  }
}

void Reread(const std::function<void()>& reread) {
  const double start = Now();
  reread();
  const std::scoped_lock lock(mutex);
  server.reread += Now() - start;
}

void Verified(int32_t sequence, size_t accepted) {
  const std::scoped_lock lock(mutex);
  const auto seat = server.seats.find(sequence);
  if (seat == server.seats.end()) return;
  Seat::Round& round = seat->second.round;
  if (round.accepted) return;
  // After a checkpoint is restored, the server counts the target's own token too.
  round.accepted = std::min(accepted, round.sent());
  server.sent += round.sent();
  server.accepted += *round.accepted;
}

void Report() {
  constexpr size_t kRoundsToJudge = 30;
  const std::scoped_lock lock(mutex);
  if (server.sent == 0) return;
  std::string line = absl::StrCat("drafts so far: ", 100 * server.accepted / server.sent, " % of ",
                                  server.sent, " tokens accepted");
  if (server.timed_rounds >= kRoundsToJudge) {
    const double gain = server.plain_seconds / server.seconds;
    absl::StrAppend(
        &line, ", for about ", std::round(100 * gain) / 100, " times the speed with no drafter",
        gain < 1 ? ". Drafts do not pay on this machine, so leave the drafter out" : "");
  }
  Log(line);
}

Tie::~Tie() {
  if (sequence_ < 0) return;
  const std::scoped_lock lock(mutex);
  for (auto& [sequence, seat] : server.seats) {
    if (seat.target == this) seat.text = nullptr;
  }
}

void Tie::TargetDraws(Text& text) {
  const std::scoped_lock lock(mutex);
  if (server.beginning >= 0) sequence_ = std::exchange(server.beginning, -1);
  if (const auto seat = server.seats.find(sequence_); seat != server.seats.end()) {
    seat->second.target = this;
    seat->second.text = &text;
  }
}

std::optional<Tie::Proposed> Tie::Propose(Logits row) {
  const std::scoped_lock lock(mutex);
  Seat* const seat = SeatDraftedBy(this);
  if (!seat || !seat->text) return std::nullopt;
  Seat::Round& round = seat->round;
  round.drafter = this;
  if (seat->drafter.draft().size() == server.steps.size()) server.steps.push_back(Now());

  absl::StatusOr<Proposal> proposal;
  if (round.draft_on)
    seat->text->LookAhead([&](Sampler& s) { proposal = seat->drafter.Propose(s, row); });
  const DraftPlan plan = proposal.ok() ? seat->Plan() : DraftPlan{false, round.send};
  round.draft_on = plan.draft_on;
  round.send = plan.draft_on ? seat->drafter.draft().size() : plan.send;
  if (!plan.draft_on) {
    // llama.cpp cuts the draft to this length. It has no way to cut one to nothing.
    round.send = std::max<size_t>(round.send, round.kept > 0 ? 1 : 0);
    if (round.longest > 0) round.send = std::min<size_t>(round.send, round.longest);
    if (round.send > 0) round.parameters->longest = static_cast<int32_t>(round.send);
  }
  return Proposed{proposal.ok() ? proposal->token : 0, round.send <= round.kept};
}

void Tie::DrafterAccepts() {
  const std::scoped_lock lock(mutex);
  Seat* const seat = SeatDraftedBy(this);
  if (!seat || !seat->round.drafter) return;
  Seat::Round& round = seat->round;
  if (++round.kept <= round.send) return;
  LogOnce("this drafter ignores the signal to stop, so kbt cuts its drafts afterwards");
  round.send = std::max<size_t>(round.send, 1);
  round.parameters->longest = static_cast<int32_t>(round.send);
}

bool Tie::HasProposed() const {
  const std::scoped_lock lock(mutex);
  const auto seat = server.seats.find(sequence_);
  return seat != server.seats.end() && seat->second.round.drafter;
}

}  // namespace kbt::preload::drafts
