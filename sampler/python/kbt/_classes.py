"""Two classes, from labels as people have them: 0 and 1, bools, or any two numbers or words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kbt import _core
from kbt._arrays import doubles, is_tensor
from kbt._errors import BadArgument

_MISSING = {"", "na", "n/a", "nan", "null", "<na>"}


def _meaning(label: object) -> float | str:
    """Equal for "Yes" and "yes", and for 1 and "1.0"."""
    text = str(label.decode() if isinstance(label, bytes) else label).strip()
    if label is None or text.lower() in _MISSING:
        raise BadArgument("a label is empty or missing")
    try:
        return float(label if isinstance(label, bool) else text)
    except ValueError:
        return text.lower()


def _name(label: object) -> str:
    if isinstance(label, float):
        return f"{label:.15g}"
    return str(label.decode() if isinstance(label, bytes) else label).strip()


def has_words(labels: Any) -> bool:
    return (
        not is_tensor(labels)
        and np.asarray(labels, object).size > 0
        and any(isinstance(label, str | bytes) for label in np.asarray(labels, object).flat)
    )


def classify(labels: Any, known: Sequence[str]) -> tuple[NDArray[np.float64], list[str]]:
    """The class of each, and the classes' names if they have any. `known` are a fit's names."""
    if has_words(labels):
        given = np.asarray(labels, object).ravel().tolist()
        first_at = {label: at for at, label in enumerate(dict.fromkeys(given))}
        distinct, places = list(first_at), np.array([first_at[label] for label in given])
    else:
        numbers, places = np.unique(doubles(labels, "labels").ravel(), return_inverse=True)
        distinct = numbers.tolist()
    meanings = [_meaning(label) for label in distinct]
    names = list(known)
    if not (known and {*meanings} <= {*map(_meaning, known)}):
        if {*meanings} <= {0, 1}:
            return np.array(meanings, np.float64)[places], names
        spelt = dict(zip(reversed(meanings), map(_name, reversed(distinct)), strict=True))
        if known or len(spelt) != 2:
            wanted = " or ".join(map(repr, known)) if known else "0 or 1, or one of two classes"
            raise BadArgument(f"a label must be {wanted}; got {[*spelt.values()][::-1][:4]}")
        (a, name_a), (b, name_b) = spelt.items()
        lead = (a if isinstance(a, float) else 0) - (b if isinstance(b, float) else 0)
        is_a = lead > 0 if lead else _core.is_positive_word(name_a, name_b)
        names = [name_b, name_a] if is_a else [name_a, name_b]
    return np.array([each == _meaning(names[1]) for each in meanings], np.float64)[places], names
