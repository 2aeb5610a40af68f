"""How many passages of people's files look like loops.

tools/bazel run //bench/loops:false_alarms -- /path/to/FILE...
"""

import argparse
import random
from pathlib import Path

import transformers

import kbt

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-4.0-350m"]
LENGTH = 1024
MOST_OF_A_FILE = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    files = parser.parse_args().files
    dice = random.Random(1)
    flagged = count = 0
    for tokenizer in map(transformers.AutoTokenizer.from_pretrained, MODELS):
        for file in files:
            tokens = tokenizer.encode(file.read_text(errors="replace")[:300_000], verbose=False)
            starts = range(0, len(tokens) - LENGTH // 2, LENGTH)
            for start in dice.sample(starts, min(len(starts), MOST_OF_A_FILE)):
                sampler = kbt.Sampler(break_loops=True)
                sampler.push(tokens[start : start + LENGTH])
                count += 1
                flagged += sampler.loops_broken > 0
                if sampler.loops_broken:
                    print(f"{str(file)!r}, from token {start}")
    print(f"{flagged} of {count} passages flagged")


if __name__ == "__main__":
    main()
