"""Stateless calls over a serving engine's own tensors.

A slot is the engine's index for a running request. Each has settings and a digest, which is the
64-bit hash of the request's history. `sample` and `advance` are torch operators: they work on the
current stream without waiting, and torch.compile and CUDA graphs can capture them.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from kbt import _core
from kbt._core import Sampler
from kbt._errors import BadArgument
from kbt._serving import held_samplers
from kbt.experimental.cuda import _tensors

_WORDS = _core.cuda_settings_bytes // 8


def empty_slots(count: int, device: torch.device | str) -> tuple[Tensor, Tensor]:
    """The settings and digests of this many slots, for `pack` to fill."""
    _tensors.check_device(device)
    settings = torch.zeros((count, _WORDS), dtype=torch.int64, device=device)
    return settings, settings.new_zeros(count)


def pack(
    samplers: Sequence[Sampler], columns: int, device: torch.device | str, scale: str | None = None
) -> tuple[Tensor, Tensor]:
    """The settings and digests of these samplers as they stand, for rows of `columns` logits.

    With the `scale` "raw", "tempered" or "final", `sample` gives their tokens' logprobs. Biases,
    penalties and bans are refused: apply them to the logits. Only the same build of kbt can read
    the settings, so store the samplers instead.
    """
    _tensors.check_device(device)
    if columns < 0:
        raise BadArgument(f"a size is negative: {columns} columns")
    held = held_samplers(samplers)
    if not held:
        return empty_slots(0, device)
    packed = torch.frombuffer(_core.cuda_pack(held, columns, scale), dtype=torch.int64)
    settings, digests = torch.split(
        _tensors.upload(packed, device), [len(held) * _WORDS, len(held)]
    )
    return settings.view(-1, _WORDS), digests.clone()  # A compiler would have to track two views.


def sample(
    logits: Tensor,
    slots: Tensor,
    settings: Tensor,
    digests: Tensor,
    masks: Tensor | None = None,
    mask_rows: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """For each row of logits, an int64 token, a float32 logprob and an int32 `Outcome`.

    Row i is drawn for slots[i], or skipped if that is negative. No slot changes, so the same call
    gives the same tokens until `advance`. Unless its outcome is DRAWN, a row has the token -1.

    `masks` is an int32 matrix of bitmasks. Row i has masks[mask_rows[i]], or none if that index is
    negative. Without `mask_rows` it has masks[i].
    """
    return _sample(logits, slots, settings, digests, masks, mask_rows)  # type: ignore[no-any-return]


def advance(digests: Tensor, slots: Tensor, tokens: Tensor) -> None:
    """Adds tokens[i] to the history of slots[i], unless either is negative. No slot may come twice.

    For speculation `tokens` may be a matrix, each of whose rows ends at its first negative entry.
    """
    _advance(digests, slots, tokens)


@torch.library.custom_op("kbt::sample", mutates_args=())
def _sample(
    logits: Tensor,
    slots: Tensor,
    settings: Tensor,
    digests: Tensor,
    masks: Tensor | None,
    mask_rows: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    device = logits.device
    _tensors.check_device(device)
    _tensors.check_logits(logits)
    _tensors.check_on(device, slots=slots, settings=settings, digests=digests)
    _check_digests(digests)
    if settings.dtype != torch.int64 or settings.shape != (len(digests), _WORDS):
        raise BadArgument(f"settings must come from pack, one for each of {len(digests)} digests")
    settings = settings.contiguous()
    rows, columns = logits.shape
    slots = _indices("slots", slots, rows)
    if masks is not None:
        _tensors.check_on(device, masks=masks)
        _tensors.check_masks(masks, rows if mask_rows is None else None)
    if mask_rows is not None:
        _tensors.check_on(device, mask_rows=mask_rows)
        mask_rows = _indices("mask_rows", mask_rows, rows)
    tokens, logprobs, outcomes = _results_for(logits)
    workspace = logits.new_empty(_core.cuda_workspace_bytes(rows, columns), dtype=torch.uint8)
    with _tensors.current_stream(device) as stream:
        _core.cuda_sample(
            logits.data_ptr(),
            rows,
            columns,
            dtype=_tensors.DTYPES.index(logits.dtype),
            stride=logits.stride(0),
            slots=slots.data_ptr(),
            settings=settings.data_ptr(),
            digests=digests.data_ptr(),
            slot_count=len(digests),
            tokens=tokens.data_ptr(),
            logprobs=logprobs.data_ptr(),
            outcomes=outcomes.data_ptr(),
            workspace=workspace.data_ptr(),
            stream=stream,
            masks=_tensors.address(masks),
            mask_count=0 if masks is None else masks.shape[0],
            mask_words=0 if masks is None else masks.shape[1],
            mask_rows=_tensors.address(mask_rows),
        )
    return tokens, logprobs, outcomes


def _results_for(logits: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    rows = logits.shape[0]
    return (
        logits.new_empty(rows, dtype=torch.int64),
        logits.new_empty(rows, dtype=torch.float32),
        logits.new_empty(rows, dtype=torch.int32),
    )


_sample.register_fake(_results_for)


@torch.library.custom_op("kbt::advance", mutates_args=("digests",))
def _advance(digests: Tensor, slots: Tensor, tokens: Tensor) -> None:
    _tensors.check_device(digests.device)
    _tensors.check_on(digests.device, slots=slots, tokens=tokens)
    _check_digests(digests)
    if tokens.dtype not in (torch.int32, torch.int64) or tokens.ndim not in (1, 2):
        raise BadArgument("tokens must be an int32 or int64 vector or matrix")
    slots = _indices("slots", slots, len(tokens))
    tokens = tokens.long().contiguous()
    with _tensors.current_stream(digests.device) as stream:
        _core.cuda_advance(
            tokens.data_ptr(),
            rows=len(tokens),
            width=tokens.shape[1:].numel(),
            slots=slots.data_ptr(),
            digests=digests.data_ptr(),
            slot_count=len(digests),
            stream=stream,
        )


def _check_digests(digests: Tensor) -> None:
    if digests.dtype != torch.int64 or digests.ndim != 1 or not digests.is_contiguous():
        raise BadArgument("digests must be a contiguous int64 vector")


def _indices(name: str, indices: Tensor, rows: int) -> Tensor:
    """As int32, which costs no kernel if they are that already."""
    if indices.dtype not in (torch.int32, torch.int64) or indices.shape != (rows,):
        raise BadArgument(
            f"{name} must be an int32 or int64 vector, with one for each of {rows} rows"
        )
    if indices.dtype == torch.int64:
        indices = indices.clamp(-1, 2**31 - 1).int()
    return indices.contiguous()
