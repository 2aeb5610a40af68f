"""Time to sample a token, and tokens a second, in llama-server as it is and under kbt-llama.

tools/bazel run //bench/server:sampling [-- --model GGUF WORDS OF THE ROWS TO RUN]

The two servers take turns at the same requests, by default on the model of tools/wide_model.py.
"""

import argparse
import contextlib
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import wide_model
from llama_server import current_prefix, serving

ROUNDS = 5
WORDS = {"type": "string", "maxLength": 60}
FIELDS = {"name": WORDS, "age": {"type": "integer"}, "is_here": {"type": "boolean"}, "story": WORDS}
PERSON = {"type": "object", "properties": FIELDS, "required": list(FIELDS)}
SCHEMA = {"type": "array", "items": PERSON, "minItems": 4}
CHAT = {
    "messages": [{"role": "user", "content": "Who was on the ferry?"}],
    "tools": [{"type": "function", "function": {"name": "note", "parameters": PERSON}}],
}
# Short n-grams, since this model's text repeats no long one.
NGRAMS = (
    "--spec-type",
    "ngram-simple",
    "--spec-ngram-simple-size-n",
    "2",
    "--spec-ngram-simple-size-m",
    "4",
)
PENALTY = {"top_k": 20, "presence_penalty": 1.5}
LOOSE = {"grammar": 'root ::= [^#]* "#"'}
NO_TOP_K = LOOSE | {"top_k": 0}
AFTER = {"n_probs": 5, "post_sampling_probs": True}
LONG = np.random.default_rng(0).integers(wide_model.SIZE - 10, size=100_000).tolist()


@dataclass
class Row:
    name: str
    request: dict[str, Any] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    slots: int = 16
    tokens: int = 64


ROWS = [
    Row("The defaults"),
    Row("Top-k off", {"top_k": 0}),
    Row("Top-k 20, a presence penalty", PENALTY),
    Row("Tools and a reasoning budget", CHAT, ("--reasoning-budget", "32")),
    Row("A JSON schema", {"json_schema": SCHEMA}),
    Row("N-gram drafts", flags=NGRAMS, tokens=256),
    Row("N-gram drafts, `--kv-unified`", flags=(*NGRAMS, "--kv-unified"), tokens=256),
    Row("`n_probs` 5", {"n_probs": 5}),
    Row("`n_probs` 5, after sampling", AFTER),
    Row("XTC and DRY", {"xtc_probability": 0.5, "dry_multiplier": 0.8}),
    Row("Mirostat 2", {"mirostat": 2}, tokens=16),
    Row("Penalties after top-k", PENALTY | {"samplers": "ket"}),
    Row("A loose grammar, top-n-sigma", LOOSE | {"top_n_sigma": 1}, tokens=16),
    Row("A loose grammar, mirostat 2", LOOSE | {"mirostat": 2}, tokens=16),
    Row(
        "A loose grammar, top-k off, dynamic temperature",
        NO_TOP_K | {"dynatemp_range": 0.5},
        tokens=16,
    ),
    Row("A loose grammar, top-k off, `n_probs` after sampling", NO_TOP_K | AFTER, tokens=16),
    Row(
        "A loose grammar, top-p alone, `n_probs` after sampling",
        LOOSE | AFTER | {"samplers": "p"},
        tokens=16,
    ),
    Row("A loose grammar, penalties after top-k", LOOSE | PENALTY | {"samplers": "ket"}, tokens=16),
    Row("A loose grammar, penalties after top-p", LOOSE | PENALTY | {"samplers": "pet"}, tokens=16),
    Row("`--backend-sampling`", flags=("--backend-sampling",), tokens=16),
    Row(
        "100,000 tokens of history: DRY, a penalty, drafts",
        PENALTY
        | {
            "prompt": LONG,
            "repeat_last_n": 100_000,
            "dry_multiplier": 0.8,
            "dry_penalty_last_n": 100_000,
        },
        NGRAMS,
        slots=1,
    ),
]


class Side:
    def __init__(self, server: Any, times: Any, row: Row) -> None:
        self.server, self.times, self.row = server, times, row
        self.rates: list[float] = []

    def _ask(self, seed: int) -> int:
        request = {"seed": seed, "n_predict": self.row.tokens} | self.row.request
        if "messages" in request:
            return int(
                self.server.post("/chat/completions", **request)["usage"]["completion_tokens"]
            )
        return int(
            self.server.post("/completion", **{"prompt": "The ferry"} | request)["tokens_predicted"]
        )

    def run(self, round: int) -> None:
        start = time.perf_counter()
        with ThreadPoolExecutor(self.row.slots) as pool:
            tokens = sum(pool.map(self._ask, range(100 * round, 100 * round + self.row.slots)))
        self.rates.append(tokens / (time.perf_counter() - start))
        if round == 0:  # It warms the server up.
            self.rates, self.times[:] = [], 0

    def micros(self) -> Any:
        return self.times[1 : 1 + int(self.times[0])]


@contextlib.contextmanager
def side(launcher: list[str], model: Path, row: Row) -> Iterator[Side]:
    context = 1024 * row.slots + len(row.request.get("prompt", []))
    command = [*launcher, current_prefix() / "bin/llama-server", "-m", model]
    command += ["-np", str(row.slots), "-c", str(context), "--cache-ram", "0", *row.flags]
    timer = str(Path("bench/server/libtimer.so").absolute())
    with tempfile.NamedTemporaryFile() as file:
        times = np.memmap(file.name, np.float32, "w+", shape=1 << 22)
        with serving(command, LD_PRELOAD=timer, KBT_TIMES=file.name) as server:
            yield Side(server, times, row)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("words", nargs="*")
    given = parser.parse_args()
    model, words = given.model or wide_model.save(), given.words
    print(
        "| Request | Mean µs: stock | kbt | Times less | 99th percentile: stock | kbt | Tokens a second: stock | kbt | Times more |"
    )
    for row in (row for row in ROWS if not words or any(word in row.name for word in words)):
        if given.model:  # A real model would end its texts early, and unequally.
            row = replace(row, request=row.request | {"ignore_eos": True})
        with side([], model, row) as stock, side(["tools/kbt-llama"], model, row) as ours:
            for round in range(ROUNDS + 1):
                stock.run(round)
                ours.run(round)
        means = [each.micros().mean() for each in (stock, ours)]
        tails = [np.percentile(each.micros(), 99) for each in (stock, ours)]
        rates = [statistics.median(each.rates) for each in (stock, ours)]
        cells = [f"{x:,.0f}" for x in (*means, *tails, *rates)]
        cells.insert(2, f"{means[0] / means[1]:.1f}")
        print(f"| {row.name} | {' | '.join(cells)} | {rates[1] / rates[0]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
