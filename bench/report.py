"""Rewrites the tables of docs/performance.md and its chart from bench/report's JSON."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from matplotlib import pyplot, ticker

LARGE, LONGER = "f32/100352", "f32/250002"  # Granite's rows and XLM-R's.
PLAIN = {
    "greedy": "Greedy",
    "temperature": "Temperature alone",
    "min_p": "Min-p 0.05",
    "top_p": "Top-p 0.9",
    "top_k": "llama.cpp's defaults",
}
RARER = {
    "penalties": "The defaults, with three penalties over 4,096 tokens",
    "logprobs": "The defaults, with the top 20 logprobs",
    "top_n_sigma": "Top-n-sigma 1",
    "typical_p": "Typical-p 0.9",
    "xtc": "XTC, when it acts",
    "dynatemp": "Dynamic temperature",
    "mirostat_2": "Mirostat 2",
    "dry_prose": "DRY over 131,072 tokens like prose",
}
COSTS = {
    "logprob": "A logprob",
    "logprobs": "The top 20, with the defaults",
    "logprobs_penalty": "The top 5, after a penalty",
    "logprobs_mask": "The top 5, under a mask of half the tokens",
    "logprob_final": "A final logprob, under top-p 0.95",
    "score_tokens": "`ScoreTokens`",
    "score": "`Score`, with its entropy",
    "xtc": "XTC, when it acts",
    "epsilon": "Epsilon 0.0003",
    "mirostat_2_low_tau": "Mirostat 2, tau 1.5",
    "mirostat_2": "Mirostat 2, tau 5",
    "dynatemp": "Dynamic temperature",
    "eta": "Eta 0.0003",
    "typical_p": "Typical-p 0.9",
    "top_n_sigma": "Top-n-sigma 1",
    "penalties": "Three penalties over 4,096 tokens",
    "bans": "5,000 bans",
    "mask_floor": "`mask_floor`",
    "dry_loop": "DRY in a loop of 131,072 tokens",
    "target_entropy": "`target_entropy` 2",
    "softmax": "`Softmax`",
    "adaptive_p": "Adaptive-p, with no cut",
}
UNRIVALLED = {
    "mask_sparse": "The defaults, with a mask that allows 0.1 %",
    "mask_half": "The same, with 50 %",
    "watermark": "The defaults, with a watermark",
    "dry_breakers": "DRY with 10,000 breakers, over one token repeated",
    "ngram_lines": "A ban on repeated 4-grams, over numbered lines",
    "dry_prompt": "Indexing a prompt of 131,072 tokens for DRY",
    "dry_turn": "A new turn of 16 tokens after those",
    "top_k_min_p": "Top-k 40 and min-p",
    "top_k_own_stage": "The same, with min-p as a stage of your own",
    "create": "Making a sampler from a request, in C",
    "create_under_bans": "The same, under a host's 50,000 banned sequences",
    "measure": "`Measure`",
    "melting_point": "`MeltingPoint`",
}
Row = Sequence[str | float | None]


class Run:
    """The medians of one run. Times are in microseconds."""

    def __init__(self, path: Path) -> None:
        self.medians: dict[str, Any] = {
            re.sub("/(real_time|iterations:.*)", "", each["run_name"]): each
            for each in json.loads(path.read_text())["benchmarks"]
            if each.get("aggregate_name") == "median"
        }

    def __getitem__(self, name: str) -> float:
        return float(self.medians[name]["real_time"])

    def reads(self, setting: str, track: str) -> float:
        return self[f"kbt/{setting}/{track}"] / self[f"read/{track}"]

    def lead(self, peer: str, setting: str) -> float | None:
        name = f"{peer}/{setting}/{LARGE}"
        return self[name] / self[f"kbt/{setting}/{LARGE}"] if name in self.medians else None


def cell(value: str | float | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}" if value >= 2 else f"{value:.2f}"


def table(headings: str, rows: Iterable[Row]) -> str:
    lines = [f"|{'|'.join(map(cell, row))}|" for row in rows]
    return "\n".join(
        [f"|{headings.replace(' | ', '|')}|", "|---|" + "--:|" * headings.count("|"), *lines, ""]
    )


def beside_peers(run: Run) -> Iterator[Row]:
    yield "A bare read", run[f"read/{LARGE}"], None, None, None
    for setting, name in (PLAIN | RARER).items():
        leads = [run.lead(peer, setting) for peer in ("vllm", "llama.cpp")]
        yield name, run[f"kbt/{setting}/{LARGE}"], run.reads(setting, LARGE), *leads


def costs(features: Run, longer: Run, avx2: Run) -> Iterator[Row]:
    """In greedy draws from float32, on the same rows and instructions."""
    columns = [
        (run, track.replace("f32", kind), run[f"kbt/greedy/{track}"])
        for run, track in ((features, LARGE), (longer, LONGER))
        for kind in ("f32", "bf16")
    ] + [(avx2, LARGE, avx2[f"kbt/greedy/{LARGE}"])]
    yield "A greedy draw, in µs", *(run[f"kbt/greedy/{track}"] for run, track, _ in columns)
    for key, name in COSTS.items():
        yield name, *(f"{run[f'kbt/{key}/{track}'] / unit:.1f}" for run, track, unit in columns)


def hostile(run: Run) -> Iterator[Row]:
    for shape in ("flat", "constant", "rising", "tied"):
        each = [m for name, m in run.medians.items() if re.fullmatch(f"kbt/.*/{shape}", name)]
        worst = [max(m[key] for m in each) for key in ("real_time", "p99_us")]
        yield shape.capitalize(), *(time / run[f"read/f32/{shape}"] for time in worst)


def batches(run: Run) -> Iterator[Row]:
    names = {"top_k": "The defaults", "penalties": "Penalties", "dry_prose": "DRY"}
    pattern = r"batch/(\w+)/rows:(\d+)/threads:(\d+)/history:(\d+)/f32/(\d+)/memory"
    loads = [m for name in run.medians if (m := re.fullmatch(pattern, name))]
    for m in sorted(loads, key=lambda m: (list(names).index(m[1]), *map(int, m.groups()[:0:-1]))):
        counts = [f"{int(m[i]):,}" for i in (5, 4, 2, 3)]
        yield names[m[1]], *counts, run[m[0]], run.medians[m[0]]["heap_bytes"] / 1e6


def shards(run: Run) -> Iterator[Row]:
    names = PLAIN | {
        "top_k_1000": "Top-k 1,000",
        "top_k_1000_top_p": "Top-k 1,000, then top-p 0.95",
    }
    for setting in list(names)[3:]:
        sent = run.medians[f"shards/{setting}"]
        yield names[setting], sent["bytes"], sent["rounds"], f"{sent['most_rounds']:.0f}"


def chart(run: Run, path: str) -> None:
    pyplot.rcParams.update({"svg.hashsalt": "kbt", "svg.fonttype": "none", "font.size": 11})
    figure, axes = pyplot.subplots(figsize=(7.5, 4), layout="constrained")
    sizes = sorted(int(name[9:]) for name in run.medians if name.startswith("read/f32/"))
    for name, label, style in [
        ("kbt/top_k/bf16", "kbt, bfloat16", "C9o-"),
        ("read/f32", "Only reading float32", "k:"),
        ("kbt/top_k/f32", "kbt, float32", "C0o-"),
        ("textbook/f32", "The textbook sampler", "C1s-"),
    ]:
        axes.loglog(sizes, [1e6 / run[f"{name}/{size}"] for size in sizes], style, label=label)
    axes.set(xlabel="Tokens in the vocabulary", ylabel="Tokens a second, on one core", xticks=sizes)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:,.0f}")
        axis.set_minor_locator(ticker.NullLocator())
    axes.grid(alpha=0.3)
    axes.legend(frameon=False, loc="lower left")
    figure.savefig(path, metadata={"Date": None})


def main(folder: Path) -> None:
    sizes, peers, features, longer, avx2 = (
        Run(folder / f"{name}.json") for name in ("sizes", "peers", "features", "longer", "avx2")
    )
    caches = {
        "Main memory": (features, f"{LARGE}/memory"),
        "The L3 cache": (peers, LARGE),
        "The L2 cache": (features, f"{LARGE}/near"),
    }
    tables = {
        "peers": table(
            "Setting | µs | Reads | Times faster than vLLM | Than llama.cpp",
            beside_peers(peers),
        ),
        "costs": table(
            "Setting | Granite | In bfloat16 | XLM-R | In bfloat16 | Granite, AVX2",
            costs(features, longer, avx2),
        ),
        "features": table(
            "Call | µs | Reads",
            (
                (name, features[f"kbt/{key}/{LARGE}"], features.reads(key, LARGE))
                for key, name in UNRIVALLED.items()
            ),
        ),
        "caches": table(
            "Where the row is | A read, in µs | kbt, in reads",
            (
                (name, run[f"read/{track}"], geometric_mean(run.reads(s, track) for s in PLAIN))
                for name, (run, track) in caches.items()
            ),
        ),
        "hostile": table("Shape | Reads | Reads, at the 99th percentile", hostile(features)),
        "batches": table(
            "Setting | Vocabulary | History | Rows | Threads | µs a token | MB reserved",
            batches(features),
        ),
        "shards": table("Setting | Bytes a rank | Mean rounds | Most rounds", shards(features)),
    }
    page, marked = Path("docs/performance.md"), r"(<!-- bench/report: (\w+) -->\n)(\|.*\n)*"
    page.write_text(re.sub(marked, lambda m: m[1] + tables[m[2]], page.read_text()))
    chart(sizes, "docs/throughput.svg")


if __name__ == "__main__":
    if sys.argv[1] == "--filter":  # For the runs that only the table of costs needs.
        print(f"^kbt/(greedy|{'|'.join(COSTS)})/[a-z0-9]+/[0-9]+$")
    else:
        main(Path(sys.argv[1]))
