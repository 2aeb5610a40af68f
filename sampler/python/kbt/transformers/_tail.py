"""Finds what a model does to its output layer's products, from their values alone.

Each architecture has its own names for a scale and a soft cap, and its own place for the scale.
"""

from typing import Any

import numpy as np
import torch

import kbt


def find_tail(products: torch.Tensor, logits: torch.Tensor) -> tuple[float, float]:
    """The scale and the soft cap, or 0 for none, for which logits = cap * tanh(scale * products / cap)."""
    x, z = products.double().numpy(), logits.double().numpy()
    useful = np.isfinite(x) & np.isfinite(z) & (x != 0)
    x, z = x[useful], z[useful]
    if np.array_equal(x, z):
        return 1, 0
    tolerance = 4 * torch.finfo(products.dtype).eps * np.abs(z)
    near_zero = np.argsort(np.abs(x))[: 1 + len(x) // 50]
    with np.errstate(all="ignore"):
        scale = float(np.median(z[near_zero] / x[near_zero]))
        for has_cap in (False, True):
            found = _fit_both(x, z, scale) if has_cap else (float(x @ z / (x @ x)), 0.0)
            # The fewest digits that will do, which are mostly the model's own.
            for digits in range(1, 10):
                s, cap = (float(f"{value:.{digits}g}") for value in found)
                ours = cap * np.tanh(s * x / cap) if cap else s * x
                if s > 0 and np.all(np.abs(ours - z) <= tolerance):
                    return s, cap
    raise kbt.BadArgument("the model gives tokens more than a product, a bias, a scale and a cap")


def _fit_both(x: Any, z: Any, scale: float) -> tuple[float, float]:
    """Gauss-Newton on the relative error, from the best of a grid of caps."""
    caps = np.abs(z).max() * np.geomspace(1, 1000, 32)
    cap = min(caps, key=lambda c: np.abs(c * np.tanh(scale * x / c) - z).sum())
    for _ in range(12):
        t = np.tanh(scale * x / cap)
        by_scale = scale * x * (1 - t * t)
        slopes = np.stack([by_scale, cap * t - by_scale], 1) / x[:, None]
        if not np.isfinite(slopes).all():
            break
        step = np.linalg.lstsq(slopes, (z - cap * t) / x, rcond=None)[0].clip(-1, 1)
        scale, cap = scale * np.exp(step[0]), cap * np.exp(step[1])
    return float(scale), float(cap)
