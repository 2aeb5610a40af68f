"""Tokens a second from transformers with an assistant, alone and under kbt.

tools/bazel run //bench/drafts:in_transformers -- TARGET ASSISTANT
"""

import argparse
import functools
import time
from collections import defaultdict
from typing import Any

import torch
import transformers
from prompts import PROMPTS

import kbt.transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("assistant")
    parser.add_argument("--texts", type=int, default=8, help="of up to 48 tokens; default 8")
    given = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(given.target)
    model, assistant = (
        transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        for name in (given.target, given.assistant)
    )
    passes: list[None] = []
    model.register_forward_hook(lambda *_: passes.append(None))
    ours = functools.partial(kbt.transformers.generate, model)
    sides = {
        "kbt, no drafts": ours,
        "transformers' assistant": functools.partial(model.generate, assistant_model=assistant),
        "kbt's assistant": functools.partial(ours, assistant_model=assistant),
    }
    runs: dict[str, list[Any]] = defaultdict(list)
    for seed in range(given.texts):
        chat = [{"role": "user", "content": PROMPTS[seed % len(PROMPTS)]}]
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        for side in list(sides)[:: -1 if seed % 2 else 1]:
            torch.manual_seed(seed)
            passes.clear()
            start = time.perf_counter()
            [ids] = sides[side](
                **inputs, do_sample=True, temperature=0.8, top_p=0.95, max_new_tokens=48
            )
            text = ids[inputs["input_ids"].shape[1] :].tolist()
            runs[side].append((text, time.perf_counter() - start, len(passes)))
    print("| Side | Tokens | A second | Tokens a pass | Texts equal to the first's |")
    for side, own in runs.items():
        texts, seconds, counts = zip(*own, strict=True)
        tokens = sum(map(len, texts))
        same = sum(a == b for a, (b, *_) in zip(texts, runs["kbt, no drafts"], strict=True))
        print(
            f"| {side} | {tokens} | {tokens / sum(seconds):.2f} | {tokens / sum(counts):.2f} | "
            f"{same} of {len(texts)} |"
        )


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    main()
