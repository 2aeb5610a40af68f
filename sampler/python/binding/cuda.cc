// What kbt.experimental.cuda builds on. Device memory passes as addresses.

#include <cstring>

#include "sampler/cuda/internal/kernels/job.h"
#include "sampler/cuda/sample.h"
#include "sampler/cuda/slots.h"
#include "sampler/internal/base/scratch.h"
#include "sampler/internal/edit/sampler_state.h"
#include "sampler/python/binding/shared.h"

namespace kbt::python {
namespace {

namespace cuda = experimental::cuda;

static_assert(sizeof(cuda::Result) == 32 && offsetof(cuda::Result, logprob) == 16 &&
                  offsetof(cuda::Result, length) == 24,
              "_plan.py views it");

template <class T>
T* At(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

std::optional<Scale> ScaleOrNone(std::optional<std::string_view> name) {
  return name ? std::optional(Take(ScaleNamed(*name))) : std::nullopt;
}

// Results for a first launch to follow, which Record refuses, and then the plan.
nb::bytearray PreparePlan(const std::vector<Shared*>& shared, size_t columns,
                          std::optional<std::string_view> scale) {
  std::vector<const Sampler*> samplers(shared.size());
  std::ranges::transform(shared, samplers.begin(), &Shared::unguarded);
  const std::optional<Scale> named = ScaleOrNone(scale);
  thread_local internal::Scratch<std::vector<std::byte>>
      plan_scratch;  // Fresh megabytes would cost more than filling them.
  auto& plan = plan_scratch.Get();
  std::vector<cuda::Result> results;
  Unlocked([&] {
    const std::vector<Shared::Lock> locks = HoldAll(shared);
    KBT_RETURN_IF_ERROR(cuda::Prepare(samplers, columns, named, plan));
    for (const Sampler* sampler : samplers) results.push_back(cuda::BeforeAnyStep(*sampler));
    return absl::OkStatus();
  });
  const std::span<const std::byte> start = std::as_bytes(std::span(results));
  nb::bytearray both;
  both.resize(start.size() + plan.size());
  std::ranges::copy(plan, std::ranges::copy(start, static_cast<std::byte*>(both.data())).out);
  return both;
}

void LaunchPlan(uintptr_t logits, size_t rows, size_t columns, int dtype, ptrdiff_t stride,
                uintptr_t plan, uintptr_t results, uintptr_t workspace, uintptr_t stream,
                uintptr_t masks, size_t mask_words, bool chain) {
  Take(cuda::Launch({.logits = {At<void>(logits), rows, columns, static_cast<DType>(dtype), stride},
                     .plan = At<void>(plan),
                     .results = At<cuda::Result>(results),
                     .workspace = At<void>(workspace),
                     .workspace_bytes = cuda::WorkspaceBytes(rows, columns),
                     .stream = At<void>(stream),
                     .masks = At<uint32_t>(masks),
                     .mask_words = mask_words,
                     .previous = chain ? At<cuda::Result>(results) : nullptr}));
}

// The settings of all, and then their digests.
nb::bytearray PackSlots(const std::vector<Shared*>& shared, size_t columns,
                        std::optional<std::string_view> scale) {
  const std::optional<Scale> named = ScaleOrNone(scale);
  nb::bytearray bytes;
  bytes.resize(shared.size() * sizeof(cuda::Slot));
  auto* settings = static_cast<cuda::Settings*>(bytes.data());
  auto* digests = reinterpret_cast<uint64_t*>(settings + shared.size());
  for (size_t i = 0; i < shared.size(); ++i) {
    const cuda::Slot slot = Take(shared[i]->With([&](Sampler& sampler) {
      return internal::Within(cuda::Pack(sampler, columns, named), "sampler ", i);
    }));
    settings[i] = slot.settings;
    digests[i] = slot.digest;
  }
  return bytes;
}

void SampleSlots(uintptr_t logits, size_t rows, size_t columns, int dtype, ptrdiff_t stride,
                 uintptr_t slots, uintptr_t settings, uintptr_t digests, size_t slot_count,
                 uintptr_t tokens, uintptr_t logprobs, uintptr_t outcomes, uintptr_t workspace,
                 uintptr_t stream, uintptr_t masks, size_t mask_count, size_t mask_words,
                 uintptr_t mask_rows) {
  Take(cuda::Sample({.logits = {At<void>(logits), rows, columns, static_cast<DType>(dtype), stride},
                     .slots = At<int32_t>(slots),
                     .settings = At<cuda::Settings>(settings),
                     .digests = At<uint64_t>(digests),
                     .slot_count = slot_count,
                     .tokens = At<int64_t>(tokens),
                     .logprobs = At<float>(logprobs),
                     .outcomes = At<cuda::Outcome>(outcomes),
                     .workspace = At<void>(workspace),
                     .workspace_bytes = cuda::WorkspaceBytes(rows, columns),
                     .stream = At<void>(stream),
                     .masks = At<uint32_t>(masks),
                     .mask_count = mask_count,
                     .mask_words = mask_words,
                     .mask_rows = At<int32_t>(mask_rows)}));
}

void AdvanceSlots(uintptr_t tokens, size_t rows, size_t width, uintptr_t slots, uintptr_t digests,
                  size_t slot_count, uintptr_t stream) {
  Take(cuda::Advance({At<int64_t>(tokens), rows, width, At<int32_t>(slots), At<uint64_t>(digests),
                      slot_count, At<void>(stream)}));
}

Token RecordResult(Shared& sampler, const nb::bytes& bytes) {
  cuda::Result result = {};
  std::memcpy(&result, bytes.data(), std::min(bytes.size(), sizeof(result)));
  return Take(sampler.With([&](Sampler& s) { return cuda::Record(s, result); }));
}

}  // namespace

void BindCuda(nb::module_& module) {
  module.def("cuda_device_type", internal::gpu::DeviceType);
  module.def("cuda_workspace_bytes", cuda::WorkspaceBytes, "rows"_a, "columns"_a);
  module.def("cuda_prepare", PreparePlan, "samplers"_a, "columns"_a, "scale"_a.none());
  module.def("cuda_launch", LaunchPlan, "logits"_a, "rows"_a, "columns"_a, "dtype"_a, "stride"_a,
             "plan"_a, "results"_a, "workspace"_a, "stream"_a, "masks"_a, "mask_words"_a,
             "chain"_a);
  module.def(
      "cuda_rewinds",
      [](Shared& sampler) {
        return sampler.With([](Sampler& s) { return internal::StateOf(s).rewinds; });
      },
      "sampler"_a);
  module.def("cuda_record", RecordResult, "sampler"_a, "result"_a);
  module.attr("cuda_settings_bytes") = sizeof(cuda::Settings);
  module.def("cuda_pack", PackSlots, "samplers"_a, "columns"_a, "scale"_a.none());
  module.def("cuda_sample", SampleSlots, "logits"_a, "rows"_a, "columns"_a, "dtype"_a, "stride"_a,
             "slots"_a, "settings"_a, "digests"_a, "slot_count"_a, "tokens"_a, "logprobs"_a,
             "outcomes"_a, "workspace"_a, "stream"_a, "masks"_a, "mask_count"_a, "mask_words"_a,
             "mask_rows"_a);
  module.def("cuda_advance", AdvanceSlots, "tokens"_a, "rows"_a, "width"_a, "slots"_a, "digests"_a,
             "slot_count"_a, "stream"_a);
}

}  // namespace kbt::python
