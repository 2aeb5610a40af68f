"""Batches and shards: many rows in one call, each with the token that it would draw alone."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kbt import _core
from kbt._convert import each
from kbt._core import LogprobRequest, Logprobs, Sampler
from kbt._errors import BadArgument, Error


@dataclass(frozen=True, eq=False)
class Batch:
    """An entry for each row. One that failed has the token -1, and its sampler is as it was."""

    tokens: NDArray[np.int32]
    errors: list[Error | None]
    logprobs: list[Logprobs | None]

    def check(self) -> "Batch":
        """Raises the error of the first row that has one, or returns the batch."""
        for row, error in enumerate(self.errors):
            if error is not None:
                raise type(error)(f"row {row}: {error}")
        return self


def held_samplers(samplers: Sequence[Sampler]) -> tuple[Sampler, ...]:
    """A tuple, which keeps them alive whatever another thread does to the caller's list."""
    held = tuple(samplers)
    for row, sampler in enumerate(held):
        if not isinstance(sampler, Sampler):
            raise BadArgument(f"the sampler of row {row} is a {type(sampler).__name__}")
    return held


def sample_batch(
    samplers: Sequence[Sampler],
    rows: ArrayLike,
    masks: ArrayLike | None = None,
    *,
    logprobs: LogprobRequest | Sequence[LogprobRequest | None] | None = None,
    executor: Executor | None = None,
) -> Batch:
    """Samples row i of a matrix with samplers[i]. One bad row harms no other.

    `masks` is a matrix of bitmasks, or has a bitmask or None for each row. `logprobs` is a request
    for all rows, or for each. With an `executor`, such as a ThreadPoolExecutor, its threads help
    this one. No thread holds the GIL while it samples.
    """
    held = held_samplers(samplers)
    if executor is not None and not isinstance(executor, Executor):
        raise BadArgument(f"executor must be a ThreadPoolExecutor; got {type(executor).__name__}")
    if logprobs is None or isinstance(logprobs, LogprobRequest):
        logprobs = [logprobs] * len(held)
    requests = each(logprobs, len(held), "logprob requests")
    return Batch(*_core.sample_batch(held, rows, masks, requests, executor))


def sample_shards(
    samplers: Sequence[Sampler],
    rows: ArrayLike,
    masks: ArrayLike | None = None,
    *,
    offset: int,
    ranks: int,
    all_gather: Callable[[bytes], bytes],
    failure: str | None = None,
) -> Batch:
    """As sample_batch, for one rank's columns, from id `offset` on, of a split vocabulary.

    Every rank calls this with copies of the same samplers, and with masks over the whole
    vocabulary. `all_gather` takes this rank's bytes, and returns those of all ranks in rank order.
    What goes wrong on one rank is an error on all; a rank that has no logits to give says why in
    `failure`. `kbt.distributed` does this on torch.
    """
    held = tuple(samplers)
    has_gathered = False

    def gather(mine: bytes) -> bytes:
        nonlocal has_gathered
        has_gathered = True
        return all_gather(mine)

    try:
        if failure is not None:
            raise BadArgument(failure)
        if offset < 0:
            raise BadArgument(f"offset must be at least 0; got {offset}")
        return Batch(*_core.sample_shards(held_samplers(held), rows, masks, offset, ranks, gather))
    except Exception as error:
        if not has_gathered and ranks > 0:  # The others are waiting.
            _core.fail_shards(str(error), len(held), ranks, all_gather)
        raise
