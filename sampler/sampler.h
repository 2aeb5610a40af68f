// Turns a row of logits into the next token.
//
//   absl::StatusOr<kbt::Sampler> sampler =
//       kbt::Sampler::Create({.temperature = 0.8, .top_p = 0.9, .seed = 1});
//   absl::StatusOr<kbt::Token> token = sampler->Sample(logits);

#ifndef KBT_SAMPLER_SAMPLER_H_
#define KBT_SAMPLER_SAMPLER_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sampler/draw.h"
#include "sampler/errors.h"
#include "sampler/logits.h"
#include "sampler/options.h"
#include "sampler/results.h"

namespace kbt {

class Sampler;

// For kbt's own modules.
namespace internal {
struct SamplerState;
SamplerState& StateOf(Sampler& sampler);
const SamplerState& StateOf(const Sampler& sampler);
// As SetOptions, for options that were derived from the sampler's own, so any `sequence` is meant.
absl::Status ChangeOptions(Sampler& sampler, Options options);
}  // namespace internal

// The longest history, prompt included.
inline constexpr size_t kMaxHistory = size_t{1} << 28;

// A place in a sampler's output, with the draw that it had peeked there. It is a few words.
class Checkpoint {
  friend class Sampler;
  size_t size_ = 0;
  uint64_t digest_ = 0;
  uint64_t renewal_ = 0;
  std::array<std::byte, 56> peeked_ = {};
};

// One sequence being generated: its options, its seed and its history.
//
// Logits, options, history and seed fix the token, on every CPU and thread. So the same seed and
// history REPLAY. For draws that are independent, start each request with Reset(prompt), and take a
// Branch for each sample of one prompt.
//
// The history may hold ids that have no logit, such as an image's placeholders. They count in the
// noise and can be part of a repeat, but are never edited or drawn.
//
// A call that succeeds gives a live token of non-zero probability. One that fails (errors.h)
// changes nothing. Once a thread has seen a row of some length, a draw allocates only to grow the
// history. A Sampler is a value, as thread-safe as a std::vector.
class Sampler {
 public:
  static absl::StatusOr<Sampler> Create(Options options = {});

  // A copy replays what the original would draw. A moved-from Sampler can only be assigned to.
  Sampler(const Sampler& other);
  Sampler(Sampler&& other) noexcept;
  Sampler& operator=(const Sampler& other);
  Sampler& operator=(Sampler&& other) noexcept;
  ~Sampler();

  // Draws the next token. Sample records it, and Peek leaves that to Push. These two are templates
  // only so that braces around a mask, or around nothing, pick the short calls below.
  template <class = void>
  absl::StatusOr<Token> Sample(Logits logits, const Draw& draw) {
    return Take(logits, draw, true);
  }
  template <class = void>
  absl::StatusOr<Token> Peek(Logits logits, const Draw& draw) {
    return Take(logits, draw, false);
  }

  // Short forms, for the usual draws.
  absl::StatusOr<Token> Sample(Logits logits, Mask mask = std::nullopt) {
    return Sample(logits, Draw{.mask = mask});
  }
  absl::StatusOr<Token> Peek(Logits logits, Mask mask = std::nullopt) {
    return Peek(logits, Draw{.mask = mask});
  }
  absl::StatusOr<Token> Sample(Logits logits, Mask mask, const LogprobRequest& request,
                               Logprobs& logprobs) {
    return Sample(logits, Draw{.mask = mask, .request = request, .logprobs = &logprobs});
  }
  absl::StatusOr<Token> Peek(Logits logits, Mask mask, const LogprobRequest& request,
                             Logprobs& logprobs) {
    return Peek(logits, Draw{.mask = mask, .request = request, .logprobs = &logprobs});
  }
  absl::StatusOr<Token> Peek(Logits logits, Mask mask, Distribution& kept) {
    return Peek(logits, Draw{.mask = mask, .listing = Listing::kById, .kept = &kept});
  }

  // For a host whose own logits processors take a whole batch, and so cannot be a custom stage.
  // Writes the row after the bans, biases and penalties. Run the processors on that, and give the
  // result to the draw as `processed`. A token that a least length or an n-gram ban holds back is
  // written 100,000 lower, so that the rule can still yield if the processors leave nothing else.
  absl::Status Process(Logits logits, std::span<float> processed) const;

  // Records a token as output. Mirostat and adaptive-p learn from it only if the latest Peek drew
  // it, since they know the probability of no other. It refuses -1, which marks a failed row.
  absl::Status Push(Token token);

  // Speculative decoding. Given k drafted tokens and the model's k + 1 rows for them, samples row
  // after row while the draft agrees, and stops after any of eos_token_ids. So the text is that of
  // Sample, whatever the drafter.
  //
  // Returns the 1 to k + 1 tokens emitted, which now end output() and are valid as long as it is.
  // `masks` is empty or has one for each row. Rows after the first disagreement are not read,
  // and a drafted id outside the vocabulary is a disagreement like any other.
  absl::StatusOr<std::span<const Token>> Verify(LogitMatrix rows, std::span<const Token> draft,
                                                std::span<const Mask> masks = {},
                                                const CustomStage& stage = {});

  // `logprobs` has room for each row, and is filled for each token emitted.
  absl::StatusOr<std::span<const Token>> Verify(LogitMatrix rows, std::span<const Token> draft,
                                                std::span<const Mask> masks,
                                                const LogprobRequest& request,
                                                std::span<Logprobs> logprobs,
                                                const CustomStage& stage = {});

  // Follows a given text through a copy of this sampler, where rows[i] is the row that tokens[i]
  // was drawn from. So a trainer gets the logprobs that its rollout had, after penalties and cuts.
  // Mirostat and adaptive-p learn from each token that they keep. `masks` is as in Verify.
  absl::StatusOr<Scores> Score(std::span<const Logits> rows, std::span<const Token> tokens,
                               Scale scale = Scale::kRaw, std::span<const Mask> masks = {},
                               const CustomStage& stage = {}) const;

  // One step of Score, on this sampler: appends to `scores`, and records the token as if drawn.
  absl::Status Follow(Logits logits, Token token, Scale scale, Scores& scores,
                      const Draw& draw = {});

  // The tokens that the next draw chooses among. Listing them by rank takes a sort.
  template <class = void>
  absl::StatusOr<Distribution> Probabilities(Logits logits, const Draw& draw) const {
    return Kept(logits, draw);
  }
  absl::StatusOr<Distribution> Probabilities(Logits logits, Mask mask = std::nullopt,
                                             Listing listing = Listing::kByRank) const {
    return Kept(logits, {.mask = mask, .listing = listing});
  }

  // What the next draw does to the row, stage by stage. For people, not for a hot path.
  absl::StatusOr<Explanation> Explain(Logits logits, Mask mask = std::nullopt,
                                      std::optional<Logits> processed = {}) const;

  // Takes back the last `count` tokens of the output, with their adaptive state, for another try.
  // If the options give no seed, those steps get new noise, which no watermark marks. With a seed
  // they replay, so retry on a Branch.
  absl::Status Rewind(size_t count);

  // Goes back exactly, noise included, to a checkpoint of this sampler or of a copy, as speculation
  // needs. It costs the tokens since, and refuses if the history no longer leads through that
  // place. Options stay as they are.
  Checkpoint checkpoint() const;
  absl::Status Restore(const Checkpoint& checkpoint);

  // Throws away the latest Peek, so that the next is independent of it: a Branch(0) in place, which
  // lasts until the next Reset. Mirostat learns from that draw, as llama.cpp's does.
  void Discard();

  // Starts again from this prompt, with the same seed.
  absl::Status SetPrompt(std::span<const Token> prompt);

  // Starts again, from this prompt or from none. If the options give no seed, takes a new one.
  absl::Status Reset(std::span<const Token> prompt);
  void Reset();

  // For a chat's next turn: the output so far and then these tokens join the prompt, and a new
  // output starts. The seed and adaptive state stay. It costs only the new tokens.
  absl::Status AppendPrompt(std::span<const Token> tokens);

  // Replaces all the options but the watermark's key, and refuses another key. History and adaptive
  // state stay. UpdateOptions, in dialects.h, changes only those that a request names.
  //
  // A branch stays independent unless you give it a new sequence number. The next Reset starts the
  // request which these options describe, with their `sequence`, so take any branches after it.
  absl::Status SetOptions(Options options);

  // The only call that changes the key, or with none clears it. A sampler that was loaded, or made
  // from stored options, has only its key's fingerprint, and must be given that key before it
  // draws.
  absl::Status SetWatermarkKey(std::optional<std::string> key);

  // A copy whose draws are independent of this sampler's and of its other branches', at any depth.
  // Its sequence number is a hash of this one's and `index`, so the same calls give the same copy.
  Sampler Branch(uint64_t index) const;

  // Whether the next draw takes its noise from the watermark's key, and is not greedy.
  bool marks() const;

  // Whether the output is now in a loop. It needs no option: the first call reads the output, and
  // the sampler keeps count from then on, which is why it is not const.
  bool is_looping();

  // What break_loops has done: how many loops it has acted on in this output, and whether the last
  // token is an end that it brought about.
  size_t loops_broken() const;
  bool ended_turn() const;

  const Options& options() const;
  uint64_t seed() const;  // The one in use, given or not.
  std::span<const Token> prompt() const;
  std::span<const Token> output() const;

 private:
  friend internal::SamplerState& internal::StateOf(Sampler&);
  friend const internal::SamplerState& internal::StateOf(const Sampler&);
  struct State;
  explicit Sampler(std::unique_ptr<State> state);
  absl::StatusOr<Token> Take(Logits logits, const Draw& draw, bool records);
  absl::StatusOr<Distribution> Kept(Logits logits, const Draw& draw) const;

  std::unique_ptr<State> state_;
};

}  // namespace kbt

#endif  // KBT_SAMPLER_SAMPLER_H_
