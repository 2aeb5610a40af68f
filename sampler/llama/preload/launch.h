// What the command kbt-llama was given.
//
// It arrives in the environment, which every child would inherit: a shell tool could print the key,
// and a child that opens libllama later would crash. So it is taken out of the environment, and
// given back only to a child that is this same program, as a router's servers are.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_LAUNCH_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_LAUNCH_H_

#include <optional>
#include <string>

namespace kbt::preload {

struct Launch {
  std::optional<std::string> options;  // Their JSON; nothing if it cannot be read.
  std::string head;                    // Empty, "on" or "check".
  std::string fixed_drafts;            // Empty or "on".
  std::string preload;                 // LD_PRELOAD, with this library.
};

const Launch& Launched();

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_LAUNCH_H_
