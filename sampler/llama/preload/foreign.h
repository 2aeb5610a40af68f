// The links of a chain that kbt lacks, or cannot run in their place, such as infill, or penalties
// after a cut. They stay llama.cpp's, and run as a custom stage, after the operator's bans.

#ifndef KBT_SAMPLER_LLAMA_PRELOAD_FOREIGN_H_
#define KBT_SAMPLER_LLAMA_PRELOAD_FOREIGN_H_

#include <optional>
#include <span>
#include <vector>

#include "sampler/llama/preload/llama_api.h"
#include "sampler/logits.h"

namespace kbt::preload {

class ForeignLinks {
 public:
  ForeignLinks() = default;
  ForeignLinks(const ForeignLinks& other);
  ForeignLinks& operator=(const ForeignLinks&) = delete;
  ~ForeignLinks();

  void Add(llama_sampler* owned) { links_.push_back(owned); }
  bool empty() const { return links_.empty(); }
  void Accept(Token token);
  void Reset();

  // infill may replace all the tokens by one of its own. That is then returned, and nothing
  // changes.
  std::optional<Token> Run(std::span<const Token> ids, std::span<double> logits);

 private:
  std::vector<llama_sampler*> links_;
};

}  // namespace kbt::preload

#endif  // KBT_SAMPLER_LLAMA_PRELOAD_FOREIGN_H_
