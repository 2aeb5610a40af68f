"""Runs logits processors between `Sampler.process` and the draw.

transformers' own compute with a banned token's logit, so they see -inf, as they would without kbt.
Any other may be a grammar that allows only held-back tokens, and may keep a state. So it sees those
tokens, and runs once.
"""

from collections.abc import Sequence
from typing import Any

import torch
import transformers

_MASKED = 5000  # A logit so far under the best is a mask: see docs/options.md.
_STATEFUL = (
    "UnbatchedClassifierFreeGuidanceLogitsProcessor",
    "SynthIDTextWatermarkLogitsProcessor",
)


def run_processors(processors: Sequence[Any], input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
    def run(processor: Any, rows: torch.Tensor) -> Any:
        return transformers.LogitsProcessorList([processor])(input_ids, rows)

    floor = scores.amax(1, keepdim=True) - _MASKED
    if not ((scores <= floor) & scores.isfinite()).any():
        return transformers.LogitsProcessorList(processors)(input_ids, scores)
    bans = torch.full_like(scores, -torch.inf)  # As transformers' own have left them.
    for processor in processors:
        if _is_transformers_own(processor):
            held = (scores <= floor) & (scores > torch.finfo(scores.dtype).min)
            result = run(processor, torch.where(held, bans, scores))
            held &= result <= floor
            scores, bans = torch.where(held, scores, result), torch.where(held, result, bans)
        else:
            scores = run(processor, scores)

    # If only held-back tokens are left, transformers' own have yet to judge them.
    if (is_stuck := (scores <= floor).all(1, keepdim=True)).any():
        for processor in processors:
            if _is_transformers_own(processor) and type(processor).__name__ not in _STATEFUL:
                scores = torch.where(is_stuck, run(processor, scores.clone()), scores)
    return scores


def _is_transformers_own(processor: Any) -> bool:
    kinds = (kind for kind in type(processor).__mro__ if kind is not transformers.LogitsProcessor)
    return any(kind.__module__.startswith("transformers.") for kind in kinds)
