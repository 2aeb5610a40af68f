"""Batches and shards: many rows in one call, each with the token that it would draw alone."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kbt import _core
from kbt._convert import each
from kbt._core import Distribution, LogprobRequest, Logprobs, Sampler
from kbt._errors import BadArgument, Error

_Allows = Callable[[NDArray[np.int32]], ArrayLike]
_Stage = Callable[[NDArray[np.int32], NDArray[np.float64]], ArrayLike]
_Request = LogprobRequest | int | None


@dataclass(frozen=True, eq=False)
class Batch:
    """An entry for each row. One that failed or was skipped has the token -1, and no other result.

    If any row asks for logprobs, the last five fields have them as arrays. The two of the top are
    rows x top, best first, and padded with -1 and -inf. A row with none has NaN, and the rank 0.
    """

    tokens: NDArray[np.int32]
    errors: list[Error | None]
    logprobs: list[Logprobs | None]
    kept: Sequence[Distribution | None] = ()
    token_logprobs: NDArray[np.float64] | None = None
    ranks: NDArray[np.int32] | None = None
    top_ids: NDArray[np.int32] | None = None
    top_logprobs: NDArray[np.float64] | None = None
    named_logprobs: NDArray[np.float64] | None = None

    def check(self) -> "Batch":
        """Raises the error of the first row that has one, or returns the batch."""
        for row, error in enumerate(self.errors):
            if error is not None:
                raise type(error)(f"row {row}: {error}") from error.__cause__
        return self


def held_samplers(samplers: Sequence[Sampler | None]) -> tuple[Any, ...]:
    """A tuple, which keeps them alive whatever another thread does to the caller's list."""
    held = tuple(samplers)
    for row, sampler in enumerate(held):
        if sampler is not None and not isinstance(sampler, Sampler):
            raise BadArgument(f"the sampler of row {row} is a {type(sampler).__name__}")
    return held


def _request(asked: Any) -> LogprobRequest | None:
    if asked is None or isinstance(asked, LogprobRequest):
        return asked
    if isinstance(asked, bool) or not isinstance(asked, int | np.integer):
        raise BadArgument(f"logprobs must be a number of tokens or a LogprobRequest; got {asked!r}")
    return LogprobRequest(top=int(asked))


def _for_each(functions: Any, count: int, name: str) -> list[Any]:
    if functions is None:
        return []
    return [functions] * count if callable(functions) else each(functions, count, name)


def sample_batch(
    samplers: Sequence[Sampler | None],
    rows: ArrayLike,
    masks: ArrayLike | None = None,
    *,
    logprobs: _Request | Sequence[_Request] = None,
    allows: _Allows | Sequence[_Allows | None] | None = None,
    stage: _Stage | Sequence[_Stage | None] | None = None,
    processed: ArrayLike | None = None,
    kept: bool = False,
    executor: Executor | None = None,
) -> Batch:
    """Samples row i of a matrix with samplers[i], or skips it if that is None.

    `masks` is a matrix of bitmasks, or has a bitmask or None for each row. `logprobs` is how many of
    the best tokens to list, or a LogprobRequest. It, `allows` and `stage` are for all rows, or are
    lists with one or None for each; `Sampler.sample` describes the last two and `processed`.

    One bad row harms no other, and its sampler is as it was. With an `executor`, such as a
    ThreadPoolExecutor, its threads help this one. No thread holds the GIL while it samples.
    """
    held = held_samplers(samplers)
    if executor is not None and not isinstance(executor, Executor):
        raise BadArgument(f"executor must be a ThreadPoolExecutor; got {type(executor).__name__}")
    count = len(held)
    if logprobs is None or not isinstance(logprobs, Iterable):
        requests = [_request(logprobs)] * count
    else:
        requests = [_request(asked) for asked in each(logprobs, count, "logprob requests")]
    lazy, stages = _for_each(allows, count, "lazy masks"), _for_each(stage, count, "stages")
    fields = _core.sample_batch(
        held, rows, masks, requests, lazy, stages, processed, kept, executor
    )
    for row, error in enumerate(fields["errors"] if lazy or stages else ()):
        if error is not None and not isinstance(error, Error):
            fields["errors"][row] = BadArgument(f"its lazy mask or stage raised {error!r}")
            fields["errors"][row].__cause__ = error
    return Batch(**fields)


def sample_shards(
    samplers: Sequence[Sampler | None],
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
        return Batch(**_core.sample_shards(held_samplers(held), rows, masks, offset, ranks, gather))
    except Exception as error:
        if not has_gathered and ranks > 0:  # The others are waiting.
            _core.fail_shards(str(error), len(held), ranks, all_gather)
        raise
