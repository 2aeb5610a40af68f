"""kbt.experimental.cuda, on a GPU or, in Bazel's module, on host threads with the device "cpu"."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import kbt
from kbt.experimental.cuda import Outcome, Plan

DEVICE = kbt._core.cuda_device_type()
ROWS = torch.from_numpy(np.load("tests/data/gpt2/logits.npy")[:4, :3000]).to(DEVICE, torch.float32)


def samplers(**options):
    return [kbt.Sampler(seed=1, sequence=i, top_p=0.9, **options) for i in range(len(ROWS))]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tokens_and_logprobs_are_the_cpus(dtype):
    last_step = torch.stack([ROWS * 0, ROWS], dim=1).to(dtype)[:, -1]
    masks = torch.full((4, 90), 0x5F5F5F5F, dtype=torch.int32, device=DEVICE)
    ours, theirs = samplers(frequency_penalty=1), samplers(frequency_penalty=1)
    plan = Plan(ours, 3000, DEVICE, scale="final", spare_bytes=1000)
    for _ in range(5):
        plan.update(ours)
        tokens = plan.launch(last_step, masks)
        wanted = kbt.sample_batch(
            theirs, last_step.cpu(), masks.cpu(), logprobs=kbt.LogprobRequest(scale="final")
        )
        assert tokens.tolist() == plan.record().check().tokens.tolist() == wanted.tokens.tolist()
        assert plan.logprobs.tolist() == pytest.approx([each.logprob for each in wanted.logprobs])
    assert [s.output for s in ours] == [s.output for s in theirs]


def test_a_chain_needs_no_word_from_the_host():
    ours = samplers()
    ours[0].set_prompt([5, 17])
    theirs = copy.deepcopy(ours)
    plan = Plan(ours, 3000, DEVICE)
    for _ in range(5):
        tokens = plan.launch(ROWS, chain=True)
        assert tokens.tolist() == kbt.sample_batch(theirs, ROWS.cpu()).tokens.tolist()
    with pytest.raises(kbt.BadArgument, match="does not follow"):
        plan.record().check()


def test_an_update_keeps_a_chain_that_is_ahead_of_the_host():
    flat = ROWS / 100
    ours = samplers()
    theirs = copy.deepcopy(ours)
    plan = Plan(ours, 3000, DEVICE)
    unpushed = []
    for step in range(12):
        tokens = plan.launch(flat, chain=True).tolist()
        assert tokens == kbt.sample_batch(theirs, flat.cpu()).tokens.tolist()
        for sampler, token in unpushed:
            sampler.push(token)
        unpushed = list(zip(ours, tokens, strict=True))
        if step % 4 == 1:  # Two requests change places.
            for each in (ours, theirs):
                each[0], each[3] = each[3], each[0]
        if step % 4 == 2:  # A request ends, and another takes its row.
            ours[1], theirs[1] = kbt.Sampler(seed=step), kbt.Sampler(seed=step)
        plan.update(ours)


@pytest.mark.parametrize(
    "change", [lambda s: s.rewind(1), lambda s: s.set_prompt([3]), lambda s: s.push(5)]
)
def test_an_update_follows_a_history_that_the_host_changed(change):
    flat = ROWS / 100
    ours = samplers()
    plan = Plan(ours, 3000, DEVICE)
    for _ in range(3):
        plan.launch(flat, chain=True)
        plan.record().check()
    for sampler in ours:
        change(sampler)
    plan.update(ours)
    wanted = kbt.sample_batch(copy.deepcopy(ours), flat.cpu()).tokens.tolist()
    assert plan.launch(flat, chain=True).tolist() == wanted


@pytest.mark.skipif(DEVICE != "cuda", reason="the host has no streams")
def test_record_waits_for_no_other_stream():
    plan, other = Plan(samplers(), 3000, DEVICE), torch.cuda.Stream()
    plan.launch(ROWS)
    with torch.cuda.stream(other):
        torch.cuda._sleep(2 * 10**9)
    plan.record().check()
    assert not other.query()
    other.synchronize()


def test_a_bad_row_harms_no_other():
    rows = ROWS.clone()
    rows[1, 7] = torch.nan
    plan = Plan(samplers(), 3000, DEVICE)
    assert plan.launch(rows)[1] == 0  # An embedding can take it.
    assert plan.outcomes.tolist() == [Outcome.DRAWN, Outcome.BAD_LOGIT, 0, 0]
    batch = plan.record()
    assert (batch.tokens >= 0).tolist() == [True, False, True, True]
    assert isinstance(batch.errors[1], kbt.BadLogit)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda plan: Plan(samplers(mirostat=2), 3000, DEVICE), "row 0: mirostat is not offered"),
        (lambda plan: Plan(samplers(), 3000, "meta"), "the device must be"),
        (lambda plan: plan.launch(ROWS[:3]), "shape"),
        (lambda plan: plan.launch(ROWS.cpu().numpy()), "must be a tensor"),
        (lambda plan: plan.launch(ROWS.double()), "float32"),
        (lambda plan: plan.launch(ROWS.T.contiguous().T), "contiguous"),
        (lambda plan: plan.launch(ROWS, ROWS > 0), "int32"),
        (lambda plan: plan.launch(ROWS, ROWS.int()[:, :0]), "words"),
        (lambda plan: plan.update(samplers(logit_bias={1: 2})), "288 more spare_bytes"),
        (lambda plan: plan.update([]), "0 samplers for 4 rows"),
        (lambda plan: plan.record().check(), "no launch"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(kbt.BadArgument, match=words):
        call(Plan(samplers(), 3000, DEVICE))


def test_the_manual_runs():
    examples = re.findall(r"```python\n(.*?)```", Path("docs/cuda.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        exec(example.replace('"cuda"', repr(DEVICE)), {})
