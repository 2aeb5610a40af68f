"""What the C++ bindings call, where a job is easier in Python and is not on a hot path."""

import ctypes
import json
import math
import os
import reprlib
from collections.abc import Callable, Mapping, Sized
from concurrent.futures import Executor
from typing import Any

import numpy as np

from kbt import _arrays, _core
from kbt._errors import BadArgument
from kbt._requests import Vocabulary as Vocabulary  # Stored pickles look for it here.


def compiled(vocabulary: Vocabulary) -> tuple[_core.CompiledVocabulary, object]:
    """The vocabulary for C++, with what it was made from, which must outlive its use."""
    source = (list(vocabulary.texts), list(vocabulary.end_of_generation), vocabulary.tokenize)
    cached: tuple[_core.CompiledVocabulary, object] | None = getattr(vocabulary, "_compiled", None)
    if cached is None or cached[1] != source:
        texts = [text if isinstance(text, bytes) else text.encode() for text in source[0]]
        cached = (_core.CompiledVocabulary(texts, *source[1:]), source)
        if isinstance(vocabulary, Vocabulary):
            vars(vocabulary)["_compiled"] = cached
    return cached


def each(source: Any, count: int, name: str) -> list[Any]:
    """The items of a sequence, or the rows of a matrix, which must be one for each row."""
    try:
        items = list(source)
    except TypeError as error:
        raise BadArgument(f"{name} must be a sequence or a matrix: {error}") from error
    if len(items) != count:
        raise BadArgument(f"there are {len(items)} {name} for {count} rows")
    return items


def ask(allows: Callable[[Any], Any], ids: Any) -> bytes:
    """A lazy mask's answer, as a byte for each id."""
    count = len(ids)
    flags = np.asarray(allows(ids))
    if flags.shape != (count,) or flags.dtype != bool:
        raise BadArgument(
            f"allows must return a bool for each of {count} ids; got {flags.dtype} of shape {flags.shape}"
        )
    return flags.tobytes()


def run_stage(stage: Callable[[Any, Any], Any], ids: Any, logits: Any) -> Any:
    """A custom stage's answer, as a double for each id."""
    count = len(ids)
    answer = stage(ids, logits)
    if answer is None:
        raise BadArgument("stage must return the new logits; got None")
    given = _arrays.doubles(answer, "the stage's result", "iuf")
    if given.shape != (count,):
        raise BadArgument(
            f"stage must return a logit for each of {count} ids; got the shape {given.shape}"
        )
    return given


def help_with(executor: Executor, rows: int, take_rows: Callable[[], None]) -> None:
    """Asks for a thread for each core but the caller's."""
    for _ in range(min(rows, os.cpu_count() or 1) - 1):
        executor.submit(take_rows)


class Columns(list[_core.Thermodynamics]):
    """A result for each row. `columns.entropy` is the array of their entropies, and so on."""

    def __getattr__(self, name: str) -> Any:
        if not isinstance(getattr(_core.Thermodynamics, name, None), property):
            raise AttributeError(name)
        return np.array([getattr(row, name) for row in self])


class Secret(str):
    """A watermark's key. It is the text itself, but a repr or a logged dict does not show it."""

    def __repr__(self) -> str:
        return "<secret>"


def secret(key: object) -> Secret:
    """From text, or from its UTF-8. No error has the key in it."""
    try:
        if isinstance(key, str | bytes):
            return Secret((key.encode() if isinstance(key, str) else key).decode())
    except UnicodeError:
        pass
    raise BadArgument("watermark_key must be text, or bytes of UTF-8; write others as hex digits")


def with_secret(options: dict[str, Any]) -> dict[str, Any]:
    key = options.get("watermark_key")
    return options if key is None else options | {"watermark_key": secret(key)}


def _plain(value: Any, name: str = "the options") -> Any:
    if type(value) is int:
        return value
    size = getattr(value, "shape", (len(value) if isinstance(value, Sized) else 0,))
    if not isinstance(value, str | bytes) and math.prod(size) > _arrays.LONGEST_ROW:
        raise BadArgument(
            f"{name} has {math.prod(size)} entries; the limit is {_arrays.LONGEST_ROW}"
        )
    if hasattr(value, "tolist"):
        value = value.tolist()
    if hasattr(value, "to_dict"):  # A GenerationConfig.
        value = value.to_dict()
    if isinstance(value, Mapping):
        plain = {str(_plain(key)): _plain(item, key) for key, item in value.items()}
        return with_secret(plain)
    if isinstance(value, list | tuple | set | frozenset | range):
        return [_plain(item) for item in value]
    # JSON has no infinity: kbt reads "-inf" as a ban, and refuses the others by their key.
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def to_json(request: Any) -> bytes:
    """Options or a request, as JSON in UTF-8. Half of a surrogate pair becomes its escape."""
    if isinstance(request, bytes | bytearray):
        return bytes(request)
    text = request if isinstance(request, str) else json.dumps(_plain(request), default=repr)
    return text.encode(errors="backslashreplace")


def from_json(options: str) -> dict[str, Any]:
    """Options, as keywords."""
    return {key: value for key, value in json.loads(options).items() if key != "version"}


def describe(record: object) -> str:
    """The repr of a result."""
    kind = type(record)
    fields = [name for name, member in vars(kind).items() if isinstance(member, property)]
    return f"{kind.__name__}({', '.join(f'{name}={getattr(record, name)!r}' for name in fields)})"


def describe_sampler(options: dict[str, Any], prompt: int, output: int) -> str:
    """Its options, with long lists cut short, and the lengths of its history."""
    keywords = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in options.items())
    return f"<kbt.Sampler({keywords}): {prompt} tokens of prompt, {output} of output>"


def openmp() -> int:
    """The address of GOMP_parallel in the runtime that an engine has loaded, or 0."""
    return address_in(ctypes.pythonapi, "GOMP_parallel")


def address_in(library: ctypes.CDLL, function: str) -> int:
    return ctypes.cast(getattr(library, function, 0), ctypes.c_void_p).value or 0
