"""From a batch of logits to its tokens: by kbt alone, or around transformers' processors."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch

import kbt
from kbt.transformers._processing import process
from kbt.transformers._scoring import Scoring


class Chooser(Protocol):
    def choose(
        self, input_ids: torch.Tensor, logits: torch.Tensor, live: Sequence[int], wants_scores: bool
    ) -> tuple[list[int], torch.Tensor | None]:
        """Draws and records a token for each row in `live`. The scores are of every row."""


class FromRows:
    """kbt's edits, then any processors, then kbt's stages and draw.

    With processors, each half has its samplers. Without, kbt does the whole step in one call.
    """

    def __init__(
        self,
        samplers: list[kbt.Sampler],
        processors: Sequence[Any] = (),
        scoring: Scoring | None = None,
    ) -> None:
        halves = [half for s in samplers if processors and (half := kbt._core.after_edits(s))]
        self._editors = samplers if halves else []
        self._samplers = halves or samplers
        self._processors = processors
        self._scoring = scoring
        self._is_greedy = samplers[0].options.get("temperature") == 0

    def choose(
        self, input_ids: torch.Tensor, logits: torch.Tensor, live: Sequence[int], wants_scores: bool
    ) -> tuple[list[int], torch.Tensor | None]:
        raw = rows = _as_rows(logits)
        if self._processors:
            editors = {i: self._editors[i] for i in live if self._editors}
            rows = _as_rows(process(self._processors, editors, input_ids, logits))
        scores = None
        if wants_scores:
            logprobs = np.zeros_like(rows)
            for i in live:
                logprobs[i] = self._logprobs(self._samplers[i], rows[i])
            scores = torch.from_numpy(logprobs).to(logits)
        if self._scoring:
            place = input_ids.shape[1]
            tokens = [
                self._scoring.follow(self._samplers[i], (i, place), raw[i], rows[i]) for i in live
            ]
        else:
            tokens = [self._samplers[i].sample(rows[i]) for i in live]
        if self._editors:
            for i, token in zip(live, tokens, strict=True):
                self._editors[i].push(token)
        return tokens, scores

    def _logprobs(self, sampler: kbt.Sampler, row: Any) -> Any:
        if self._is_greedy:
            edited = np.full_like(row, -np.inf)
            logits = sampler.explain(row).logits
            edited[: len(logits)] = logits
            return edited.astype(np.float64) - kbt.logsumexp(edited)
        kept = sampler.probabilities(row, by_id=True)
        probabilities = np.zeros(len(row))
        probabilities[kept.ids] = kept.probabilities
        with np.errstate(divide="ignore"):
            return np.log(probabilities)


def _as_rows(logits: torch.Tensor) -> Any:
    return logits.cpu().float().contiguous().numpy()
