// Sampler.verify, and what kbt/_serving.py builds batches and shards on.

#include <atomic>
#include <cmath>
#include <cstring>
#include <functional>

#include "nanobind/stl/tuple.h"
#include "sampler/batch.h"
#include "sampler/python/binding/record.h"
#include "sampler/python/binding/shared.h"
#include "sampler/shards.h"

namespace kbt::python {
namespace {

// Without a request, only the tokens are filled in.
std::vector<Report> Verify(Shared& self, const ArrayLike& logits, const ArrayLike& draft,
                           const MaybeArray& masks, const MaybeStage& function,
                           const OwnedRequest* request) {
  const Rows rows(logits);
  const std::vector<Token> drafted = ToIds(draft, "the draft");
  const std::vector<Words> words = EachMask(masks, rows.size(), rows.columns());
  const std::vector<Mask> each = MasksOf(words);
  const CustomStage stage = StageOf(HandleOf(function));
  std::vector<Logprobs> logprobs(rows.size());
  std::vector<Report> reports;
  self.WithoutGil([&](Sampler& s) {
    const auto emitted =
        Take(request ? s.Verify(rows.matrix(), drafted, each, request->view(), logprobs, stage)
                     : s.Verify(rows.matrix(), drafted, each, stage));
    for (const Token token : emitted) {
      reports.push_back({std::move(logprobs[reports.size()])});
      reports.back().token = token;
    }
  });
  return reports;
}

using List = nb::typed<nb::list, nb::any>;
using Fields = nb::typed<nb::dict, nb::str, nb::any>;

std::vector<Slot> SlotsOf(const std::vector<Shared*>& samplers, const std::vector<Words>& words) {
  std::vector<Slot> slots(samplers.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    if (samplers[i]) slots[i].sampler = samplers[i]->unguarded();
    if (!words.empty()) slots[i].mask = words[i].mask();
  }
  return slots;
}

bool HasLogprobs(const Slot& slot) { return slot.request && slot.token.value_or(-1) >= 0; }

void AddLogprobArrays(std::span<const Slot> slots, size_t columns, Fields& batch) {
  size_t top = 0;
  size_t named = 0;
  for (const Slot& slot : slots) {
    top = std::max(top, slot.request ? std::min(slot.request->top, columns) : 0);
    named = std::max(named, slot.request ? slot.request->named.size() : 0);
  }
  const size_t rows = slots.size();
  std::vector<double> drawn(rows, NAN), best(rows * top, -INFINITY), chosen(rows * named, NAN);
  std::vector<int32_t> ranks(rows), ids(rows * top, -1);
  for (size_t i = 0; i < rows; ++i) {
    if (!HasLogprobs(slots[i])) continue;
    const Logprobs& row = slots[i].logprobs;
    drawn[i] = row.logprob;
    ranks[i] = static_cast<int32_t>(row.rank);
    std::ranges::transform(row.top, ids.data() + i * top, &TokenLogprob::id);
    std::ranges::transform(row.top, best.data() + i * top, &TokenLogprob::logprob);
    std::ranges::transform(row.named, chosen.data() + i * named, &TokenLogprob::logprob);
  }
  batch["token_logprobs"] = ToNumPy(std::move(drawn));
  batch["ranks"] = ToNumPy(std::move(ranks));
  batch["top_ids"] = InShape(std::move(ids), {rows, top});
  batch["top_logprobs"] = InShape(std::move(best), {rows, top});
  batch["named_logprobs"] = InShape(std::move(chosen), {rows, named});
}

// Calls work(), and returns the fields of a kbt.Batch.
template <class Work>
Fields RunBatch(const std::vector<Shared*>& samplers, std::span<Slot> slots, size_t columns,
                Work work) {
  Unlocked([&] {
    const std::vector<Shared::Lock> locks = HoldAll(samplers);
    return work();
  });
  Fields batch;
  if (std::ranges::any_of(slots, [](const Slot& slot) { return slot.request.has_value(); }))
    AddLogprobArrays(slots, columns, batch);
  std::vector<Token> tokens;
  List errors, logprobs, kept;
  for (Slot& slot : slots) {
    tokens.push_back(slot.token.value_or(-1));
    errors.append(slot.token.ok() ? nb::none() : ErrorOf(slot.token.status()));
    logprobs.append(HasLogprobs(slot) ? nb::cast(Report{std::move(slot.logprobs)}) : nb::none());
    kept.append(slot.listing && tokens.back() >= 0 ? nb::cast(std::move(slot.kept)) : nb::none());
  }
  batch["tokens"] = ToNumPy(std::move(tokens));
  batch["errors"] = errors;
  batch["logprobs"] = logprobs;
  batch["kept"] = kept;
  return batch;
}

// This thread and the helpers that it submits to one of Python's pools each take rows until none is
// left. It never waits for a helper to start, so a busy pool cannot hold it up.
Executor ExecutorOf(nb::handle pool) {
  struct Progress {
    std::atomic<size_t> taken;
    std::atomic<size_t> done;
  };
  return [=](size_t count, const std::function<void(size_t)>& task) {
    const auto progress = std::make_shared<Progress>();  // A late helper outlives this call.
    const auto take_rows = [=, &task] {
      for (size_t i; (i = progress->taken++) < count;) {
        task(i);
        if (++progress->done == count) progress->done.notify_one();
      }
    };
    std::exception_ptr interrupt;
    {
      const WithTheGil acquire;
      try {
        Convert("help_with", pool, count,
                nb::cpp_function(take_rows, nb::call_guard<WithoutTheGil>()));
      } catch (nb::python_error& error) {
        // Some rows may be drawn, so all must be. A pool that refuses work only costs time.
        if (error.matches(PyExc_Exception)) {
          error.discard_as_unraisable(pool);
        } else {
          interrupt = std::current_exception();
        }
      }
    }
    take_rows();
    for (size_t done; (done = progress->done) < count;) progress->done.wait(done);
    if (interrupt) std::rethrow_exception(interrupt);
  };
}

// The batch keeps only the text of what a row's function raises.
template <class Function>
Function Noting(std::optional<nb::python_error>& raised, Function function) {
  if (!function) return function;
  return [&raised, function](auto... arguments) {
    try {
      function(arguments...);
    } catch (nb::python_error& error) {
      // Before Python 3.12, what() is also what makes value() an exception.
      throw std::runtime_error(raised.emplace(std::move(error)).what());
    }
  };
}

// Each list is empty, or has an item or None for each row.
Fields SampleEachRow(const std::vector<Shared*>& samplers, const ArrayLike& logits,
                     const MaybeArray& masks, const List& requests, const List& allows,
                     const List& stages, const MaybeArray& processed, bool kept, nb::handle pool) {
  const Rows rows(logits);
  const std::optional<Rows> processed_rows =
      processed ? std::make_optional<Rows>(*processed, "processed") : std::nullopt;
  if (processed_rows && processed_rows->size() != samplers.size())
    Throw("there are ", samplers.size(), " samplers for ", processed_rows->size(),
          " processed rows");
  const std::vector<Words> words = EachMask(masks, samplers.size(), rows.columns());
  std::vector<Slot> slots = SlotsOf(samplers, words);
  std::vector<std::optional<nb::python_error>> raised(slots.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    if (i < requests.size() && !requests[i].is_none())
      slots[i].request = nb::cast<const OwnedRequest&>(requests[i]).view();
    if (i < allows.size()) slots[i].allows = Noting(raised[i], LazyMaskOf(allows[i]));
    if (i < stages.size()) slots[i].stage = Noting(raised[i], StageOf(stages[i]));
    if (processed_rows) slots[i].processed = (*processed_rows)[i];
    if (kept) slots[i].listing = Listing::kByRank;
  }
  const Fields batch = RunBatch(samplers, slots, rows.columns(), [&] {
    return SampleBatch(rows.matrix(), slots, pool.is_none() ? Executor() : ExecutorOf(pool));
  });
  for (size_t i = 0; i < raised.size(); ++i) {
    std::optional<nb::python_error>& error = raised[i];
    if (!error) continue;
    if (!error->matches(PyExc_Exception)) throw std::move(*error);  // Such as an interrupt.
    batch["errors"][i] = error->value();
  }
  return batch;
}

AllGather AllGatherOf(const nb::callable& gather) {
  return [&](std::span<const std::byte> mine, std::span<std::byte> all) {
    const WithTheGil acquire;
    const nb::bytes got(CallPython(gather, nb::bytes(mine.data(), mine.size())));
    if (got.size() != all.size()) {
      return internal::Refuse("all_gather gave ", got.size(), " bytes, not ", all.size());
    }
    std::memcpy(all.data(), got.data(), all.size());
    return absl::OkStatus();
  };
}

}  // namespace

void BindServing(nb::module_& module, nb::class_<Shared>& sampler) {
  using RequestState = std::tuple<int, int64_t, ArrayLike, std::string>;
  using Gather = nb::typed<nb::callable, nb::bytes(nb::bytes)>;
  nb::class_<OwnedRequest>(module, "LogprobRequest",
                           "Which logprobs a row of a batch wants, as in sample_with_logprobs.")
      .def(nb::init<int64_t, const MaybeArray&, std::string_view>(), nb::kw_only(), "top"_a = 0,
           "named"_a = nb::none(), "scale"_a = "raw")
      .def_prop_ro("top", [](const OwnedRequest& r) { return r.view().top; })
      .def_prop_ro("named",
                   [](const OwnedRequest& r) {
                     return std::vector(r.view().named.begin(), r.view().named.end());
                   })
      .def_prop_ro("scale", &OwnedRequest::scale_name)
      .def("__repr__", Describe)
      .def("__getstate__",
           [](nb::handle r) {
             return nb::cast<RequestState>(
                 nb::make_tuple(kRecordFormat, r.attr("top"), r.attr("named"), r.attr("scale")));
           })
      .def("__setstate__", [](OwnedRequest& self, const RequestState& state) {
        const auto& [version, top, named, scale] = state;
        CheckRecordFormat(version);
        new (&self) OwnedRequest(top, named, scale);
      });

  sampler.def(
      "verify",
      [](Shared& self, const ArrayLike& rows, const ArrayLike& draft, const MaybeArray& masks,
         const MaybeStage& stage) {
        std::vector<Token> emitted;
        for (const Report& step : Verify(self, rows, draft, masks, stage, nullptr))
          emitted.push_back(step.token);
        return emitted;
      },
      "rows"_a, "draft"_a, "masks"_a = nb::none(), nb::kw_only(), "stage"_a = nb::none(),
      "Speculative decoding: samples row after row while the draft agrees.\n\n"
      "Takes k + 1 rows for k drafted tokens, and returns the 1 to k + 1 tokens emitted. They are\n"
      "those of sample(), whatever the drafter. `masks` has a bitmask, or None, for each row.");
  sampler.def(
      "verify_with_logprobs",
      [](Shared& self, const ArrayLike& rows, const ArrayLike& draft, const MaybeArray& masks,
         int64_t top, const MaybeArray& named, std::string_view scale, const MaybeStage& stage) {
        const OwnedRequest request(top, named, scale);
        return Verify(self, rows, draft, masks, stage, &request);
      },
      "rows"_a, "draft"_a, "masks"_a = nb::none(), nb::kw_only(), "top"_a = 0,
      "named"_a = nb::none(), "scale"_a = "raw", "stage"_a = nb::none(),
      "As verify, with the logprobs of each token.");

  module.def("sample_batch", SampleEachRow, "samplers"_a, "rows"_a, "masks"_a.none(), "requests"_a,
             "allows"_a, "stages"_a, "processed"_a.none(), "kept"_a, "executor"_a.none());
  module.def(
      "sample_shards",
      [](const std::vector<Shared*>& samplers, const ArrayLike& logits, const MaybeArray& masks,
         size_t offset, size_t ranks, const Gather& gather) {
        const Rows rows(logits);
        const std::vector<Words> words = EachMask(masks, samplers.size(), 0);
        std::vector<Slot> slots = SlotsOf(samplers, words);
        return RunBatch(samplers, slots, 0, [&] {
          return SampleShards(rows.matrix(), slots, {offset, ranks, AllGatherOf(gather)});
        });
      },
      "samplers"_a, "rows"_a, "masks"_a.none(), "offset"_a, "ranks"_a, "all_gather"_a);
  module.def(
      "fail_shards",
      [](std::string_view why, size_t rows, size_t ranks, const Gather& gather) {
        std::vector<Slot> slots(rows);
        SampleShards({nullptr, 0, 0, DType::kFloat32}, slots,
                     {0, ranks, AllGatherOf(gather), internal::Refuse(why)})
            .IgnoreError();
      },
      "why"_a, "rows"_a, "ranks"_a, "all_gather"_a);
}

}  // namespace kbt::python
