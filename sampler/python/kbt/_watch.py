"""Makes it an error to edit the weights that a Head has copied, which would never reach it."""

import contextlib
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kbt._arrays import is_tensor
from kbt._errors import BadArgument


class Watch:
    """Call it before each use of the copy."""

    def __init__(self, weights: Any) -> None:
        has_version = is_tensor(weights) and not weights.is_inference()
        self._tensor = weights if has_version else None
        self._version = weights._version if has_version else None
        self._lock = None
        if isinstance(weights, np.ndarray):
            self._lock = _locks.get(id(weights)) or _locks.setdefault(id(weights), _Lock(weights))

    def __call__(self) -> None:
        if self._tensor is not None and self._tensor._version != self._version:
            raise BadArgument("the weights have changed since this Head was made; make another")


class _Lock:
    """An array is read-only while this lives. The Heads of one array share it."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array, self._was_writeable = array, array.flags.writeable
        array.flags.writeable = False

    def __del__(self) -> None:
        if self._was_writeable:
            with contextlib.suppress(ValueError):  # It is a view, and its base is now read-only.
                self._array.flags.writeable = True


_locks = weakref.WeakValueDictionary[int, _Lock]()
