"""A model whose `generate` is kbt's, by whatever route it is reached."""

import functools
from collections import Counter
from typing import Any

import kbt
from kbt._attaching import HostOptions, Mixin
from kbt.transformers._call import Call
from kbt.transformers._host import Host


def inner(model: Any) -> Any:
    """The model whose `generate` that of a wrapper calls, for torch.compile's and PEFT's."""
    model = getattr(model, "_orig_mod", model)
    if hasattr(model, "get_base_model") and model.get_base_model() is not model:
        return inner(model.get_base_model())
    return model


class Attachment:
    """What `attach` was given. It stands in the model's dict, under "generate"."""

    def __init__(self, wrapped: Any, **defaults: Any) -> None:
        self._wrapped = wrapped  # What the dict had there before, if anything.
        self._defaults = defaults
        self._starts = Counter[bytes]()

    def host(self) -> Host:
        return Host(**self._defaults, starts=self._starts)

    def bound_to(self, model: Any) -> Any:
        wrapped = self._wrapped or super(Attached, model).generate  # type: ignore[misc]

        @functools.wraps(wrapped)
        def generate(*args: Any, **kwargs: Any) -> Any:
            return Call(model, args, kwargs, self.host()).run(wrapped)

        return generate

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Release 0.2 pickled the model in here, and changed no class."""
        if "_model" in state:
            Attached._kbt_enter(state["_model"])
            options = HostOptions(state["_defaults"].get("kbt_options"))
            state = vars(Attachment(None, **state["_defaults"] | {"kbt_options": options}))
        vars(self).update(state)


class Attached(Mixin):
    """Both the inner model and any wrapper get this, so that `del` works on either."""

    @property
    def generate(self) -> Any:
        own = vars(self).get("generate")
        if isinstance(own, Attachment):
            return own.bound_to(self)
        return own or super().generate  # type: ignore[misc]

    @generate.setter
    def generate(self, function: Any) -> None:
        vars(self)["generate"] = function

    @generate.deleter
    def generate(self) -> None:
        for model in {self, inner(self)}:
            if isinstance(model, Attached):
                vars(model).pop("generate", None)
                object.__setattr__(model, "__class__", model._kbt_base)

    def init_continuous_batching(self, *args: Any, **kwargs: Any) -> Any:
        raise kbt.BadArgument(
            "generate_batch and continuous batching have a sampler of their own, which kbt cannot "
            "replace; call generate, or first `del model.generate`"
        )


def attachment_of(model: Any) -> Attachment | None:
    own = vars(inner(model)).get("generate")
    return own if isinstance(own, Attachment) else None


def attach_to(model: Any, **defaults: Any) -> None:
    model, target = getattr(model, "_orig_mod", model), inner(model)
    earlier = attachment_of(target)
    wrapped = earlier._wrapped if earlier else vars(target).get("generate")
    for each in (model, target):
        Attached._kbt_enter(each)
    vars(target)["generate"] = Attachment(wrapped, **defaults)
