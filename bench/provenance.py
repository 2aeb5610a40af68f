"""The figures of docs/provenance.md, on SmolLM2: tools/bazel run //bench:provenance."""

import random
import statistics
import timeit
from collections.abc import Sequence
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import torch
import transformers

import kbt

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "a key for the benchmark"
SUBJECTS = ["rivers", "bread", "the moon", "chess", "a lost dog", "trains", "rain", "libraries"]
TASKS = ["Write a long story about {}.", "Explain {} in detail.", "Write an essay on {}."]
LENGTH = 200

tokenizer = transformers.AutoTokenizer.from_pretrained(NAME, padding_side="left")
model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype="float32")


def chat(question: str) -> list[int]:
    turn = [{"role": "user", "content": question}]
    ids: Any = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_dict=False)
    return list(ids)


def sampler_for(prompt: list[int], length: int, **options: Any) -> kbt.Sampler:
    sampler = kbt.Sampler(eos_token_ids=[tokenizer.eos_token_id], min_new_tokens=length, **options)
    sampler.reset(prompt)
    return sampler


def write(prompts: list[list[int]], length: int, **options: Any) -> list[list[int]]:
    """Row i has the seed i."""
    samplers = [sampler_for(p, length, seed=i, **options) for i, p in enumerate(prompts)]
    batch = tokenizer.pad({"input_ids": prompts}, return_tensors="pt")
    ids, mask, cache = batch.input_ids, batch.attention_mask, None
    for _ in range(length):
        places = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        out = model(ids, mask, places, past_key_values=cache, logits_to_keep=1)
        ids = torch.tensor(kbt.sample_batch(samplers, out.logits[:, -1]).check().tokens)[:, None]
        mask, cache = torch.cat([mask, mask[:, -1:]], 1), out.past_key_values
    return [sampler.output for sampler in samplers]


def reworded(text: list[int], share: float, words: list[str]) -> str:
    dice = random.Random(sum(text))
    old = str(tokenizer.decode(text)).split(" ")
    return " ".join(dice.choice(words) if dice.random() < share else word for word in old)


def found(texts: Sequence[Any]) -> str:
    hits = [kbt.watermark.detect(text, KEY, tokenizer).p_value < 1e-3 for text in texts]
    return f"{100 * statistics.mean(hits):.0f} %"


def false_alarms(name: str, texts: list[list[int]]) -> None:
    keys = range(20_000 // len(texts))
    p = np.array(
        [kbt.watermark.detect(t, f"{i} {k}").p_value for i, t in enumerate(texts) for k in keys]
    )
    rates = " | ".join(f"{100 * (p < level).mean():.2f} %" for level in (0.05, 0.01, 0.001))
    print(f"| {name}, {len(texts)} texts | {rates} |", flush=True)


def watermark() -> None:
    prompts = [chat(task.format(subject)) for task in TASKS for subject in SUBJECTS]
    manual = " ".join(topics.values())
    for t in (0.3, 0.7, 1.0):
        texts = write(prompts, LENGTH, temperature=t, watermark_key=KEY)
        cells = [found([text[:n] for text in texts]) for n in (25, 50, 100, LENGTH)]
        cells.append(found([text[:50] + text[-50:] for text in texts]))
        cells += [
            found([reworded(x, share, manual.split()) for x in texts]) for share in (0.1, 0.3)
        ]
        print(f"| {t} | {' | '.join(cells)} |", flush=True)

    human = tokenizer.encode(manual, verbose=False)
    false_alarms("Human", [human[i : i + LENGTH] for i in range(0, 400 * LENGTH, LENGTH)])
    false_alarms("Unmarked", write(prompts, LENGTH // 2, temperature=0.7))
    false_alarms("Repetitive", [human[i : i + 10] * 20 for i in range(0, 4000, 10)])
    for key in (None, KEY):
        texts = write(prompts[:1] * 50, 30, temperature=0.7, watermark_key=key)
        counts = [len({tuple(text[:n]) for text in texts}) for n in (10, 30)]
        print(f"distinct among 50 seeds, after 10 and 30 tokens, marked={bool(key)}: {counts}")


def scoring() -> None:
    prompt, options = chat(TASKS[0].format(SUBJECTS[0])), {"temperature": 0.8, "top_p": 0.9}
    [text] = write([prompt], LENGTH, **options)
    ids = torch.tensor([prompt + text[:-1]])
    rows = model(ids).logits[0, len(prompt) - 1 :]  # In one pass, so their last bits differ.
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
        scoring()
        watermark()
