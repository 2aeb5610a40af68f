#include "sampler/internal/base/json.h"

#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "sampler/internal/base/status.h"

namespace kbt::internal {
namespace {

// Empties the containers from the inside out, which leaves their destructors nothing to allocate.
void Dismantle(Json& value) {
  if (!value.is_structured()) return;
  for (Json& item : value) Dismantle(item);
  value.clear();
}

// Where the escapes of lone surrogates start.
std::vector<size_t> FindLoneSurrogates(std::string_view text) {
  const auto is_half = [&](size_t at, uint32_t first) {
    uint32_t unit = 0;
    return at + 6 <= text.size() && text.substr(at, 2) == "\\u" &&
           absl::SimpleHexAtoi(text.substr(at + 2, 4), &unit) && unit - first < 0x400;
  };
  std::vector<size_t> places;
  for (size_t at = 0; (at = text.find('\\', at)) != text.npos; at += 2) {
    if (is_half(at, 0xD800) && is_half(at + 6, 0xDC00)) {
      at += 6;
    } else if (is_half(at, 0xD800) || is_half(at, 0xDC00)) {
      places.push_back(at);
    }
  }
  return places;
}

class Builder : public Json::json_sax_t {
 public:
  Builder(Json& root, const JsonFilter& filter) : next_(&root), filter_(filter) {}

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return Add(value); }
  bool string(std::string& value) override { return Add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return Open(Json::value_t::object); }
  bool start_array(size_t /*size*/) override {
    ++lists_;
    return Open(Json::value_t::array);
  }
  bool end_object() override { return Close(); }
  bool end_array() override {
    --lists_;
    return Close();
  }

  bool key(std::string& key) override {
    if (open_.size() == 1) skipping_ = filter_.wants && !filter_.wants(key);
    if (skipping_ && lists_ == 0) {
      path_.resize(open_.size());
      path_.back() = key;
    }
    if (!skipping_) Dismantle(*(next_ = &(*open_.back())[key]));  // It may have come before.
    return true;
  }

  bool parse_error(size_t /*at*/, const std::string& token, const Json::exception& error) override {
    if (token.ends_with("-I"))  // As Python's json writes it.
      return Fail(R"(not valid JSON: -Infinity is no number there; for a ban, write "-inf")");
    const std::string_view message = error.what();  // "[json.exception.kind.number] cause"
    const std::string_view cause = message.substr(message.find(' ') + 1);
    // It goes on to quote the input, which may hold a secret.
    return Fail("not valid JSON: ",
                cause.substr(0, std::min(cause.find("; last read"), cause.find(" parsing '"))));
  }

  const absl::Status& status() const { return status_; }

 private:
  template <class T>
  bool Add(T&& value) {
    if constexpr (std::is_arithmetic_v<std::decay_t<T>>) {
      if (skipping_ && lists_ == 0 && filter_.skipped) filter_.skipped(path_, value);
    }
    if (skipping_) return true;
    if (++values_ > filter_.most_values)
      return Fail("the keys that concern sampling may hold at most ", filter_.most_values,
                  " values");
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = Json(std::forward<T>(value));
    return true;
  }

  bool Open(Json::value_t type) {
    if (open_.size() == kMaxJsonDepth)
      return Fail("JSON may nest at most ", kMaxJsonDepth, " deep");
    if (!Add(type)) return false;
    open_.push_back(next_);
    return true;
  }

  bool Close() {
    open_.pop_back();
    return true;
  }

  template <class... Parts>
  bool Fail(const Parts&... parts) {
    status_ = Refuse(parts...);
    return false;
  }

  Json* next_;               // Where a value goes, unless it joins a list.
  std::vector<Json*> open_;  // While skipping, only their number counts.
  const JsonFilter& filter_;
  bool skipping_ = false;
  std::vector<std::string> path_;  // While skipping, the keys that lead here.
  size_t lists_ = 0;               // That are open.
  size_t values_ = 0;
  absl::Status status_;
};

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): iterating over a container does not throw.
Document::~Document() { Dismantle(root); }

absl::StatusOr<Document> ParseJson(std::string_view text, const JsonFilter& filter) {
  std::string mended;
  if (const std::vector<size_t> places = FindLoneSurrogates(text); !places.empty()) {
    mended = text;
    for (const size_t at : places) mended.replace(at + 2, 4, "fffd");
    text = mended;
  }
  Document document;
  if (Builder builder(document.root, filter); !Json::sax_parse(text, &builder))
    return builder.status();
  return document;
}

absl::StatusOr<Document> ParseObject(std::string_view text, const JsonFilter& filter) {
  absl::StatusOr<Document> json = ParseJson(text, filter);
  if (json.ok() && !json->root.is_object())
    return Refuse("expected a JSON object; got a JSON ", json->root.type_name());
  return json;
}

absl::StatusOr<Document> ParseVersioned(std::string_view text, const char* format, int latest) {
  KBT_ASSIGN_OR_RETURN(Document document, ParseObject(text));
  Json& object = document.root;
  if (object["format"] != format)
    return Refuse("expected the format \"", format, "\"; got ", DescribeName(object["format"]));
  int version = latest;
  while (version > 0 && object["version"] != version) --version;
  if (version == 0) {
    return Refuse("this kbt reads ", format, " up to version ", latest, "; got ",
                  Describe(object["version"]));
  }
  return document;
}

std::string Describe(const Json& value) {
  if (value.is_structured()) return value.is_array() ? "a list" : "an object";
  return value.is_string() ? "text" : value.dump();
}

std::string DescribeName(const Json& name) {
  if (!name.is_string()) return Describe(name);
  const std::string& text = name.get_ref<const std::string&>();
  size_t length = 0;
  while (length < 60 && length < text.size() &&
         (absl::ascii_isalnum(text[length]) || absl::StrContains("_-.", text[length]))) {
    ++length;
  }
  return absl::StrCat("\"", text.substr(0, length), length < text.size() ? "...\"" : "\"");
}

std::string DescribeWords(std::string_view text) {
  return Json(absl::StrCat(text.substr(0, 60), text.size() > 60 ? "..." : ""))
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace kbt::internal
