"""A fixed batch of samplers on a device, with all their edits."""

from collections.abc import Sequence

import numpy as np
import torch

from kbt import _core
from kbt._core import Sampler
from kbt._errors import BadArgument, Error
from kbt._serving import Batch, held_samplers
from kbt.experimental.cuda import _tensors

_RESULT_BYTES = 32
_OUTCOME, _LENGTH, _TOKEN_OR_ZERO = 1, 6, 7  # Fields of cuda::Result, as int32.


class Plan:
    """The samplers' settings, seeds and edits on a device, with room for a step's results.

    `tokens`, `logprobs` and `outcomes` are tensors there, which each launch overwrites. A row that
    fails has the token 0, so that the model can go on, and its `Outcome` says why. The logprobs are
    on the `scale` "raw", "tempered" or "final", and NaN without one.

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
        _tensors.check_device(device)
        if columns < 0 or spare_bytes < 0:
            raise BadArgument(f"a size is negative: {columns} columns, {spare_bytes} spare bytes")
        self._samplers = held_samplers(samplers)
        self._histories = _histories(self._samplers)
        self._shape = (len(self._samplers), columns)
        self._scale = scale
        results, plan = self._prepare(self._samplers, device)
        self._results = results.clone()
        self._plan = torch.cat([plan, plan.new_empty(spare_bytes)])
        self._workspace = plan.new_empty(_core.cuda_workspace_bytes(*self._shape))
        self._launched: torch.Event | None = None
        self.tokens = self._results[:, _TOKEN_OR_ZERO]
        self.outcomes = self._results[:, _OUTCOME]
        self.logprobs = self._results.view(torch.float64)[:, 2]

    def update(self, samplers: Sequence[Sampler]) -> None:
        """Plans anew for as many samplers, in the same memory, so that a captured graph still works.

        A sampler that the plan had, in any row, may lag behind its chain: the chain goes on from
        the tokens that the device has drawn. One that is new, or was rewound or given a prompt,
        starts from its own history.

        Edits grow with the history, by 20 bytes each, and must fit the `spare_bytes` set aside.
        """
        held = held_samplers(samplers)
        if len(held) != len(self._samplers):
            raise BadArgument(f"there are {len(held)} samplers for {len(self._samplers)} rows")
        histories = _histories(held)
        results, plan = self._prepare(held, self._plan.device)
        if len(plan) > len(self._plan):
            raise BadArgument(f"the plan needs {len(plan) - len(self._plan)} more spare_bytes")
        # Only the device knows how far a chain has come, since a graph replays it unseen.
        old_rows = {history: row for row, history in enumerate(self._histories)}
        sources = [
            row if history == self._histories[row] else old_rows.get(history, -1)
            for row, history in enumerate(histories)
        ]
        source = _tensors.upload(torch.tensor(sources, dtype=torch.int64), plan.device)
        chained = self._results[source]
        is_ahead = (source >= 0) & (chained[:, _LENGTH] > results[:, _LENGTH])
        torch.where(is_ahead[:, None], chained, results, out=self._results)
        self._plan[: len(plan)] = plan
        self._samplers, self._histories = held, histories

    def launch(
        self, logits: torch.Tensor, masks: torch.Tensor | None = None, *, chain: bool = False
    ) -> torch.Tensor:
        """Draws on the current stream, and returns `tokens` without waiting. A graph can capture it.

        `masks` is an int32 matrix of bitmasks. With `chain`, this step follows the plan's last,
        which suits samplers whose edits do not read the history. Without it, every launch of one
        plan has the same noise.
        """
        _tensors.check_on(self._plan.device, logits=logits)
        if logits.shape != self._shape:
            raise BadArgument(
                f"logits must have the shape {self._shape}; got {tuple(logits.shape)}"
            )
        _tensors.check_logits(logits)
        if masks is not None:
            _tensors.check_on(self._plan.device, masks=masks)
            _tensors.check_masks(masks, len(logits))
        with _tensors.current_stream(logits.device) as stream:
            _core.cuda_launch(
                logits.data_ptr(),
                self._shape[0],
                self._shape[1],
                dtype=_tensors.DTYPES.index(logits.dtype),
                stride=logits.stride(0),
                plan=self._plan.data_ptr(),
                results=self._results.data_ptr(),
                workspace=self._workspace.data_ptr(),
                stream=stream,
                masks=_tensors.address(masks),
                mask_words=0 if masks is None else masks.shape[1],
                chain=chain,
            )
            if logits.is_cuda and not torch.cuda.is_current_stream_capturing():
                self._launched = torch.Event(logits.device)
                self._launched.record()
        return self.tokens

    def record(self) -> Batch:
        """Pushes each token of the last launch to its sampler.

        It waits for that launch and for the current stream, and not for the rest of the device.
        """
        if self._launched is not None:
            self._launched.synchronize()
        rows = len(self._samplers)
        batch = Batch(np.full(rows, -1, np.int32), [None] * rows, [None] * rows)
        for row, result in enumerate(self._results.cpu().numpy()):
            try:
                batch.tokens[row] = _core.cuda_record(self._samplers[row], result.tobytes())
            except Error as error:
                batch.errors[row] = error
        return batch

    def _prepare(
        self, samplers: Sequence[Sampler], device: torch.device | str
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The results that a first launch follows, and the plan, in one copy."""
        prepared = _core.cuda_prepare(samplers, self._shape[1], self._scale)
        both = _tensors.upload(torch.frombuffer(prepared, dtype=torch.uint8), device)
        split = _RESULT_BYTES * len(samplers)
        return both[:split].view(torch.int32).view(-1, _RESULT_BYTES // 4), both[split:]


def _histories(samplers: Sequence[Sampler]) -> list[tuple[int, int]]:
    """Names for the samplers' histories, which last while those only grow."""
    return [(id(sampler), _core.cuda_rewinds(sampler)) for sampler in samplers]
