// kbt.Sampler and its results.

#include "sampler/sampler.h"

#include "sampler/python/binding/record.h"
#include "sampler/python/binding/shared.h"
#include "sampler/saved.h"

namespace kbt::python {
namespace {

Shared* Copy(Shared& self) {
  return new Shared(self.WithHistory([](Sampler& s) { return s; }));
}

std::string SaveShared(Shared& self) {
  return self.WithHistory([](Sampler& s) { return Save(s); });
}

Sampler LoadUnlocked(std::string_view json) {
  return Unlocked([&] { return Load(json); });
}

template <bool kRecord>
Token DrawToken(Shared& self, const Inputs& in) {
  const Logits row = in.logits();
  const auto is_long = [&](const Sampler& s) {  // About a millisecond.
    const bool searches = s.options().dry_multiplier > 0 || s.options().no_repeat_ngram_size > 0;
    return in.draw.logprobs ||
           row.size() + (searches ? 8 * (s.prompt().size() + s.output().size()) : 0) > 1 << 20;
  };
  return Take(
      self.With([&](Sampler& s) { return kRecord ? s.Sample(row, in.draw) : s.Peek(row, in.draw); },
                is_long));
}

template <bool kRecord>
Report DrawWithLogprobs(Shared& self, Inputs& in, int64_t top, const MaybeArray& named,
                        std::string_view scale, bool kept) {
  const OwnedRequest asked(top, named, scale);
  Report out;
  in.draw.request = asked.view();
  in.draw.logprobs = &out;
  if (kept) in.draw.kept = &out.kept.emplace();
  DrawToken<kRecord>(self, in);
  return out;
}

Distribution Probabilities(Shared& self, Inputs& in, bool by_id) {
  in.draw.listing = by_id ? Listing::kById : Listing::kByRank;
  return Take(self.WithoutGil([&](Sampler& s) { return s.Probabilities(in.logits(), in.draw); }));
}

Scores Follow(Shared& self, Inputs& in, Token token, std::string_view scale_name) {
  const Scale scale = Take(ScaleNamed(scale_name));
  Scores scores;
  Take(self.WithoutGil(
      [&](Sampler& s) { return s.Follow(in.logits(), token, scale, scores, in.draw); }));
  return scores;
}

NumPy<float> Process(Shared& self, const ArrayLike& logits) {
  const Rows rows(logits);
  std::vector<float> processed(rows.columns());
  Take(self.WithoutGil([&](Sampler& s) { return s.Process(rows.One(), processed); }));
  return ToNumPy(std::move(processed));
}

// Binds a method that takes the parts of a draw, and then arguments of its own.
template <class Result, class In, class... More, class... Extra>
void DefDraw(nb::class_<Shared>& sampler, const char* name, Result (*method)(Shared&, In&, More...),
             const Extra&... extra) {
  sampler.def(
      name,
      [=](Shared& self, const ArrayLike& logits, const MaybeArray& mask, const MaybeArray& ids,
          const MaybeAllows& allows, const MaybeStage& stage, const MaybeArray& processed,
          More... more) {
        Inputs in(logits, mask, ids, allows, stage, processed);
        return method(self, in, more...);
      },
      "logits"_a, "mask"_a = nb::none(), nb::kw_only(), "ids"_a = nb::none(),
      "allows"_a = nb::none(), "stage"_a = nb::none(), "processed"_a = nb::none(), extra...);
}

nb::typed<nb::dict, int, double> ToDict(const std::vector<TokenLogprob>& entries) {
  nb::dict dict;
  for (const auto& [id, logprob] : entries) dict[nb::int_(id)] = logprob;
  return dict;
}

void BindResults(nb::module_& module) {
  Record<Distribution>(module, "Distribution",
                       "The tokens that a step keeps, and the chance that it draws each.")
      .Array("ids", &Distribution::ids)
      .Array("probabilities", &Distribution::probabilities);
  Record<Report>(module, "Logprobs",
                 "A drawn token with its logprobs, in nats, on the scale that was asked for.")
      .Field("token", &Logprobs::token)
      .Field("logprob", &Logprobs::logprob)
      .Field("rank", &Logprobs::rank, "Of the drawn token; the best has rank 1.")
      .Field("top", &Logprobs::top, ToDict, "By token id, best first.")
      .Field("named", &Logprobs::named, ToDict, "By token id.")
      .Field("kept", &Report::kept, "The tokens that it was drawn among, if they were asked for.");
  Record<Cut>(module, "Cut", "What one stage did.")
      .Field("stage", &Cut::stage, StageName, "As in the option `order`.")
      .Field("tokens_before", &Cut::tokens_before)
      .Field("tokens_after", &Cut::tokens_after)
      .Field("mass", &Cut::mass, "The share that it removed, of the distribution that it saw.");
  Record<Explanation>(module, "Explanation", "What a step does to a row.")
      .Array("logits", &Explanation::logits, "After masks and edits.")
      .Field("temperature", &Explanation::temperature)
      .Field("cuts", &Explanation::cuts)
      .Field("note", &Explanation::note, "Says how many finite logits counted as masks.")
      .Field("entropy_before_cut", &Explanation::entropy_before_cut, "Of all live tokens, in nats.")
      .Field("entropy_after_cut", &Explanation::entropy_after_cut, "Of what the draw is made from.")
      .Field("choices_before_cut", &Explanation::choices_before_cut, "exp(entropy_before_cut)")
      .Field("choices_after_cut", &Explanation::choices_after_cut, "exp(entropy_after_cut)")
      .Field("first_kept_rank", &Explanation::first_kept_rank,
             "The cuts keep ranks from this one.");
}

void BindDraws(nb::class_<Shared>& sampler) {
  DefDraw(
      sampler, "sample", DrawToken<true>,
      "Draws the next token and records it. The arguments combine freely.\n\n"
      "Args:\n"
      "    logits: One row: a NumPy array, a CPU tensor or a list.\n"
      "    mask: A grammar's packed bitmask, or one from kbt.mask.\n"
      "    ids: Makes the row a short list: the logits of these tokens.\n"
      "    allows: A mask as a function, from an array of ids to a bool for each. It is asked\n"
      "        only about tokens that could matter, and the token is that of the whole mask.\n"
      "    stage: A function from the ids that are left, best first, and their logits, to new\n"
      "        logits, where -inf drops a token. It runs after the truncations, or where the\n"
      "        option `order` has \"custom\".\n"
      "    processed: What `process` and then your own logits processors have made of the row.");
  DefDraw(sampler, "peek", DrawToken<false>, "Draws the next token without recording it.");
  const auto def_with_logprobs = [&](const char* name, auto method, const char* doc) {
    DefDraw(sampler, name, method, "top"_a = 0, "named"_a = nb::none(), "scale"_a = "raw",
            "kept"_a = false, doc);
  };
  def_with_logprobs(
      "sample_with_logprobs", DrawWithLogprobs<true>,
      "As sample, with the logprobs of the token, of the `top` best and of the ids `named`.\n\n"
      "`scale` is \"raw\" (the model's own), \"tempered\" (before any cut) or \"final\".\n"
      "`kept` adds what `probabilities` would give.");
  def_with_logprobs("peek_with_logprobs", DrawWithLogprobs<false>,
                    "As sample_with_logprobs, without recording the token.");
  DefDraw(
      sampler, "probabilities", Probabilities, "by_id"_a = false,
      "The tokens that the next draw chooses among: best first, or by id, which needs no sort.");
  DefDraw(sampler, "follow", Follow, "token"_a, "scale"_a = "raw",
          "One step of `score`, on this sampler, which records the token as if it had drawn it.");
  sampler.def(
      "process", Process, "logits"_a,
      "The row after the bans, biases and penalties, for logits processors that take a batch.\n\n"
      "Run those on it, and give their result to a draw as `processed`, beside the row itself.\n"
      "A token that a least length or an n-gram ban forbids is held back by 1e5, so that the rule\n"
      "can yield if the processors leave no other.");
  sampler.def(
      "explain",
      [](Shared& self, const ArrayLike& logits, const MaybeArray& mask, const MaybeArray& ids,
         const MaybeArray& processed) {
        const Inputs in(logits, mask, ids, {}, {}, processed);
        return Take(self.WithoutGil(
            [&](Sampler& s) { return s.Explain(in.logits(), in.draw.mask, in.draw.processed); }));
      },
      "logits"_a, "mask"_a = nb::none(), nb::kw_only(), "ids"_a = nb::none(),
      "processed"_a = nb::none(), "What the next draw does to the row, stage by stage.");
}

void Push(Shared& self, const ArrayLike& tokens) {
  if (int64_t token = 0; nb::try_cast(tokens, token)) {
    if (!std::in_range<Token>(token)) Throw(token, " is no token id");
    return Take(self.With([&](Sampler& s) { return s.Push(static_cast<Token>(token)); }));
  }
  const std::vector<Token> ids = ToIds(tokens, "the tokens");
  const auto push_all = [&](Sampler& s) {
    absl::Status status;
    const Checkpoint before = s.checkpoint();
    for (size_t i = 0; i < ids.size() && status.ok(); ++i) status = s.Push(ids[i]);
    if (!status.ok()) s.Restore(before).IgnoreError();
    return status;
  };
  Take(self.WithHistory(push_all, ids.size()));
}

void BindHistory(nb::class_<Shared>& sampler) {
  const auto tokens = [](auto part) {
    return [=](Shared& self) {
      return self.WithHistory(
          [&](Sampler& s) { return std::vector((s.*part)().begin(), (s.*part)().end()); });
    };
  };
  const auto with_ids = [](absl::Status (Sampler::*call)(std::span<const Token>)) {
    return [=](Shared& self, const ArrayLike& prompt) {
      const std::vector<Token> ids = ToIds(prompt, "the prompt");
      Take(self.WithHistory([&](Sampler& s) { return (s.*call)(ids); }, ids.size()));
    };
  };
  sampler.def("push", Push, "token"_a, "Records a token as output, or each of a sequence of them.")
      .def(
          "rewind",
          [](Shared& self, int64_t count) {
            if (count < 0) Throw("cannot rewind ", count, " tokens");
            Take(self.With([&](Sampler& s) { return s.Rewind(count); },
                           [&](const Sampler&) { return count > 1 << 15; }));
          },
          "count"_a,
          "Takes back the last `count` tokens of the output, for another try. With no seed, those\n"
          "steps get new noise, which no watermark marks. With a seed they replay.")
      .def(
          "checkpoint",
          [](Shared& self) { return self.With([](Sampler& s) { return s.checkpoint(); }); },
          "This place in the output, for `restore`.")
      .def(
          "restore",
          [](Shared& self, const Checkpoint& checkpoint) {
            Take(self.WithHistory([&](Sampler& s) { return s.Restore(checkpoint); }));
          },
          "checkpoint"_a,
          "Goes back to a checkpoint exactly, noise included, as speculation needs.")
      .def("reset", with_ids(&Sampler::Reset), "prompt"_a = nb::tuple(),
           "Starts again from this prompt, with a new seed if the options give none.")
      .def("set_prompt", with_ids(&Sampler::SetPrompt), "prompt"_a,
           "Starts again from this prompt with the same seed, so that it replays. See reset.")
      .def("append_prompt", with_ids(&Sampler::AppendPrompt), "tokens"_a,
           "For a chat's next turn: the output and then these join the prompt, and a new output\n"
           "starts. The seed and adaptive state stay.")
      .def(
          "branch",
          [](Shared& self, uint64_t index) {
            return new Shared(self.WithHistory([&](Sampler& s) { return s.Branch(index); }));
          },
          "index"_a,
          "A copy whose draws are independent of this sampler's and of its other branches', at "
          "any\n"
          "depth: for several samples of one prompt, a retry or a tree search.")
      .def_prop_ro(
          "seed", [](Shared& self) { return self.With([](Sampler& s) { return s.seed(); }); },
          "The one in use, given or not.")
      .def_prop_ro(
          "marks", [](Shared& self) { return self.With([](Sampler& s) { return s.marks(); }); },
          "Whether the watermark marks the next draw.")
      .def_prop_ro(
          "is_looping",
          [](Shared& self) { return self.With([](Sampler& s) { return s.is_looping(); }); },
          "Whether the output is now in a loop. This needs no option.")
      .def_prop_ro(
          "loops_broken",
          [](Shared& self) { return self.With([](Sampler& s) { return s.loops_broken(); }); },
          "How many loops break_loops has acted on in this output.")
      .def_prop_ro(
          "ended_turn",
          [](Shared& self) { return self.With([](Sampler& s) { return s.ended_turn(); }); },
          "Whether the last token is an end that break_loops brought about.")
      .def_prop_ro("prompt", tokens(&Sampler::prompt))
      .def_prop_ro("output", tokens(&Sampler::output));
}

}  // namespace

void BindSampler(nb::module_& module) {
  BindResults(module);
  [[maybe_unused]] const nb::class_<Checkpoint> checkpoint(module, "Checkpoint",
                                                           "A place in a sampler's output.");
  nb::class_<Shared> sampler(
      module, "Sampler",
      "One sequence being generated: Sampler(temperature=0.8, top_p=0.9, seed=1).\n\n"
      "The keywords are the options of docs/options.md. The same seed and history replay the same\n"
      "draw: for several samples of one prompt, use branch(). A call that raises\n"
      "changes nothing. A Sampler can be copied, pickled and shared between threads.");
  BindOptions(module, sampler);
  sampler
      .def("save", SaveShared,
           "The whole state as JSON, which every later release loads. It lacks any watermark_key,\n"
           "so the loaded sampler then needs set_watermark_key.")
      .def_static(
          "load", [](std::string_view json) { return new Shared(LoadUnlocked(json)); }, "json"_a,
          "From what save gave, here or in C or C++.")
      .def("__copy__", Copy)
      .def("__deepcopy__", [](Shared& self, nb::handle) { return Copy(self); })
      .def("__getstate__", SaveShared)
      .def("__setstate__",
           [](Shared& self, std::string_view json) { new (&self) Shared(LoadUnlocked(json)); });
  BindDraws(sampler);
  BindHistory(sampler);
  BindServing(module, sampler);
  BindProvenance(module, sampler);
#ifndef KBT_NO_HEAD
  BindHead(module, sampler);
#endif
}

}  // namespace kbt::python
