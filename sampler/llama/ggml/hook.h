// llama.cpp's `cb_eval`, which takes the head out of each step and leaves deferred rows.
//
// ggml asks the callback about every node before it computes any, and calls it again after a node
// that it wants. The hook wants the logits. Before them it has ggml skip the tail, and afterwards
// it writes the rows. A model's first step runs whole, and must agree with kbt's head.

#ifndef KBT_SAMPLER_LLAMA_GGML_HOOK_H_
#define KBT_SAMPLER_LLAMA_GGML_HOOK_H_

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "sampler/llama/ggml/deferred.h"
#include "sampler/llama/ggml/tail.h"

namespace kbt::internal::ggml {

// The engine reads its head once for all the rows of a batch. docs/performance.md measures it.
inline constexpr int64_t kMostRows = 8;

// Whether this thread's steps may skip the head. At first they may not, since whoever began a step
// may go on to read its logits.
void AllowSkipping(bool is_allowed);

// What a hook made of this thread's latest step.
struct StepReport {
  const Tensor* deferred = nullptr;  // Its logits, if they were skipped. They may since be freed.
  size_t deferred_size = 0;          // The entries written in each row.
  bool stands_aside = false;         // For a cause that later steps will have too.
};
StepReport& LatestStep();

// Any contexts and threads may share one. It knows weights by their address, so it must not be used
// after a model that it has met is freed.
class Hook {
 public:
  // `say` is told once that a head is on, or why it is off. It must not throw.
  Hook(Finder find, std::function<void(const std::string&)> say, bool checks)
      : find_(std::move(find)), say_(std::move(say)), checks_(checks) {}

  // What llama.cpp takes as cb_eval, with a Hook as its data.
  static bool Callback(void* node, bool is_asking, Hook* hook) {
    return hook->Eval(*static_cast<Tensor*>(node), is_asking);
  }

  HeadCounts counts() const;  // Over its models.

 private:
  using Key = std::tuple<const void*, const void*, float, float>;
  static Key KeyOf(const Tail& tail);

  bool Eval(Tensor& node, bool is_asking) noexcept;
  bool Wants(Tensor& logits);
  void Finish(Tensor& logits);
  absl::StatusOr<std::shared_ptr<ModelHead>> MakeAndCompare(const Tail& tail,
                                                            const Tensor& logits) const;
  void Say(const std::string& line);
  bool StandAside(std::string_view why);

  const Finder find_;
  const std::function<void(const std::string&)> say_;
  const bool checks_;

  std::once_flag has_looked_;
  absl::StatusOr<Library> library_;

  mutable std::mutex mutex_;
  std::map<Key, std::shared_ptr<ModelHead>> heads_;  // Null for one that failed.
  std::set<std::string> said_;
  std::vector<float> states_;
};

}  // namespace kbt::internal::ggml

#endif  // KBT_SAMPLER_LLAMA_GGML_HOOK_H_
