"""break_loops beside the other cures for loops, in llama-server.

tools/bazel run //bench/loops:escapes -- MODEL.gguf... --texts /where/to/keep/them.json
"""

import argparse
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from llama_server import current_prefix, serving
from requests_for_loops import FRESH, TUNING

import kbt

LIMIT = 1024
SLOTS = 32
CURES: dict[str, dict[str, object]] = {
    "none": {},
    "break_loops": {"break_loops": True},
    "DRY 0.8": {"dry_multiplier": 0.8, "dry_window": -1},
    "repetition penalty 1.1": {"repetition_penalty": 1.1, "repetition_window": -1},
}
Answer = dict[str, Any]


def write(model: str, options: dict[str, object], prompts: list[str]) -> list[Answer]:
    command = ["tools/kbt-llama", "--kbt-options", json.dumps(options)]
    command += [str(current_prefix() / "bin/llama-server"), "-m", model, "--cache-ram", "0"]
    sizes = ["-np", SLOTS, "-c", SLOTS * (LIMIT + 256), "-t", 1]
    with serving([*command, *sizes]) as server:

        def ask(question: str, temperature: float) -> Answer:
            chat = [{"role": "user", "content": question}]
            prompt = server.post("/apply-template", messages=chat)["prompt"]
            usual = {"n_predict": LIMIT, "seed": 1, "return_tokens": True, "cache_prompt": False}
            reply = server.post("/completion", prompt=prompt, temperature=temperature, **usual)
            return {key: reply[key] for key in ("content", "tokens", "stop_type")}

        with ThreadPoolExecutor(SLOTS) as pool:
            asked = [pool.submit(ask, prompt, t) for t in (0, 0.4) for prompt in prompts]
        answers = [answer.result() for answer in asked]
        for answer in answers:  # The log tells which turns were ended only by their lengths.
            answer["is_ended"] = answer["stop_type"] == "eos" and (
                f"kept looping, after {len(answer['tokens'])} tokens" in server.read_log()
            )
        return answers


def is_stuck(answer: Answer) -> bool:
    """A judge that shares nothing with kbt's rule: the last quarter adds almost nothing to zlib's."""
    text = answer["content"].encode()
    quarter = len(text) // 4
    added = len(zlib.compress(text)) - len(zlib.compress(text[: len(text) - quarter]))
    return answer["stop_type"] == "limit" and added < 0.12 * quarter


def is_flagged(answer: Answer) -> bool:
    sampler = kbt.Sampler(break_loops=True)
    sampler.push(answer["tokens"])
    return sampler.loops_broken > 0


def cut_as_by_vllm(answer: Answer) -> Answer:
    """Its repetition_detection ends a turn at three copies of a pattern, here of 8 to 256 tokens."""
    tokens, matches = answer["tokens"], dict.fromkeys(range(8, 257), 0)
    for end, token in enumerate(tokens):
        for period in matches:
            is_match = end >= period and token == tokens[end - period]
            matches[period] = matches[period] + 1 if is_match else 0
            if matches[period] >= 2 * period:
                return answer | {"tokens": tokens[: end + 1], "stop_type": "cut", "is_ended": True}
    return answer


def report(answers: dict[str, list[Answer]]) -> None:
    plain = answers["none"]
    stuck = [i for i, answer in enumerate(plain) if is_stuck(answer)]
    finished = [i for i, answer in enumerate(plain) if answer["stop_type"] == "eos"]
    for name, group in (("loops", stuck), ("finished answers", finished)):
        print(f"{name} flagged: {sum(is_flagged(plain[i]) for i in group)} of {len(group)}")
    print(
        "|Cure|Still looping|Ended by force|Loops that ended by themselves|Tokens|Finished answers changed|"
    )
    for cure, own in (answers | {"vLLM's rule": [*map(cut_as_by_vllm, plain)]}).items():
        cells = [
            sum(map(is_stuck, own)),
            sum(answer["is_ended"] for answer in own),
            sum(own[i]["stop_type"] == "eos" and not own[i]["is_ended"] for i in stuck),
            sum(len(answer["tokens"]) for answer in own),
            sum(own[i]["tokens"] != plain[i]["tokens"] for i in finished),
        ]
        print(f"|{cure}|{'|'.join(map(str, cells))}|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--texts", type=Path, help="writes the answers there, to be read")
    parser.add_argument("--tuning", action="store_true", help="the prompts that chose the rule")
    given = parser.parse_args()
    prompts = TUNING if given.tuning else FRESH
    with ThreadPoolExecutor(2) as pool:
        runs = {
            cure: [pool.submit(write, model, options, prompts) for model in given.models]
            for cure, options in CURES.items()
        }
    answers = {cure: [a for run in own for a in run.result()] for cure, own in runs.items()}
    if given.texts:
        given.texts.write_text(json.dumps(answers))
    report(answers)


if __name__ == "__main__":
    main()
