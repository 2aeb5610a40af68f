// kbt.Sampler and its results.

#include "sampler/sampler.h"

#include "sampler/dialects.h"
#include "sampler/internal/base/status.h"
#include "sampler/python/bindings.h"
#include "sampler/python/shared.h"
#include "sampler/saved.h"

namespace kbt::python {
namespace {

// The arguments that every draw takes.
class Inputs {
 public:
  Inputs(const ArrayLike& logits, const MaybeArray& mask, const MaybeArray& ids)
      : rows_(logits), words_(mask, ids ? 0 : rows_.columns()) {
    if (ids) ids_ = ToIds(*ids, "ids");
  }

  Logits logits() const { return ids_ ? Logits::ShortList(*ids_, rows_.One()) : rows_.One(); }
  Mask mask() const { return words_.mask(); }

 private:
  Rows rows_;
  Words words_;
  std::optional<std::vector<Token>> ids_;
};

Options Read(nb::handle request, std::string_view dialect = "kbt", nb::handle words = nb::none()) {
  Vocabulary vocabulary;
  if (!words.is_none()) {
    for (const nb::handle text : Convert("texts", words)) {
      const auto bytes = nb::borrow<nb::bytes>(text);
      vocabulary.texts.emplace_back(bytes.c_str(), bytes.size());
    }
    vocabulary.end_of_generation = ToIds(words.attr("end_of_generation"), "end_of_generation");
    if (const nb::object tokenize = words.attr("tokenize"); !tokenize.is_none()) {
      vocabulary.tokenize = [=](std::string_view text) {
        return ToIds(tokenize(Decode(text)), "tokenize's result");
      };
    }
  }
  return Take(ReadOptions(nb::cast<std::string>(Convert("to_json", request)),
                          Take(DialectNamed(dialect)), &vocabulary));
}

nb::dict OptionsOf(Shared& self) {
  return nb::cast<nb::dict>(
      Convert("from_json", self.With([](Sampler& s) { return ToJson(s.options()); })));
}

// Merging needs Python, which cannot run under the lock. So it starts again if another thread won.
void UpdateOptions(Shared& self, const nb::kwargs& changes) {
  for (bool done = false; !done;) {
    const Options before = self.With([](Sampler& s) { return s.options(); });
    auto all = nb::cast<nb::dict>(Convert("from_json", ToJson(before)));
    all.update(changes);
    const Options after = Read(all);
    Take(self.With([&](Sampler& s) {
      done = s.options() == before;
      return done ? s.SetOptions(after) : absl::OkStatus();
    }));
  }
}

Shared* Copy(Shared& self) {
  return new Shared(self.With([](Sampler& s) { return s; }));
}

template <bool kRecord>
Token Draw(Shared& self, const ArrayLike& logits, const MaybeArray& mask, const MaybeArray& ids) {
  const Inputs in(logits, mask, ids);
  return Take(self.With([&](Sampler& s) {
    return kRecord ? s.Sample(in.logits(), in.mask()) : s.Peek(in.logits(), in.mask());
  }));
}

template <bool kRecord>
Logprobs DrawWithLogprobs(Shared& self, const ArrayLike& logits, const MaybeArray& mask,
                          const MaybeArray& ids, int64_t top, const MaybeArray& named,
                          std::string_view scale) {
  const Inputs in(logits, mask, ids);
  const OwnedRequest asked(top, named, scale);
  const LogprobRequest request = asked.view();
  Logprobs out;
  Take(self.WithoutGil([&](Sampler& s) {
    return kRecord ? s.Sample(in.logits(), in.mask(), request, out)
                   : s.Peek(in.logits(), in.mask(), request, out);
  }));
  return out;
}

nb::typed<nb::dict, int, double> ToDict(const std::vector<TokenLogprob>& entries) {
  nb::dict dict;
  for (const auto& [id, logprob] : entries) dict[nb::int_(id)] = logprob;
  return dict;
}

void BindResults(nb::module_& module) {
  Record<Logprobs>(module, "Logprobs",
                   "A drawn token with its logprobs, in nats, on the scale that was asked for.")
      .def_ro("token", &Logprobs::token)
      .def_ro("logprob", &Logprobs::logprob)
      .def_ro("rank", &Logprobs::rank, "Of the drawn token; the best has rank 1.")
      .def_prop_ro(
          "top", [](const Logprobs& l) { return ToDict(l.top); }, "By token id, best first.")
      .def_prop_ro("named", [](const Logprobs& l) { return ToDict(l.named); });
  Record<Distribution>(module, "Distribution",
                       "The tokens that a step keeps, and the chance that it draws each.")
      .def_prop_ro(
          "ids", [](const Distribution& d) { return ToNumPy(d.ids); }, nb::rv_policy::automatic)
      .def_prop_ro(
          "probabilities", [](const Distribution& d) { return ToNumPy(d.probabilities); },
          nb::rv_policy::automatic);
  Record<Cut>(module, "Cut", "What one stage did.")
      .def_prop_ro("stage", [](const Cut& c) { return StageName(c.stage); })
      .def_ro("tokens_before", &Cut::tokens_before)
      .def_ro("tokens_after", &Cut::tokens_after)
      .def_ro("mass", &Cut::mass, "The share that it removed, of the distribution that it saw.");
  Record<Explanation>(module, "Explanation", "What a step does to a row.")
      .def_prop_ro(
          "logits", [](const Explanation& e) { return ToNumPy(e.logits); },
          nb::rv_policy::automatic, "After masks and edits.")
      .def_ro("temperature", &Explanation::temperature)
      .def_ro("cuts", &Explanation::cuts);
}

void BindDraws(nb::class_<Shared>& sampler) {
  const auto def_draw = [&](const char* name, auto function, const auto&... more) {
    sampler.def(name, function, "logits"_a, "mask"_a = nb::none(), nb::kw_only(),
                "ids"_a = nb::none(), more...);
  };
  def_draw(
      "sample", Draw<true>,
      "Draws the next token and records it.\n\n"
      "`logits` is one row: a NumPy array, a CPU tensor or a list. `mask` is a grammar's packed\n"
      "bitmask. With `ids`, the row is a short list: the logits of those tokens.");
  def_draw("peek", Draw<false>, "Draws the next token without recording it.");
  def_draw(
      "sample_with_logprobs", DrawWithLogprobs<true>, "top"_a = 0, "named"_a = nb::none(),
      "scale"_a = "raw",
      "As sample, with the logprobs of the token, of the `top` best and of the ids `named`.\n\n"
      "`scale` is \"raw\" (the model's own), \"tempered\" (before any cut) or \"final\".");
  def_draw("peek_with_logprobs", DrawWithLogprobs<false>, "top"_a = 0, "named"_a = nb::none(),
           "scale"_a = "raw", "As sample_with_logprobs, without recording the token.");
  def_draw(
      "probabilities",
      [](Shared& self, const ArrayLike& logits, const MaybeArray& mask, const MaybeArray& ids,
         bool by_id) {
        const Inputs in(logits, mask, ids);
        return Take(self.WithoutGil([&](Sampler& s) {
          return s.Probabilities(in.logits(), in.mask(), by_id ? Listing::kById : Listing::kByRank);
        }));
      },
      "by_id"_a = false,
      "The tokens that the next draw chooses among: best first, or by id, which needs no sort.");
  def_draw(
      "explain",
      [](Shared& self, const ArrayLike& logits, const MaybeArray& mask, const MaybeArray& ids) {
        const Inputs in(logits, mask, ids);
        return Take(self.WithoutGil([&](Sampler& s) { return s.Explain(in.logits(), in.mask()); }));
      },
      "What the next draw does to the row, stage by stage.");
}

void BindHistory(nb::class_<Shared>& sampler) {
  const auto tokens = [](auto part) {
    return [=](Shared& self) {
      return self.With(
          [&](Sampler& s) { return std::vector((s.*part)().begin(), (s.*part)().end()); });
    };
  };
  sampler
      .def(
          "push",
          [](Shared& self, int64_t token) {
            Take(internal::CheckId(token, kMaxVocabSize, "the output"));
            Take(self.With([&](Sampler& s) { return s.Push(static_cast<Token>(token)); }));
          },
          "token"_a, "Records a token as output.")
      .def(
          "rewind",
          [](Shared& self, int64_t count) {
            if (count < 0) throw Failure(internal::Refuse("cannot rewind ", count, " tokens"));
            Take(self.With([&](Sampler& s) { return s.Rewind(count); }));
          },
          "count"_a, "Undoes the last `count` tokens of the output exactly.")
      .def(
          "set_prompt",
          [](Shared& self, const ArrayLike& prompt) {
            const std::vector<Token> ids = ToIds(prompt, "the prompt");
            Take(self.With([&](Sampler& s) { return s.SetPrompt(ids); }));
          },
          "prompt"_a, "Starts again from this prompt, with the same seed.")
      .def(
          "reset", [](Shared& self) { self.With([](Sampler& s) { s.Reset(); }); },
          "Starts again with no prompt, and with a new seed if the options give none.")
      .def(
          "fork",
          [](Shared& self, uint64_t sequence) {
            return new Shared(self.With([&](Sampler& s) { return s.Fork(sequence); }));
          },
          "sequence"_a,
          "A copy whose draws are independent of those of every other sequence number.")
      .def_prop_ro(
          "seed", [](Shared& self) { return self.With([](Sampler& s) { return s.seed(); }); },
          "The one in use, given or not.")
      .def_prop_ro("prompt", tokens(&Sampler::prompt))
      .def_prop_ro("output", tokens(&Sampler::output));
}

}  // namespace

void BindSampler(nb::module_& module) {
  BindResults(module);
  nb::class_<Shared> sampler(
      module, "Sampler",
      "One sequence being generated: Sampler(temperature=0.8, top_p=0.9, seed=1).\n\n"
      "The keywords are the options of docs/options.md. The same seed and history replay the same\n"
      "draw: for several samples of one prompt, use fork() or `sequence`. A call that raises\n"
      "changes nothing. A Sampler can be copied, pickled and shared between threads.");
  sampler
      .def(
          "__init__",
          [](Shared* self, const nb::kwargs& options) {
            new (self) Shared(Take(Sampler::Create(Read(options))));
          },
          nb::sig("def __init__(self, **options: object) -> None"))
      .def_static(
          "from_request",
          [](nb::handle request, std::string_view dialect, nb::handle vocabulary) {
            return new Shared(Take(Sampler::Create(Read(request, dialect, vocabulary))));
          },
          "request"_a, "dialect"_a = "kbt", "vocabulary"_a = nb::none(),
          "From a dict or JSON in one of the dialects of kbt.dialects().\n\n"
          "A kbt.Vocabulary resolves any text in the request.")
      .def_prop_ro("options", OptionsOf, nb::sig("def options(self, /) -> dict[str, typing.Any]"),
                   "Those that differ from their defaults, as keywords for Sampler.")
      .def("update_options", UpdateOptions,
           nb::sig("def update_options(self, **changes: object) -> None"),
           "Changes these options, and keeps the others and the history. None is the default.")
      .def("__copy__", Copy)
      .def("__deepcopy__", [](Shared& self, nb::handle) { return Copy(self); })
      .def("__getstate__",
           [](Shared& self) { return self.With([](Sampler& s) { return Save(s); }); })
      .def("__setstate__",
           [](Shared& self, std::string_view saved) { new (&self) Shared(Take(Load(saved))); });
  BindDraws(sampler);
  BindHistory(sampler);
  BindServing(module, sampler);
}

}  // namespace kbt::python
