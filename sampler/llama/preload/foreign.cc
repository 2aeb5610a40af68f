#include "sampler/llama/preload/foreign.h"

#include <algorithm>
#include <cmath>

#include "sampler/llama/preload/host.h"

namespace kbt::preload {

ForeignLinks::ForeignLinks(const ForeignLinks& other) {
  for (const llama_sampler* link : other.links_) Add(llama_sampler_clone(link));
}

ForeignLinks::~ForeignLinks() { std::ranges::for_each(links_, llama_sampler_free); }

void ForeignLinks::Accept(Token token) {
  for (llama_sampler* link : links_) llama_sampler_accept(link, token);
}

void ForeignLinks::Reset() { std::ranges::for_each(links_, llama_sampler_reset); }

std::optional<Token> ForeignLinks::Run(std::span<const Token> ids, std::span<double> logits) {
  std::vector<llama_token_data> data(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) data[i] = {ids[i], static_cast<float>(logits[i]), 0};
  llama_token_data_array array = {data.data(), data.size(), -1, true};
  for (llama_sampler* link : links_) KBT_REAL(llama_sampler_apply)(link, &array);
  const std::span left(array.data, array.size);
  if (left.size() == 1 && std::ranges::count(ids, left[0].id) == 0) return left[0].id;
  std::ranges::sort(left, {}, &llama_token_data::id);
  for (size_t i = 0; i < ids.size(); ++i) {
    const auto found = std::ranges::lower_bound(left, ids[i], {}, &llama_token_data::id);
    const float logit = found != left.end() && found->id == ids[i] ? found->logit : -INFINITY;
    if (logit != static_cast<float>(logits[i])) logits[i] = logit;
  }
  return std::nullopt;
}

}  // namespace kbt::preload
