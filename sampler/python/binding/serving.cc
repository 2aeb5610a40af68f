// Sampler.verify, and what kbt/_serving.py builds batches and shards on.

#include <atomic>
#include <cstring>
#include <functional>

#include "nanobind/stl/tuple.h"
#include "sampler/batch.h"
#include "sampler/python/binding/record.h"
#include "sampler/python/binding/shared.h"
#include "sampler/shards.h"

namespace kbt::python {
namespace {

// Returns what `finish` makes of the tokens emitted.
template <class Finish>
auto Verify(Shared& self, const ArrayLike& logits, const ArrayLike& draft, const MaybeArray& masks,
            const OwnedRequest* request, Finish finish) {
  const Rows rows(logits);
  const std::vector<Token> drafted = ToIds(draft, "the draft");
  const std::vector<Words> words = EachMask(masks, rows.size(), rows.columns());
  const std::vector<Mask> each = MasksOf(words);
  std::vector<Logprobs> logprobs(request ? rows.size() : 0);
  return self.WithoutGil([&](Sampler& s) {
    return finish(Take(request ? s.Verify(rows.matrix(), drafted, each, request->view(), logprobs)
                               : s.Verify(rows.matrix(), drafted, each)),
                  logprobs);
  });
}

using List = nb::typed<nb::list, nb::any>;

// Calls work(slots), and returns each row's token, error and logprobs.
template <class Work>
std::tuple<NumPy<Token>, List, List> WithSlots(
    const std::vector<Shared*>& samplers, const MaybeArray& masks, size_t columns,
    const std::vector<std::optional<OwnedRequest>>& requests, Work work) {
  std::vector<Slot> slots(samplers.size());
  const std::vector<Words> words = EachMask(masks, slots.size(), columns);
  for (size_t i = 0; i < slots.size(); ++i) {
    if (samplers[i]) slots[i].sampler = samplers[i]->unguarded();
    if (masks) slots[i].mask = words[i].mask();
    if (const auto* request = i < requests.size() ? &requests[i] : nullptr; request && *request)
      slots[i].request = (*request)->view();
  }
  Unlocked([&] {
    const std::vector<Shared::Lock> locks = HoldAll(samplers);
    return work(std::span(slots));
  });
  std::vector<Token> tokens;
  List errors;
  List logprobs;
  for (Slot& slot : slots) {
    tokens.push_back(slot.token.value_or(-1));
    errors.append(slot.token.ok() ? nb::none() : ErrorOf(slot.token.status()));
    logprobs.append(slot.token.ok() && slot.request ? nb::cast(std::move(slot.logprobs))
                                                    : nb::none());
  }
  return {ToNumPy(std::move(tokens)), errors, logprobs};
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
      [](Shared& self, const ArrayLike& rows, const ArrayLike& draft, const MaybeArray& masks) {
        return Verify(self, rows, draft, masks, nullptr, [](auto emitted, auto&) {
          return std::vector(emitted.begin(), emitted.end());
        });
      },
      "rows"_a, "draft"_a, "masks"_a = nb::none(),
      "Speculative decoding: samples row after row while the draft agrees.\n\n"
      "Takes k + 1 rows for k drafted tokens, and returns the 1 to k + 1 tokens emitted. They are\n"
      "those of sample(), whatever the drafter. `masks` has a bitmask, or None, for each row.");
  sampler.def(
      "verify_with_logprobs",
      [](Shared& self, const ArrayLike& rows, const ArrayLike& draft, const MaybeArray& masks,
         int64_t top, const MaybeArray& named, std::string_view scale) {
        const OwnedRequest request(top, named, scale);
        return Verify(self, rows, draft, masks, &request, [](auto emitted, auto& logprobs) {
          logprobs.resize(emitted.size());
          return std::move(logprobs);
        });
      },
      "rows"_a, "draft"_a, "masks"_a = nb::none(), nb::kw_only(), "top"_a = 0,
      "named"_a = nb::none(), "scale"_a = "raw", "As verify, with the logprobs of each token.");

  module.def(
      "sample_batch",
      [](const std::vector<Shared*>& samplers, const ArrayLike& logits, const MaybeArray& masks,
         const std::vector<std::optional<OwnedRequest>>& requests, nb::handle pool) {
        const Rows rows(logits);
        return WithSlots(samplers, masks, rows.columns(), requests, [&](std::span<Slot> each) {
          return SampleBatch(rows.matrix(), each, pool.is_none() ? Executor() : ExecutorOf(pool));
        });
      },
      "samplers"_a, "rows"_a, "masks"_a.none(), "requests"_a, "executor"_a.none());
  module.def(
      "sample_shards",
      [](const std::vector<Shared*>& samplers, const ArrayLike& logits, const MaybeArray& masks,
         size_t offset, size_t ranks, const Gather& gather) {
        const Rows rows(logits);
        return WithSlots(samplers, masks, 0, {}, [&](std::span<Slot> each) {
          return SampleShards(rows.matrix(), each, {offset, ranks, AllGatherOf(gather)});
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
