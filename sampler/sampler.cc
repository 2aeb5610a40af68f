#include "sampler/sampler.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/rules/watermark.h"
#include "sampler/internal/state/sampler_state.h"

namespace kbt {
namespace {

using internal::Refuse;

absl::Status CheckPromptSize(size_t size) {
  if (size <= kMaxHistory) return absl::OkStatus();
  return Refuse("the prompt has ", size, " tokens; the limit is ", kMaxHistory);
}

}  // namespace

struct Sampler::State : internal::SamplerState {
  void StartOutput() {
    ++revision;
    branched.reset();
    undo.clear();
    peeked.reset();
  }

  // It first does all that can run out of memory, so that a failure changes nothing.
  void Grow(Token token) {
    editor.MakeRoomForOne(history);
    if (marker) marker->MakeRoomForOne(history);
    history.Push(token);
    MoveTo(history.tokens().size());
  }

  // Call after the history grows to `size`, or before it shrinks to that.
  void MoveTo(size_t size) {
    ++revision;
    editor.MoveTo(history, size);
    if (marker) marker->MoveTo(history, size);
  }

  void ShrinkTo(size_t size) {
    for (; !undo.empty() && undo.back().size >= size; undo.pop_back())
      feedback = undo.back().feedback;
    peeked.reset();
    MoveTo(size);
    history.Truncate(size);
    if (branched && history.output().size() < branched->at) NoteBranch();
  }
};

internal::SamplerState& internal::StateOf(Sampler& sampler) { return *sampler.state_; }
const internal::SamplerState& internal::StateOf(const Sampler& sampler) { return *sampler.state_; }

absl::StatusOr<Sampler> Sampler::Create(Options options) {
  KBT_RETURN_IF_ERROR(Validate(options));
  auto state = std::make_unique<State>();
  state->seed = internal::Seed(options.seed);
  state->Adopt(std::move(options));
  return Sampler(std::move(state));
}

Sampler::Sampler(std::unique_ptr<State> state) : state_(std::move(state)) {}
Sampler::Sampler(const Sampler& other) : state_(std::make_unique<State>(*other.state_)) {}
Sampler::Sampler(Sampler&& other) noexcept = default;
Sampler& Sampler::operator=(const Sampler& other) { return *this = Sampler(other); }
Sampler& Sampler::operator=(Sampler&& other) noexcept = default;
Sampler::~Sampler() = default;

absl::Status Sampler::Push(Token token) {
  State& s = *state_;
  const size_t size = s.history.tokens().size();
  if (token == -1) return Refuse("cannot push token -1, which marks a row that failed");
  if (size == kMaxHistory) return Refuse("the history is at its limit of ", kMaxHistory, " tokens");
  const internal::Feedback learnt =
      s.peeked && s.peeked->token == token ? s.peeked->feedback : s.feedback;
  const bool learns = learnt != s.feedback;
  if (learns && s.undo.size() == s.undo.capacity()) s.undo.reserve(2 * s.undo.size() + 1);
  s.Grow(token);  // The last step that can run out of memory.
  if (learns) s.undo.push_back({size, std::exchange(s.feedback, learnt)});
  s.peeked.reset();
  return absl::OkStatus();
}

absl::Status Sampler::Rewind(size_t count) {
  State& s = *state_;
  if (count > output().size()) {
    return Refuse("cannot rewind ", count, " tokens: the output has only ", output().size());
  }
  if (count == 0) return absl::OkStatus();
  const size_t size = s.history.tokens().size();
  if (!s.options.seed) {
    const auto end = static_cast<uint32_t>(s.peeked ? size + 1 : size);
    s.renewal = {std::max(s.renewal.end, end), s.renewal.count + 1};
  }
  s.ShrinkTo(size - count);
  return absl::OkStatus();
}

Checkpoint Sampler::checkpoint() const {
  Checkpoint checkpoint;
  checkpoint.size_ = state_->history.tokens().size();
  checkpoint.digest_ = state_->history.digest();
  checkpoint.renewal_ = std::bit_cast<uint64_t>(state_->renewal);
  static_assert(std::is_trivially_copyable_v<decltype(state_->peeked)> &&
                sizeof(state_->peeked) <= sizeof(checkpoint.peeked_));
  std::memcpy(checkpoint.peeked_.data(), &state_->peeked, sizeof(state_->peeked));
  return checkpoint;
}

absl::Status Sampler::Restore(const Checkpoint& checkpoint) {
  const internal::History& history = state_->history;
  const size_t since = history.tokens().size() - checkpoint.size_;
  if (since > output().size() || history.DigestOfFirst(checkpoint.size_) != checkpoint.digest_)
    return Refuse("the sampler's output no longer leads through this checkpoint");
  if (since > 0) state_->ShrinkTo(checkpoint.size_);
  if (!options().seed) state_->renewal = std::bit_cast<internal::Renewal>(checkpoint.renewal_);
  std::memcpy(static_cast<void*>(&state_->peeked), checkpoint.peeked_.data(),
              sizeof(state_->peeked));
  return absl::OkStatus();
}

void Sampler::Discard() {
  State& s = *state_;
  if (s.lineage.ancestors.empty()) s.lineage.ancestors.push_back(s.options.sequence);
  if (!s.lineage.sequence_after_reset) s.lineage.sequence_after_reset = s.options.sequence;
  s.NoteBranch();
  s.options.sequence = internal::BranchSequence(s.options.sequence, 0);
  if (s.peeked) s.feedback.mu = s.peeked->feedback.mu;
  s.peeked.reset();
}

absl::Status Sampler::SetPrompt(std::span<const Token> prompt) {
  KBT_RETURN_IF_ERROR(CheckPromptSize(prompt.size()));
  State& s = *state_;
  internal::History history(prompt);
  internal::Editor editor(s.options, history);
  // The last step that can run out of memory.
  if (s.options.watermark_key) s.marker = internal::Marker(*s.options.watermark_key, history);
  s.editor = std::move(editor);
  s.history = std::move(history);
  s.StartOutput();
  s.feedback = {};
  s.renewal = {};
  return absl::OkStatus();
}

absl::Status Sampler::Reset(std::span<const Token> prompt) {
  KBT_RETURN_IF_ERROR(SetPrompt(prompt));
  if (!options().seed) state_->seed = internal::Seed(std::nullopt);
  if (const auto sequence = state_->lineage.sequence_after_reset) {
    state_->options.sequence = *sequence;
    state_->lineage = {};
  }
  return absl::OkStatus();
}

void Sampler::Reset() { Reset({}).IgnoreError(); }

absl::Status Sampler::AppendPrompt(std::span<const Token> tokens) {
  State& s = *state_;
  KBT_RETURN_IF_ERROR(CheckPromptSize(s.history.tokens().size() + tokens.size()));
  // If memory runs out. One token at a time, a window needs no more room than it had on the way.
  absl::Cleanup take_back = [&s, start = s.history.tokens().size()] {
    for (size_t size = s.history.tokens().size(); size-- > start;) {
      s.MoveTo(size);
      s.history.Truncate(size);
    }
  };
  // A copy, since they may be the history's own.
  for (const Token token : std::vector(tokens.begin(), tokens.end())) s.Grow(token);
  s.editor.EndPrompt(s.options, s.history);
  std::move(take_back).Cancel();
  s.StartOutput();
  // The steps after a new turn are no retries, and so are marked again.
  if (!tokens.empty()) s.renewal.end = 0;
  return absl::OkStatus();
}

absl::Status internal::ChangeOptions(Sampler& sampler, Options options) {
  SamplerState& s = StateOf(sampler);
  KBT_RETURN_IF_ERROR(Validate(options));
  if (const auto asked = KeyFingerprint(options); asked && asked != KeyFingerprint(s.options))
    return Refuse("new options cannot change watermark_key; it has a call of its own");
  if (!options.watermark_key) options.watermark_key = s.options.watermark_key;
  options.watermark_fingerprint = s.options.watermark_fingerprint;
  const bool is_another_seed = options.seed != s.options.seed;
  const Seed seed = is_another_seed ? Seed(options.seed) : s.seed;
  const bool is_another_sequence = options.sequence != s.options.sequence;
  s.Adopt(std::move(options));
  s.seed = seed;
  if (is_another_seed) s.renewal = {};
  if (is_another_sequence) s.lineage = {};
  if (s.branched && (is_another_seed || is_another_sequence)) s.branched->subkey.reset();
  return absl::OkStatus();
}

absl::Status Sampler::SetOptions(Options options) {
  internal::Lineage& lineage = state_->lineage;
  const uint64_t named = options.sequence;
  const bool stays_a_branch = !lineage.ancestors.empty() &&
                              (named == 0 || std::ranges::count(lineage.ancestors, named) > 0);
  if (stays_a_branch) options.sequence = state_->options.sequence;
  KBT_RETURN_IF_ERROR(internal::ChangeOptions(*this, std::move(options)));
  if (stays_a_branch) lineage.sequence_after_reset = named;
  return absl::OkStatus();
}

absl::Status Sampler::SetWatermarkKey(std::optional<std::string> key) {
  if (!key) KBT_RETURN_IF_ERROR(state_->CheckHasKey());
  Options options = state_->options;
  options.watermark_key = std::move(key);
  KBT_RETURN_IF_ERROR(Validate(options));
  // A loaded sampler that gets its key back goes on exactly where it was saved.
  const auto peeked = options.watermark_fingerprint ? state_->peeked : std::nullopt;
  state_->Adopt(std::move(options));
  state_->peeked = peeked;
  return absl::OkStatus();
}

Sampler Sampler::Branch(uint64_t index) const {
  Sampler branch = *this;
  State& s = *branch.state_;
  s.branched = {output().size(), std::nullopt};
  s.renewal = {};
  s.lineage.ancestors.push_back(s.options.sequence);
  s.lineage.sequence_after_reset.reset();
  s.options.sequence = internal::BranchSequence(s.options.sequence, index);
  s.peeked.reset();
  return branch;
}

bool Sampler::marks() const {
  const State& s = *state_;
  return s.marker && s.options.temperature + s.options.dynatemp_range > 0 && !s.is_renewed() &&
         s.noise().key() != internal::Noise(seed(), s.options.sequence, s.history.digest()).key();
}

bool Sampler::is_looping() {
  return state_->editor.WatchLoops(options(), state_->history).is_looping();
}

size_t Sampler::loops_broken() const {
  return state_->editor.loops() ? state_->editor.loops()->broken() : 0;
}

bool Sampler::ended_turn() const {
  return state_->editor.loops() && state_->editor.loops()->ended_turn();
}

const Options& Sampler::options() const { return state_->options; }
uint64_t Sampler::seed() const { return state_->seed.value(); }
std::span<const Token> Sampler::prompt() const { return state_->history.prompt(); }
std::span<const Token> Sampler::output() const { return state_->history.output(); }

}  // namespace kbt
