"""Conversions that the C++ bindings call, for what is easier in Python and is not on a hot path."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kbt._errors import BadArgument


@dataclass
class Vocabulary:
    """Resolves the text in a request: DRY breakers, a bias keyed by text, bad words.

    `texts` has what each id stands for. `tokenize` adds no special tokens; without it, a text must
    be exactly one token's.
    """

    texts: Sequence[str | bytes] = ()
    end_of_generation: Sequence[int] = ()
    tokenize: Callable[[str], Sequence[int]] | None = None


def texts(vocabulary: Vocabulary) -> list[bytes]:
    """The bytes of each token."""
    return [text if isinstance(text, bytes) else text.encode() for text in vocabulary.texts]


def _array(source: Any, name: str, kinds: str, wanted: str) -> NDArray[Any]:
    try:
        array = np.asarray(source.detach() if hasattr(source, "detach") else source)
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadArgument(f"cannot read {name} as an array in the CPU's memory: {error}") from error
    if array.dtype.kind not in kinds and array.size > 0:
        raise BadArgument(f"{name} must be {wanted}; got {array.dtype}")
    return array


def _integers(source: Any, name: str, low: int, high: int) -> NDArray[Any]:
    array = _array(source, name, "iu", "whole numbers")
    if array.ndim > 0 and array.size not in (0, array.shape[-1]):
        raise BadArgument(f"{name} must be one row; got the shape {array.shape}")
    if (outside := array[(array < low) | (array > high)]).size > 0:
        raise BadArgument(f"{name} has {outside[0]}, which is not from {low} to {high}")
    return array.reshape(-1)


def doubles(source: Any, name: str) -> NDArray[np.float64]:
    """Any numbers, in C order."""
    return np.asarray(_array(source, name, "biuf", "numbers"), np.float64, order="C")


def floats(source: Any, name: str) -> NDArray[np.float64]:
    """Logits that could not be borrowed. A list may spell them as whole numbers."""
    return np.array(
        _array(source, name, "iuf" if isinstance(source, list | tuple) else "f", "floats"),
        np.float64,
    )


def ids(source: Any, name: str) -> NDArray[np.int32]:
    """Token ids."""
    return _integers(source, name, 0, 2**24 - 1).astype(np.int32)


def words(source: Any, name: str) -> NDArray[np.uint32]:
    """A bitmask given as a list, of signed or unsigned words."""
    if isinstance(source, int | np.integer):
        raise BadArgument(f"{name} must be a row of words; got the one number {source}")
    return _integers(source, name, -(2**31), 2**32 - 1).astype(np.uint32)


def each(source: Any, count: int, name: str) -> list[Any]:
    """The items of a sequence, or the rows of a matrix, which must be one for each row."""
    try:
        items = list(source)
    except TypeError as error:
        raise BadArgument(f"{name} must be a sequence or a matrix: {error}") from error
    if len(items) != count:
        raise BadArgument(f"there are {len(items)} {name} for {count} rows")
    return items


def help_with(executor: Executor, rows: int, take_rows: Callable[[], None]) -> None:
    """Asks for a thread for each core but the caller's."""
    for _ in range(min(rows, os.cpu_count() or 1) - 1):
        executor.submit(take_rows)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset | range):
        return [_plain(item) for item in value]
    # JSON has no infinity: kbt reads "-inf" as a ban, and refuses the others by their key.
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def to_json(request: Any) -> str:
    """Options or a request, as JSON."""
    if isinstance(request, bytes):
        request = request.decode()
    return request if isinstance(request, str) else json.dumps(_plain(request), default=repr)


def from_json(options: str) -> dict[str, Any]:
    """Options, as keywords."""
    return {key: value for key, value in json.loads(options).items() if key != "version"}


def describe(record: object) -> str:
    """The repr of a result."""
    kind = type(record)
    fields = [name for name, member in vars(kind).items() if isinstance(member, property)]
    return f"{kind.__name__}({', '.join(f'{name}={getattr(record, name)!r}' for name in fields)})"
