"""kbt's edits and then the logits processors, with the soft rules yielding to a processor's mask.

Least lengths and n-gram bans come before the processors, so kbt cannot yet know that they will leave
no token. If they do, it runs transformers' own processors again with fewer bans. Any other may keep
a state, as a grammar's does, and so runs once. It sees each banned token with a logit that weighs
nothing, as -inf does, but that a mask changes. That tells which of them it allows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers

import kbt

_HELD_BACK = -1e5
_MASKED = 5000  # So far under the best, as in the library.
_STATEFUL = (
    "UnbatchedClassifierFreeGuidanceLogitsProcessor",
    "SynthIDTextWatermarkLogitsProcessor",
)


def process(
    processors: Sequence[Any],
    editors: dict[int, kbt.Sampler],
    input_ids: torch.Tensor,
    logits: torch.Tensor,
) -> torch.Tensor:
    """`editors` has the sampler of each row that is to be edited."""

    def run(processor: Any, scores: torch.Tensor) -> Any:
        return transformers.LogitsProcessorList([processor])(input_ids, scores)

    strict, *lenient = _edits(editors, logits)
    held = strict.isneginf() & ~lenient[-1].isneginf() if lenient else None
    if held is None or not held.any():
        for processor in processors:
            strict = run(processor, strict)
        return strict

    floor = lenient[-1].amax(1, keepdim=True) - _MASKED
    scores, allowed = strict, held
    for processor in processors:
        if _is_transformers_own(processor):
            scores = run(processor, scores)
            continue
        lent = held & (scores <= floor)
        scores = run(processor, scores.masked_fill(lent, _HELD_BACK))
        is_intact = (scores - _HELD_BACK).abs() < 1000
        allowed = allowed & (is_intact | ~lent)
        scores = scores.masked_fill(is_intact | (lent & (scores <= floor)), -torch.inf)

    for again in lenient:
        if not (is_stuck := (scores <= floor).all(1, keepdim=True)).any():
            break
        for processor in processors:
            if _is_transformers_own(processor) and type(processor).__name__ not in _STATEFUL:
                again = run(processor, again)
        is_revived = allowed & (again > floor)
        scores = torch.where(is_stuck & is_revived, again, scores)
    return scores


def _edits(editors: dict[int, kbt.Sampler], logits: torch.Tensor) -> list[torch.Tensor]:
    """The edited rows with every soft rule, and then with ever fewer. Each is a copy."""
    if not editors:
        return [logits.clone()]
    versions: list[torch.Tensor] = []
    while True:
        rows = np.array(logits.cpu().float().numpy(), order="C")
        can_yield = [
            kbt._core.edit(editor, rows[i], len(versions)) for i, editor in editors.items()
        ]
        versions.append(torch.from_numpy(rows).to(logits.device))
        if not any(can_yield):
            return versions


def _is_transformers_own(processor: Any) -> bool:
    kinds = (kind for kind in type(processor).__mro__ if kind is not transformers.LogitsProcessor)
    return any(kind.__module__.startswith("transformers.") for kind in kinds)
