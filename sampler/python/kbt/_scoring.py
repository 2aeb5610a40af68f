"""Sampler.score for a padded batch, as a trainer holds one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kbt import _arrays
from kbt._convert import each
from kbt._core import Sampler
from kbt._errors import BadArgument, Error
from kbt._serving import held_samplers


@dataclass(frozen=True, eq=False)
class BatchScores:
    """Each is batch x time. At padding, `drawn` is -1, `mask` is False and the others are 0."""

    logprobs: NDArray[np.float64]
    entropies: NDArray[np.float64]
    drawn: NDArray[np.int32]
    mask: NDArray[np.bool_] | None = None  # None only in a pickle from before 0.4.

    @classmethod
    def _padding(cls, shape: tuple[int, ...]) -> "BatchScores":
        """Scores of this shape, with no token in them yet."""
        return cls(
            np.zeros(shape), np.zeros(shape), np.full(shape, -1, np.int32), np.zeros(shape, bool)
        )


def score_batch(
    samplers: Sequence[Sampler],
    logits: Any,
    tokens: ArrayLike,
    attention_mask: ArrayLike | None = None,
    *,
    scale: str = "raw",
    stage: Any = None,
) -> BatchScores:
    """Scores tokens[i] under logits[i] with samplers[i], which has that sequence's prompt.

    `logits` is batch x time x vocabulary, and `tokens` is batch x time. `attention_mask` has the
    shape of `tokens`, with 1 for a token and 0 for padding, which is not read. Nor is the
    sequence of a sampler that is None. `stage` is as in `Sampler.sample`.
    """
    held = held_samplers(samplers)
    ids = _arrays.doubles(tokens, "tokens")
    if ids.ndim != 2 or len(ids) != len(held):
        raise BadArgument(f"tokens must be {len(held)} samplers x time; got the shape {ids.shape}")
    real = np.ones_like(ids) if attention_mask is None else _arrays.doubles(attention_mask, "mask")
    if real.shape != ids.shape or not np.isin(real, (0, 1)).all():
        raise BadArgument(f"attention_mask must hold 0 or 1, in the shape {ids.shape}")
    out = BatchScores._padding(ids.shape)
    assert out.mask is not None
    sequences = zip(
        each(logits, len(held), "logits"), each(tokens, len(held), "tokens"), strict=True
    )
    for i, (rows, own) in enumerate(sequences):
        if len(rows) != ids.shape[1]:
            raise BadArgument(f"sequence {i} has {len(rows)} rows but {ids.shape[1]} tokens")
        steps = np.flatnonzero(real[i])
        if len(steps) == 0 or held[i] is None:
            continue
        is_one_run = steps[-1] - steps[0] < len(steps)  # Then no row is copied.
        chosen = rows[steps[0] : steps[-1] + 1] if is_one_run else [rows[t] for t in steps]
        try:
            scores = held[i].score(chosen, np.asarray(own)[steps], scale=scale, stage=stage)
        except Error as error:
            raise type(error)(f"sequence {i}: {error}") from None
        out.logprobs[i, steps] = scores.logprobs
        out.entropies[i, steps] = scores.entropies
        out.drawn[i, steps] = scores.drawn
        out.mask[i, steps] = True
    return out
