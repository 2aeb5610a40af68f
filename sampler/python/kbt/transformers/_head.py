"""Takes the output layer out of a model's steps, and draws from its input through a `kbt.Head`."""

from __future__ import annotations

import threading
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers

import kbt
from kbt._attaching import log_forced_end
from kbt.transformers._choosers import FromRows
from kbt.transformers._tail import find_tail

# torch reads its weights once for a whole batch. docs/performance.md has the gain at this size.
_MOST_ROWS = 8

# For each output layer: its Head's bias and options, and the Head.
_heads: weakref.WeakKeyDictionary[Any, tuple[object, kbt.Head]] = weakref.WeakKeyDictionary()


def stand_aside(why: str) -> None:
    warnings.warn(f"kbt: the head is off: {why}", stacklevel=2)


def obstacle(model: Any, config: Any, processors: Sequence[Any], rows: int) -> str | None:
    """Why this call needs whole rows, or is faster with them."""
    if not hasattr(kbt, "Head"):
        return "this kbt was built without it"
    layer = model.get_output_embeddings()
    if type(layer) is not torch.nn.Linear or type(layer.weight) is not torch.nn.Parameter:
        return "the output layer is no plain torch.nn.Linear"
    if not layer.weight.is_cpu or layer.weight.dtype not in (torch.float32, torch.bfloat16):
        return f"the output layer is {layer.weight.dtype} on {layer.weight.device}"
    hooks = [*layer._forward_pre_hooks.values(), *layer._forward_hooks.values()]
    hooks += model._forward_hooks.values()
    if not all(isinstance(getattr(hook, "__self__", None), ThroughHead) for hook in hooks):
        return "a forward hook could read the logits"
    if processors:
        return f"a logits processor ({type(processors[0]).__name__}) reads the logits"
    if config.return_dict_in_generate and (config.output_scores or config.output_logits):
        return "the result holds the logits or the scores"
    if type(model)._sample is not transformers.GenerationMixin._sample:
        return "the model has a decoding loop of its own"
    if rows > _MOST_ROWS:
        return f"torch is faster for more than {_MOST_ROWS} rows"
    return None


class ThroughHead:
    """A chooser, within a `with`. Its first step runs whole, and must agree with the Head."""

    def __init__(self, model: Any, samplers: list[kbt.Sampler]) -> None:
        self._model = model
        self._layer = model.get_output_embeddings()
        self._samplers = samplers
        self._whole = FromRows(samplers)
        self._thread = threading.get_ident()  # Another may be running the same model.
        self._has_compared = False
        self._head: kbt.Head | None = None
        self._states: torch.Tensor | None = None
        self._products: torch.Tensor | None = None  # The layer's output, in the first step.

    def __enter__(self) -> None:
        self._hooks = [
            self._layer.register_forward_pre_hook(self._take_states),
            self._layer.register_forward_hook(self._give_nans),
        ]

    def __exit__(self, *_: object) -> None:
        for hook in self._hooks:
            hook.remove()

    def _take_states(self, _: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        if threading.get_ident() != self._thread or not inputs or inputs[0].ndim != 3:
            return None
        self._states = inputs[0][:, -1]
        return (inputs[0][:, :0],) if self._head else None

    def _give_nans(self, _: Any, __: Any, logits: torch.Tensor) -> torch.Tensor | None:
        if threading.get_ident() != self._thread:
            return None
        if not self._head:
            if not self._has_compared and logits.ndim == 3:
                self._products = logits[0, -1].clone()  # The model may scale them in place.
            return None
        return logits.new_full((len(logits), 1, 1), torch.nan)

    def choose(
        self, input_ids: torch.Tensor, logits: torch.Tensor, live: Sequence[int], wants_scores: bool
    ) -> tuple[list[int], torch.Tensor | None]:
        if self._head and self._states is not None:
            states = self._states.float().numpy()
            tokens = [self._samplers[i].sample_from(self._head, states[i]) for i in live]
            for i in live:
                log_forced_end(self._samplers[i])
            return tokens, None
        if not self._has_compared:
            self._has_compared = True
            try:
                self._head = self._agreeing_head(logits)
            except kbt.Error as error:
                stand_aside(str(error))
        return self._whole.choose(input_ids, logits, live, wants_scores)

    def _agreeing_head(self, logits: torch.Tensor) -> kbt.Head:
        layer, products = self._layer, self._products
        if (
            self._states is None
            or products is None
            or logits.shape != (len(self._states), layer.out_features)
        ):
            raise kbt.BadArgument("the logits are not those of the output layer")
        state = self._states[0]
        bias = layer.bias
        if bias is None and hasattr(self._model, "final_logits_bias"):
            bias = self._model.final_logits_bias
            products = products + bias[0]
        head = _head_of(layer, bias, find_tail(products, logits[0]))
        ours, theirs = head.logits(state), logits[0].numpy()
        gaps = np.abs(ours - theirs) / max(np.abs(ours).max(), 1e-30)
        # torch adds in another order, which now and then moves a bfloat16 to its neighbour.
        worst = 2**-7 if self._layer.weight.dtype == torch.bfloat16 else 1e-4
        if not (gaps.max() <= worst and np.mean(gaps > 1e-4) < 0.01):
            at = gaps.argmax()
            raise kbt.BadArgument(
                f"the model gives token {at} the logit {theirs[at]}, and kbt {ours[at]}"
            )
        return head


def _head_of(layer: Any, bias: torch.Tensor | None, tail: tuple[float, float]) -> kbt.Head:
    """The one from an earlier call, unless a bit of the weights has changed since."""
    weights = layer.weight.data  # It has no version, which an edit that was undone would raise.
    source = (None if bias is None else bias.detach().float().numpy().tobytes(), tail)
    known, head = _heads.get(layer, (None, None))
    if head is None or known != source or not head.holds(weights):
        rounds = weights.dtype == torch.bfloat16
        head = kbt.Head(weights, bias, scale=tail[0], soft_cap=tail[1], rounds_to_bfloat16=rounds)
        _heads[layer] = (source, head)
    return head
