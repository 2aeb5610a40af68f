"""From a batch of logits to its tokens: by kbt alone, or around transformers' processors."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
import transformers

import kbt

# These only qualify other edits, and change no logit themselves.
_QUALIFIERS = {"eos_token_ids", "skips_absent_ids"}


class Chooser(Protocol):
    def choose(
        self, input_ids: torch.Tensor, logits: torch.Tensor, live: Sequence[int], wants_scores: bool
    ) -> tuple[list[int], torch.Tensor | None]:
        """Draws and records a token for each row in `live`. The scores are of every row."""


class Alone:
    """kbt does the whole step, and no other code sees the logits."""

    def __init__(self, samplers: list[kbt.Sampler]) -> None:
        self._samplers = samplers
        self._is_greedy = samplers[0].options.get("temperature") == 0

    def choose(
        self, input_ids: torch.Tensor, logits: torch.Tensor, live: Sequence[int], wants_scores: bool
    ) -> tuple[list[int], torch.Tensor | None]:
        rows = logits.cpu().float().numpy()
        scores = None
        if wants_scores:
            logprobs = np.zeros_like(rows)
            for i in live:
                logprobs[i] = self._logprobs(self._samplers[i], rows[i])
            scores = torch.from_numpy(logprobs).to(logits)
        return [self._samplers[i].sample(rows[i]) for i in live], scores

    def _logprobs(self, sampler: kbt.Sampler, row: Any) -> Any:
        if self._is_greedy:
            edited = sampler.explain(row).logits.astype(np.float64)
            return edited - kbt.logsumexp(edited)
        kept = sampler.probabilities(row, by_id=True)
        probabilities = np.zeros(len(row))
        probabilities[kept.ids] = kept.probabilities
        with np.errstate(divide="ignore"):
            return np.log(probabilities)


class AroundProcessors:
    """kbt's edits, then the processors, then kbt's stages and draw. Each half has its samplers."""

    def __init__(
        self,
        options: dict[str, Any],
        processors: list[Any],
        make_samplers: Callable[[dict[str, Any]], list[kbt.Sampler]],
    ) -> None:
        edits = options.keys() & kbt._core.edit_options()
        samplers = make_samplers({key: options[key] for key in options.keys() - edits})
        self._draw = Alone(samplers)
        self._processors = transformers.LogitsProcessorList(processors)
        self._editors = []
        if edits - _QUALIFIERS:
            # Greedy, so that `explain` weighs nothing.
            editor = kbt.Sampler(temperature=0, **{key: options[key] for key in edits})
            for sampler in samplers:
                self._editors.append(editor.fork(0))
                self._editors[-1].set_prompt(sampler.prompt)

    def choose(
        self, input_ids: torch.Tensor, logits: torch.Tensor, live: Sequence[int], wants_scores: bool
    ) -> tuple[list[int], torch.Tensor | None]:
        if self._editors:
            rows = logits.cpu().numpy().copy()
            for i in live:
                rows[i] = _edited(self._editors[i], rows[i])
            logits = torch.from_numpy(rows).to(logits.device)
        logits = self._processors(input_ids, logits)
        tokens, scores = self._draw.choose(input_ids, logits, live, wants_scores)
        if self._editors:
            for i, token in zip(live, tokens, strict=True):
                self._editors[i].push(token)
        return tokens, scores


def _edited(editor: kbt.Sampler, row: Any) -> Any:
    """Only the draw refuses a row, since a processor may yet mend NaN or force a token."""
    try:
        return editor.explain(row).logits
    except kbt.NoCandidate:
        return np.full_like(row, -np.inf)
    except kbt.BadLogit:
        is_bad = ~(row < np.inf)
        if not is_bad.any():
            raise
        edited = _edited(editor, np.where(is_bad, np.float32(0), row))
        return np.where(is_bad & (edited > -np.inf), row, edited)
