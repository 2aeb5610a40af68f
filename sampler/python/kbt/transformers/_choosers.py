"""From a batch of logits to its tokens: by kbt alone, or around transformers' processors."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch

import kbt
from kbt._attaching import log_forced_end
from kbt.transformers._processing import run_processors
from kbt.transformers._scoring import Scoring


class Chooser(Protocol):
    def choose(
        self, input_ids: torch.Tensor, logits: torch.Tensor, live: Sequence[int], wants_scores: bool
    ) -> tuple[list[int], torch.Tensor | None]:
        """Draws and records a token for each row in `live`. The scores are of every row."""


class FromRows:
    """kbt's edits, then any processors, then kbt's stages and draw."""

    def __init__(
        self,
        samplers: list[kbt.Sampler],
        processors: Sequence[Any] = (),
        scoring: Scoring | None = None,
    ) -> None:
        self._samplers = samplers
        self._processors = processors
        self._scoring = scoring
        self._is_greedy = samplers[0].options.get("temperature") == 0

    def choose(
        self, input_ids: torch.Tensor, logits: torch.Tensor, live: Sequence[int], wants_scores: bool
    ) -> tuple[list[int], torch.Tensor | None]:
        rows = _as_rows(logits)
        processed: Any = [None] * len(rows)
        if self._processors:
            edited = rows.copy()
            for i in live:
                edited[i] = self._samplers[i].process(rows[i])
            given = torch.from_numpy(edited).to(logits.device)
            processed = _as_rows(run_processors(self._processors, input_ids, given))
        scores = None
        if wants_scores:
            logprobs = np.zeros_like(rows)
            for i in live:
                logprobs[i] = self._logprobs(self._samplers[i], rows[i], processed[i])
            scores = torch.from_numpy(logprobs).to(logits)
        if scoring := self._scoring:
            place = input_ids.shape[1]
            return [
                scoring.follow(self._samplers[i], (i, place), rows[i], processed[i]) for i in live
            ], scores
        tokens = [self._samplers[i].sample(rows[i], processed=processed[i]) for i in live]
        for i in live:
            log_forced_end(self._samplers[i])
        return tokens, scores

    def _logprobs(self, sampler: kbt.Sampler, row: Any, processed: Any) -> Any:
        if self._is_greedy:
            edited = np.full_like(row, -np.inf)
            logits = sampler.explain(row, processed=processed).logits
            edited[: len(logits)] = logits
            return edited.astype(np.float64) - kbt.logsumexp(edited)
        kept = sampler.probabilities(row, processed=processed, by_id=True)
        probabilities = np.zeros(len(row))
        probabilities[kept.ids] = kept.probabilities
        with np.errstate(divide="ignore"):
            return np.log(probabilities)


def _as_rows(logits: torch.Tensor) -> Any:
    return logits.cpu().float().contiguous().numpy()
