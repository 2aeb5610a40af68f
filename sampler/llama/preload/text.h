// One request's Sampler, fed as llama.cpp feeds its own: the tokens before the first draw are the
// prompt.
//
// Under drafts the server copies a slot's sampler at every pass, and may go back to the copy. So
// the copies share one Sampler, and each records how much of the output it has seen. A copy makes
// its own Sampler only if it must go on from an earlier place while another copy is alive.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_TEXT_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_TEXT_H_

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/sampler.h"

namespace kbt::preload {

class Text {
 public:
  explicit Text(Sampler sampler) : shared_(std::make_shared<Shared>(std::move(sampler))) {}

  void Accept(Token token);
  void Reset();

  // Calls `peek` on the sampler, for the next token.
  absl::StatusOr<Token> Draw(const std::function<absl::StatusOr<Token>(Sampler&)>& peek);

  // Calls `look` on the sampler as the latest Draw left it, even if its token has been accepted. It
  // may peek.
  void LookBack(const std::function<void(Sampler&)>& look);

  // Calls `look` on the sampler with every accepted token, which it must leave as it was.
  void LookAhead(const std::function<void(Sampler&)>& look);

  bool awaits_a_token() const { return has_begun_ && unpushed_.empty(); }
  void RenewNoise();  // For another draw in the same place.

 private:
  struct Shared {
    explicit Shared(Sampler first) : sampler(std::move(first)) {}
    std::mutex mutex;
    Sampler sampler;  // It only grows while it is shared.
  };

  std::unique_lock<std::mutex> Claim(bool alone);

  std::shared_ptr<Shared> shared_;
  Checkpoint latest_;  // Of the latest draw,
  size_t length_ = 0;  // and the size of the output then.
  std::vector<Token> unpushed_;
  bool has_begun_ = false;
};

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_TEXT_H_
