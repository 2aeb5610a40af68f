"""Races vLLM's or SGLang's server with kbt against the stock one, in turns, on one thread."""

import argparse
import contextlib
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import engines
from huggingface_hub import hf_hub_download

TOP_P = {"temperature": 0.8, "top_p": 0.9}
PENALTIES = {"repetition_penalty": 1.1, "frequency_penalty": 0.2, "presence_penalty": 0.2}
SETTINGS: dict[str, dict[str, Any]] = {
    "top-p 0.9": TOP_P,
    "with penalties": TOP_P | PENALTIES,
    "with top-5 logprobs": TOP_P | {"logprobs": 5},
    "greedy": {"temperature": 0},
}
TOPICS = ["tides", "bread", "glass", "chess", "bees", "maps", "steel", "owls", "salt", "rain"]
FLAGS = {"vllm": [], "vllm-v1": ["--max-num-seqs", "{most}"], "sglang": []}


def folder_of(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    return [Path(hf_hub_download(model, file)) for file in files][0].parent


def run(server: Any, clock: Path, rows: int, request: dict[str, Any]) -> tuple[float, float]:
    """The sampler's median milliseconds in a full step, and the tokens a second."""
    prompts = [f"Some facts about {TOPICS[i % len(TOPICS)]}:" for i in range(rows)]
    clock.write_text("")
    start = time.perf_counter()
    reply = server.post("/v1/completions", prompt=prompts, ignore_eos=True, **request)
    rate = reply["usage"]["completion_tokens"] / (time.perf_counter() - start)
    steps = [(int(n), float(t)) for n, t in map(str.split, clock.read_text().splitlines())]
    return 1e3 * statistics.median([t for n, t in steps if n == rows] or [float("nan")]), rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=FLAGS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--requests", type=int, nargs="+", default=[1, 16, 64])
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=[*SETTINGS])
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    model = folder_of(arguments.model)
    flags = [flag.format(most=max(arguments.requests)) for flag in FLAGS[arguments.engine]]

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def start(name: str) -> tuple[Any, Path]:
            serving = engines.serving(
                arguments.engine,
                model,
                {} if name == "kbt" else None,
                flags,
                probe=Path(__file__).with_name("sampler_clock.py"),
                SAMPLER_CLOCK=str(folder / name),
                OMP_NUM_THREADS="1",
            )
            return stack.enter_context(serving), folder / name

        with ThreadPoolExecutor() as pool:
            sides = [*pool.map(start, ("stock", "kbt"))]
        print("|Requests|Setting|Stock's sampler, ms|kbt's|Times less|Stock's tokens/s|kbt's|Gain|")
        for rows in arguments.requests:
            for name in arguments.settings:
                request = SETTINGS[name] | {"model": str(model), "max_tokens": arguments.tokens}
                for side in sides:  # The stock sampler compiles its kernels at first.
                    run(*side, rows, request | {"max_tokens": 2})
                rounds = [
                    [run(*side, rows, request) for side in sides] for _ in range(arguments.rounds)
                ]
                (slow, before), (fast, after) = (
                    map(statistics.median, zip(*side, strict=True))
                    for side in zip(*rounds, strict=True)
                )
                print(
                    f"|{rows}|{name}|{slow:.2f}|{fast:.3f}|{slow / fast:.1f}|"
                    f"{before:.0f}|{after:.0f}|{after / before:.2f}|",
                    flush=True,
                )


if __name__ == "__main__":
    main()
