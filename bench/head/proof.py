"""Draws through a Head and from the whole row, with random settings, and counts what differs.

tools/bazel run //bench/head:proof
"""

import math
import random
import sys
from typing import Any

import numpy as np
import states
import torch

import kbt

STEPS = {states.T5: 90_000, states.SMOLLM2: 55_000, states.DISTILGPT2: 52_000, states.XLM_R: 4_000}
STEPS_PER_MARGIN = 500


def random_settings(dice: random.Random, rows: int) -> dict[str, Any]:
    choices: dict[str, Any] = {
        "temperature": dice.choice([0, dice.uniform(0.2, 1.2), dice.uniform(0.2, 2)]),
        "top_k": dice.randint(1, 200),
        "top_p": dice.uniform(0.3, 1),
        "min_p": dice.uniform(0, 0.3),
        "repetition_penalty": dice.uniform(0.8, 1.5),
        "presence_penalty": dice.uniform(-1, 2),
        "dry_multiplier": dice.uniform(0, 2),
        "logit_bias": {dice.randrange(rows): dice.uniform(-15, 15) for _ in range(5)},
        "order": dice.sample(["temperature", "top_k", "top_p", "min_p"], 4),
    }
    return {key: value for key, value in choices.items() if dice.random() < 0.6}


def draw(head: kbt.Head, state: torch.Tensor, history: list[int], dice: random.Random) -> None:
    sampler = kbt.Sampler(seed=dice.getrandbits(64), **random_settings(dice, head.rows))
    sampler.reset(history[:-8])
    for token in history[-8:]:
        sampler.push(token)
    words = (head.rows + 31) // 32
    mask = np.frombuffer(dice.randbytes(4 * words), np.uint32) if dice.random() < 0.1 else None
    sampler.peek_from(head, state, mask, checks=True)


def main() -> int:
    dice, faults = random.Random(0), 0
    for name, count in STEPS.items():
        source = states.Source(name)
        weights = source.weights.bfloat16()  # Half as much to read for each whole row.
        head = kbt.Head(weights, source.bias)
        kept = []
        for i, step in enumerate(source.steps(count)):
            draw(head, *step, dice)
            if i % (count // STEPS_PER_MARGIN) == 0:
                kept.append(step)
        print(name, head.counts, flush=True)
        faults += head.counts["different_tokens"]
        for margin in (1, 3, 4, 5):
            narrow = kbt.Head(weights, source.bias, margin=margin)
            for step in kept:
                draw(narrow, *step, dice)
            counts = narrow.counts
            expected = counts["checked"] * head.rows * math.erfc(margin / math.sqrt(2))
            print(
                f"  margin {margin}: {counts['failed_bounds']} bounds failed, against a Gaussian's "
                f"{expected:.0f}; {counts['different_tokens']} of {counts['checked']} tokens differed",
                flush=True,
            )
    return faults > 0


if __name__ == "__main__":
    sys.exit(main())
