#include "sampler/llama/ggml/hook.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "sampler/internal/base/status.h"

namespace kbt::internal::ggml {
namespace {

// The nodes that this thread was last asked about, latest first. They may be of an earlier graph,
// so they are only compared.
thread_local std::array<const Tensor*, Tail::kMostNodes> latest_nodes;
thread_local bool may_skip = false;

bool IsLogits(const Tensor& node) { return std::strcmp(node.name, "result_output") == 0; }

// For a node after the logits, such as a backend sampler's. A row that fails stays NaN.
void FillSources(const Tensor& node) {
  for (const Tensor* source : node.sources) {
    if (!source || source != LatestStep().deferred || !IsLogits(*source)) continue;
    for (int64_t i = 0; i < source->sizes[1]; ++i)
      Fill({source->Row<float>(i), static_cast<size_t>(source->sizes[0])}, 0).IgnoreError();
  }
}

}  // namespace

void AllowSkipping(bool is_allowed) { may_skip = is_allowed; }

StepReport& LatestStep() {
  thread_local StepReport report;
  return report;
}

Hook::Key Hook::KeyOf(const Tail& tail) {
  return {tail.weights->data, tail.options.bias.data(), tail.options.scale, tail.options.soft_cap};
}

void Hook::Say(const std::string& line) {
  if (said_.insert(line).second) say_(line);
}

bool Hook::StandAside(std::string_view why) {
  Say(absl::StrCat("the head is off: ", why));
  LatestStep().stands_aside = true;
  return false;
}

bool Hook::Eval(Tensor& node, bool is_asking) noexcept {
#ifdef ABSL_HAVE_EXCEPTIONS
  try {
#endif
    if (!is_asking) {
      Finish(node);
      return true;  // ggml goes on.
    }
    std::call_once(has_looked_, [&] {
      library_ = Library::Find(find_, node);
      if (!library_.ok()) StandAside(library_.status().message());
    });
    if (!library_.ok()) return false;
    std::shift_right(latest_nodes.begin(), latest_nodes.end(), 1);
    latest_nodes[0] = &node;
    FillSources(node);
    return IsLogits(node) && Wants(node);
#ifdef ABSL_HAVE_EXCEPTIONS
  } catch (...) {  // Out of memory, which can happen only in a step that skips nothing.
    return !is_asking;
  }
#endif
}

bool Hook::Wants(Tensor& logits) {
  Tail::Restore(logits);
  LatestStep() = {};
  if (logits.sizes[1] == 0) return false;
  const absl::StatusOr<Tail> tail = Tail::Read(*library_, logits);
  const std::scoped_lock lock(mutex_);
  if (!tail.ok()) return StandAside(tail.status().message());
  // A node in between could read a skipped one, or reuse the states' memory.
  if (!std::equal(tail->nodes.begin(), tail->nodes.begin() + tail->count, latest_nodes.begin()))
    return StandAside("other work comes between the head and the logits");
  const auto found = heads_.find(KeyOf(*tail));
  if (found == heads_.end()) return true;
  LatestStep().stands_aside = !found->second;
  if (!found->second || !may_skip) return false;
  if (found->second->lacks_threads)
    return StandAside("this llama.cpp has no OpenMP, so kbt cannot share its threads");
  if (logits.sizes[1] > kMostRows) {
    Say(absl::StrCat("the head is off for steps of more than ", kMostRows,
                     " rows, where it gains less"));
    return false;
  }
  states_.resize(std::max<size_t>(states_.size(), kMostRows * found->second->head.width()));
  tail->Skip();
  return true;
}

void Hook::Finish(Tensor& logits) {
  const bool was_skipped = Tail::Restore(logits);
  const Tail tail = Tail::Read(*library_, logits).value();
  const std::scoped_lock lock(mutex_);
  if (!was_skipped) {
    if (!heads_.try_emplace(KeyOf(tail)).second) return;
    const absl::StatusOr<std::shared_ptr<ModelHead>> made = MakeAndCompare(tail, logits);
    if (!made.ok()) {
      StandAside(made.status().message());
      return;
    }
    const Head& head = (heads_[KeyOf(tail)] = *made)->head;
    return Say(absl::StrCat("the head is on: ", head.rows(), " x ", head.width(), " ",
                            library_->TypeName(tail.weights->type), ", with a screen of ",
                            (head.screen_bytes() + 500'000) / 1'000'000, " MB"));
  }
  const ModelHead& owner = *heads_.at(KeyOf(tail));
  const size_t width = owner.head.width();
  const auto rows = static_cast<size_t>(logits.sizes[1]);
  float* const states = states_.data();  // The logits may have been given the states' memory.
  for (size_t i = 0; i < rows; ++i)
    std::copy_n(tail.states->Row<float>(i), width, states + i * width);
  for (size_t i = 0; i < rows; ++i) owner.Defer(states + i * width, logits.Row<float>(i));
  LatestStep() = {.deferred = &logits, .deferred_size = owner.deferred_size()};
}

absl::StatusOr<std::shared_ptr<ModelHead>> Hook::MakeAndCompare(const Tail& tail,
                                                                const Tensor& logits) const {
  KBT_ASSIGN_OR_RETURN(auto made, ModelHead::Make(*library_, *tail.weights, tail.options, checks_));
  std::vector<float> ours(made->head.rows());
  made->Defer(tail.states->Row<float>(0), ours.data());
  KBT_RETURN_IF_ERROR(Fill(ours, 0));
  // For a batch, ggml adds the same terms in another order.
  const float tolerance = 1e-4f * std::max(-std::ranges::min(ours), std::ranges::max(ours));
  const float* const theirs = logits.Row<float>(0);
  for (size_t id = 0; id < ours.size(); ++id) {
    if (!(std::abs(ours[id] - theirs[id]) <= tolerance))
      return Refuse("llama.cpp gives token ", id, " the logit ", theirs[id], ", and kbt ",
                    ours[id]);
  }
  return made;
}

HeadCounts Hook::counts() const {
  const std::scoped_lock lock(mutex_);
  HeadCounts total;
  for (const auto& [key, owner] : heads_) {
    if (!owner) continue;
    const HeadCounts own = owner->head.counts();
    for (const auto& [name, count] : head::kCounts) total.*count += own.*count;
  }
  return total;
}

}  // namespace kbt::internal::ggml
