// What kbt.experimental.cuda builds on. Device memory passes as addresses.

#include "sampler/cuda/internal/kernels/job.h"
#include "sampler/cuda/slots.h"
#include "sampler/python/binding/shared.h"

namespace kbt::python {
namespace {

namespace cuda = experimental::cuda;

template <class T>
T* At(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// The settings of all, and then their digests.
nb::bytearray PackSlots(const std::vector<Shared*>& shared, size_t columns,
                        std::optional<std::string_view> scale) {
  const std::optional<Scale> named = scale ? std::optional(Take(ScaleNamed(*scale))) : std::nullopt;
  nb::bytearray bytes;
  bytes.resize(shared.size() * sizeof(cuda::PackedSampler));
  auto* settings = static_cast<cuda::Settings*>(bytes.data());
  auto* digests = reinterpret_cast<uint64_t*>(settings + shared.size());
  for (size_t i = 0; i < shared.size(); ++i) {
    const cuda::PackedSampler slot = Take(shared[i]->With([&](Sampler& sampler) {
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

}  // namespace

void BindCuda(nb::module_& module) {
  module.def("cuda_device_type", internal::gpu::DeviceType);
  module.def("cuda_workspace_bytes", cuda::WorkspaceBytes, "rows"_a, "columns"_a);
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
