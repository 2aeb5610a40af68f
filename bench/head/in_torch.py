"""A Head beside torch's float32 head, alone and inside generate.

tools/bazel run //bench/head:in_torch
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import states
import torch
import transformers

import kbt
import kbt.transformers

CHAIN: dict[str, Any] = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "temperature": 0.8}


def seconds(function: Callable[..., object], *args: Any, **kwargs: Any) -> float:
    start = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - start


def alone(name: str) -> None:
    """The two take turns, so torch's read pushes the screen out of the caches, as a model would."""
    source = states.Source(name)
    steps = [state for state, _ in source.steps(200)]
    for threads in (1, 2):
        torch.set_num_threads(threads)
        making = seconds(kbt.Head, source.weights, source.bias)
        head, sampler = kbt.Head(source.weights, source.bias), kbt.Sampler(seed=1, **CHAIN)
        theirs, ours = [], []
        for state in steps:
            theirs.append(
                seconds(torch.nn.functional.linear, state[None], source.weights, source.bias)
            )
            ours.append(seconds(sampler.sample_from, head, state))
        print(
            f"{name}, {threads} threads: torch {1e6 * np.median(theirs):.0f} us, kbt "
            f"{1e6 * np.median(ours):.0f} us (p99 {1e6 * np.quantile(ours, 0.99):.0f}), "
            f"{sum(theirs) / sum(ours):.1f}x; {8 * head.screen_bytes / source.weights.numel():.2f} "
            f"bits a weight, made in {making:.2f} s",
            flush=True,
        )


def in_generate(name: str) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    kbt.transformers.attach(model)
    for rows in (1, 4, 8):
        ids = torch.arange(1000, 1000 + 4 * rows).view(rows, 4)
        settings = CHAIN | {"do_sample": True, "min_new_tokens": 32, "max_new_tokens": 32}
        settings |= {"attention_mask": torch.ones_like(ids), "pad_token_id": 0}
        ratios = [
            seconds(model.generate, ids, seed=seed, **settings)
            / seconds(model.generate, ids, seed=seed, head=True, **settings)
            for seed in range(5)
        ]
        print(f"{name}, generate for {rows} rows: {np.median(ratios):.2f}x", flush=True)


if __name__ == "__main__":
    for each in (states.DISTILGPT2, states.SMOLLM2, states.XLM_R):
        alone(each)
    for each in (states.DISTILGPT2, states.SMOLLM2):
        in_generate(each)
    print(f"128,256 x 2,048: made in {seconds(kbt.Head, torch.randn(128_256, 2048)):.1f} s")
