// kbt's sampler for one request, which takes the place of a chain's links.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_SLOT_SAMPLER_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_SLOT_SAMPLER_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sampler/llama/preload/drafts.h"
#include "sampler/llama/preload/foreign.h"
#include "sampler/llama/preload/host.h"
#include "sampler/llama/preload/model.h"
#include "sampler/llama/preload/text.h"

namespace kbt::preload {

// Views of all that a draw depends on. Nothing is copied.
struct MaskedRow {
  Logits logits = std::span<const float>();
  LazyMask grammar = {};  // It is asked only about tokens that matter.
  std::optional<std::vector<uint32_t>> mask = {};
  std::optional<std::vector<uint32_t>> forced = {};  // The token that llama.cpp's own budget wants.
  int32_t threads = 1;                               // Those that llama.cpp computes on.
  bool is_redrawn = false;                           // The grammar refused a first draw.
};

// True while the program drafts on this thread.
inline thread_local bool is_drafting = false;

class SlotSampler {
 public:
  static constexpr char kName[] = "kbt";

  // `request` is in llama.cpp's dialect. Any foreign links come after so many of its stages.
  static absl::StatusOr<llama_sampler*> Make(std::shared_ptr<const Model> model,
                                             std::string request,
                                             std::optional<size_t> foreign_after);
  static SlotSampler* AtEndOf(llama_sampler* chain);  // Or null.

  SlotSampler(const SlotSampler& other)
      : foreign(other.foreign),
        model_(other.model_),
        request_(other.request_),
        text_(other.text_),
        tie_(other.tie_),
        record_(other.record_),
        failure_(other.failure_),
        has_closed_block_(other.has_closed_block_) {}

  const Model& model() const { return *model_; }

  // A failure is thrown, if the program catches. Otherwise it ends the text.
  Token Draw(MaskedRow row);

  // The tokens that the latest Draw chose among, likeliest first. They are worked out only now, so
  // its step must be unchanged. Null if there has been no Draw.
  llama_token_data_array* Candidates();

  // Runs llama.cpp's check of a draft. The text may stop before a place that has no token, so a
  // failure there cuts the result short, and waits for the next draw.
  std::vector<Token> Verify(const std::function<std::vector<Token>()>& verify);
  bool HasProposed() const { return tie_.HasProposed(); }

  void Accept(Token token);
  void Apply(llama_token_data_array& array);  // For a program that has made the array anyway.
  void Reset();

  ForeignLinks foreign;

 private:
  SlotSampler(std::shared_ptr<const Model> model, std::string request, Sampler sampler);
  void BecomeDrafter();
  absl::StatusOr<Token> Propose(const Sampler& own, const MaskedRow& row);
  absl::StatusOr<Token> Peek(Sampler& sampler, MaskedRow& row);
  absl::StatusOr<Token> PeekUnderGrammar(Sampler& sampler, MaskedRow& row);
  absl::StatusOr<Token> PeekUnder(Mask mask, Sampler& sampler, const MaskedRow& row);
  void CheckAccepted(Token token);
  void Fail();

  // The state that all copies of this sampler share. When the server restores an earlier copy, that
  // copy must repeat the tokens that a later copy drew.
  struct Record {
    std::map<size_t, Token> accepted;  // Those of its latest drafts, by their place in the output.
    bool has_deferred = false;
    size_t loops_broken = 0;
  };

  std::shared_ptr<const Model> model_;
  std::shared_ptr<const std::string> request_;  // Null in a drafter.
  Text text_;
  drafts::Tie tie_;
  std::shared_ptr<Record> record_ = std::make_shared<Record>();
  absl::Status failure_;
  bool has_closed_block_ = false;   // While llama.cpp's budget still forces an end of its own.
  std::optional<size_t> verified_;  // The tokens drawn so far, in Verify.

  // Of the latest draw.
  std::optional<MaskedRow> row_;
  Token token_ = 0;
  std::optional<size_t> place_;  // In the output, until a token is accepted.
  std::vector<llama_token_data> candidates_;
  llama_token_data_array array_ = {};
};

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_SLOT_SAMPLER_H_
