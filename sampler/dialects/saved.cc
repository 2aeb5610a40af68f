#include "sampler/saved.h"

#include <utility>

#include "sampler/dialects.h"
#include "sampler/dialects/fields.h"
#include "sampler/dialects/values.h"
#include "sampler/internal/base/json.h"
#include "sampler/internal/base/status.h"
#include "sampler/internal/state/sampler_state.h"

namespace kbt {
namespace {

using internal::Feedback;
using internal::Json;
using internal::Refuse;

constexpr char kFormat[] = "kbt.sampler";

// Feedback with the number that places it: a history size, a token, or nothing.
Json Note(int64_t at, const Feedback& feedback) {
  Json note = {{"at", at}};
  if (feedback.mu) note["mu"] = *feedback.mu;
  if (feedback.drawn) note["drawn"] = {feedback.drawn->sum, feedback.drawn->weight};
  return note;
}

template <class T>
absl::Status Read(const Json& object, const char* key, T& out) {
  if (!object.contains(key)) return Refuse("\"", key, "\" is missing");
  return internal::Within(internal::FromJson(object[key], out), key);
}

absl::StatusOr<std::pair<int64_t, Feedback>> ReadNote(const Json& note) {
  int64_t at = 0;
  Feedback feedback;
  KBT_RETURN_IF_ERROR(Read(note, "at", at));
  if (note.contains("mu")) KBT_RETURN_IF_ERROR(Read(note, "mu", feedback.mu));
  if (std::vector<double> drawn; note.contains("drawn")) {
    KBT_RETURN_IF_ERROR(Read(note, "drawn", drawn));
    if (drawn.size() != 2 || drawn[1] < 1)
      return Refuse("drawn: expected a sum, and a weight of at least 1");
    feedback.drawn = {drawn[0], drawn[1]};
  }
  return std::pair(at, feedback);
}

absl::Status ReadFeedback(const Json& saved, internal::SamplerState& state) {
  for (const Json& note : saved["undo"]) {
    KBT_ASSIGN_OR_RETURN(const auto undo, ReadNote(note));
    const size_t least =
        state.undo.empty() ? state.history.prompt().size() : state.undo.back().size + 1;
    if (std::cmp_less(undo.first, least) || undo.first >= std::ssize(state.history.tokens())) {
      return Refuse("undo: ", undo.first, " is out of order, or not in the output");
    }
    state.undo.push_back({static_cast<size_t>(undo.first), undo.second});
  }
  KBT_ASSIGN_OR_RETURN(const auto now, ReadNote(saved["feedback"]));
  state.feedback = now.second;
  if (!saved.contains("peeked")) return absl::OkStatus();
  KBT_ASSIGN_OR_RETURN(const auto peeked, ReadNote(saved["peeked"]));
  KBT_RETURN_IF_ERROR(internal::CheckId(peeked.first, kMaxVocabSize, "peeked"));
  state.peeked = {static_cast<Token>(peeked.first), peeked.second};
  return absl::OkStatus();
}

absl::Status ReadNoise(const Json& saved, internal::SamplerState& state) {
  if (saved.contains("ancestors"))
    KBT_RETURN_IF_ERROR(Read(saved, "ancestors", state.lineage.ancestors));
  if (saved.contains("sequence_after_reset"))
    KBT_RETURN_IF_ERROR(Read(saved, "sequence_after_reset", state.lineage.sequence_after_reset));
  if (saved.contains("rewinds") && !state.options.seed) {
    uint64_t count = 0;
    uint64_t end = 0;
    KBT_RETURN_IF_ERROR(Read(saved, "rewinds", count));
    KBT_RETURN_IF_ERROR(Read(saved, "renewed_until", end));
    if (std::max(count, end) > UINT32_MAX) return Refuse("rewinds or renewed_until is too large");
    state.renewal = {static_cast<uint32_t>(end), static_cast<uint32_t>(count)};
  }
  if (!saved.contains("branched_at")) return absl::OkStatus();
  uint64_t at = 0;
  std::optional<uint64_t> subkey;
  KBT_RETURN_IF_ERROR(Read(saved, "branched_at", at));
  if (saved.contains("subkey")) KBT_RETURN_IF_ERROR(Read(saved, "subkey", subkey));
  if (at > state.history.output().size() || subkey >= internal::WatermarkKeys::kSubkeys)
    return Refuse("branched_at or subkey is out of range");
  state.branched = {static_cast<size_t>(at), std::optional<uint8_t>(subkey)};
  return absl::OkStatus();
}

}  // namespace

std::string Save(const Sampler& sampler) {
  const internal::SamplerState& state = internal::StateOf(sampler);
  internal::Document document;
  Json& saved = document.root;
  saved["format"] = kFormat;
  saved["version"] = internal::kLatestFormat;
  saved["options"] = ToJson(sampler.options());
  saved["seed"] = sampler.seed();
  saved["prompt"] = sampler.prompt();
  saved["output"] = sampler.output();
  if (!state.lineage.ancestors.empty()) saved["ancestors"] = state.lineage.ancestors;
  if (const auto sequence = state.lineage.sequence_after_reset)
    saved["sequence_after_reset"] = *sequence;
  if (state.renewal.count > 0) {
    saved["rewinds"] = state.renewal.count;
    saved["renewed_until"] = state.renewal.end;
  }
  if (state.branched) saved["branched_at"] = state.branched->at;
  if (state.branched && state.branched->subkey) saved["subkey"] = *state.branched->subkey;
  saved["feedback"] = Note(0, state.feedback);
  saved["undo"] = Json::array();
  for (const auto& [size, feedback] : state.undo)
    saved["undo"].push_back(Note(static_cast<int64_t>(size), feedback));
  if (state.peeked) saved["peeked"] = Note(state.peeked->token, state.peeked->feedback);
  return saved.dump();
}

absl::StatusOr<Sampler> Load(std::string_view json) {
  KBT_ASSIGN_OR_RETURN(const auto document,
                       internal::ParseVersioned(json, kFormat, internal::kLatestFormat));
  const Json& saved = document.root;
  if (!saved.contains("undo") || !saved.contains("feedback"))
    return Refuse("the adaptive state is missing");
  std::string options_json;
  std::vector<Token> prompt;
  std::vector<Token> output;
  KBT_RETURN_IF_ERROR(Read(saved, "options", options_json));
  KBT_RETURN_IF_ERROR(Read(saved, "prompt", prompt));
  KBT_RETURN_IF_ERROR(Read(saved, "output", output));
  KBT_ASSIGN_OR_RETURN(Options options, ReadOptions(options_json));
  KBT_ASSIGN_OR_RETURN(Sampler sampler, Sampler::Create(std::move(options)));
  internal::SamplerState& state = internal::StateOf(sampler);
  KBT_RETURN_IF_ERROR(sampler.SetPrompt(prompt));
  for (const Token token : output) KBT_RETURN_IF_ERROR(sampler.Push(token));
  uint64_t seed = 0;
  KBT_RETURN_IF_ERROR(Read(saved, "seed", seed));
  state.seed.Restore(seed);
  KBT_RETURN_IF_ERROR(ReadNoise(saved, state));
  KBT_RETURN_IF_ERROR(ReadFeedback(saved, state));
  return sampler;
}

}  // namespace kbt
