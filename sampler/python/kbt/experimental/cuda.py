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


class Plan:
    """The samplers' settings, seeds and edits on a device, with room for a step's results.

    `tokens` and `logprobs` are tensors there, which each launch overwrites. A row that fails has
    the token -1. The logprobs are on the `scale` "raw", "tempered" or "final", and NaN without one.
    """

    def __init__(
        self,
        samplers: Sequence[Sampler],
        columns: int,
        device: torch.device | str,
        scale: str | None = None,
    ) -> None:
        if torch.device(device).type != _core.cuda_device_type():
            raise BadArgument(f"the device must be {_core.cuda_device_type()}; got {device}")
        if columns < 0:
            raise BadArgument(f"columns must be at least 1; got {columns}")
        self._samplers = _samplers(samplers)
        self._shape = (len(self._samplers), columns)
        plan = _core.cuda_prepare(self._samplers, columns, scale)
        self._plan = torch.frombuffer(plan, dtype=torch.uint8).to(device, non_blocking=True)
        self._workspace = self._plan.new_empty(_core.cuda_workspace_bytes(*self._shape))
        self._results = self._plan.new_empty((len(self._samplers), 3), dtype=torch.float64)
        self._has_launched = False
        self.tokens = self._results.view(torch.int32)[:, 0]
        self.logprobs = self._results[:, 2]

    def launch(
        self, logits: torch.Tensor, masks: torch.Tensor | None = None, *, chain: bool = False
    ) -> torch.Tensor:
        """Draws on the current stream, and returns `tokens` without waiting. A graph can capture it.

        `masks` is an int32 matrix of bitmasks. With `chain`, this step follows the plan's last,
        which suits samplers whose edits do not read the history.
        """
        self._check(logits, masks)
        if chain and not self._has_launched:
            raise BadArgument("chain needs an earlier launch to follow")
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
        self._has_launched = True
        return self.tokens

    def record(self) -> Batch:
        """Waits for the last launch, and pushes each token to its sampler."""
        if not self._has_launched:
            raise BadArgument("there is no launch to record")
        rows = len(self._samplers)
        batch = Batch(np.full(rows, -1, np.int32), [None] * rows, [None] * rows)
        for row, result in enumerate(self._results.cpu().numpy()):
            try:
                batch.tokens[row] = _core.cuda_record(self._samplers[row], result.tobytes())
            except Error as error:
                batch.errors[row] = error
        return batch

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
