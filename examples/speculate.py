"""A small whole engine: a batch of requests, a mask, logprobs, a drafter, and a save and resume.

distilgpt2 drafts for GPT-2, and each text is the one that GPT-2 writes alone.

tools/bazel run //examples:speculate [-- TOKENS]
"""

import sys
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers

import kbt

REQUESTS: list[dict[str, Any]] = [
    {"prompt": "The ferry left the harbour an hour late, and", "temperature": 0.8, "top_p": 0.95},
    {"prompt": "Water boils at a lower temperature on a mountain because", "temperature": 0},
    {"prompt": "def mean(values):\n", "temperature": 0.6, "presence_penalty": 0.5},
    {"prompt": "The winning numbers were 4 17", "only_numbers": True},
]
# What a step of the drafter costs, and a pass of GPT-2 with 0 to 4 drafted tokens. A real engine
# would measure these.
STEP, PASSES = 0.2, [1, 1.1, 1.2, 1.3, 1.4]
TOKENIZER = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")


class Model:
    """Runs several texts in one batch. To stay short, it keeps no cache."""

    def __init__(self, name: str) -> None:
        self._model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()

    def rows(self, texts: list[list[int]], counts: list[int]) -> list[torch.Tensor]:
        """For each text, the logits after each of its last `count` tokens."""
        ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, texts)), batch_first=True)
        states = self._model.base_model(ids, use_cache=False).last_hidden_state
        return [
            self._model.lm_head(state[len(text) - count : len(text)])
            for state, text, count in zip(states, texts, counts, strict=True)
        ]


@dataclass
class Slot:
    sampler: kbt.Sampler
    mask: Any
    drafter: kbt.Drafter = field(default_factory=kbt.Drafter)
    logprobs: list[float] = field(default_factory=list)
    sent: int = 0
    passes: int = 0

    def text(self) -> list[int]:
        return self.sampler.prompt + self.sampler.output


def admit(request: dict[str, Any]) -> Slot:
    sampler = kbt.Sampler.from_request(request | {"seed": 1}, "openai")
    sampler.reset(TOKENIZER.encode(request["prompt"]))
    if not request.get("only_numbers"):
        return Slot(sampler, None)
    numbers = [
        i for text, i in TOKENIZER.get_vocab().items() if text[0] == "Ġ" and text[1:].isdigit()
    ]
    return Slot(sampler, kbt.mask(numbers, len(TOKENIZER)))


def write(slots: list[Slot], length: int, target: Model, small: Model | None) -> None:
    """Goes on until each slot has `length` tokens."""
    while slots := [slot for slot in slots if len(slot.sampler.output) < length]:

        def plan(slot: Slot) -> kbt.DraftPlan:
            return slot.drafter.plan(STEP, PASSES[: length - len(slot.sampler.output)])

        while small and (drafting := [slot for slot in slots if plan(slot).draft_on]):
            rows = small.rows([s.text() + s.drafter.draft for s in drafting], [1] * len(drafting))
            for slot, [row] in zip(drafting, rows, strict=True):
                slot.drafter.propose(slot.sampler, row, slot.mask)

        drafts = [slot.drafter.draft[: plan(slot).send] for slot in slots]
        texts = [slot.text() + draft for slot, draft in zip(slots, drafts, strict=True)]
        passes = target.rows(texts, [len(draft) + 1 for draft in drafts])
        for slot, draft, matrix in zip(slots, drafts, passes, strict=True):
            emitted = slot.sampler.verify_with_logprobs(matrix, draft, [slot.mask] * len(matrix))
            slot.drafter.learn([each.token for each in emitted])
            slot.logprobs += [each.logprob for each in emitted]
            slot.sent += len(draft)
            slot.passes += 1


@torch.inference_mode()
def main(length: int = 32) -> None:
    target, small = Model("openai-community/gpt2"), Model("distilbert/distilgpt2")
    plain, slots = ([admit(request) for request in REQUESTS] for _ in range(2))
    write(plain, length, target, None)

    write(slots, length // 2, target, small)
    for slot in slots:  # As if the engine were restarted.
        slot.sampler = kbt.Sampler.load(slot.sampler.save())
    write(slots, length, target, small)

    for slot, alone in zip(slots, plain, strict=True):
        verdict = "unchanged" if slot.text() == alone.text() else "CHANGED"
        print(f"{verdict}: {TOKENIZER.decode(slot.text())!r} [logprob {sum(slot.logprobs):.1f}]")
    tokens, passes = length * len(slots), sum(slot.passes for slot in slots)
    accepted = (tokens - passes) / max(sum(slot.sent for slot in slots), 1)
    print(f"{accepted:.0%} of the drafts were accepted, for {tokens / passes:.2f} tokens a pass.")


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    main(*map(int, sys.argv[1:]))
