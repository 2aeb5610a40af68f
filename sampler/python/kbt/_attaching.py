"""What `attach` needs in every engine."""

import copy
import functools
import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kbt._convert import with_secret
from kbt._core import Sampler
from kbt._errors import BadArgument
from kbt._requests import Vocabulary, ends_of


def switch(name: str, value: Any) -> bool:
    """A text such as "no" would otherwise count as true."""
    if value not in (True, False):
        raise BadArgument(f"{name} must be True or False; got {value!r}")
    return bool(value)


def overruled(*, has_options: bool) -> None:
    why = "the text went on with another token than the one that kbt drew"
    if has_options:
        raise BadArgument(f"kbt_options cannot apply: {why}")
    warnings.warn(why, stacklevel=2)


def log_forced_end(sampler: Sampler) -> None:
    """Call after a draw. An end that break_loops brought about looks like the model's own."""
    if sampler.ended_turn:
        count = len(sampler.output)
        logging.getLogger("kbt").warning(
            "kbt: ended a turn that kept looping, after %d tokens", count
        )


class LazyVocabulary(Vocabulary):
    """It reads a model's tokens only if some option needs them, since that takes a while."""

    def __init__(self, ends: Sequence[int], make: Callable[[], Vocabulary]) -> None:
        self.end_of_generation = ends
        self._whole = functools.cache(make)

    @property
    def texts(self) -> Sequence[str | bytes]:  # type: ignore[override]
        return self._whole().texts

    @property
    def tokenize(self) -> Callable[[str], Sequence[int]] | None:  # type: ignore[override]
        return self._whole().tokenize


@functools.lru_cache(maxsize=2)
def _vocabulary_of(tokenizer: Any, _size: int) -> Vocabulary:
    return LazyVocabulary(ends_of(tokenizer), lambda: Vocabulary.from_tokenizer(tokenizer))


def with_ids(options: Mapping[str, object], tokenizer: Any) -> dict[str, Any]:
    """`tokenizer` may be None, and then any text is refused later. Tokens may be added to one."""
    if tokenizer is None or not options:
        return dict(options)
    return _vocabulary_of(
        tokenizer, tokenizer.vocab_size + len(tokenizer.get_added_vocab())
    ).resolve(options)


class HostOptions(dict[str, Any]):
    """`kbt_options`. A copy keeps the watermark's key, and a pickle has only its fingerprint."""

    def __init__(self, options: Any) -> None:
        super().__init__(with_secret(dict(options or {})))

    def __reduce__(self) -> tuple[Any, ...]:
        options = dict(self)
        options |= Sampler(watermark_key=options.pop("watermark_key", None)).options
        return HostOptions, (options,)

    def __deepcopy__(self, memo: dict[int, Any]) -> "HostOptions":
        return HostOptions(copy.deepcopy(dict(self), memo))


class Mixin:
    """Methods that go in front of one object's own, by way of a subclass that has its class's name.

    Functions in the object's dict would need a reference back to it, and that cycle would keep a
    model's memory after the caller has dropped it.
    """

    _kbt_mixin: type["Mixin"]
    _kbt_base: type

    @classmethod
    def _kbt_enter(cls: Any, target: Any) -> None:
        if not isinstance(target, cls):
            object.__setattr__(target, "__class__", _subclass(cls, target.__class__))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        usual: Any = super().__reduce_ex__(max(protocol, 2))
        return _blank, (self._kbt_mixin, self._kbt_base), *usual[2:]


@functools.cache
def _subclass(mixin: type, base: type) -> Any:
    names = {key: getattr(base, key) for key in ("__module__", "__qualname__", "__doc__")}
    return type(base.__name__, (mixin, base), names | {"_kbt_mixin": mixin, "_kbt_base": base})


def _blank(mixin: type, base: type) -> Any:
    return object.__new__(_subclass(mixin, base))
