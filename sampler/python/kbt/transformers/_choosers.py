"""From a batch of logits to its tokens: by kbt alone, or around transformers' processors."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
import transformers

import kbt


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
            edited = row.copy()
            kbt._core.edit(sampler, edited)
            return edited.astype(np.float64) - kbt.logsumexp(edited)
        kept = sampler.probabilities(row, by_id=True)
        probabilities = np.zeros(len(row))
        probabilities[kept.ids] = kept.probabilities
        with np.errstate(divide="ignore"):
            return np.log(probabilities)


class AroundProcessors:
    """kbt's edits, then the processors, then kbt's stages and draw. Each half has its samplers."""

    def __init__(self, samplers: list[kbt.Sampler], processors: list[Any]) -> None:
        halves = [half for sampler in samplers if (half := kbt._core.after_edits(sampler))]
        self._editors = samplers if halves else []
        self._draw = Alone(halves or samplers)
        self._processors = transformers.LogitsProcessorList(processors)

    def choose(
        self, input_ids: torch.Tensor, logits: torch.Tensor, live: Sequence[int], wants_scores: bool
    ) -> tuple[list[int], torch.Tensor | None]:
        if self._editors:
            rows = logits.cpu().float().numpy().copy()
            for i in live:
                kbt._core.edit(self._editors[i], rows[i])
            logits = torch.from_numpy(rows).to(logits.device)
        logits = self._processors(input_ids, logits)
        tokens, scores = self._draw.choose(input_ids, logits, live, wants_scores)
        if self._editors:
            for i, token in zip(live, tokens, strict=True):
                self._editors[i].push(token)
        return tokens, scores
