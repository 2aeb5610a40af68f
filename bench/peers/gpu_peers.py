"""What bench/on_gpu.py times kbt against: a bare read, a plain Gumbel-max, and torch's samplers."""

import torch
import triton
import triton.language as tl

GUMBEL_TILE = 1024


@triton.jit  # type: ignore[untyped-decorator]
def _read(words: tl.tensor, tops: tl.tensor, size: tl.tensor, TILE: tl.constexpr) -> None:
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(tops + tl.program_id(0), tl.max(tl.load(words + at, at < size, 0)))


@triton.jit  # type: ignore[untyped-decorator]
def _gumbel(
    logits: tl.tensor, scores: tl.tensor, ids: tl.tensor, columns: tl.tensor, TILE: tl.constexpr
) -> None:
    tile, row = tl.program_id(0), tl.program_id(1)
    at = tile * TILE + tl.arange(0, TILE)
    logit = tl.load(logits + row * columns + at, at < columns, -float("inf")).to(tl.float32)
    score, best = tl.max(logit - tl.log(-tl.log(tl.rand(row, at))), 0, return_indices=True)
    tl.store(scores + row * tl.num_programs(0) + tile, score)
    tl.store(ids + row * tl.num_programs(0) + tile, tile * TILE + best)


def read(logits: torch.Tensor, tile: int) -> torch.Tensor:
    """One kernel that loads every byte, and does one integer maximum for each four."""
    words = logits.flatten().view(torch.int32)
    tops = words.new_empty(triton.cdiv(len(words), tile))
    _read[(len(tops),)](words, tops, len(words), tile, num_warps=8)
    return tops


def triton_gumbel(logits: torch.Tensor) -> torch.Tensor:
    """Seeded, at temperature 1 with no cut: noise for every token, and then the argmax."""
    rows, columns = logits.shape
    tiles = triton.cdiv(columns, GUMBEL_TILE)
    scores = logits.new_empty((rows, tiles), dtype=torch.float32)
    ids = logits.new_empty((rows, tiles), dtype=torch.int64)
    _gumbel[(tiles, rows)](logits, scores, ids, columns, GUMBEL_TILE)
    return ids.gather(1, scores.argmax(1, keepdim=True))


def _draw(p: torch.Tensor) -> torch.Tensor:
    return (p / torch.empty_like(p).exponential_()).argmax(1, keepdim=True)


def torch_temperature(logits: torch.Tensor) -> torch.Tensor:
    """At temperature 1 with no cut."""
    return _draw(logits.softmax(1, torch.float32))


def torch_top_k(logits: torch.Tensor) -> torch.Tensor:
    """Top-k 40, and then top-p 0.95, at temperature 0.8."""
    best, ids = logits.topk(40)
    p = (best.float() / 0.8).softmax(1)
    return ids.gather(1, _draw(p.masked_fill(p.cumsum(1) - p >= 0.95, 0)))


def torch_top_p(logits: torch.Tensor) -> torch.Tensor:
    """Top-p 0.9, by a sort."""
    ranked, ids = logits.sort(descending=True)
    p = ranked.softmax(1, torch.float32)
    return ids.gather(1, _draw(p.masked_fill(p.cumsum(1) - p >= 0.9, 0)))
