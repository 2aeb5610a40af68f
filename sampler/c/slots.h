// The slots of a batch, on their way from C and back.

#ifndef KBT_SAMPLER_C_SLOTS_H_
#define KBT_SAMPLER_C_SLOTS_H_

#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sampler/batch.h"
#include "sampler/c/boundary.h"

namespace kbt::internal {

inline absl::Status ReadSlot(const kbt_slot& given, Slot& slot) {
  KBT_RETURN_IF_ERROR(CheckWords(given.mask, given.mask_words));
  if (given.logprobs) KBT_RETURN_IF_ERROR(Check(*given.logprobs));
  slot = {.sampler = given.sampler,
          .mask = MaskOf(given.mask, given.mask_words),
          .logprobs = std::move(slot.logprobs)};
  if (given.logprobs) slot.request = RequestOf(*given.logprobs);
  return absl::OkStatus();
}

inline absl::Status ReadBatch(const kbt_matrix& matrix, const kbt_slot* given,
                              std::span<Slot> slots) {
  for (size_t i = 0; i < slots.size(); ++i)
    KBT_RETURN_IF_ERROR(Within(ReadSlot(given[i], slots[i]), "row ", i));
  return Check(matrix);
}

// Calls run(slots), and gives the caller's slots its results.
template <class Given, class Run>
kbt_status WithSlots(Given* given, size_t count, Run run) {
  const kbt_status status = Guard({{"slots", given, count}}, [&] {
    const Scratch<std::vector<Slot>> slots;
    slots->resize(count);
    KBT_RETURN_IF_ERROR(run(std::span(*slots)));

    const Scratch<std::vector<std::string>> errors;
    errors->resize(count);
    for (size_t i = 0; i < count; ++i) {
      const absl::StatusOr<Token>& token = (*slots)[i].token;
      (*errors)[i] = token.status().message();
      given[i].token = token.value_or(-1);
      given[i].status = CodeOf(token.status());
      given[i].error = (*errors)[i].c_str();
      const Logprobs none = {-1, NAN, 0, {}, {}};
      if (given[i].logprobs)
        CopyOut(given[i].token >= 0 ? (*slots)[i].logprobs : none, *given[i].logprobs);
    }
    return absl::OkStatus();
  });
  for (size_t i = 0; status != KBT_OK && given != nullptr && i < count; ++i) {
    given[i].token = -1;
    given[i].status = status;
    given[i].error = "the whole batch failed; kbt_last_error() says why";
  }
  return status;
}

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_C_SLOTS_H_
