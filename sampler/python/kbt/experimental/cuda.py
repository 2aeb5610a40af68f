"""Draws the CPU's tokens from torch tensors on a GPU. See docs/cuda.md.

It is compiled and tested on the host, not yet run on a GPU.
"""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch

from kbt import _core
from kbt._core import Sampler
from kbt._errors import BadArgument, Error
from kbt._serving import Batch, _samplers

if not hasattr(_core, "cuda_launch"):
    raise ImportError("this kbt has no CUDA back end; install it with -C cmake.define.KBT_CUDA=ON")

__all__ = ["Plan"]

_DTYPES = [torch.float32, torch.float16, torch.bfloat16]  # In the order of kbt::DType.
_RESULT_BYTES = 24


class Plan:
    """The samplers' settings, seeds and edits on a device, with room for a step's results.

    `tokens` and `logprobs` are tensors there, which each launch overwrites. A row that fails has
    the token -1. The logprobs are on the `scale` "raw", "tempered" or "final", and NaN without one.

    Like any torch operation, each call works on the current stream. Between streams, the order of
    calls and the plan's lifetime are yours to keep.
    """

    def __init__(
        self,
        samplers: Sequence[Sampler],
        columns: int,
        device: torch.device | str,
        scale: str | None = None,
        spare_bytes: int = 0,
    ) -> None:
        if torch.device(device).type != _core.cuda_device_type():
            raise BadArgument(f"the device must be {_core.cuda_device_type()}; got {device}")
        if columns < 0 or spare_bytes < 0:
            raise BadArgument(f"a size is negative: {columns} columns, {spare_bytes} spare bytes")
        self._samplers = _samplers(samplers)
        self._shape = (len(self._samplers), columns)
        self._scale = scale
        start = self._prepare(self._samplers)
        self._buffer = start.new_empty(len(start) + spare_bytes, device=device)
        self._buffer[: len(start)].copy_(start, non_blocking=True)
        self._workspace = self._buffer.new_empty(_core.cuda_workspace_bytes(*self._shape))
        self._plan = self._buffer[_RESULT_BYTES * len(self._samplers) :]
        self._results = self._buffer[: _RESULT_BYTES * len(self._samplers)].view(-1, _RESULT_BYTES)
        self.tokens = self._results.view(torch.int32)[:, 0]
        self.logprobs = self._results.view(torch.float64)[:, 2]

    def update(self, samplers: Sequence[Sampler]) -> None:
        """Plans anew for as many samplers, in the same memory, so that a captured graph still works.

        Edits grow with the history, by 20 bytes each, and must fit the `spare_bytes` set aside.
        """
        held = _samplers(samplers)
        if len(held) != len(self._samplers):
            raise BadArgument(f"there are {len(held)} samplers for {len(self._samplers)} rows")
        start = self._prepare(held)
        if len(start) > len(self._buffer):
            raise BadArgument(f"the plan needs {len(start) - len(self._buffer)} more spare_bytes")
        self._buffer[: len(start)].copy_(start, non_blocking=True)
        self._samplers = held

    def launch(
        self, logits: torch.Tensor, masks: torch.Tensor | None = None, *, chain: bool = False
    ) -> torch.Tensor:
        """Draws on the current stream, and returns `tokens` without waiting. A graph can capture it.

        `masks` is an int32 matrix of bitmasks. With `chain`, this step follows the plan's last,
        which suits samplers whose edits do not read the history. Without it, every launch of one
        plan has the same clocks.
        """
        self._check(logits, masks)
        device = logits.device
        with torch.cuda.device(device) if logits.is_cuda else nullcontext():
            _core.cuda_launch(
                logits.data_ptr(),
                *self._shape,
                dtype=_DTYPES.index(logits.dtype),
                stride=logits.stride(0),
                plan=self._plan.data_ptr(),
                results=self._results.data_ptr(),
                workspace=self._workspace.data_ptr(),
                stream=torch.cuda.current_stream(device).cuda_stream if logits.is_cuda else 0,
                masks=0 if masks is None else masks.data_ptr(),
                mask_words=0 if masks is None else masks.shape[1],
                chain=chain,
            )
        return self.tokens

    def record(self) -> Batch:
        """Waits for the device, and pushes each token of the last launch to its sampler."""
        if self._buffer.is_cuda:
            torch.cuda.synchronize(self._buffer.device)
        rows = len(self._samplers)
        batch = Batch(np.full(rows, -1, np.int32), [None] * rows, [None] * rows)
        for row, result in enumerate(self._results.cpu().numpy()):
            try:
                batch.tokens[row] = _core.cuda_record(self._samplers[row], result.tobytes())
            except Error as error:
                batch.errors[row] = error
        return batch

    def _prepare(self, samplers: Sequence[Sampler]) -> torch.Tensor:
        plan = _core.cuda_prepare(samplers, self._shape[1], self._scale)
        return torch.frombuffer(plan, dtype=torch.uint8)

    def _check(self, logits: torch.Tensor, masks: torch.Tensor | None) -> None:
        for name, tensor in (("logits", logits), ("masks", logits if masks is None else masks)):
            if not isinstance(tensor, torch.Tensor) or tensor.device != self._plan.device:
                raise BadArgument(f"{name} must be a tensor on {self._plan.device}")
        if logits.shape != self._shape:
            raise BadArgument(
                f"logits must have the shape {self._shape}; got {tuple(logits.shape)}"
            )
        if logits.dtype not in _DTYPES:
            raise BadArgument(f"logits must be float32, float16 or bfloat16; got {logits.dtype}")
        if logits.shape[1] > 1 and logits.stride(1) != 1:
            raise BadArgument("each row of logits must be contiguous")
        # An empty tensor has a null address, which would stand for no mask.
        if masks is not None and not (
            masks.dtype == torch.int32
            and masks.shape[:-1] == self._shape[:1]
            and masks.shape[1] > 0
            and masks.is_contiguous()
        ):
            raise BadArgument("masks must be a contiguous int32 matrix, with words for each row")
