"""Samples a vocabulary that is split over the processes of a `torch.distributed` group."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from numpy.typing import ArrayLike

import kbt

__all__ = ["sample"]


def sample(
    samplers: Sequence[kbt.Sampler],
    rows: ArrayLike,
    masks: ArrayLike | None = None,
    *,
    offset: int,
    group: dist.ProcessGroup | None = None,
) -> kbt.Batch:
    """Gives every rank the tokens that one machine would draw. See `kbt.sample_shards`.

    `rows` has this rank's columns, from id `offset` on, in the CPU's memory. The group must take
    CPU tensors, as gloo does. Each round is one collective for the whole batch.
    """
    ranks = dist.get_world_size(group)

    def all_gather(mine: bytes) -> bytes:
        gathered = torch.empty(ranks * len(mine), dtype=torch.uint8)
        own = torch.frombuffer(bytearray(mine), dtype=torch.uint8)
        dist.all_gather(list(gathered.chunk(ranks)), own, group)
        return gathered.numpy().tobytes()

    return kbt.sample_shards(
        samplers, rows, masks, offset=offset, ranks=ranks, all_gather=all_gather
    )
