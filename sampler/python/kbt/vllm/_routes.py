"""Three ways to vLLM's logits: the runners' samplers, their public hook, and the older V1 class."""

import itertools
import sys
import weakref
from importlib.metadata import entry_points
from typing import Any

import numpy as np
import torch
from vllm.platforms import current_platform
from vllm.v1.outputs import LogprobsTensors

import kbt
from kbt._hosting import Text, around, best_logprobs, refuse
from kbt.vllm._engine import Worker


def _logprobs(batch: kbt.Batch) -> Any:
    """A row has its token, and then the ids that it named or else the best."""
    if batch.token_logprobs is None:
        return None
    ids, values = best_logprobs(batch)
    if batch.named_logprobs is not None and (width := batch.named_logprobs.shape[1]):
        more = (0, 0), (0, max(0, width - ids.shape[1]))
        ids, values = np.pad(ids, more), np.pad(values, more, constant_values=-np.inf)
        for row, entry in enumerate(batch.logprobs):
            if entry and (named := entry.named):
                ids[row, : len(named)], values[row, : len(named)] = [*named], [*named.values()]
    return LogprobsTensors(
        torch.from_numpy(np.concatenate([batch.tokens[:, None], ids], 1, dtype=np.int64)),
        torch.from_numpy(np.concatenate([batch.token_logprobs[:, None], values], 1, dtype="f")),
        torch.from_numpy(batch.ranks),
    )


class RunnerWorker(Worker):
    """For the runners of 0.34 and later, whose sampler has an index for each request."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self._by_index: dict[int, Text | None] = {}
        model = config.model_config
        # Others' processors run on the engine's copy of the rows, which only the hook sees.
        has_others = model.logits_processors or entry_points(group="vllm.logits_processors")
        self.takes_all = current_platform.device_type == "cpu" and (
            not has_others or current_platform.uses_standalone_cpu_model_runner()
        )
        if not self.takes_all:
            is_raw = model.logprobs_mode == "raw_logprobs"
            refuse({f"--logprobs-mode {model.logprobs_mode} on this runner": not is_raw})
            model.logits_processors = [*(model.logits_processors or ()), self._processor()]

    def _add(self, index: int, params: Any) -> bool:
        self._by_index[index] = getattr(params, "kbt_text", None)
        return self._by_index[index] is not None

    def _processor(self) -> type:
        from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

        worker = self

        class Kbt(LogitsProcessor):  # type: ignore[misc]
            def add_request(self, index: int, params: Any) -> bool:
                return worker._add(index, params)

            def apply(self, logits: torch.Tensor, context: Any) -> torch.Tensor:
                texts = [*map(worker._by_index.get, context.idx_mapping_np.tolist())]
                ends = context.pos.tolist() if any(texts) else []  # This waits for the GPU.
                rows = [  # One that ends before its text does is of a chunk of the prompt.
                    row
                    for row, text in enumerate(texts)
                    if text and ends[row] + 1 >= len(text.prompt) + len(text.output)
                ]
                if rows:
                    batch = worker.draw([texts[row] for row in rows], logits[rows].cpu())
                    logits[rows] = -torch.inf
                    logits[rows, batch.tokens.tolist()] = 0
                return logits

        return Kbt

    def attach(self, runner: Any) -> str:
        sampler = runner.sampler
        if sampler is None:
            return "this model samples nothing"
        if not self.takes_all:
            return "it draws for the requests that need its options, as a logits processor"
        kind = type(sampler)
        refuse({f"this model's {kind.__name__}": kind.__name__ not in ("Sampler", "CPUSampler")})
        make_output = sys.modules[kind.__module__].SamplerOutput

        @around(sampler, "add_request")
        def add_request(method: Any, index: int, params: Any) -> None:
            method(index, params)
            self._add(index, params)

        @around(kind, "__call__")
        def call(_method: Any, _sampler: Any, logits: Any, step: Any) -> Any:
            ends = step.num_computed_prefill_tokens_np + step.num_scheduled_tokens
            is_due = ends >= step.prefill_len_np  # If not, the row is of a chunk of the prompt.
            rows = zip(step.idx_mapping_np.tolist(), is_due.tolist(), strict=True)
            batch = self.draw([self._by_index.get(i) if due else None for i, due in rows], logits)
            return make_output(
                sampled_token_ids=torch.from_numpy(batch.tokens.astype(np.int64)[:, None]),
                logprobs_tensors=_logprobs(batch),
                num_nans=None,
                num_sampled=torch.from_numpy(is_due.astype(np.int32)),
                num_rejected=torch.from_numpy(np.zeros(len(is_due), np.int32)),
            )

        return f"it takes the whole draw from {kind.__name__}"


class V1Worker(Worker):
    """For the V1 class, which vendors' runners call, each with its own order of rows.

    All that they have in common is a temperature for each row. kbt has taken the real one, so that
    field carries a ticket for the text: a whole number, which float32 holds exactly.
    """

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        refuse(
            {
                "a GPU in this release of vLLM": current_platform.is_cuda_alike(),
                "--async-scheduling": config.scheduler_config.async_scheduling,
            }
        )
        self._tickets = itertools.count()
        self._by_ticket: weakref.WeakValueDictionary[float, Text] = weakref.WeakValueDictionary()

    def label(self, params: Any, text: Text) -> None:
        tickets = (10.0 + count % 2**23 for count in self._tickets)
        params.temperature = next(each for each in tickets if each not in self._by_ticket)
        self._by_ticket[params.temperature] = text

    def attach(self, _runner: Any) -> str:
        from vllm.v1.outputs import SamplerOutput
        from vllm.v1.sample.logits_processor import BUILTIN_LOGITS_PROCESSORS
        from vllm.v1.sample.sampler import Sampler

        @around(Sampler, "forward")
        def forward(
            method: Any,
            sampler: Any,
            logits: Any,
            sampling_metadata: Any,
            *args: Any,
            **keywords: Any,
        ) -> Any:
            if sampling_metadata.temperature is None:  # A warm-up, with no request of kbt's.
                return method(sampler, logits, sampling_metadata, *args, **keywords)
            for processor in sampling_metadata.logitsprocs.all:
                inner = getattr(processor, "logitprocs", [processor])[0]  # IBM wraps them.
                if type(inner) not in BUILTIN_LOGITS_PROCESSORS:
                    logits = processor.apply(logits)
            texts = [*map(self._by_ticket.get, sampling_metadata.temperature.tolist())]
            batch = self.draw(texts, logits.cpu())
            tokens = torch.from_numpy(batch.tokens[:, None]).to(logits.device)
            return SamplerOutput(tokens, _logprobs(batch))

        return "it takes the whole draw from the V1 Sampler"
