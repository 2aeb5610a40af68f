"""distilgpt2 drafts for GPT-2, and the text is the one that GPT-2 writes alone.

tools/bazel run //examples:speculate [-- TOKENS]
"""

import copy
import inspect
import sys
from typing import Any

import numpy as np
import torch
import transformers

import kbt

PROMPTS = [
    "The ferry left the harbour an hour late, and",
    "Water boils at a lower temperature on a mountain because",
    "def mean(values):\n",
    "Things to pack:\n1. Passport\n2.",
]
DRAFT_LENGTH = 4


class Model:
    """Runs only the tokens that its cache lacks."""

    def __init__(self, name: str) -> None:
        self._model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
        self._cache = transformers.DynamicCache()
        is_renamed = "cache" in inspect.signature(self._model.forward).parameters
        self._with_cache = {"cache" if is_renamed else "past_key_values": self._cache}
        self._seen: list[int] = []

    def rows(self, text: list[int], count: int = 1) -> Any:
        """The logits after each of the last `count` tokens."""
        kept = 0
        while kept < min(len(text) - count, len(self._seen)) and text[kept] == self._seen[kept]:
            kept += 1
        if kept < len(self._seen):
            self._cache.crop(kept - len(self._seen))
        self._seen = list(text)
        output = self._model(torch.tensor([text[kept:]]), logits_to_keep=count, **self._with_cache)
        return output.logits[0]


def text_of(sampler: kbt.Sampler) -> list[int]:
    """The prompt and the output."""
    return sampler.prompt + sampler.output


def speculate(target: Model, drafter: Model, sampler: kbt.Sampler, length: int) -> int:
    """Writes at least `length` tokens, and returns how many passes of the target that took."""
    passes = 0
    while len(sampler.output) < length:
        guesser = copy.copy(sampler)  # The same seed and history, and so the same noise.
        draft = [guesser.sample(drafter.rows(text_of(guesser))) for _ in range(DRAFT_LENGTH)]
        sampler.verify(target.rows(text_of(guesser), DRAFT_LENGTH + 1), draft)
        passes += 1
    return passes


def agreement(sampler: kbt.Sampler, target_row: Any, draft_row: Any) -> list[float]:
    """Whether a draft is accepted on shared noise, and its chance under the two other rules."""
    p, q = np.zeros((2, target_row.shape[-1]))
    for dense, row in ((p, target_row), (q, draft_row)):
        kept = sampler.probabilities(row, by_id=True)
        dense[kept.ids] = kept.probabilities
    return [sampler.peek(draft_row) == sampler.peek(target_row), p @ q, np.minimum(p, q).sum()]


@torch.inference_mode()
def main(length: int = 128) -> None:
    """Continues each prompt twice, by `length` tokens."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    target, drafter = Model("openai-community/gpt2"), Model("distilbert/distilgpt2")
    rates = []
    tokens = passes = 0
    for prompt in PROMPTS:
        plain = kbt.Sampler(temperature=0.8, top_p=0.95, seed=1)
        plain.reset(tokenizer.encode(prompt))
        fast = copy.copy(plain)
        for _ in range(length):
            row = target.rows(text_of(plain))
            rates.append(agreement(plain, row, drafter.rows(text_of(plain))))
            plain.sample(row)
        passes += speculate(target, drafter, fast, length)
        tokens += len(fast.output)
        verdict = "unchanged" if fast.output[:length] == plain.output else "CHANGED"
        print(f"{verdict}: {tokenizer.decode(text_of(fast))[:100]!r}")
    shared, independent, ratio_test = np.mean(rates, axis=0)
    print(f"Accepted over {len(rates)} steps: {shared:.0%} on shared noise,", end=" ")
    print(f"{independent:.0%} on independent ones, {ratio_test:.0%} by the ratio test.")
    print(f"{tokens / passes:.2f} tokens for each pass of GPT-2.")


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    main(*map(int, sys.argv[1:]))
