#include "sampler/llama/ggml/deferred.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <mutex>
#include <random>
#include <utility>

#include "sampler/internal/base/scratch.h"
#include "sampler/internal/base/status.h"

namespace kbt::internal::ggml {
namespace {

constexpr uint32_t kTag = 0x7FD5;  // The high half of a quiet NaN that no arithmetic makes.
constexpr uint32_t kSealedTag = 0xFE55;
constexpr size_t kHeader = 4;  // Entries that hold the serial number.

// The screen is about three times as fast as the engine's head, thread for thread.
constexpr unsigned kMostThreadsToOutrun = 2;

float Spell(uint64_t half) {
  return std::bit_cast<float>(kTag << 16 | static_cast<uint16_t>(half));
}
uint32_t TagOf(float entry) { return std::bit_cast<uint32_t>(entry) >> 16; }
uint32_t HalfOf(float entry) { return std::bit_cast<uint32_t>(entry) & 0xFFFF; }

struct Registry {
  std::mutex mutex;
  std::map<uint64_t, std::weak_ptr<const ModelHead>> heads;
};

Registry& TheRegistry() {
  static auto& registry = *new Registry;  // Outlives every thread.
  return registry;
}

absl::StatusOr<std::shared_ptr<const ModelHead>> Unpack(std::span<const float> row,
                                                        RoundedState& state) {
  // The payloads go round the token of a sealed row.
  auto next = [entry = row.begin()]() mutable {
    entry += *entry == 0 ? 1 : 0;
    return HalfOf(*entry++);
  };
  uint64_t serial = 0;
  for (size_t i = 0; i < kHeader; ++i) serial |= uint64_t{next()} << 16 * i;
  std::shared_ptr<const ModelHead> owner;
  {
    const std::scoped_lock lock(TheRegistry().mutex);
    const auto found = TheRegistry().heads.find(serial);
    if (found != TheRegistry().heads.end()) owner = found->second.lock();
  }
  if (!owner || owner->head.rows() != row.size())
    return Refuse(
        "these logits were left to a head that has been freed; decode the last token again");
  state.values.resize(owner->head.width());
  for (float& value : state.values) {
    const uint32_t low = next();
    value = std::bit_cast<float>(low | next() << 16);
  }
  // Quantising would hide a NaN, which the head must see to name it.
  if (std::ranges::all_of(state.values, [](float x) { return std::isfinite(x); }))
    owner->library.Round(owner->type, state);
  return owner;
}

}  // namespace

absl::StatusOr<std::shared_ptr<ModelHead>> ModelHead::Make(const Library& library,
                                                           const Tensor& weights,
                                                           const HeadOptions& options,
                                                           bool checks) {
  KBT_ASSIGN_OR_RETURN(HostWeights host, library.WeightsOf(weights));
  if (host.rows <= kHeader + 2 * host.width) return Refuse("the vocabulary is too small to gain");
  KBT_ASSIGN_OR_RETURN(
      Head head, Head::Create(std::move(host), options, head::OnOpenMp(library.parallel(), 0)));
  std::random_device device;
  const uint64_t serial = uint64_t{device()} << 32 | device();
  std::shared_ptr<ModelHead> made(
      new ModelHead{std::move(head), library, weights.type, checks, serial});
  const std::scoped_lock lock(TheRegistry().mutex);
  std::erase_if(TheRegistry().heads, [](const auto& entry) { return entry.second.expired(); });
  TheRegistry().heads[serial] = made;
  return made;
}

void ModelHead::Defer(const float* state, float* row) const {
  for (size_t i = 0; i < kHeader; ++i) *row++ = Spell(serial >> 16 * i);
  for (const float value : std::span(state, head.width())) {
    *row++ = Spell(std::bit_cast<uint32_t>(value));
    *row++ = Spell(std::bit_cast<uint32_t>(value) >> 16);
  }
}

size_t ModelHead::deferred_size() const { return kHeader + 2 * head.width(); }

bool IsDeferred(std::span<const float> row) {
  if (row.size() <= kHeader + 1) return false;
  return TagOf(row[0]) == kTag || (TagOf(row[0]) == kSealedTag && TagOf(row[2]) == kSealedTag) ||
         (TagOf(row[1]) == kSealedTag && TagOf(row[3]) == kSealedTag);
}

void Seal(std::span<float> row, Token token) {
  if (static_cast<size_t>(token) >= row.size() || TagOf(row[0]) != kTag) return;
  for (float& entry : row) entry = std::bit_cast<float>(kSealedTag << 16 | HalfOf(entry));
  std::shift_right(row.begin() + token, row.end(), 1);
  row[token] = 0;
}

absl::StatusOr<Token> Peek(Sampler& sampler, std::span<const float> row, Mask mask,
                           const LazyMask& allows, unsigned threads) {
  if (!IsDeferred(row)) return Refuse("these logits were not left to a head");
  const Scratch<RoundedState> state;
  KBT_ASSIGN_OR_RETURN(const auto owner, Unpack(row, *state));
  if (!owner->library.parallel() && threads > kMostThreadsToOutrun) owner->lacks_threads = true;
  const Executor executor = head::OnOpenMp(owner->library.parallel(), threads);
  return owner->head.Peek(sampler, state->view(), {mask, &allows, &executor, owner->checks});
}

absl::Status Fill(std::span<float> row, unsigned threads) {
  if (!IsDeferred(row)) return absl::OkStatus();
  const Scratch<RoundedState> state;
  KBT_ASSIGN_OR_RETURN(const auto owner, Unpack(row, *state));
  return owner->head.Logits(state->view(), row, head::OnOpenMp(owner->library.parallel(), threads));
}

}  // namespace kbt::internal::ggml
