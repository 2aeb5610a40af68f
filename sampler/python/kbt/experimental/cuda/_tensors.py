"""What the kernels ask of torch's tensors, and what they answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import torch

from kbt import _core
from kbt._errors import BadArgument

DTYPES = [torch.float32, torch.float16, torch.bfloat16]  # In the order of kbt::DType.


class Outcome(IntEnum):
    """What became of a row. Unless it is DRAWN, the row's token is -1 and its logprob is NaN."""

    DRAWN = 0
    BAD_LOGIT = 1  # NaN or +inf in a token that is not masked.
    NO_CANDIDATE = 2  # Every token is masked or -inf.
    WRONG_SHAPE = 3  # Its settings were not made for this number of columns.
    SKIPPED = 6  # Its slot is negative.
    BAD_INDEX = 7  # Its slot, or its row of the masks, is past the end.
    REPEATED_SLOT = 8  # An earlier row has its slot, and so would have the same noise.


def check_device(device: torch.device | str) -> None:
    if torch.device(device).type != _core.cuda_device_type():
        raise BadArgument(f"the device must be {_core.cuda_device_type()}; got {device}")


def check_on(device: torch.device, **tensors: torch.Tensor) -> None:
    for name, tensor in tensors.items():
        if not (isinstance(tensor, torch.Tensor) and tensor.device == device):
            raise BadArgument(f"{name} must be a tensor on {device}")


def check_logits(logits: torch.Tensor) -> None:
    if logits.ndim != 2:
        raise BadArgument(f"logits must be a matrix; got the shape {tuple(logits.shape)}")
    if logits.dtype not in DTYPES:
        raise BadArgument(f"logits must be float32, float16 or bfloat16; got {logits.dtype}")
    if logits.shape[1] > 1 and logits.stride(1) != 1:
        raise BadArgument("each row of logits must be contiguous")


def check_masks(masks: torch.Tensor, rows: int | None) -> None:
    """Without words a tensor has a null address, which would stand for no mask."""
    if not (
        masks.dtype == torch.int32
        and masks.ndim == 2
        and rows in (None, len(masks))
        and masks.shape[1] > 0
        and masks.is_contiguous()
    ):
        raise BadArgument("masks must be a contiguous int32 matrix, with words for each row")


def address(tensor: torch.Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def upload(host: torch.Tensor, device: torch.device | str) -> torch.Tensor:
    """Through pinned memory, since a copy from any other kind may wait for the stream."""
    if torch.device(device).type != "cuda":
        return host
    return host.pin_memory().to(device, non_blocking=True)


@contextmanager
def current_stream(device: torch.device) -> Iterator[int]:
    """Makes the device current, and gives its cudaStream_t."""
    if device.type != "cuda":
        yield 0
        return
    with torch.cuda.device(device):
        yield torch.cuda.current_stream().cuda_stream
