"""The stateless GPU calls under a mock serving engine. Bazel's module runs them on host threads."""

import random
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
import torch

import kbt
from kbt.experimental import cuda
from kbt.experimental.cuda import Outcome

DEVICE = kbt._core.cuda_device_type()
COLUMNS = 1500
ROWS = torch.from_numpy(np.load("tests/data/gpt2/logits.npy")[:, :COLUMNS]).to(torch.bfloat16)
TABLE = ROWS.to(DEVICE)
MASKS = torch.from_numpy(np.random.default_rng(1).integers(-(2**31), 2**31, (3, 47), np.int32))
OPTIONS = [
    {"temperature": 0},
    {"temperature": 1.5},
    {"top_p": 0.9, "temperature": 1.3},
    {"top_k": 40, "top_p": 0.95},
    {"min_p": 0.02, "vocab_size": 1400},
]


def on_device(values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def decode(last_tokens, slots, settings, digests, masks, mask_rows):
    """A step of an engine. The model's next row depends on the token that the device drew."""
    logits = TABLE[last_tokens[slots] % len(TABLE)]
    tokens, logprobs, outcomes = cuda.sample(logits, slots, settings, digests, masks, mask_rows)
    cuda.advance(digests, slots, tokens)
    last_tokens[slots] = tokens  # Skipped rows write to a spare entry at the end.
    return tokens, logprobs, outcomes


def captured(step):
    """Replays one CUDA graph. The scheduler changes its arguments in place."""
    graph, results = torch.cuda.CUDAGraph(), []

    def replay(*arguments):
        if not results:
            step(*[each.clone() for each in arguments])
            with torch.cuda.graph(graph):
                results.extend(step(*arguments))
        graph.replay()
        return [each.clone() for each in results]

    return replay


@dataclass
class Request:
    options: dict
    prompt: list
    scale: str | None
    mask: int
    length: int
    prefills: int  # Steps in which it has a row and draws nothing.
    output: list = field(default_factory=list)
    logprobs: list = field(default_factory=list)

    def sampler(self):
        sampler = kbt.Sampler(**self.options)
        sampler.set_prompt(self.prompt + self.output)
        return sampler

    def check_against_the_cpu(self):
        sampler = kbt.Sampler(**self.options)
        sampler.set_prompt(self.prompt)
        masks = None if self.mask < 0 else MASKS[self.mask][None]
        request = kbt.LogprobRequest(scale=self.scale or "raw")
        assert len(self.output) == self.length
        token = self.prompt[-1]
        for ours, logprob in zip(self.output, self.logprobs, strict=True):
            batch = kbt.sample_batch(
                [sampler], ROWS[token % len(ROWS)][None], masks, logprobs=request
            )
            token = batch.check().tokens[0]
            assert ours == token
            wanted = batch.logprobs[0].logprob if self.scale else np.nan
            assert logprob == pytest.approx(wanted, abs=2e-6, nan_ok=True)


def serve(requests, step, dice, slot_count=6, rows=8):
    """Sees each step's tokens only once the next is launched, so a request may overrun its end."""
    settings, digests = cuda.empty_slots(slot_count, DEVICE)
    last_tokens = on_device([0] * (slot_count + 1), torch.int64)
    slots, mask_rows, masks = on_device([-1] * rows), on_device([-1] * rows), MASKS.to(DEVICE)
    waiting, running, in_flight = list(requests), {}, None
    while waiting or running:
        for slot in range(slot_count):
            if slot not in running and waiting and dice.random() < 0.5:
                request = waiting.pop()
                running[slot] = (request, object())  # A new stay, whose results alone count.
                packed = cuda.pack([request.sampler()], COLUMNS, DEVICE, request.scale)
                settings[[slot]], digests[[slot]] = packed
                last_tokens[slot] = (request.prompt + request.output)[-1]

        batch = [(slot, stay) for slot, stay in running.items() if dice.random() < 0.8]
        for row, (_, (request, _)) in enumerate(batch):
            if request.prefills > 0:
                request.prefills -= 1
                batch[row] = (-1, None)
        batch += [(-1, None)] * (rows - len(batch))
        dice.shuffle(batch)
        slots.copy_(on_device([slot for slot, _ in batch]))
        mask_rows.copy_(on_device([stay[0].mask if stay else -1 for _, stay in batch]))
        launched = (batch, step(last_tokens, slots, settings, digests, masks, mask_rows))

        if in_flight:
            batch, results = in_flight
            for (slot, stay), *result in zip(batch, *[r.tolist() for r in results], strict=True):
                token, logprob, outcome = result
                assert outcome == (Outcome.DRAWN if stay else Outcome.SKIPPED)
                if stay is None or running.get(slot) is not stay:
                    continue
                request = stay[0]
                request.output.append(token)
                request.logprobs.append(logprob)
                if len(request.output) == request.length:
                    del running[slot]
                elif dice.random() < 0.05:  # Preempted, to resume in any slot.
                    waiting.append(running.pop(slot)[0])
        in_flight = launched


@pytest.mark.parametrize("mode", ["eager", "compiled", "captured"])
def test_a_scheduler_that_runs_a_step_behind_gets_the_cpus_tokens(mode):
    if mode == "captured" and DEVICE != "cuda":
        pytest.skip("the host has no graphs")
    dice = random.Random(1)
    requests = [
        Request(
            options={**dice.choice(OPTIONS), "seed": dice.randrange(3)},
            prompt=[dice.randrange(1400) for _ in range(dice.randint(1, 5))],
            scale=dice.choice([None, "raw", "tempered", "final"]),
            mask=dice.randrange(-3, len(MASKS)),
            length=dice.randint(1, 20),
            prefills=dice.randrange(3),
        )
        for _ in range(40)
    ]
    wrap = {
        "eager": lambda step: step,
        "compiled": torch.compile(fullgraph=True, backend="aot_eager"),
        "captured": captured,
    }
    serve(requests, wrap[mode](decode), dice)
    for request in requests:
        request.check_against_the_cpu()


def packed(count=3, **options):
    samplers = [kbt.Sampler(seed=i, **options) for i in range(count)]
    return cuda.pack(samplers, COLUMNS, DEVICE, "raw")


def test_the_operators_keep_torchs_rules():
    settings, digests = packed()
    slots = on_device([2, 0])
    torch.library.opcheck(torch.ops.kbt.sample, (TABLE[:2], slots, settings, digests, None, None))
    torch.library.opcheck(torch.ops.kbt.advance, (digests, slots, on_device([5, 6])))


def test_a_row_that_is_not_drawn_says_why_and_has_no_token():
    settings, digests = packed(5)
    settings[1] = 0
    logits = TABLE[[0] * 8]
    logits[4, 9] = torch.nan
    slots = on_device([-1, 1, 2**32, 0, 3, 4, 2, 2], torch.int64)
    masks = on_device([[0] * 47])
    tokens, logprobs, outcomes = cuda.sample(
        logits, slots, settings, digests, masks, on_device([9, -1, -1, 1, -1, 0, -1, -1])
    )
    assert [Outcome(each).name for each in outcomes.tolist()] == [
        *("SKIPPED", "WRONG_SHAPE", "BAD_INDEX", "BAD_INDEX", "BAD_LOGIT", "NO_CANDIDATE", "DRAWN"),
        "REPEATED_SLOT",
    ]
    assert tokens.tolist() == [-1] * 6 + [kbt.Sampler(seed=2).sample(ROWS[0]), -1]
    assert logprobs.isnan().tolist() == [True] * 6 + [False, True]


def test_advance_takes_each_row_up_to_its_first_negative_token():
    _, digests = packed(4)
    drafts = on_device([[5, 6, 7], [8, -1, 9], [-1, 1, 1], [2, 2, 2], [3, 3, 3]])
    cuda.advance(digests, on_device([3, 0, 1, -1, 4]), drafts)
    samplers = [kbt.Sampler() for _ in range(4)]
    samplers[3].set_prompt([5, 6, 7])
    samplers[0].set_prompt([8])
    assert digests.tolist() == cuda.pack(samplers, COLUMNS, DEVICE)[1].tolist()


def test_empty_batches():
    settings, digests = packed()
    tokens, _, _ = cuda.sample(TABLE[:0], on_device([]), settings, digests)
    cuda.advance(digests, on_device([]), tokens)
    assert tokens.shape == packed(0)[1].shape == (0,)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda s, d: packed(frequency_penalty=1), "sampler 0: frequency_penalty is not offered"),
        (lambda s, d: packed(logit_bias={1: 2}), "logit_bias is not offered"),
        (lambda s, d: packed(allowed_token_ids=[1]), "allowed_token_ids"),
        (lambda s, d: packed(typical_p=0.5), "typical_p is not offered"),
        (lambda s, d: cuda.sample(TABLE[0], on_device([0]), s, d), "must be a matrix"),
        (lambda s, d: cuda.sample(TABLE[:2], on_device([0]), s, d), "one for each of 2 rows"),
        (lambda s, d: cuda.sample(TABLE[:1], on_device([0]), s[:2], d), "each of 3 digests"),
        (lambda s, d: cuda.sample(TABLE[:1], on_device([0]), s, d.int()), "int64"),
        (lambda s, d: cuda.sample(TABLE[:1], on_device([0]), s, d, MASKS.to(DEVICE)), "each row"),
        (lambda s, d: cuda.advance(d, on_device([0]), TABLE[0, :1]), "tokens must be"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(kbt.BadArgument, match=words):
        call(*packed())


def test_the_manual_runs():
    section = Path("docs/serving.md").read_text().split("\n## CUDA\n")[1]
    [example] = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    exec(example.replace('"cuda"', repr(DEVICE)), {})
