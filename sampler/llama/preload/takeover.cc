// Puts kbt in the place of a chain's links, once the link that chooses the token has been added.

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "absl/strings/str_join.h"
#include "sampler/llama/preload/common.h"
#include "sampler/llama/preload/launch.h"
#include "sampler/llama/preload/links.h"
#include "sampler/llama/preload/own_options.h"
#include "sampler/llama/preload/skipped_rows.h"
#include "sampler/llama/preload/slot_sampler.h"
#include "sampler/llama/preload/summary.h"
#include "sampler/simd.h"
#include "sampler/version.h"

namespace kbt::preload {
namespace {

using Links = std::span<llama_sampler* const>;

constexpr size_t kKindsOfLink = 12;

// The links from `first` up to `end` stay llama.cpp's.
struct Split {
  size_t first = 0;
  size_t end = 0;
};

std::string NamesOf(Links links) {
  std::string names;
  for (const llama_sampler* link : links) {
    const std::string name = llama_sampler_name(link);
    if (Acts(link) && names.find(name) == names.npos) names += (names.empty() ? "" : ", ") + name;
  }
  return names;
}

absl::StatusOr<llama_sampler*> SlotFor(const std::shared_ptr<const Model>& model, Links links,
                                       Split split) {
  std::vector<llama_sampler*> own(links.begin(), links.end());
  own.erase(own.begin() + static_cast<ptrdiff_t>(split.first),
            own.begin() + static_cast<ptrdiff_t>(split.end));
  const std::optional<std::string> request = RequestOf(own);
  if (!request) return internal::Refuse("kbt has no such sampler, or cannot run it in that place");
  return SlotSampler::Make(
      model, *request,
      split.end > 0 ? std::optional(CountStages(links.first(split.first))) : std::nullopt);
}

// The shortest run of links whose removal leaves a chain that kbt can run. kbt runs its biases and
// penalties first, so none may follow that run. A leading bias is left out of the trials, since
// its list may be long.
Split FindSplit(const std::shared_ptr<const Model>& model, Links links) {
  const size_t lead = KindOf(links[0]) == Kind::kBias;
  links = links.subspan(lead);
  const size_t last = links.size() - 1;
  size_t least_end = last - std::min(last, kKindsOfLink);
  for (size_t i = least_end; i < last; ++i) {
    if (Acts(links[i]) && KindOf(links[i]) != Kind::kStage) least_end = i + 1;
  }
  Split best = {0, last};
  for (size_t end = std::max<size_t>(least_end, 1); end <= last; ++end) {
    for (size_t first = std::min(end - 1, kKindsOfLink); end - first < best.end - best.first;
         --first) {
      if (const auto slot = SlotFor(model, links, {first, end}); slot.ok()) {
        llama_sampler_free(*slot);
        best = {first, end};
      }
      if (first == 0) break;
    }
  }
  return {lead + best.first, lead + best.end};
}

absl::Status TakeOver(llama_sampler* chain, Links links) {
  const absl::StatusOr<std::shared_ptr<const Model>> model = LatestModel();
  if (!model.ok()) {
    if (HasOwnOptions()) return internal::Within(model.status(), "--kbt-options cannot apply");
    LogOnce(absl::StrCat("llama.cpp keeps ", NamesOf(links), ": ", model.status().message()));
    return absl::OkStatus();
  }
  Split split;
  absl::StatusOr<llama_sampler*> slot = SlotFor(*model, links, split);
  if (const absl::Status why = slot.status(); !why.ok()) {
    split = FindSplit(*model, links);
    slot = SlotFor(*model, links, split);
    KBT_RETURN_IF_ERROR(slot.status());
    LogOnce(absl::StrCat("llama.cpp keeps ", NamesOf(links.first(split.end).subspan(split.first)),
                         ": ", why.message(), " (the request is served all the same)"));
  }
  for (size_t i = 0; i < links.size(); ++i) {
    llama_sampler* const link = llama_sampler_chain_remove(chain, 0);
    if (i >= split.first && i < split.end && !SetsAnyOf(link, (*model)->overridden)) {
      Wrapped<SlotSampler>::Find(*slot)->foreign.Add(link);
    } else {
      llama_sampler_free(link);
    }
  }
  KBT_REAL(llama_sampler_chain_add)(chain, *slot);
  return absl::OkStatus();
}

void TakeOver(llama_sampler* chain) {
  std::vector<llama_sampler*> links;
  while (llama_sampler* link = llama_sampler_chain_get(chain, static_cast<int32_t>(links.size())))
    links.push_back(link);
  const absl::Status status = TakeOver(chain, links);
  std::ranges::for_each(links, Forget);
  if (!status.ok()) RefuseChain(chain, status.message());
}

void Greet() {
  const absl::StatusOr<internal::Json> own = OwnOptions(nullptr);
  if (!own.ok()) Stop(absl::StrCat("--kbt-options: ", own.status().message()));
  if (!Launched().head.empty() && !skipped_rows)
    Stop("--head: this kbt was built with KBT_HEAD off");
  if (const std::string name = Misfit(); !name.empty()) {
    Stop(
        absl::StrCat("this version of llama.cpp does not fit kbt ", kVersion, ": its ", name,
                     " is missing or has changed. Release b9222 and the manual's later ones fit."));
  }
  Log(absl::StrCat("kbt ", kVersion, " is sampling, with ", SimdTarget()));
  std::vector<std::string> names;  // Not their values, since one may be a key.
  for (const auto& option : own->items()) names.push_back(option.key());
  if (HasOwnOptions()) Log("--kbt-options sets " + absl::StrJoin(names, ", "));
  ReportMissingNames();
  summary::Start();
}

// The loader has by now started the libraries that the program itself needs.
const bool has_greeted = (Greet(), true);

}  // namespace
}  // namespace kbt::preload

KBT_INTERPOSES void llama_sampler_chain_add(llama_sampler* chain, llama_sampler* link) {
  KBT_REAL(llama_sampler_chain_add)(chain, link);
  if (kbt::preload::Chooses(link)) kbt::preload::TakeOver(chain);
}
