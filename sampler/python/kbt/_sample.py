"""kbt.sample: a draw from a row or a matrix, with no Sampler to keep."""

import sys
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from kbt import _arrays, _core
from kbt._convert import each
from kbt._core import Sampler
from kbt._errors import BadArgument
from kbt._serving import sample_batch

# How deeply the lists of one row's value nest. A list that is deeper has a value for each row.
_DEPTHS = {
    name: 2 if "=" in form else len(form) - len(form.lstrip("[")) or int("," in form)
    for name, form in _core.option_forms().items()
} | {"prompt": 1}


def sample(
    logits: Any,
    mask: Any = None,
    *,
    output: Any = None,
    allows: Any = None,
    stage: Any = None,
    **options: Any,
) -> Any:
    """Draws a token from a row of logits, or one from each row of a matrix.

    >>> sample([3.0, 1.0, 0.2], temperature=0.8, top_p=0.9, seed=1)
    0

    A row gives an int. A matrix gives int64s, as a tensor if it is one and otherwise as an array. A
    bad row raises, as do probabilities in place of logits. The keywords are those of `Sampler`, and
    for a matrix each may also be a list or an array with a value for each row. `mask` is packed, or
    has True for each allowed token, and is for all rows or for each. `allows` and `stage` are as in
    `Sampler.sample`.

    The draw is that of a new Sampler that has written `output`. Row i takes its branch i, and so is
    independent of the other rows, unless each row is given its own `seed` or `sequence`. With no
    seed, a tensor takes one from torch's generator. A seed gives the same random numbers at every
    call, so in a decode loop pass the tokens drawn so far as `output`, or keep a Sampler.
    """
    torch = sys.modules["torch"] if _arrays.is_tensor(logits) else None
    if torch and options.get("seed") is None:
        options["seed"] = int(torch.randint(2**62, (), device="cpu"))
    if not hasattr(logits, "shape"):
        logits = _arrays.logits(logits, "logits")
    shape = logits.shape
    if mask is not None:
        mask = _packed(mask, shape)
    _core.refuse_probabilities(logits[:1] if len(shape) == 2 else logits)
    if len(shape) != 2:
        sampler = Sampler(**options)
        if output is not None:
            _resume(sampler, output)
        return sampler.sample(logits, mask, allows=allows, stage=stage)
    own = {
        name: each(
            value.tolist() if hasattr(value, "tolist") else value, shape[0], f"values of {name}"
        )
        for name, value in options.items()
        if type(value) not in (int, float) and _is_for_each_row(name, value)
    }
    shared = {name: value for name, value in options.items() if name not in own} if own else options
    samplers = _core.samplers_for(shape[0], shared, own)
    if output is not None:
        outputs = (
            each(output, shape[0], "outputs")
            if _is_for_each_row("prompt", output)
            else [output] * shape[0]
        )
        for sampler, tokens in zip(samplers, outputs, strict=True):
            _resume(sampler, tokens)
    batch = sample_batch(samplers, logits, mask, allows=allows, stage=stage).check()
    tokens = batch.tokens.astype(np.int64)
    return torch.from_numpy(tokens) if torch else tokens


def _resume(sampler: Sampler, output: Any) -> None:
    if learner := sampler.options.keys() & {"mirostat", "adaptive_target"}:
        raise BadArgument(f"{min(learner)} learns from each draw, so keep a kbt.Sampler")
    sampler.push(output)


def _depth(value: Any) -> int:
    if hasattr(value, "ndim"):
        return int(value.ndim)
    if isinstance(value, Mapping):
        return 2  # It stands for a list of pairs.
    if isinstance(value, bytes | bytearray):
        return 1
    if isinstance(value, str) or not isinstance(value, Sequence | Set):
        return 0
    return 1 + next(map(_depth, value), 0)


def _is_for_each_row(name: str, value: Any) -> bool:
    depth = _DEPTHS.get(name)
    if depth is None or not isinstance(value, list | tuple):
        return depth is not None and not isinstance(value, bytes) and _depth(value) > depth
    return depth == 0 or any(item is None or _depth(item) >= depth for item in value)


def _packed(mask: Any, shape: Sequence[int]) -> Any:
    """As the draw takes it: one bitmask for a row, and one for each row of a matrix."""
    if len(shape) == 2:
        is_for_each = _is_for_each_row("prompt", mask) and len(mask) != 1
        if is_for_each:
            return [m if m is None else _packed(m, shape[1:]) for m in mask]
        return [_packed(mask, shape[1:])] * shape[0]
    if (
        isinstance(mask, bytes | bytearray)
        or (flags := _arrays.numbers(mask, "mask")).dtype != bool
    ):
        return mask
    if len(shape) == 1 and flags.size != shape[0]:
        raise BadArgument(f"mask has {flags.size} booleans, for a row of {shape[0]} logits")
    return _arrays.mask(flags.reshape(-1))
