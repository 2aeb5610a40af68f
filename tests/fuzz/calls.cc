// Any sequence of C calls, on rows of any bits.

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "sampler/c/kbt.h"
#include "sampler/logits.h"
#include "tests/fuzz/targets.h"

namespace kbt::fuzz {
namespace {

constexpr const char* kRequests[] = {
    R"({"seed": 1})",
    R"({"seed": 2, "temperature": 0.7, "top_k": 3, "top_p": 0.9, "min_p": 0.05})",
    R"({"seed": 3, "top_p": 0.5, "repetition_penalty": 1.5, "repetition_window": 3})",
    R"({"seed": 4, "frequency_penalty": 1, "dry_multiplier": 1, "no_repeat_ngram_size": 3})",
    R"({"seed": 5, "mirostat": 2, "vocab_size": 5, "logit_bias": {"1": "-inf"}})",
    R"({"seed": 6, "adaptive_target": 0.3, "typical_p": 0.8, "xtc_probability": 0.5})",
    R"({"seed": 7, "top_n_sigma": 1, "top_h": 0.5, "target_entropy": 1, "eta_cutoff": 0.1})",
    R"({"top_p": 2})",
};

class Session {
 public:
  explicit Session(std::string_view script) : script_(script) {
    Require(kbt_sampler_create(kRequests[0], nullptr, nullptr, &sampler_) == KBT_OK, "it starts");
  }
  ~Session() { kbt_sampler_free(sampler_); }

  bool Run() {
    bool drew = false;
    while (!script_.empty()) {
      const std::vector<Token> before = Output(sampler_);
      const kbt_status status = Call();
      Require(status <= KBT_NO_CANDIDATE, "no input is an internal error");
      Require(status == KBT_OK || Output(sampler_) == before, "a failure changes nothing");
      drew |= Output(sampler_).size() > before.size();
    }
    return drew;
  }

 private:
  static std::vector<Token> Output(const kbt_sampler* sampler) {
    const Token* ids = nullptr;
    size_t count = 0;
    kbt_get_output(sampler, &ids, &count);
    return {ids, ids + count};
  }

  size_t Byte() {
    if (script_.empty()) return 0;
    const auto byte = static_cast<unsigned char>(script_.front());
    script_.remove_prefix(1);
    return byte;
  }

  std::vector<Token> Ids(size_t count) {
    std::vector<Token> ids(count);
    for (Token& id : ids) id = static_cast<Token>(Byte() % 32) - 1;
    return ids;
  }

  // A few bytes, repeated. The allocation is exact, so that a sanitizer sees a read beyond it.
  std::vector<char> Pattern(size_t size) {
    std::vector<char> bytes(size);
    const size_t period = 1 + Byte() % 32;
    for (size_t i = 0; i < size; ++i)
      bytes[i] = i < period ? static_cast<char>(Byte()) : bytes[i - period];
    return bytes;
  }

  kbt_status Call() {
    switch (Byte() % 10) {
      case 0:
        return kbt_set_options(sampler_, kRequests[Byte() % std::size(kRequests)], "kbt", nullptr);
      case 1:
        return kbt_push(sampler_, Ids(1)[0]);
      case 2:
        return kbt_rewind(sampler_, Byte() % 4);
      case 3: {
        const std::vector<Token> prompt = Ids(Byte() % 8);
        return kbt_set_prompt(sampler_, prompt.data(), prompt.size());
      }
      case 4:
        return kbt_reset_with_prompt(sampler_, nullptr, 0);
      case 5: {
        kbt_sampler* parent = sampler_;
        const kbt_status status = kbt_sampler_branch(parent, Byte(), &sampler_);
        kbt_sampler_free(parent);
        return status;
      }
      default:
        return Draw();
    }
  }

  // Every route to a token must agree with kbt_peek.
  kbt_status Draw() {
    const auto dtype = static_cast<int32_t>(Byte() % 3);
    const size_t size = Byte() * 3;
    const std::vector<char> logits = Pattern(2 * size * (dtype == KBT_F32 ? 4 : 2));
    std::vector<uint32_t> mask(Byte() % 2 * (Byte() % 26));
    std::ranges::copy(Pattern(4 * mask.size()), reinterpret_cast<char*>(mask.data()));
    const kbt_row row = {logits.data(), size, dtype, nullptr, mask.data(), mask.size()};
    Token wanted = -1;
    const kbt_status status = kbt_peek(sampler_, &row, nullptr, &wanted);
    if (status == KBT_OK) RequireLive(row, wanted);

    kbt_matrix matrix = {logits.data(), 1, size, dtype, 0};
    kbt_slot slot = {sampler_, row.mask, row.mask_words, nullptr, -1, KBT_OK, nullptr};
    Token tokens[2] = {-1, -1};
    switch (Byte() % 6) {
      case 0: {
        Token ids[3];
        double values[3];
        kbt_logprobs logprobs = {
            static_cast<int32_t>(Byte() % 4), 3, ids, values, 0, nullptr, nullptr, 0, 0, 0};
        slot.status = kbt_sample(sampler_, &row, &logprobs, &slot.token);
        Require(logprobs.logprob <= 0, "a logprob is not positive");
        break;
      }
      case 1:
        kbt_sample_batch(&matrix, &slot, nullptr, nullptr);
        Require(slot.status == status, "a batch fails as its row does");
        break;
      case 2: {
        const auto alone = [](void*, const void* mine, size_t bytes, void* all) {
          std::copy_n(static_cast<const char*>(mine), bytes, static_cast<char*>(all));
          return 0;
        };
        const kbt_shard shard = {0, 1, alone, nullptr, nullptr};
        kbt_sample_shards(&matrix, &slot, &shard);
        break;
      }
      case 3: {
        matrix.rows = 2;
        size_t count = 0;
        if (row.mask) return status;
        slot.status = kbt_verify(sampler_, &matrix, &wanted, nullptr, 0, nullptr, tokens, &count);
        slot.token = tokens[0];
        break;
      }
      case 5: {  // The mask as a function, and a stage that changes nothing.
        kbt_row masked = row;
        const auto allows = [](void* context, const Token* ids, size_t count, uint8_t* allowed) {
          const auto& whole = *static_cast<const kbt_row*>(context);
          const Mask words =
              whole.mask ? Mask(std::span(whole.mask, whole.mask_words)) : std::nullopt;
          for (size_t i = 0; i < count; ++i) allowed[i] = Allows(words, ids[i]);
        };
        kbt_draw_slot draw = {};
        draw.sampler = sampler_;
        draw.row = {row.logits, size, dtype, nullptr, nullptr, 0};
        draw.lazy_mask = {allows, &masked};
        if (Byte() % 2) draw.stage.run = [](void*, const Token*, double*, size_t) {};
        slot.status = kbt_draw(&draw, 1, nullptr, nullptr);
        slot.token = draw.token;
        break;
      }
      default: {
        const std::vector<Token> ids = Ids(std::min<size_t>(size, 6));
        const kbt_row list = {row.logits, ids.size(), dtype, ids.data(), row.mask, row.mask_words};
        const kbt_status listed = kbt_sample(sampler_, &list, nullptr, tokens);
        Require(listed != KBT_OK || std::ranges::count(ids, tokens[0]) == 1, "it is on the list");
        return listed;
      }
    }
    Require(slot.status != KBT_OK || (status == KBT_OK && slot.token == wanted), "routes agree");
    return slot.status;
  }

  void RequireLive(const kbt_row& row, Token token) const {
    const auto id = static_cast<size_t>(token);
    Require(id < row.size, "the token is in range");
    Require(!row.mask || (id / 32 < row.mask_words && (row.mask[id / 32] >> id % 32 & 1)),
            "the token is unmasked");
    Require(std::isfinite(Logits(row.logits, row.size, static_cast<DType>(row.dtype))[id]),
            "the token's logit is finite");
    std::vector<Token> ids(row.size);
    std::vector<double> probabilities(row.size);
    size_t count = 0;
    kbt_probabilities(sampler_, &row, ids.data(), probabilities.data(), &count);
    ids.resize(count);
    const auto kept = std::ranges::find(ids, token);
    Require(kept != ids.end() && probabilities[kept - ids.begin()] > 0, "the token is kept");
  }

  std::string_view script_;
  kbt_sampler* sampler_ = nullptr;
};

}  // namespace

bool Calls(std::string_view bytes) { return Session(bytes).Run(); }

}  // namespace kbt::fuzz
