"""Runs transformers' own decoding loop, with its caches and compilation, on a chooser's tokens.

The loop has no hook for choosing a token: it appends the argmax of what its processors return. The
argmax of a one-hot row costs more than kbt's draw. So the processor returns a single column, the
loop appends a 0, and the token is written over it before a stopping criterion, a streamer or the
model can see it.
"""

import copy
from collections import deque
from typing import Any

import torch
import transformers

from kbt._attaching import overruled
from kbt.transformers._choosers import Chooser


def run_loop(
    model: Any,
    input_ids: torch.Tensor,
    chooser: Chooser,
    stopping_criteria: Any,
    config: Any,
    kwargs: dict[str, Any],
    *,
    has_options: bool,
) -> Any:
    """Returns what `generate` does. `kwargs` are the model's, `streamer` and `synced_gpus`."""
    steps = _Steps(model, len(input_ids), chooser, stopping_criteria, config, has_options)
    if "streamer" in kwargs:
        kwargs = kwargs | {"streamer": _Streamer(kwargs["streamer"], steps)}
    by_argmax = copy.copy(config)
    by_argmax.do_sample = False
    result = model._sample(
        input_ids,
        logits_processor=steps.choose,
        stopping_criteria=_Criteria(stopping_criteria, steps),
        generation_config=by_argmax,
        **kwargs,
    )
    if steps.scores is not None:
        result.scores = steps.scores[: len(result.scores)]  # The loop may undo its last step.
    return result


class _Steps:
    """What has been chosen, and for which rows there is more to choose."""

    def __init__(
        self, model: Any, rows: int, chooser: Chooser, criteria: Any, config: Any, has_options: bool
    ) -> None:
        self._chooser = chooser
        self._live = list(range(rows))
        # As in the loop: unless a token can end a text, a row that has stopped goes on drawing.
        self._pads = any(hasattr(criterion, "eos_token_id") for criterion in criteria)
        self._pad = 0 if config._pad_token_tensor is None else int(config._pad_token_tensor)
        # A model's own loop might use the argmax in other ways, so it gets whole one-hot rows.
        is_stock = type(model)._sample is transformers.GenerationMixin._sample
        self._column = torch.zeros(rows, 1) if is_stock else None
        wants_scores = config.return_dict_in_generate and config.output_scores
        self.scores: tuple[Any, ...] | None = () if wants_scores else None
        self.tokens = torch.empty(0)
        self._has_options = has_options
        self.unsent: deque[torch.Tensor] | None = None

    def choose(self, input_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        if len(self.tokens) > 0:
            taken, wanted = input_ids[:, -1].tolist(), self.tokens.tolist()
            if any(taken[i] != wanted[i] for i in self._live):
                overruled(has_options=self._has_options)
        drawn, scores = self._chooser.choose(input_ids, logits, self._live, self.scores is not None)
        tokens = [self._pad] * len(input_ids)
        for i, token in zip(self._live, drawn, strict=True):
            tokens[i] = token
        self.tokens = torch.tensor(tokens)
        if self.scores is not None:
            self.scores += (scores,)
        if self.unsent is not None:
            self.unsent.append(self.tokens)
        if self._column is None:
            one_hot = torch.full_like(logits, -torch.inf)
            one_hot[self._live, drawn] = 0
            return one_hot
        self._column = self._column.to(logits.device)
        return self._column

    def stop(self, has_stopped: list[bool]) -> None:
        if self._pads:
            self._live = [i for i in self._live if not has_stopped[i]]


class _Criteria(transformers.StoppingCriteriaList):  # type: ignore[misc]
    """The loop calls this right after it has appended to `input_ids`."""

    def __init__(self, criteria: Any, steps: _Steps) -> None:
        super().__init__(criteria)
        self._steps = steps

    def __call__(self, input_ids: torch.Tensor, scores: Any, **kwargs: Any) -> Any:
        input_ids[:, -1] = self._steps.tokens
        has_stopped = super().__call__(input_ids, self._steps.scores, **kwargs)
        self._steps.stop(has_stopped.tolist())
        return has_stopped


class _Streamer:
    """Sends each step's tokens when the loop would, which on some devices is a step late."""

    def __init__(self, streamer: Any, steps: _Steps) -> None:
        self._streamer = streamer
        self._unsent = steps.unsent = deque[torch.Tensor]()

    def put(self, _: torch.Tensor) -> None:
        self._streamer.put(self._unsent.popleft())

    def end(self) -> None:
        self._streamer.end()
