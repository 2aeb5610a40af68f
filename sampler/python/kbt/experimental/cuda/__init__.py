"""Draws the CPU's tokens from torch tensors on a GPU. See docs/serving.md.

It is compiled and tested on the host, not yet run on a GPU.
"""

from kbt import _core

if not hasattr(_core, "cuda_sample"):
    raise ImportError("this kbt has no CUDA back end; install it with -C cmake.define.KBT_CUDA=ON")

from kbt.experimental.cuda._slots import advance, empty_slots, pack, sample
from kbt.experimental.cuda._tensors import Outcome

__all__ = ["Outcome", "advance", "empty_slots", "pack", "sample"]
