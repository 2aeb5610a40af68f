"""The watermark, scoring and replay: tools/bazel run //bench:provenance -- [watermark] [scoring]."""

import functools
import random
import statistics
import sys
import timeit
from collections.abc import Sequence
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import torch
import transformers

import kbt
from kbt.transformers import generate

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SUBJECTS = ["rivers", "bread", "the moon", "chess", "a lost dog", "trains", "rain", "libraries"]
SUBJECTS += ["bees", "a lighthouse", "inflation", "volcanoes", "sleep", "maps", "tea", "bridges"]
TASKS = ["Write a long story about {}.", "Explain {} in detail.", "Write an essay on {}."]
LENGTH = 200
KEY = "a key for the benchmark"
SETTINGS = {
    "T 0.3": {"temperature": 0.3},
    "llama.cpp's defaults": kbt.read_request({}, "llama.cpp").options,
    "T 0.7": {"temperature": 0.7},
    "T 1, top-p 0.95": {"top_p": 0.95},
}

tokenizer = transformers.AutoTokenizer.from_pretrained(SMALL, padding_side="left")


@functools.cache
def load(name: str) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")


def chat(question: str) -> list[int]:
    turn = [{"role": "user", "content": question}]
    ids: Any = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_dict=False)
    return list(ids)


def sampler_for(prompt: list[int], length: int, **options: Any) -> kbt.Sampler:
    ends = [tokenizer.eos_token_id]
    return kbt.Sampler(prompt=prompt, eos_token_ids=ends, min_new_tokens=length, **options)


def write(name: str, prompts: list[list[int]], length: int, **options: Any) -> list[list[int]]:
    """Row i has the seed 0 and the sequence i."""
    batch = tokenizer.pad({"input_ids": prompts}, return_tensors="pt")
    lengths: Any = {"min_new_tokens": length, "max_new_tokens": length}
    rows = range(len(prompts))
    texts = generate(
        load(name),
        **batch,
        **lengths,
        do_sample=True,
        top_k=0,
        seed=0,
        sequences=rows,
        kbt_options=options,
    )
    return list(texts[:, -length:].tolist())


def reworded(text: list[int], share: float, words: list[str]) -> str:
    dice = random.Random(sum(text))
    old = str(tokenizer.decode(text)).split(" ")
    return " ".join(dice.choice(words) if dice.random() < share else word for word in old)


def found(texts: Sequence[Any]) -> str:
    hits = [kbt.watermark.detect(text, KEY, tokenizer).is_marked for text in texts]
    return f"{100 * statistics.mean(hits):.0f} %"


def false_alarms(name: str, texts: list[list[int]]) -> None:
    keys = range(20_000 // len(texts))
    p = np.array(
        [kbt.watermark.detect(t, f"{i} {k}").p_value for i, t in enumerate(texts) for k in keys]
    )
    rates = " | ".join(f"{100 * (p < level).mean():.2f} %" for level in (0.05, 0.01, 0.001))
    print(f"| {name}, {len(texts)} texts | {rates} |", flush=True)


def die() -> None:
    """The model's own chances for the six faces, and how often each comes up under one key."""
    prompt, opening = chat("Roll a die."), tokenizer.encode("I rolled a die and got a ")
    faces = [tokenizer.encode(face)[0] for face in "123456"]
    row = load(LARGE)(torch.tensor([prompt + opening])).logits[0, -1]
    mask = kbt.mask(faces, len(row))
    print("the model", kbt.Sampler().probabilities(row, mask, by_id=True).probabilities.round(3))
    rolls = []
    for seed in range(10_000):
        sampler = kbt.Sampler(seed=seed, prompt=prompt, watermark_key=KEY)
        sampler.push(opening)
        rolls.append(sampler.sample(row, mask))
    print("marked", [rolls.count(face) / len(rolls) for face in faces])


def watermark() -> None:
    prompts = [chat(task.format(subject)) for task in TASKS for subject in SUBJECTS]
    manual = " ".join(topics.values())
    human = tokenizer.encode(manual, verbose=False)
    die()
    for name, options in SETTINGS.items():
        texts = write(LARGE, prompts, LENGTH, watermark_key=KEY, **options)
        cells = [found([text[:n] for text in texts]) for n in (50, 100, LENGTH)]
        cells.append(found([human[:3000] + text for text in texts]))
        cells += [
            found([reworded(x, share, manual.split()) for x in texts]) for share in (0.1, 0.3)
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    false_alarms("Human", [human[i : i + LENGTH] for i in range(0, 400 * LENGTH, LENGTH)])
    false_alarms("Unmarked", write(LARGE, prompts, LENGTH // 2, temperature=0.7))
    false_alarms("Repetitive", [human[i : i + 10] * 20 for i in range(0, 4000, 10)])
    distinct = np.random.default_rng(0).integers(50_000, size=10_000)
    seconds = min(timeit.repeat(lambda: kbt.watermark.detect(distinct, KEY), number=1))
    print(f"10,000 tokens take {seconds:.2f} s")


def scoring() -> None:
    prompt, options = chat(TASKS[0].format(SUBJECTS[0])), {"temperature": 0.8, "top_p": 0.9}
    [text] = write(SMALL, [prompt], LENGTH, **options)
    ids = torch.tensor([prompt + text[:-1]])
    rows = load(SMALL)(ids).logits[0, len(prompt) - 1 :]  # In one pass, so their last bits differ.
    for change in ({}, {"seed": 1}, {"temperature": 0.9}):
        claim = sampler_for(prompt, LENGTH, **{"seed": 0, **options, **change})
        print(change, claim.replay(rows, text))
    claim = sampler_for(prompt, LENGTH, seed=0, **options)
    print("bfloat16", claim.replay(rows.bfloat16(), text))

    def theirs() -> object:
        warped = transformers.TemperatureLogitsWarper(0.8)(ids, rows)
        logprobs = transformers.TopPLogitsWarper(0.9)(ids, warped).log_softmax(-1)
        return logprobs[range(LENGTH), text]

    for name, call in (("kbt", lambda: claim.score(rows, text, scale="final")), ("theirs", theirs)):
        print(f"{name}: {1e6 * min(timeit.repeat(call, number=1)) / LENGTH:.0f} us a token")


if __name__ == "__main__":
    with torch.inference_mode():
        for part in (scoring, watermark):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part()
