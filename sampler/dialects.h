// Options as JSON: kbt's own, or another engine's request, read so as to give that engine's
// distribution. docs/dialects.md says where they differ. Bazel target //sampler:dialects.

#ifndef KBT_SAMPLER_DIALECTS_H_
#define KBT_SAMPLER_DIALECTS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sampler/options.h"
#include "sampler/sampler.h"

namespace kbt {

enum class Dialect : uint8_t {
  kKbt,
  kOpenAi,
  kTransformers,
  kLlamaCpp,
  kVllm,
  kLlamaCppPython,
  kSglang
};

// In the order of Dialect: "kbt", "openai", "transformers", "llama.cpp", "vllm",
// "llama-cpp-python", "sglang".
std::vector<std::string_view> DialectNames();
absl::StatusOr<Dialect> DialectNamed(std::string_view name);

// Resolves the text in a request, or in kbt's own options: words, tags and DRY breakers. It also
// tells a reasoning budget where turns and characters end. Make one for a model and share it: it is
// never copied, and any threads may read it if `tokenize` allows that.
struct Vocabulary {
  std::vector<std::string> texts = {};  // The bytes that each id stands for.
  std::vector<Token> end_of_generation = {};
  // Adds no special tokens. kbt's own options do without it, but a text under another engine's key
  // must then be exactly one token's.
  std::function<std::vector<Token>(std::string_view)> tokenize = {};
};

// The texts of a Hugging Face tokenizer.json, or of a byte-level vocab.json.
absl::StatusOr<Vocabulary> ReadVocabulary(std::string_view json);

// Options in kbt's dialect, with their text turned into ids, and with the ends and fragments that a
// least length or a reasoning budget needs. Each call below does that too, by a pass over the
// vocabulary, so a server resolves its own options once.
absl::StatusOr<std::string> ResolveText(std::string_view json, const Vocabulary& vocabulary);

// The longest request. It may nest 256 deep.
inline constexpr size_t kMaxJsonBytes = size_t{64} << 20;

// Reads a JSON object into valid options. A null value is the default.
//
// In kbt's dialect the keys are the fields of Options, and any other is an error. In the others, a
// key that changes the engine's tokens is honoured or is an error, and any other is passed over.
// There, "vocab_size", "sequence", "mask_floor" and an object "kbt" add kbt's own options.
// A grammar is the caller's to compile, and to pass as a mask.
//
// It takes kbt's dialect as the host's own words, which may hold a watermark_key. Read what a
// client sent with ReadRequest.
absl::StatusOr<Options> ReadOptions(std::string_view json, Dialect dialect = Dialect::kKbt,
                                    const Vocabulary* vocabulary = nullptr);

inline constexpr size_t kMaxPassedOver = 1000;

struct Reading {
  Options options;
  // The keys that had no effect, sorted; at most kMaxPassedOver. A part of a value is
  // "samplers.tfs_z", and a key of the defaults is "defaults.use_cache".
  std::vector<std::string> passed_over;
};

// Reads a client's request, which never sets watermark_key. `defaults` is empty, or is a JSON
// object in the same dialect, such as a model's generation_config.json. It gives the keys that the
// request lacks, and may hold the host's own options, in kbt's dialect:
//
//   "kbt": {...}            A request may replace these,
//   "kbt_overrides": {...}  and these replace a request's.
//
// In both, watermark_key, vocab_size, mask_floor, allowed_token_ids and bans are limits, which a
// request may narrow and never widens. Biases add, but a request cannot raise a token that the host
// lowers. docs/dialects.md has the rule in full.
absl::StatusOr<Reading> ReadRequest(std::string_view json, Dialect dialect,
                                    const Vocabulary* vocabulary = nullptr,
                                    std::string_view defaults = "");

// Changes the options that the request names, and keeps the others, so the dialect's defaults play
// no part. In kbt's dialect, null sets an option to its default. It never changes watermark_key,
// and the limits and overrides that `options` were read with still hold.
absl::StatusOr<Reading> MergeRequest(const Options& options, std::string_view json,
                                     Dialect dialect = Dialect::kKbt,
                                     const Vocabulary* vocabulary = nullptr);

// Merges a request into a sampler's options. History and adaptive state stay.
absl::Status UpdateOptions(Sampler& sampler, std::string_view json, Dialect dialect = Dialect::kKbt,
                           const Vocabulary* vocabulary = nullptr);

// The fields that differ from their defaults, in kbt's dialect. ReadOptions gives back equal
// options, in this release and every later one, but with the fingerprint in place of a key.
std::string ToJson(const Options& options);

}  // namespace kbt

#endif  // KBT_SAMPLER_DIALECTS_H_
