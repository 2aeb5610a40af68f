"""Times kbt on a GPU, beside a bare read and the samplers of peers/gpu_peers.py.

tests/cuda/on_gpu runs this. Everything is timed as a CUDA graph of many calls, which leaves out
Python. The calls take eight matrices in turn, each call has new noise, and kbt's tokens are checked
against the CPU's.
"""

import argparse
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.profiler import ProfilerActivity, profile

import kbt
from kbt.experimental import cuda

CALLS = 32
MATRICES = 8
Step = Callable[[int], object]  # Makes the call with this number.


@dataclass
class Setting:
    """What every row of a batch asks for."""

    options: dict[str, Any]
    scale: str | None = None
    masked: bool = False


TOP_K = {"temperature": 0.8, "top_k": 40, "top_p": 0.95}
SETTINGS = {
    "greedy": Setting({"temperature": 0}),
    "temperature 1": Setting({}),
    "min-p 0.05": Setting({"min_p": 0.05}),
    "top-k 40, top-p 0.95, T 0.8": Setting(TOP_K),
    "the same, a mask": Setting(TOP_K, masked=True),
    "the same, a raw logprob": Setting(TOP_K, "raw"),
    "top-p 0.9": Setting({"top_p": 0.9}),
    "top-p 0.9, a raw logprob": Setting({"top_p": 0.9}, "raw"),
    "top-p 0.9, a final logprob": Setting({"top_p": 0.9}, "final"),
    "top-k 1000": Setting({"top_k": 1000}),
}


def matrices_of(
    path: str, rows: int, columns: int, dtype: torch.dtype, device: torch.device
) -> list[torch.Tensor]:
    """The file's rows in turn. Short ones are lengthened with copies of themselves that lie 2 lower."""
    real = torch.from_numpy(np.load(path)).float()
    long = torch.hstack([real, *[real - 2] * (columns // real.shape[1])])[:, :columns]
    long = long.to(device, dtype)
    return [long[(torch.arange(rows) + first) % len(long)] for first in range(MATRICES)]


def checked_step(setting: Setting, matrices: list[torch.Tensor]) -> Step:
    """kbt's calls, of which the first and the last must draw the CPU's tokens."""
    (rows, columns), device = matrices[0].shape, matrices[0].device
    masks = None
    if setting.masked:  # About half of the tokens.
        words = np.random.default_rng(1).integers(-(2**31), 2**31, (rows, -(-columns // 32)))
        masks = torch.from_numpy(words).to(device, torch.int32)
    samplers = [
        [kbt.Sampler(seed=call, sequence=row, **setting.options) for row in range(rows)]
        for call in range(CALLS)
    ]
    packed = [cuda.pack(each, columns, device, setting.scale) for each in samplers]
    slots = torch.arange(rows, dtype=torch.int32, device=device)

    def step(call: int) -> torch.Tensor:
        return cuda.sample(matrices[call % MATRICES], slots, *packed[call], masks)[0]

    for call in (0, CALLS - 1):
        logits = matrices[call % MATRICES].cpu()
        wanted = kbt.sample_batch(samplers[call], logits, None if masks is None else masks.cpu())
        if step(call).tolist() != wanted.check().tokens.tolist():
            raise RuntimeError(f"{setting}: a token is not the CPU's")
    return step


def graph_of(step: Step) -> torch.cuda.CUDAGraph:
    """All the calls."""
    step(0)  # A kernel must be loaded before a graph captures it.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in range(CALLS):
            step(call)
    return graph


def micros(graph: torch.cuda.CUDAGraph) -> float:
    """For one call, in the median of nine replays. They queue up, so the GPU never waits."""
    events = [torch.Event("cuda", enable_timing=True) for _ in range(10)]
    for event in events:
        graph.replay()
        event.record()
    events[-1].synchronize()
    millis = [start.elapsed_time(end) for start, end in zip(events, events[1:], strict=False)]
    return float(1000 * statistics.median(millis) / CALLS)


def scan_and_draw(graph: torch.cuda.CUDAGraph) -> tuple[float, float]:
    """Under the profiler, the mean microseconds of Scan, and from its end to Draw's."""
    with profile(activities=[ProfilerActivity.CUDA]) as trace:
        graph.replay()
        torch.cuda.synchronize()
    scans, draws = (
        sorted((e.time_range.start, e.time_range.end) for e in trace.events() if name in e.name)
        for name in ("ScanKernel", "DrawKernel")
    )
    if len(scans) != CALLS or len(draws) != CALLS:  # Some machines allow no profiling.
        return np.nan, np.nan
    scan, draw = np.array(scans), np.array(draws)
    return float(np.mean(scan[:, 1] - scan[:, 0])), float(np.mean(draw[:, 1] - scan[:, 1]))


def compare(matrices: list[torch.Tensor]) -> None:
    """Prints a table."""
    from peers import gpu_peers as peers  # It needs Triton, which the tests on a CPU do without.

    def time(peer: Callable[[torch.Tensor], object]) -> float:
        return micros(graph_of(lambda call: peer(matrices[call % MATRICES])))

    read = min(time(partial(peers.read, tile=tile)) for tile in (1024, 4096, 8192))
    print(f"\n{len(matrices[0])} rows of {matrices[0].shape[1]} in {matrices[0].dtype}\n")
    print("| | µs | Reads | Scan, µs | Draw, µs |\n|---|--:|--:|--:|--:|")
    print(f"| a bare read | {read:.1f} | 1 | | |")
    for name, setting in SETTINGS.items():
        step = checked_step(setting, matrices)  # A graph does not keep its inputs alive.
        graph = graph_of(step)
        ours, (scan, draw) = micros(graph), scan_and_draw(graph)
        print(f"| {name} | {ours:.1f} | {ours / read:.2f} | {scan:.1f} | {draw:.1f} |")
    for peer in (
        peers.triton_gumbel,
        peers.torch_temperature,
        peers.torch_top_k,
        peers.torch_top_p,
    ):
        theirs = time(peer)
        print(f"| {peer.__name__} | {theirs:.1f} | {theirs / read:.2f} | | |")


def main() -> None:
    """A table for each batch size and type."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logits", default="tests/data/gpt2/logits.npy", help="real rows")
    parser.add_argument("--columns", type=int, default=128_256)
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 32, 256])
    types = ["bfloat16", "float32", "float16"]
    parser.add_argument("--types", nargs="+", choices=types, default=types[:2])
    args = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for name in args.types:
        for rows in args.rows:
            dtype = getattr(torch, name)
            compare(matrices_of(args.logits, rows, args.columns, dtype, torch.device("cuda")))


if __name__ == "__main__":
    main()
