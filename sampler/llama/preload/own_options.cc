#include "sampler/llama/preload/own_options.h"

#include "sampler/dialects/words.h"
#include "sampler/internal/base/status.h"
#include "sampler/llama/preload/launch.h"

namespace kbt::preload {

using internal::Json;
using internal::Refuse;

absl::StatusOr<Json> OwnOptions(const Vocabulary* vocabulary) {
  const std::optional<std::string>& text = Launched().options;
  if (!text) return Refuse("cannot read the file");
  KBT_ASSIGN_OR_RETURN(internal::Document document, internal::ParseObject(*text));
  Json own = std::move(document.root);
  if (own.contains("kbt"))
    return Refuse(R"(give the options themselves, outside any "kbt" object)");
  if (!own.value("seed", Json()).is_null()) {
    return Refuse(
        "seed: it would make all the choices of a request equal; pass the server's own --seed");
  }
  if (!vocabulary) {
    Json sizeless = own;
    sizeless.erase("vocab_size");
    Vocabulary any = {internal::WordsIn(own), {0}, [](auto) { return std::vector{0}; }};
    any.texts.emplace_back("?");
    KBT_RETURN_IF_ERROR(ReadOptions(sizeless.dump(), Dialect::kKbt, &any).status());
    return own;
  }
  const auto size = std::ssize(vocabulary->texts);
  if (own["vocab_size"].is_null() || own["vocab_size"] == 0) own["vocab_size"] = size;
  KBT_ASSIGN_OR_RETURN(const std::string resolved, ResolveText(own.dump(), *vocabulary));
  KBT_ASSIGN_OR_RETURN(const Options options, ReadOptions(resolved));
  if (options.vocab_size > size) return Refuse("vocab_size: the model has only ", size, " tokens");
  return Json::parse(resolved);
}

bool HasOwnOptions() {
  static const bool has = !OwnOptions(nullptr).value_or(Json()).empty();
  return has;
}

}  // namespace kbt::preload
