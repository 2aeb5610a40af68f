"""Any array of Python's as one that the C++ bindings can read. They take a plain ndarray directly."""

import sys
from collections.abc import Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kbt._errors import BadArgument

_MOST_IDS = 2**28
LONGEST_ROW = 2**24


def is_tensor(source: Any) -> bool:
    return "torch" in sys.modules and isinstance(source, sys.modules["torch"].Tensor)


def _plain_tensor(tensor: Any, name: str) -> Any:
    """One whose memory holds its values. Other kinds hand out a null pointer, or other values."""
    torch = sys.modules["torch"]
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        cure = "its full_tensor()" if hasattr(tensor, "full_tensor") else "a plain tensor"
        raise BadArgument(f"{name} is a {type(tensor).__name__}; pass {cure}")
    if not tensor.is_cpu:
        raise BadArgument(f"{name} must be in the CPU's memory; copy them there with .cpu()")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise BadArgument(f"{name} is a sparse or nested tensor; pass a dense one")
    if tensor.is_neg():
        tensor = tensor.resolve_neg()
    try:
        if tensor.data_ptr() == 0 and tensor.numel() > 0:
            raise RuntimeError("it has no memory")
    except RuntimeError as error:
        raise BadArgument(f"cannot read {name}: {error}") from error
    return tensor


def _array(source: Any, name: str, kinds: str, wanted: str) -> NDArray[Any]:
    if isinstance(source, np.ndarray) and hasattr(source, "mask") and np.ma.is_masked(source):
        raise BadArgument(f"{name} is a masked array; fill it, or leave those entries out")
    if is_tensor(source):
        source = _plain_row(source, name)
    try:
        array = np.asarray(source)
        # pandas gives objects for columns of several types, or of a type that can be missing.
        if array.dtype == object and "f" in kinds and hasattr(source, "dtypes"):
            types = source.dtypes if array.ndim > 1 else [source.dtype]
            if all(each.kind in "biuf" for each in types):
                array = source.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadArgument(f"cannot read {name} as an array in the CPU's memory: {error}") from error
    if array.dtype.kind not in kinds and array.size > 0:
        got = "text, which needs a tokenizer" if array.dtype.kind in "SU" else array.dtype
        raise BadArgument(f"{name} must be {wanted}; got {got}")
    return array


def _integers(source: Any, name: str, low: int, high: int) -> NDArray[Any]:
    size = getattr(source, "size", None)
    if isinstance(source, Sized) and not isinstance(size, int) and getattr(source, "ndim", 1) > 0:
        size = len(source)
    if isinstance(size, int) and size > _MOST_IDS:
        raise BadArgument(f"{name} has {size} tokens; the limit is {_MOST_IDS}")
    array = _array(source, name, "iu", "whole numbers")
    if array.ndim > 0 and array.size not in (0, array.shape[-1]):
        raise BadArgument(f"{name} must be one row; got the shape {array.shape}")
    if array.size > _MOST_IDS:
        raise BadArgument(f"{name} has {array.size} tokens; the limit is {_MOST_IDS}")
    for value in (array.min(), array.max()) if array.size > 0 else ():
        if not low <= int(value) <= high:
            raise BadArgument(f"{name} has {value}, which is not from {low} to {high}")
    return array.reshape(-1)


def _capsule(source: Any, name: str) -> Any:
    """A DLPack capsule, if the source is of a library that makes one."""
    try:
        if is_tensor(source):
            return sys.modules["torch"].to_dlpack(_plain_tensor(source, name))
        if not isinstance(source, np.ndarray) and hasattr(source, "__dlpack__"):
            return source.__dlpack__()
    except (BufferError, TypeError, RuntimeError) as error:
        raise BadArgument(f"cannot read {name} as an array: {error}") from error
    return None


def _plain_row(row: Any, name: str) -> Any:
    """NumPy would drop the mask of a row in a list, and cannot read a tensor of bfloat16."""
    if is_tensor(row):
        row = _plain_tensor(row, name).detach()
        return row.float() if row.element_size() < 4 and row.is_floating_point() else row
    return logits(row, name) if isinstance(row, np.ndarray) and row.dtype.kind in "fV" else row


def numbers(source: Any, name: str) -> NDArray[Any]:
    return _array(source, name, "biu", "whole numbers or booleans")


def doubles(source: Any, name: str, kinds: str = "biuf") -> NDArray[np.float64]:
    """Any numbers, in C order."""
    return np.asarray(_array(source, name, kinds, "numbers"), np.float64, order="C")


def logits(source: Any, name: str) -> Any:
    """A capsule or an ndarray. A list may spell them as whole numbers, and a masked one is dead."""
    if (capsule := _capsule(source, name)) is not None:
        return capsule
    if isinstance(source, list | tuple) and source and not isinstance(source[0], float | int):
        source = [_plain_row(row, name) for row in source]
    if isinstance(source, np.ndarray) and hasattr(source, "mask") and source.dtype.kind == "f":
        source = np.ma.filled(source, -np.inf)
    if getattr(getattr(source, "dtype", None), "name", "") == "bfloat16":  # Of ml_dtypes.
        return _array(source, name, "V", "floats").astype(np.float32)
    array = _array(source, name, "iuf" if isinstance(source, list | tuple) else "f", "floats")
    is_narrow = array.dtype.kind == "f" and array.itemsize <= 4
    return np.array(array, np.float32 if is_narrow else np.float64)


def ids(source: Any, name: str) -> NDArray[np.int32]:
    """Token ids. The C++ side checks those that need a logit."""
    return _integers(source, name, -(2**31), 2**31 - 1).astype(np.int32, order="C")


def words(source: Any, name: str) -> Any:
    """A bitmask: a capsule, or an ndarray made of a list or of bytes, as llguidance gives."""
    if (capsule := _capsule(source, name)) is not None:
        return capsule
    if isinstance(source, int | np.integer):
        raise BadArgument(f"{name} must be a row of words; got the one number {source}")
    if isinstance(source, bytes | bytearray):
        # llguidance's compute_logit_bias gives a byte for each token, which is 0 or 200.
        if len(source) % 4 != 0 or (200 in source and not source.translate(None, b"\0\xc8")):
            raise BadArgument(f"{name} as bytes must be 32-bit words, with a bit for each token")
        return np.frombuffer(source, "<u4").astype(np.uint32)
    return _integers(source, name, -(2**31), 2**32 - 1).astype(np.uint32)


def mask(allowed: Any, size: int | None = None) -> NDArray[np.uint32]:
    """The bitmask for a row of `size` logits, from the allowed ids or from a bool for each token."""
    if isinstance(allowed, set | frozenset):
        allowed = list(allowed)
    flags = _array(allowed, "allowed", "biu", "token ids or booleans")
    if size is not None and not (isinstance(size, int | np.integer) and 0 < size <= LONGEST_ROW):
        raise BadArgument(f"size must be from 1 to {LONGEST_ROW}; got {size!r}")
    if flags.dtype != bool:
        if size is None:
            raise BadArgument("a mask of ids needs the size of the row")
        chosen = _integers(flags, "allowed", 0, size - 1).astype(np.intp)
        if len(chosen) == size > 2 and chosen.max() <= 1:
            raise BadArgument("allowed has a 0 or 1 for each token; make them booleans")
        flags = np.zeros(size, bool)
        flags[chosen] = True
    elif flags.ndim != 1 or size not in (None, len(flags)):
        count = "" if size is None else f"{size} "
        raise BadArgument(
            f"allowed must be one row of {count}booleans; got the shape {flags.shape}"
        )
    packed = np.zeros((len(flags) + 31) // 32, "<u4")
    packed.view(np.uint8)[: (len(flags) + 7) // 8] = np.packbits(flags, bitorder="little")
    return packed.astype(np.uint32, copy=False)


def column_names(table: Any) -> list[str]:
    """Those of a DataFrame; none for any other matrix, or for columns that are only numbered."""
    names = list(getattr(table, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else []


def by_name(table: Any, wanted: list[str]) -> Any:
    """The wanted columns in their order, if both sides have names. Case counts only to break a tie."""
    names = column_names(table)
    if not names or not wanted or len(set(wanted)) < len(wanted):
        return table
    chosen = []
    for name in wanted:
        found = [n for n in names if n == name] or [n for n in names if n.lower() == name.lower()]
        if len(found) != 1:
            raise BadArgument(f'the table has {len(found) or "no"} columns named "{name}"')
        chosen += found
    return table[chosen]
