// The fields of HeadCounts, by name.

#ifndef KBT_SAMPLER_HEAD_INTERNAL_COUNTS_H_
#define KBT_SAMPLER_HEAD_INTERNAL_COUNTS_H_

#include <cstdint>

#include "sampler/head/head.h"

namespace kbt::internal::head {

struct Count {
  const char* name;
  uint64_t HeadCounts::* member;
};

inline constexpr Count kCounts[] = {
    {"draws", &HeadCounts::draws},
    {"whole_rows", &HeadCounts::whole_rows},
    {"tightened", &HeadCounts::tightened},
    {"opened", &HeadCounts::opened},
    {"checked", &HeadCounts::checked},
    {"failed_bounds", &HeadCounts::failed_bounds},
    {"different_tokens", &HeadCounts::different_tokens},
};

}  // namespace kbt::internal::head

#endif  // KBT_SAMPLER_HEAD_INTERNAL_COUNTS_H_
