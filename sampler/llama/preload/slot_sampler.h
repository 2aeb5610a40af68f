// kbt's sampler for one request, which takes the place of a chain's links.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_SLOT_SAMPLER_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_SLOT_SAMPLER_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/llama/preload/drafts.h"
#include "sampler/llama/preload/host.h"
#include "sampler/llama/preload/model.h"
#include "sampler/llama/preload/text.h"

namespace kbt::preload {

// All that a draw depends on, where it lies.
struct MaskedRow {
  Logits logits = std::span<const float>();
  LazyMask grammar = {};                           // It is asked only about tokens that matter.
  std::optional<std::vector<uint32_t>> mask = {};  // For a token that a budget forces, say.
  int32_t threads = 1;                             // Those that llama.cpp computes on.
};

// The tokens that the sampler keeps, likeliest first.
absl::StatusOr<std::vector<llama_token_data>> CandidatesAt(const MaskedRow& row,
                                                           const Sampler& sampler);

// True while the program drafts on this thread.
inline thread_local bool is_drafting = false;

class SlotSampler {
 public:
  static constexpr char kName[] = "kbt";

  // `request` is in llama.cpp's dialect.
  static absl::StatusOr<llama_sampler*> Make(std::shared_ptr<const Model> model,
                                             std::string request);
  static SlotSampler* AtEndOf(llama_sampler* chain);  // Or null.

  SlotSampler(const SlotSampler& other)
      : leading_top_k(other.leading_top_k),
        model_(other.model_),
        request_(other.request_),
        text_(other.text_),
        tie_(other.tie_),
        failure_(other.failure_) {}

  const Model& model() const { return *model_; }

  // A failure is thrown, if the program catches. Otherwise it ends the text.
  Token Draw(MaskedRow row);

  // The tokens that the latest Draw chose among, likeliest first. They are worked out only now, so
  // its step must be unchanged. Null if there has been no Draw.
  llama_token_data_array* Candidates();

  void Accept(Token token);
  void Apply(llama_token_data_array& array);  // For a program that has made the array anyway.
  void Reset();

  int32_t leading_top_k = 0;  // If the links that llama.cpp keeps start with one.

 private:
  SlotSampler(std::shared_ptr<const Model> model, std::string request, Sampler sampler);
  void BecomeDrafter();
  absl::StatusOr<Token> Propose(const Sampler& own, const MaskedRow& row);
  absl::StatusOr<Token> Peek(Sampler& sampler, const MaskedRow& row);

  std::shared_ptr<const Model> model_;
  std::shared_ptr<const std::string> request_;  // Null in a drafter.
  Text text_;
  drafts::Tie tie_;
  absl::Status failure_;

  // Of the latest draw.
  std::optional<MaskedRow> row_;
  Token token_ = 0;
  std::vector<llama_token_data> candidates_;
  llama_token_data_array array_ = {};
};

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_SLOT_SAMPLER_H_
