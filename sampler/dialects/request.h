// A JSON object being read key by key. It keeps its first error, so that a dialect reads as a
// plain list of what each key means.

#ifndef KBT_SAMPLER_DIALECTS_REQUEST_H_
#define KBT_SAMPLER_DIALECTS_REQUEST_H_

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <limits>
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
#include "sampler/dialects/host.h"
#include "sampler/dialects/values.h"
#include "sampler/internal/base/json.h"
#include "sampler/internal/rules/option_table.h"

namespace kbt::internal {

// Keys must outlive the Request.
class Request {
 public:
  // An update has no defaults but the options in use.
  Request(const Json& object, std::shared_ptr<const Host> host, const Vocabulary& vocabulary,
          bool is_update)
      : object_(object),
        defaults_((is_update ? Host::Of(Options()) : host)->defaults.document.root),
        host_(std::move(host)),
        vocabulary_(vocabulary),
        is_update_(is_update) {}

  const Json& object() const { return object_; }
  const Json& defaults() const { return defaults_; }
  const std::shared_ptr<const Host>& host() const { return host_; }
  const Vocabulary& vocabulary() const { return vocabulary_; }
  // Whether it changes options that are in use. If not, it changes the dialect's defaults.
  bool is_update() const { return is_update_; }

  // The request's value, or else the defaults'. Null if both lack it, or have null.
  const Json* Find(std::string_view key) const;
  const Json* Take(std::string_view key);  // Also marks the key as read.
  bool WasTaken(std::string_view key) const { return taken_.contains(key); }
  // Whether the request itself has a value for a key that was read.
  bool Names(std::string_view key) const {
    return WasTaken(key) && object_.contains(key) && !object_[key].is_null();
  }

  // Leaves `out` alone, and is false, unless the key has a good value.
  template <class T>
  bool Read(std::string_view key, T& out) {
    const Json* value = Take(key);
    T read = {};
    if (!value || !Check(key, FromJson(*value, read))) return false;
    out = std::move(read);
    return true;
  }

  template <class T>
  T Get(std::string_view key, T fallback) {
    Read(key, fallback);
    return fallback;
  }

  // For a number that has a narrower range than its option, or another name.
  template <class T>
  bool Read(std::string_view key, T& out, Bounds bounds) {
    if (!Read(key, out)) return false;
    return bounds.Contain(static_cast<double>(out)) ||
           Check(key, Expected(absl::StrCat("a number ", bounds.ToString()), out));
  }

  // For a number that the engine holds to a range.
  template <class T>
  void ReadClamped(std::string_view key, T& out, std::type_identity_t<T> low,
                   std::type_identity_t<T> high = std::numeric_limits<T>::max()) {
    if (Read(key, out)) out = std::clamp(out, low, high);
  }

  // Signed or unsigned. With `random`, the engine's way to ask for no seed.
  void ReadSeed(std::optional<uint64_t>& out, std::initializer_list<int64_t> random = {},
                std::string_view key = "seed");

  // Each is empty, and fails for this key, if the vocabulary cannot tell.
  std::span<const std::string> Texts(std::string_view key);
  std::vector<Token> Tokenize(std::string_view key, std::string_view text);

  // Each is empty if the vocabulary cannot tell.
  std::vector<Token> TryTokenize(std::string_view text);
  std::optional<Token> FindText(std::string_view text);  // The token that has all of it.
  std::span<const Token> EndsOfGeneration() const { return vocabulary_.end_of_generation; }

  // Returns status.ok(), and keeps the error if it is the first.
  bool Check(std::string_view key, const absl::Status& status);
  void Fail(std::string_view key, std::string_view why) { Check(key, Refuse(why)); }
  void Keep(const absl::Status& status) { status_.Update(status); }  // For one that names its key.

  // For keys that change the engine's tokens in a way that kbt cannot. Each may be there if it is
  // off.
  void RefuseIfOn(std::initializer_list<std::string_view> keys, std::string_view way_out);

  // Notes a key, or a part of one's value, that has no effect.
  void PassOver(std::string_view what);
  const std::set<std::string>& passed_over() const { return passed_over_; }

  const absl::Status& status() const { return status_; }

 private:
  const Json& object_;
  const Json& defaults_;
  std::shared_ptr<const Host> host_;
  const Vocabulary& vocabulary_;
  bool is_update_;
  std::unordered_map<std::string, std::vector<Token>> tokenized_;
  std::unordered_map<std::string_view, Token> id_of_text_;  // Empty until many texts are sought.
  size_t searches_ = 0;
  std::set<std::string_view> taken_;
  std::set<std::string> passed_over_;
  absl::Status status_;
};

}  // namespace kbt::internal

#endif  // KBT_SAMPLER_DIALECTS_REQUEST_H_
