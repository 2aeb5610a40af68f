// A JSON object being read key by key. It keeps its first error, so that a dialect reads as a
// plain list of what each key means.

#ifndef KBT_SAMPLER_INTERNAL_DIALECTS_REQUEST_H_
#define KBT_SAMPLER_INTERNAL_DIALECTS_REQUEST_H_

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "sampler/dialects.h"
#include "sampler/internal/base/json.h"
#include "sampler/internal/dialects/values.h"
#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {

// Keys must outlive the Request.
class Request {
 public:
  Request(const Json& object, const Vocabulary& vocabulary)
      : object_(object), vocabulary_(vocabulary) {}

  // Marks the key as read. Null if it is missing or null.
  const Json* Take(std::string_view key);

  // Leaves `out` alone unless the key has a good value.
  template <class T>
  void Read(std::string_view key, T& out) {
    const Json* value = Take(key);
    if (T read = {}; value && Check(key, FromJson(*value, read))) out = std::move(read);
  }

  template <class T>
  T Get(std::string_view key, T fallback) {
    Read(key, fallback);
    return fallback;
  }

  // For a number that the engine holds to a narrower range than kbt does.
  void Read(std::string_view key, double& out, Bounds bounds);

  // Signed or unsigned. `random` is the engine's way to ask for no seed.
  std::optional<uint64_t> Seed(std::optional<uint64_t> random = std::nullopt);

  // Each is empty, and fails for this key, if the vocabulary cannot tell.
  std::span<const std::string> Texts(std::string_view key);
  std::vector<Token> Tokenize(std::string_view key, std::string_view text);

  // Each is empty if the vocabulary cannot tell.
  std::vector<Token> TryTokenize(std::string_view text);
  std::span<const Token> EndsOfGeneration() const { return vocabulary_.end_of_generation; }

  // Returns status.ok(), and keeps the error if it is the first.
  bool Check(std::string_view key, const absl::Status& status);
  void Fail(std::string_view key, std::string_view why) { Check(key, Refuse(why)); }

  // What has not been read: any key, or one that would change the distribution somewhere.
  void RefuseOtherKeys();
  void RefuseOtherSamplingKeys(std::string_view dialect);

  const absl::Status& status() const { return status_; }

 private:
  const Json& object_;
  const Vocabulary& vocabulary_;
  std::unordered_map<std::string_view, Token> id_of_text_;  // Filled on first use.
  std::set<std::string_view> taken_;
  absl::Status status_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_INTERNAL_DIALECTS_REQUEST_H_
