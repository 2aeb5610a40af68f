"""Has kbt choose the tokens of transformers' `generate`. The manual is docs/transformers.md."""

from collections.abc import Iterable, Mapping
from typing import Any

from kbt.transformers._call import Call

__all__ = ["attach", "generate"]


def generate(
    model: Any,
    inputs: Any = None,
    generation_config: Any = None,
    *,
    seed: int | None = None,
    sequences: Iterable[int] | None = None,
    kbt_options: Mapping[str, object] | None = None,
    head: bool = False,
    inputs_tensor: Any = None,
    **kwargs: Any,
) -> Any:
    """Does what `model.generate(inputs, **kwargs)` does, with kbt choosing each token.

    With a `seed`, a prompt gives the same text alone or in any batch, given equal logits. Without
    one, the seed comes from torch's generator. `sequences` has a number for each row of the result,
    and rows with different numbers draw independently. `kbt_options` adds options that transformers
    lacks. `head` skips most of the output layer, or warns why it cannot: see docs/head.md.

    `output_scores` gives the logprobs that each token was drawn from; under greedy decoding, those
    of the edited logits. Beam search and assistants raise `kbt.BadArgument`.

    Leave `inputs_tensor` out. transformers passes it when this function is its `custom_generate`.
    """
    kwargs["generation_config"] = generation_config
    if inputs_tensor is not None:
        # transformers has prepared the call, and to prepare it again would run each stage twice.
        call = Call(model, (inputs_tensor,), kwargs, seed, sequences, kbt_options, head)
        return call.decode(model, inputs, inputs_tensor=inputs_tensor, **kwargs)
    original = model.generate
    if isinstance(original, _Attached):
        original = original.__wrapped__
    args = () if inputs is None else (inputs,)
    return Call(model, args, kwargs, seed, sequences, kbt_options, head).run(original)


def attach(
    model: Any,
    *,
    seed: int | None = None,
    kbt_options: Mapping[str, object] | None = None,
    head: bool = False,
) -> None:
    """Makes this model's `generate` sample with kbt, for a pipeline or trainer that calls it.

    It then also takes `seed`, `sequences`, `kbt_options` and `head`, whose defaults are those given
    here. `del model.generate` undoes it.
    """
    model.generate = _Attached(model, seed=seed, kbt_options=kbt_options, head=head)


class _Attached:
    """Takes the place of one model's `generate`. Unlike a closure, it follows a deep copy."""

    def __init__(self, model: Any, **defaults: Any) -> None:
        current = model.generate
        self.__wrapped__: Any = current.__wrapped__ if isinstance(current, _Attached) else current
        self._model = model
        self._defaults = defaults

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        kwargs = self._defaults | kwargs
        ours = [kwargs.pop(key, None) for key in ("seed", "sequences", "kbt_options", "head")]
        return Call(self._model, args, kwargs, *ours).run(self.__wrapped__)
