"""Has a call of `generate` follow given tokens, and notes their logprobs."""

from typing import Any

import numpy as np
import torch
import transformers

import kbt


class Scoring:
    def __init__(self, output: Any, scale: str, stepwise: bool | None) -> None:
        self.output = torch.as_tensor(output).cpu()
        if self.output.ndim != 2:
            raise kbt.BadArgument(f"output must be batch x time; got {tuple(self.output.shape)}")
        self._scale, self.stepwise = scale, stepwise
        self.is_greedy_unasked = False
        self._scores: kbt.BatchScores | None = None

    def begin(self, input_ids: torch.Tensor, criteria: Any, *, has_seed: bool) -> Any:
        """Returns the stopping criteria, with the output's length in place of any other."""
        start, width = input_ids.shape[1], self.output.shape[1]
        if (
            self._scores
            or width <= start
            or not torch.equal(self.output[:, :start], input_ids.cpu())
        ):
            raise kbt.BadArgument(
                "output must be these inputs and then new tokens, as one decoding of generate gives"
            )
        shape = (len(input_ids), width - start)
        self._scores = kbt.BatchScores._padding(shape)
        self._start, self._has_seed = start, has_seed
        limits = (transformers.MaxLengthCriteria, transformers.MaxTimeCriteria)
        others = [criterion for criterion in criteria if not isinstance(criterion, limits)]
        return [*others, transformers.MaxLengthCriteria(width)]

    def follow(self, sampler: kbt.Sampler, at: tuple[int, int], row: Any, processed: Any) -> int:
        """In place of a draw. `processed` is None if no processor has run."""
        assert self._scores and self._scores.mask is not None
        if not self._has_seed and 0 < sampler.options.get("xtc_probability", 0) < 1:
            raise kbt.BadArgument("xtc_probability: its logprobs depend on the call's own seed")
        token = int(self.output[at])
        step = sampler.follow(row, token=token, processed=processed, scale=self._scale)
        if self.is_greedy_unasked and step.logprobs[0] == -np.inf:
            raise kbt.BadArgument(
                "do_sample: without it the settings are greedy, and could not have written this "
                "text; pass the arguments that generate had"
            )
        new = at[0], at[1] - self._start
        self._scores.drawn[new] = step.drawn[0] if self._has_seed else -1
        self._scores.logprobs[new], self._scores.entropies[new] = (
            step.logprobs[0],
            step.entropies[0],
        )
        self._scores.mask[new] = True
        return token

    def result(self) -> kbt.BatchScores:
        assert self._scores
        return self._scores
