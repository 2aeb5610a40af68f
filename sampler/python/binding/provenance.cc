// Scoring a given text, replaying a seed, and kbt.watermark.

#include "sampler/provenance/replay.h"
#include "sampler/provenance/watermark.h"
#include "sampler/python/binding/record.h"
#include "sampler/python/binding/shared.h"

namespace kbt::python {
namespace {

// Calls check(sampler, rows, tokens, masks) without the GIL.
template <class Check>
auto WithText(Shared& self, const ArrayLike& logits, const ArrayLike& tokens,
              const MaybeArray& masks, Check check) {
  const Rows rows(logits);
  const std::vector<Token> ids = ToIds(tokens, "tokens");
  const std::vector<Words> words = EachMask(masks, rows.size(), rows.columns());
  return Take(
      self.WithoutGil([&](Sampler& s) { return check(s, rows.All(), ids, MasksOf(words)); }));
}

}  // namespace

void BindProvenance(nb::module_& module, nb::class_<Shared>& sampler) {
  Record<Scores>(module, "Scores", "What Sampler.score gives, with an entry for each token.")
      .Array("logprobs", &Scores::logprobs, "In nats; -inf for a token that the scale leaves out.")
      .Array("entropies", &Scores::entropies, "Of the scale's distribution, in nats.")
      .Array("drawn", &Scores::drawn, "What the seed would have drawn there.");
  sampler.def(
      "score",
      [](Shared& self, const ArrayLike& logits, const ArrayLike& tokens, const MaybeArray& masks,
         std::string_view scale_name, const MaybeStage& stage) {
        const Scale scale = Take(ScaleNamed(scale_name));
        return WithText(self, logits, tokens, masks,
                        [&](Sampler& s, const auto& rows, const auto& ids, const auto& all) {
                          return s.Score(rows, ids, scale, all, StageOf(HandleOf(stage)));
                        });
      },
      "logits"_a, "tokens"_a, "masks"_a = nb::none(), nb::kw_only(), "scale"_a = "raw",
      "stage"_a = nb::none(),
      "Follows the tokens through a copy of this sampler, which stays as it is.\n\n"
      "`logits` has the row that each token was drawn from. The logprobs are those that\n"
      "sample_with_logprobs gives on this `scale`. For several samplers, see kbt.score_batch.");

  Record<ReplayReport>(module, "ReplayReport", "Whether a text came from a seed and settings.")
      .Field("verdict", &ReplayReport::verdict, VerdictName,
             "\"consistent\", \"inconsistent\" or \"cannot tell\".")
      .Field("reason", &ReplayReport::reason)
      .Field("steps", &ReplayReport::steps)
      .Field("matches", &ReplayReport::matches)
      .Field("expected_matches", &ReplayReport::expected_matches, "Under a wrong seed.")
      .Field("p_value", &ReplayReport::p_value, "The chance that a wrong seed matches as often.")
      .Field("largest_loss", &ReplayReport::largest_loss, "Of any mismatch, in logits.")
      .Field("beyond_margin", &ReplayReport::beyond_margin, "The mismatches that lost by more.");
  sampler.def(
      "replay",
      [](Shared& self, const ArrayLike& logits, const ArrayLike& tokens, const MaybeArray& masks,
         double margin) {
        return WithText(self, logits, tokens, masks,
                        [&](Sampler& s, const auto& rows, const auto& ids, const auto& all) {
                          return Replay(s, rows, ids, margin, all);
                        });
      },
      "logits"_a, "tokens"_a, "masks"_a = nb::none(), nb::kw_only(), "margin"_a = kUsualMargin,
      "Says whether this sampler's seed, options and prompt gave these tokens.\n\n"
      "The text follows any output that it has, so rewind the sampler that wrote the text.\n"
      "A mismatch may lose by up to `margin`, in logits. See docs/provenance.md.");

  Record<Detection>(module, "Detection", "How strongly a text shows a watermark.")
      .Field("p_value", &Detection::p_value,
             "At most the chance that a text written without the key looks this marked.")
      .Field("contexts", &Detection::contexts, "The distinct runs of four tokens that were scored.")
      .Field("begin", &Detection::begin, "The passage that looks most marked is tokens[begin:end].")
      .Field("end", &Detection::end)
      .bound()
      .def_prop_ro("is_marked", &Detection::is_marked, "Whether p_value is under 0.001.")
      .def_prop_ro(
          "is_too_short", &Detection::is_too_short,
          "Whether no mark was found, in a text so short that one would mostly be missed.");
  module.def(
      "detect_watermark",
      [](const ArrayLike& tokens, std::string_view key, const ArrayLike& leave_out) {
        const std::vector<Token> ids = ToIds(tokens, "tokens");
        const std::vector<Token> unscored = ToIds(leave_out, "leave_out");
        // A short text is done before a busy thread would give the GIL back.
        const Executor executor = ids.size() > 10'000 ? Interruptible() : Executor();
        return Unlocked([&] { return DetectWatermark(ids, key, unscored, executor); });
      },
      "tokens"_a, "key"_a, "leave_out"_a);
}

}  // namespace kbt::python
