"""A plug-in that logs the rows and the sampler's seconds of each step, kbt's adapter included."""

import functools
import importlib.util
import os
import time
from typing import Any

from kbt._hosting import around

_seconds = 0.0  # Since the last line.


def _time(owner: Any, name: str, *, rows: Any = None) -> None:
    @around(owner, name)
    def timed(method: Any, *args: Any, **keywords: Any) -> Any:
        global _seconds
        start = time.perf_counter()
        result = method(*args, **keywords)
        _seconds += time.perf_counter() - start
        if rows:
            with open(os.environ["SAMPLER_CLOCK"], "a") as file:
                print(rows(result), _seconds, file=file)
            _seconds = 0
        return result


@functools.cache
def _time_vllm(worker: Any) -> None:
    runner = worker.model_runner
    sampler = getattr(runner, "sampler", None) or runner.model.sampler
    name = "forward" if hasattr(sampler, "forward") else "__call__"
    _time(type(sampler), name, rows=lambda output: len(output.sampled_token_ids))
    if hasattr(worker, "kbt_worker"):
        _time(worker.kbt_worker, "start_step")
        _time(worker.kbt_worker, "end_step")


def plug_in() -> None:
    if importlib.util.find_spec("sglang"):
        from sglang.srt.sampling.sampling_pipeline import SamplingPipeline

        _time(SamplingPipeline, "sample", rows=len)
        return
    from vllm.v1.worker.worker_base import WorkerWrapperBase

    @around(WorkerWrapperBase, "execute_model")
    def execute_model(method: Any, self: Any, step: Any) -> Any:
        _time_vllm(self)
        return method(self, step)
