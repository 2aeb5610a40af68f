"""What a Python user sees, each beside its peer in the same run."""

import functools
import itertools
import statistics
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
import transformers
from sklearn.linear_model import LogisticRegression

import kbt
import kbt.transformers

ROWS = np.load("tests/data/gpt2/logits.npy")


def seconds(*calls: Callable[[], object], number: int = 1) -> list[float]:
    """The median time of each, taken in turns."""
    rounds = [[timeit.timeit(call, number=number) / number for call in calls] for _ in range(9)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def stretched(size: int) -> Any:
    """GPT-2's rows, lengthened with copies of themselves that lie 10 lower."""
    return np.ascontiguousarray(np.hstack([ROWS, *[ROWS - 10] * (size // ROWS.shape[1])])[:, :size])


def call_overhead() -> None:
    """On a row this short, the whole call is an upper bound on what Python adds."""
    sampler = kbt.Sampler(temperature=0)
    row = ROWS[0, :16].copy()
    array, tensor = seconds(
        *(functools.partial(sampler.sample, r) for r in (row, torch.from_numpy(row))), number=20_000
    )
    print(
        f"A draw from 16 logits, C++ included: {array * 1e6:.2f} us from NumPy, {tensor * 1e6:.2f} us from torch"
    )


def top_p_inside_generate() -> None:
    """From the model's return to the token's being appended, with a toy model that gives real rows."""
    rows = torch.from_numpy(stretched(151_936))
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=rows.shape[1], n_embd=4, n_layer=1, n_head=1)
    ).eval()
    turn = itertools.cycle(rows[:, None, None])
    marks: list[float] = []
    model.lm_head.register_forward_hook(lambda *_: next(turn).clone())
    model.register_forward_hook(lambda *_: marks.append(time.perf_counter()))
    never = torch.zeros(1, dtype=torch.bool)

    def mark(*_: object, **__: object) -> torch.Tensor:
        marks.append(time.perf_counter())
        return never

    def per_token(generate: Callable[..., object]) -> float:
        marks.clear()
        generate(
            torch.tensor([[5]]),
            do_sample=True,
            top_k=0,
            top_p=0.9,
            max_new_tokens=64,
            eos_token_id=None,
            stopping_criteria=[mark],
        )
        return statistics.mean(
            end - start for start, end in zip(marks[::2], marks[1::2], strict=True)
        )

    rounds = [
        (per_token(model.generate), per_token(functools.partial(kbt.transformers.generate, model)))
        for _ in range(5)
    ]
    theirs, ours = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(
        f"Top-p 0.9 at 151,936: transformers {theirs * 1e6:.0f} us, kbt {ours * 1e6:.0f} us, {theirs / ours:.0f} times faster"
    )


def batches_beside_torch() -> None:
    """Top-k 40, top-p 0.95, min-p 0.05 and T 0.8. torch sorts only the top k, and has every core."""
    real = stretched(128_256)

    def with_torch(rows: torch.Tensor) -> torch.Tensor:
        values, ids = rows.topk(40)
        p = values.softmax(-1)
        cut = (p.cumsum(-1) - p >= 0.95) | (p < 0.05 * p[:, :1])
        return ids.gather(
            -1, (values.masked_fill(cut, -torch.inf) / 0.8).softmax(-1).multinomial(1)
        )

    order = ["top_k", "top_p", "min_p", "temperature"]
    chain = kbt.Sampler(top_k=40, top_p=0.95, min_p=0.05, temperature=0.8, order=order)
    with ThreadPoolExecutor() as pool:
        for count in (1, 4, 16, 64, 256):
            rows = torch.from_numpy(real[np.arange(count) % len(real)])
            batch = functools.partial(
                kbt.sample_batch, [chain.branch(i) for i in range(count)], rows
            )
            calls = (
                batch,
                functools.partial(batch, executor=pool),
                functools.partial(with_torch, rows),
            )
            alone, pooled, theirs = (1e6 * t for t in seconds(*calls, number=512 // count))
            print(
                f"Batch of {count}: kbt {alone:.0f} us, with a pool {pooled:.0f} us, torch {theirs:.0f} us"
            )


def one_line_beside_a_batch() -> None:
    """What kbt.sample adds to sample_batch, on rows so short that the draw does not hide it."""
    options: dict[str, Any] = {"temperature": 0.8, "top_p": 0.9, "seed": 1}
    for count in (1, 8, 64, 256):
        rows = ROWS[np.arange(count) % len(ROWS), :256].copy()
        samplers = [kbt.Sampler(**options).branch(i) for i in range(count)]
        own = options | {"temperature": np.full(count, 0.8)}
        calls = (
            functools.partial(kbt.sample_batch, samplers, rows),
            functools.partial(kbt.sample, rows, **options),
            functools.partial(kbt.sample, rows, **own),
        )
        batch, shared, each = (1e6 * t / count for t in seconds(*calls, number=4096 // count))
        print(
            f"kbt.sample on {count} rows adds {shared - batch:.1f} us a row to {batch:.1f}, or {each - batch:.1f} with a temperature for each"
        )


def fit_beside_sklearn() -> None:
    """scikit-learn gets the loosest tolerance at which its loss is within 1e-6 of kbt's."""
    dice = np.random.default_rng(1)
    independent = dice.normal(size=(100_000, 50))
    for name, features in [
        ("independent", independent),
        ("correlated", independent + dice.normal(size=(100_000, 1))),
    ]:
        labels = features @ dice.normal(0, 0.3, 50) + dice.logistic(size=len(features)) > 0
        ours = functools.partial(kbt.two_token.fit_logistic, features, labels, l2=1)
        target = ours().loss
        for tolerance in 10.0 ** -np.arange(3, 10):
            peer = LogisticRegression(C=1, tol=tolerance, max_iter=1000).fit(features, labels)
            if np.logaddexp(
                0, (1 - 2 * labels) * peer.decision_function(features)
            ).mean() < target * (1 + 1e-6):
                break
        mine, theirs = seconds(ours, functools.partial(peer.fit, features, labels))
        print(
            f"Fit of 100,000 x 50, {name}: kbt {mine * 1e3:.0f} ms, scikit-learn {theirs * 1e3:.0f} ms at tol {tolerance:.0e}"
        )


def explain_a_long_row() -> None:
    """The whole command, with its page."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/row.npy", stretched(262_144)[4])
        command = [
            "kbt",
            "explain",
            f"{folder}/row.npy",
            "--top-p",
            "0.9",
            "--html",
            f"{folder}/page.html",
        ]
        [taken] = seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))
    print(f"kbt explain --html on 262,144 logits: {taken * 1e3:.0f} ms")


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    call_overhead()
    top_p_inside_generate()
    batches_beside_torch()
    one_line_beside_a_batch()
    fit_beside_sklearn()
    explain_a_long_row()
