"""Has kbt choose the tokens of transformers' `generate`. The manual is docs/transformers.md."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import kbt
from kbt._convert import with_secret
from kbt.transformers._call import Call
from kbt.transformers._host import Host

__all__ = ["attach", "generate"]


def generate(
    model: Any,
    inputs: Any = None,
    generation_config: Any = None,
    *,
    seed: int | None = None,
    sequences: Iterable[int] | None = None,
    kbt_options: Mapping[str, object] | None = None,
    head: bool | None = None,
    inputs_tensor: Any = None,
    **kwargs: Any,
) -> Any:
    """Does what `model.generate(inputs, **kwargs)` does, with kbt choosing each token.

    With a `seed`, a prompt gives the same text alone or in any batch, given equal logits. Without
    one, the seed comes from torch's generator. `sequences` has a number for each row of the result,
    and rows with different numbers draw independently. `kbt_options` adds options that transformers
    lacks. `head` skips most of the output layer, or warns why it cannot: see docs/head.md.

    On a model that is attached, what `attach` was given applies too.

    `output_scores` gives the logprobs that each token was drawn from; under greedy decoding, those
    of the edited logits. Beam search and assistants raise `kbt.BadArgument`.

    Leave `inputs_tensor` out. transformers passes it when this function is its `custom_generate`.
    """
    kwargs["generation_config"] = generation_config
    ours = {"seed": seed, "sequences": sequences, "kbt_options": kbt_options, "head": head}
    attached = model.generate if isinstance(model.generate, _Attached) else _Attached(model)
    if inputs_tensor is None:
        return attached(*(() if inputs is None else (inputs,)), **ours, **kwargs)
    # transformers has prepared the call, and to prepare it again would run each stage twice.
    call = Call(model, (inputs_tensor,), ours | kwargs, attached.host())
    return call.decode(model, inputs, inputs_tensor=inputs_tensor, **kwargs)


def attach(
    model: Any,
    *,
    seed: int | None = None,
    kbt_options: Mapping[str, object] | None = None,
    head: bool = False,
) -> None:
    """Makes this model's `generate` sample with kbt, for a pipeline or trainer that calls it.

    It then also takes `seed`, `sequences`, `kbt_options` and `head`. A call's settings replace those
    given here one by one, but cannot lift a limit or change the watermark's key. A `seed` given here
    fixes a stream of texts, in which equal prompts differ. `del model.generate` undoes it.
    """
    options = with_secret(dict(kbt_options or {}))
    model.generate = _Attached(model, seed=seed, kbt_options=options, head=head)


class _Attached:
    """Takes the place of one model's `generate`. Unlike a closure, it follows a deep copy."""

    def __init__(self, model: Any, **defaults: Any) -> None:
        current = model.generate
        self.__wrapped__: Any = current.__wrapped__ if isinstance(current, _Attached) else current
        self._model = model
        self._defaults = defaults

    def host(self) -> Host:
        return Host(**self._defaults, starts=vars(self).setdefault("_starts", Counter()))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return Call(self._model, args, kwargs, self.host()).run(self.__wrapped__)

    def __getstate__(self) -> dict[str, Any]:
        """`torch.save(model)` gets a fingerprint in place of the key."""
        options = dict(self._defaults.get("kbt_options") or {})
        options |= kbt.Sampler(watermark_key=options.pop("watermark_key", None)).options
        return vars(self) | {"_defaults": self._defaults | {"kbt_options": options}}

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Attached":
        twin = memo[id(self)] = object.__new__(_Attached)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin
