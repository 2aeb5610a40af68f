// Reads the bytes of each token from a tokenizer's file.

#include <algorithm>
#include <map>
#include <optional>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "sampler/dialects.h"
#include "sampler/internal/base/json.h"
#include "sampler/internal/base/status.h"

namespace kbt {
namespace {

using internal::Json;
using internal::Refuse;

// Byte-level BPE spells each byte as a character: itself if printable in Latin-1, else the next
// free one from U+0100. Nothing if the piece has any other character.
std::optional<std::string> FromByteLevel(std::string_view piece) {
  static const auto* const byte_of = [] {
    auto* map = new std::map<std::string, char, std::less<>>;
    for (unsigned byte = 0, spare = 0x100; byte < 256; ++byte) {
      const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      const unsigned c = printable ? byte : spare++;
      const std::string utf8 = c < 0x80 ? std::string{static_cast<char>(c)}
                                        : std::string{static_cast<char>(0xC0 | c >> 6),
                                                      static_cast<char>(0x80 | (c & 0x3F))};
      (*map)[utf8] = static_cast<char>(byte);
    }
    return map;
  }();
  std::string bytes;
  while (!piece.empty()) {
    const auto found = byte_of->find(piece.substr(0, (piece[0] & 0x80) != 0 ? 2 : 1));
    if (found == byte_of->end()) return std::nullopt;
    bytes += found->second;
    piece.remove_prefix(found->first.size());
  }
  return bytes;
}

// SentencePiece spells a space as U+2581, and a lone byte as <0x0A>.
std::string FromSentencePiece(std::string_view piece) {
  if (int byte = 0; piece.size() == 6 && piece.starts_with("<0x") && piece.ends_with('>') &&
                    absl::SimpleHexAtoi(piece.substr(3, 2), &byte)) {
    return {static_cast<char>(byte)};
  }
  return absl::StrReplaceAll(piece, {{"\u2581", " "}});
}

absl::Status Place(const Json& id, const Json& piece, std::vector<std::string>& texts) {
  if (!id.is_number_unsigned() || id >= kMaxVocabSize || !piece.is_string()) {
    return Refuse("expected a token's text and id; the ", piece.is_string() ? "id is " : "text is ",
                  internal::Describe(piece.is_string() ? id : piece));
  }
  texts.resize(std::max(texts.size(), id.get<size_t>() + 1));
  texts[id.get<size_t>()] = piece.get<std::string>();
  return absl::OkStatus();
}

const Json& Member(const Json& object, std::string_view key) {
  static const Json* const missing = new Json;
  const auto found = object.find(key);
  return found == object.end() ? *missing : *found;
}

// Whether a tokenizer's decoder is of this type, or is a sequence with such a step.
bool Decodes(const Json& decoder, std::string_view type) {
  const Json& steps = Member(decoder, "decoders");
  return Member(decoder, "type") == type ||
         std::any_of(steps.begin(), steps.end(),
                     [&](const Json& step) { return Decodes(step, type); });
}

}  // namespace

absl::StatusOr<Vocabulary> ReadVocabulary(std::string_view json) {
  KBT_ASSIGN_OR_RETURN(const internal::Document document, internal::ParseObject(json));
  const Json& file = document.root;
  const bool is_tokenizer = Member(file, "model").is_object();
  const Json& pieces = is_tokenizer ? Member(Member(file, "model"), "vocab") : file;
  if (!pieces.is_structured() || pieces.empty()) return Refuse("the file has no vocabulary");

  Vocabulary vocabulary;
  size_t index = 0;
  for (const auto& [key, value] : pieces.items()) {
    // Unigram models list [piece, score] in the order of the ids.
    const bool listed = pieces.is_array() && value.is_array() && !value.empty();
    KBT_RETURN_IF_ERROR(listed ? Place(index++, value[0], vocabulary.texts)
                               : Place(value, key, vocabulary.texts));
  }
  const Json& decoder = Member(file, "decoder");
  // A vocab.json declares no decoder. It is the file of byte-level BPE.
  const bool byte_level = !is_tokenizer || Decodes(decoder, "ByteLevel");
  const bool sentence_piece = Decodes(decoder, "Metaspace") || Decodes(decoder, "ByteFallback") ||
                              Decodes(decoder, "Replace");
  for (std::string& piece : vocabulary.texts) {
    const std::optional<std::string> bytes = byte_level ? FromByteLevel(piece) : std::nullopt;
    if (!bytes && !is_tokenizer)
      return Refuse("this is no byte-level vocab.json; give the model's tokenizer.json");
    piece = bytes.value_or(piece);
    if (sentence_piece) piece = FromSentencePiece(piece);
  }
  if (!is_tokenizer) return vocabulary;
  for (const Json& added : Member(file, "added_tokens")) {
    const Json& id = Member(added, "id");
    KBT_RETURN_IF_ERROR(Place(id, Member(added, "content"), vocabulary.texts));
    // An added token is plain text, but SentencePiece's decoder still turns its marks into spaces.
    std::string& text = vocabulary.texts[id.get<size_t>()];
    if (sentence_piece) text = FromSentencePiece(text);
  }
  return vocabulary;
}

}  // namespace kbt
