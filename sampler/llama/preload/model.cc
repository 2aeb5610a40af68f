#include "sampler/llama/preload/model.h"

#include <map>
#include <mutex>

#include "sampler/llama/preload/host.h"
#include "sampler/llama/preload/own_options.h"
#include "sampler/llama/preload/skipped_rows.h"

// It needs llama_api.h.
#include "sampler/llama/kbt_llama/tokens.h"

namespace kbt::preload {
namespace {

thread_local const llama_vocab* latest_vocab = nullptr;

std::mutex models_mutex;
// Outlives every thread.
auto& models = *new std::map<const llama_vocab*, std::shared_ptr<const Model>>;

Model ModelOf(const llama_vocab* vocab) {
  kbt_llama::detail::Tokens tokens(vocab);
  Model model;
  model.vocabulary = {std::move(tokens.texts), std::move(tokens.ends)};
  model.prefixes = Prefixes(model.vocabulary);
  model.end = tokens.end;
  model.vocabulary.tokenize = [vocab](std::string_view text) {
    using kbt_llama::detail::Tokenize;
    std::vector<Token> ids(Tokenize(vocab, text.data(), text.size(), nullptr, 0));
    Tokenize(vocab, text.data(), text.size(), ids.data(), ids.size());
    return ids;
  };
  const absl::StatusOr<internal::Json> own = OwnOptions(&model.vocabulary);
  if (own.ok()) {
    model.defaults = internal::Json({{"kbt_overrides", *own}}).dump();
    for (const auto& option : own->items()) model.overridden.insert(option.key());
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
    if (skipped_rows) skipped_rows->forget_model();
  }
  KBT_REAL(llama_model_free)(model);
}
