#include "sampler/llama/preload/model.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>

#include "sampler/llama/preload/head.h"
#include "sampler/llama/preload/host.h"
#include "sampler/llama/preload/own_options.h"

namespace kbt::preload {
namespace {

thread_local const llama_vocab* latest_vocab = nullptr;

std::mutex models_mutex;
// Outlives every thread.
auto& models = *new std::map<const llama_vocab*, std::shared_ptr<const Model>>;

// Given too little room, llama.cpp returns minus what it needs.
template <class Text, class Write>
Text Written(Write write) {
  Text text(std::abs(write(nullptr, 0)), 0);
  write(text.data(), static_cast<int32_t>(text.size()));
  return text;
}

Model ModelOf(const llama_vocab* vocab) {
  Model model;
  auto& [texts, ends, tokenize] = model.vocabulary;
  for (Token id = 0, size = llama_vocab_n_tokens(vocab); id < size; ++id) {
    texts.push_back(Written<std::string>([&](char* out, int32_t room) {
      return llama_token_to_piece(vocab, id, out, room, 0, true);
    }));
    if (llama_vocab_is_eog(vocab, id)) ends.push_back(id);
  }
  const auto tokenizer = [vocab](bool knows_special) {
    return [=](std::string_view text) {
      return Written<std::vector<Token>>([&](Token* out, int32_t room) {
        return llama_tokenize(vocab, text.data(), static_cast<int32_t>(text.size()), out, room,
                              false, knows_special);
      });
    };
  };
  model.prefixes = Prefixes(model.vocabulary);
  const Token eos = llama_vocab_eos(vocab);
  model.end = eos >= 0 || ends.empty() ? std::max(eos, 0) : ends[0];
  tokenize = tokenizer(true);
  const absl::StatusOr<internal::Json> own = OwnOptions(&model.vocabulary);
  tokenize = tokenizer(false);  // As llama.cpp reads a request's breakers.
  if (own.ok()) {
    model.defaults = internal::Json({{"kbt_overrides", *own}}).dump();
  } else {
    model.defaults = internal::Within(own.status(), "--kbt-options");
  }
  return model;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Model>> LatestModel() {
  const llama_vocab* const vocab = latest_vocab;
  if (!vocab) return internal::Refuse("no model is loaded");
  if (llama_vocab_type(vocab) == 0) return internal::Refuse("this model has no tokenizer");
  const std::scoped_lock lock(models_mutex);
  std::shared_ptr<const Model>& model = models[vocab];
  if (!model) model = std::make_shared<Model>(ModelOf(vocab));
  if (models.size() == 1 && !model->defaults.ok()) Stop(model->defaults.status().message());
  return model;
}

}  // namespace kbt::preload

KBT_INTERPOSES const llama_vocab* llama_model_get_vocab(const llama_model* model) {
  return kbt::preload::latest_vocab = KBT_REAL(llama_model_get_vocab)(model);
}

KBT_INTERPOSES void llama_model_free(llama_model* model) {
  using namespace kbt::preload;
  if (model) {
    const std::scoped_lock lock(models_mutex);
    models.erase(llama_model_get_vocab(model));
    latest_vocab = nullptr;
    RetireHead();
  }
  KBT_REAL(llama_model_free)(model);
}
