// The seed in use, which is given or comes from the system.

#ifndef KBT_SAMPLER_INTERNAL_STATE_SEED_H_
#define KBT_SAMPLER_INTERNAL_STATE_SEED_H_

#include <cstdint>
#include <optional>

namespace kbt::internal {

// A seed that was not given changes in the child of a fork(), or both processes would write one
// text.
class Seed {
 public:
  Seed() = default;
  explicit Seed(std::optional<uint64_t> given);

  uint64_t value() const;
  void Restore(uint64_t value);

 private:
  uint64_t base_ = 0;
  bool is_given_ = true;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_STATE_SEED_H_
