// Puts kbt in the place of a chain's links, once the link that chooses the token has been added.

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "absl/strings/str_join.h"
#include "sampler/llama/preload/common.h"
#include "sampler/llama/preload/links.h"
#include "sampler/llama/preload/own_options.h"
#include "sampler/llama/preload/skipped_rows.h"
#include "sampler/llama/preload/slot_sampler.h"
#include "sampler/simd.h"
#include "sampler/version.h"

namespace kbt::preload {
namespace {

constexpr size_t kKindsOfLink = 12;

bool has_own_options = false;
bool has_own_rules = false;  // Some option that does more than choose the noise.

std::string NamesOf(std::span<llama_sampler* const> links) {
  std::string names;
  for (const llama_sampler* link : links) {
    const std::string name = llama_sampler_name(link);
    if (Acts(link) && names.find(name) == names.npos) names += (names.empty() ? "" : ", ") + name;
  }
  return names;
}

absl::StatusOr<llama_sampler*> SlotFor(std::shared_ptr<const Model> model,
                                       std::span<llama_sampler* const> links) {
  const std::optional<std::string> request = RequestOf(links);
  if (!request) return internal::Refuse("kbt has no such sampler, or cannot run it in that place");
  return SlotSampler::Make(std::move(model), *request);
}

// The server answers the request with this.
[[noreturn]] void RefuseChain(llama_sampler* chain, std::string_view why) {
  llama_sampler_free(chain);
  ThrowIfCaught(absl::StrCat("kbt: ", why));
  Stop(why);
}

// kbt takes as many links from the end as it can. Those before them run first, as they would have,
// and so out of reach of the operator's options.
void TakeOver(llama_sampler* chain) {
  std::vector<llama_sampler*> all;
  while (llama_sampler* link = llama_sampler_chain_get(chain, static_cast<int32_t>(all.size())))
    all.push_back(link);
  const struct Forgetting {
    ~Forgetting() { std::ranges::for_each(links, Forget); }
    std::span<llama_sampler* const> links;
  } forgetting = {all};
  const std::span links(all);
  const absl::StatusOr<std::shared_ptr<const Model>> model = LatestModel();
  absl::Status why = model.status();
  if (!model.ok() && has_own_options)
    RefuseChain(chain, absl::StrCat("--kbt-options cannot apply: ", why.message()));
  if (!model.ok())
    return LogOnce(absl::StrCat("llama.cpp keeps ", NamesOf(links), ": ", why.message()));

  for (size_t taken = links.size(); taken > 0; taken = std::min(taken - 1, kKindsOfLink)) {
    const absl::StatusOr<llama_sampler*> slot = SlotFor(*model, links.last(taken));
    if (!slot.ok()) {
      why = slot.status();
      if (has_own_rules)
        RefuseChain(chain,
                    absl::StrCat("this server's own options need kbt to run the whole chain, but ",
                                 why.message()));
      continue;
    }
    const size_t left = links.size() - taken;
    if (left > 0)
      LogOnce(absl::StrCat("llama.cpp keeps ", NamesOf(links.first(left)), ": ", why.message()));
    Wrapped<SlotSampler>::Find(*slot)->leading_top_k = LeadingTopK(links.first(left));
    for (size_t i = links.size(); i-- > left;)
      llama_sampler_free(llama_sampler_chain_remove(chain, static_cast<int32_t>(i)));
    return KBT_REAL(llama_sampler_chain_add)(chain, *slot);
  }
  RefuseChain(chain, why.message());
}

void Greet() {
  if (!KBT_REAL(llama_sampler_chain_add)) return;  // Some other program, which the host started.
  const absl::StatusOr<internal::Json> own = OwnOptions(nullptr);
  if (!own.ok()) Stop(absl::StrCat("--kbt-options: ", own.status().message()));
  if (const char* head = std::getenv("KBT_LLAMA_HEAD"); head && *head && !skipped_rows)
    Stop("--head: this kbt was built with KBT_HEAD off");
  has_own_options = !own->empty();
  has_own_rules =
      own->size() > own->count("sequence") + own->count("watermark_key") + own->count("version");
  if (const std::string name = Misfit(); !name.empty()) {
    Stop(
        absl::StrCat("this version of llama.cpp does not fit kbt ", kVersion, ": its ", name,
                     " is missing or has changed. Release b9222 and the manual's later ones fit."));
  }
  Log(absl::StrCat("kbt ", kVersion, " is sampling, with ", SimdTarget()));
  std::vector<std::string> names;  // Not their values, since one may be a key.
  for (const auto& option : own->items()) names.push_back(option.key());
  if (has_own_options) Log("--kbt-options sets " + absl::StrJoin(names, ", "));
  ReportMissingNames();
}

// The loader has by now started the libraries that the program itself needs.
const bool has_greeted = (Greet(), true);

}  // namespace
}  // namespace kbt::preload

KBT_INTERPOSES void llama_sampler_chain_add(llama_sampler* chain, llama_sampler* link) {
  KBT_REAL(llama_sampler_chain_add)(chain, link);
  if (kbt::preload::Chooses(link)) kbt::preload::TakeOver(chain);
}
