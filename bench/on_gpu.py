"""kbt on a GPU, beside a bare read, torch's top-p and the copy to the host.

tests/cuda/on_gpu runs this. kbt and the read are timed as CUDA graphs of many calls, which leaves
out Python and the making of a plan. The same matrix serves each call, so a small one stays in the
GPU's cache, as logits do that were just written.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch.utils.benchmark import Timer

import kbt
from kbt.experimental.cuda import Plan

SETTINGS: dict[str, dict[str, float]] = {
    "greedy": {"temperature": 0},
    "min-p 0.05": {"min_p": 0.05},
    "top-k chain": {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05},
    "temperature 1": {},
    "top-p 0.9": {"top_p": 0.9},
}
CALLS = 20
Call = Callable[[], object]


def graphed(call: Call, device: torch.device) -> Call:
    """CALLS calls, as a graph's replay. The host's stand-in for a GPU has none."""

    def many() -> None:
        for _ in range(CALLS):
            call()

    if device.type != "cuda":
        return many
    call()  # A kernel must be loaded before a graph captures it.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        many()
    return graph.replay


def micros(call: Call) -> float:
    """The median, once the device has finished."""
    return 1e6 * float(Timer("call()", globals={"call": call}).blocked_autorange().median)


def torch_top_p(logits: torch.Tensor) -> torch.Tensor:
    """The usual way: sort, cut at 0.9, and draw."""
    p, ids = logits.softmax(-1, torch.float32).sort(descending=True)
    return ids.gather(1, torch.multinomial(p.masked_fill(p.cumsum(-1) - p >= 0.9, 0), 1))


def checked_steps(options: dict[str, float], logits: torch.Tensor) -> Call:
    """One step after another, with new clocks at each. The first CALLS must end as the CPU's do."""
    samplers = [kbt.Sampler(seed=1, sequence=i, **options) for i in range(len(logits))]
    plan = Plan(samplers, logits.shape[1], logits.device)
    steps = graphed(lambda: plan.launch(logits, chain=True), logits.device)
    plan.update(samplers)
    steps()
    on_cpu = logits.cpu()
    wanted = [kbt.sample_batch(samplers, on_cpu).check().tokens for _ in range(CALLS)]
    if plan.tokens.tolist() != wanted[-1].tolist():
        raise RuntimeError(f"{options}: a token is not the CPU's")
    return lambda: (steps(), plan)  # A graph does not keep its buffers alive.


def compare(rows: int, columns: int, dtype: torch.dtype, device: torch.device) -> None:
    """On GPT-2's rows, lengthened with copies of themselves that lie 2 lower."""
    real = torch.from_numpy(np.load("tests/data/gpt2/logits.npy")).float()
    long = torch.hstack([real, *[real - 2] * (columns // real.shape[1])])[:, :columns]
    logits = long[(torch.arange(rows) + 4) % len(long)].to(device, dtype)
    host = torch.empty(logits.shape, dtype=dtype, pin_memory=logits.is_cuda)
    read = micros(graphed(logits.amax, device)) / CALLS
    peer = micros(lambda: torch_top_p(logits))
    to_host = micros(lambda: host.copy_(logits))
    for name, options in SETTINGS.items():
        ours = micros(checked_steps(options, logits)) / CALLS
        print(
            f"| {rows} | {columns} | {dtype} | {name} | {ours:.1f} | {read:.1f} | {ours / read:.2f} "
            f"| {peer / ours:.1f} | {to_host / ours:.1f} |"
        )


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}. The last two are how many times faster kbt is.\n")
    print(
        "| rows | logits | type | setting | us | us to read | reads | torch's top-p | copy to host |"
    )
    print("|--:|--:|---|---|--:|--:|--:|--:|--:|")
    for dtype in (torch.float32, torch.bfloat16):
        for columns in (128_256, 262_144):
            for rows in (1, 32, 256):
                compare(rows, columns, dtype, torch.device("cuda"))
