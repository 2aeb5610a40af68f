// Puts kbt in the place of a chain's links, once the link that chooses the token has been added.

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <map>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "sampler/llama/preload/head.h"
#include "sampler/llama/preload/host.h"
#include "sampler/llama/preload/links.h"
#include "sampler/llama/preload/slot.h"

namespace kbt::preload {
namespace {

// A chain has no vocabulary, but whoever makes one has just asked for the model's.
thread_local const llama_vocab* latest_vocab = nullptr;

std::mutex vocabs_mutex;
auto& vocabs = *new std::map<const llama_vocab*, kbt_llama::Vocab>;  // Outlives every thread.

kbt_llama::Vocab VocabOf(const llama_vocab* vocab) {
  const std::scoped_lock lock(vocabs_mutex);
  return vocabs.try_emplace(vocab, vocab).first->second;
}

// A file comes by its path, which keeps its key out of the environment.
const char* OwnOptions() {
  static const auto& json = *new std::string([]() -> std::string {
    const char* const given = std::getenv("KBT_LLAMA_OPTIONS");
    if (!given || given[0] != '/') return given ? given : "{}";
    std::ifstream file(given);
    return {std::istreambuf_iterator<char>(file), {}};
  }());
  return json.c_str();
}

std::string NamesOf(std::span<llama_sampler* const> links) {
  std::string names;
  for (const llama_sampler* link : links) {
    const std::string name = llama_sampler_name(link);
    if (name[0] != '?') names += (names.empty() ? "" : ", ") + name;
  }
  return names;
}

// kbt takes as many links from the end as it can. Those before them run first, as they would have.
void TakeOver(llama_sampler* chain) {
  std::vector<llama_sampler*> links(llama_sampler_chain_n(chain));
  for (size_t i = 0; i < links.size(); ++i)
    links[i] = llama_sampler_chain_get(chain, static_cast<int32_t>(i));
  if (!latest_vocab) return LogOnce("llama.cpp keeps " + NamesOf(links) + ": no model is loaded");
  const kbt_llama::Vocab vocab = VocabOf(latest_vocab);

  std::string why;
  for (size_t left = 0; left < links.size(); ++left) {
    std::optional<nlohmann::json> request = RequestOf(std::span(links).subspan(left));
    if (!request) {
      why = "kbt has no such sampler, or cannot run it in that place";
      continue;
    }
    const std::string text =
        request->dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    llama_sampler* const slot = MakeSlot(vocab, text.c_str(), OwnOptions());
    if (!slot) {
      why = kbt_last_error();
      continue;
    }
    if (left > 0) LogOnce("llama.cpp keeps " + NamesOf(std::span(links).first(left)) + ": " + why);
    for (const llama_sampler* link : links) Forget(link);
    while (llama_sampler* link = llama_sampler_chain_remove(chain, static_cast<int32_t>(left)))
      llama_sampler_free(link);
    return KBT_REAL(llama_sampler_chain_add)(chain, slot);
  }
  llama_sampler_free(chain);
  throw std::invalid_argument("kbt: " + why);  // The server answers the request with this.
}

[[noreturn]] void Stop(const std::string& why) {
  Log("error: " + why);
  _exit(2);
}

void Greet() {
  if (!KBT_REAL(llama_sampler_chain_add)) return;  // Some other program, which the host started.
  kbt_sampler* trial = nullptr;
  if (kbt_sampler_create(OwnOptions(), "kbt", nullptr, &trial) != KBT_OK)
    Stop(std::string("--kbt-options: ") + kbt_last_error());
  kbt_sampler_free(trial);
  if (const std::string name = Misfit(); !name.empty()) {
    Stop("this version of llama.cpp does not fit kbt " + std::string(kbt_version()) + ": its " +
         name + " is missing or has changed. Release b9222 and the manual's later ones fit.");
  }
  Log("kbt " + std::string(kbt_version()) + " is sampling, with " + kbt_simd_target());
  if (!SeesWholeDraws())
    Log("llama.cpp keeps grammars: this program has no libllama-common that kbt knows");
}

// The loader has by now started the libraries that the program itself needs.
const bool has_greeted = (Greet(), true);

}  // namespace
}  // namespace kbt::preload

KBT_HIDES void llama_sampler_chain_add(llama_sampler* chain, llama_sampler* link) {
  KBT_REAL(llama_sampler_chain_add)(chain, link);
  if (kbt::preload::Chooses(link)) kbt::preload::TakeOver(chain);
}

KBT_HIDES const llama_vocab* llama_model_get_vocab(const llama_model* model) {
  return kbt::preload::latest_vocab = KBT_REAL(llama_model_get_vocab)(model);
}

KBT_HIDES void llama_model_free(llama_model* model) {
  using namespace kbt::preload;
  if (model) {
    const std::scoped_lock lock(vocabs_mutex);
    vocabs.erase(llama_model_get_vocab(model));
    latest_vocab = nullptr;
    RetireHead();
  }
  KBT_REAL(llama_model_free)(model);
}
