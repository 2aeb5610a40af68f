#include "sampler/dialects.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "sampler/internal/base/json.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/dialects/readers.h"
#include "sampler/internal/dialects/request.h"

namespace kbt {
namespace {

using internal::Refuse;

struct Reader {
  std::string_view name;
  Options (*read)(internal::Request&);
};

// In the order of Dialect.
constexpr Reader kReaders[] = {
    {"kbt", internal::ReadKbt},
    {"openai", internal::ReadOpenAi},
    {"transformers", internal::ReadTransformers},
    {"llama.cpp", internal::ReadLlamaCpp},
    {"vllm", internal::ReadVllm},
};

}  // namespace

std::vector<std::string_view> DialectNames() {
  std::vector<std::string_view> names(std::size(kReaders));
  std::ranges::transform(kReaders, names.begin(), &Reader::name);
  return names;
}

absl::StatusOr<Dialect> DialectNamed(std::string_view name) {
  for (size_t i = 0; i < std::size(kReaders); ++i) {
    if (absl::EqualsIgnoreCase(name, kReaders[i].name)) return static_cast<Dialect>(i);
  }
  return Refuse("unknown dialect ", name, "; the dialects are ",
                absl::StrJoin(DialectNames(), ", "));
}

absl::StatusOr<Options> ReadOptions(std::string_view json, Dialect dialect,
                                    const Vocabulary* vocabulary) {
  if (static_cast<size_t>(dialect) >= std::size(kReaders)) return Refuse("unknown dialect");
  if (json.size() > kMaxJsonBytes) {
    return Refuse("the options take ", json.size(), " bytes; the limit is ", kMaxJsonBytes);
  }
  KBT_ASSIGN_OR_RETURN(const internal::Json object, internal::ParseObject(json));
  const Reader& reader = kReaders[static_cast<size_t>(dialect)];
  const Vocabulary none;
  internal::Request request(object, vocabulary ? *vocabulary : none);
  Options options = reader.read(request);
  if (dialect != Dialect::kKbt) request.RefuseOtherSamplingKeys(reader.name);
  KBT_RETURN_IF_ERROR(request.status());
  KBT_RETURN_IF_ERROR(Validate(options));
  return options;
}

}  // namespace kbt
