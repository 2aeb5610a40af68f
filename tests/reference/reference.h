// The contract in executable form: edit, sort, cut, draw. It defines every token, and a fast path
// that differs has a bug. It is slow on purpose, and only tests and benchmarks link it.

#ifndef KBT_TESTS_REFERENCE_REFERENCE_H_
#define KBT_TESTS_REFERENCE_REFERENCE_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/draw.h"
#include "sampler/internal/rules/formulas.h"
#include "sampler/internal/rules/noise.h"
#include "sampler/logits.h"
#include "sampler/options.h"
#include "sampler/results.h"

namespace kbt::internal {

// Requires valid options with a seed, and full rows. It passes over any id that has no logit.
class Reference {
 public:
  struct Drawn {
    Token token;
    Distribution kept;
    double temperature;
  };

  explicit Reference(Options options, std::vector<Token> prompt = {});

  // Draws a token and records it.
  absl::StatusOr<Drawn> Sample(Logits logits, Mask mask = std::nullopt,
                               const CustomStage& custom = {});

  void Push(Token token) { history_.push_back(token); }

  // The row after masks, bans and edits, without its padding.
  std::vector<float> Edit(Logits logits, Mask mask) const;

  bool IsLooping() const;

 private:
  std::vector<Token> Recent(int64_t window, bool with_prompt) const;
  struct Block {
    std::vector<bool> is_open;  // After each size of the output, from 0.
    bool is_spent;
    Token next_of_closing;
  };
  Block FollowBlocks() const;
  std::optional<Token> Forced() const;
  void BreakLoop(std::vector<float>& row) const;
  Noise NoiseOfStep() const;
  void Ban(std::vector<float>& row) const;
  void BanSoftly(std::vector<float>& row, SoftRules rules) const;
  void KillFiniteMasks(std::vector<float>& row, Logits logits) const;
  void Penalise(std::vector<float>& row) const;
  void PenaliseRepeats(std::vector<float>& row) const;

  Options options_;
  std::vector<Token> history_;
  size_t prompt_size_;
  Feedback feedback_;
};

}  // namespace kbt::internal

#endif  // KBT_TESTS_REFERENCE_REFERENCE_H_
