"""kbt.Head from Python, on distilgpt2's own weights and states."""

import re
from pathlib import Path

import numpy as np
import pytest
import save_rows
import torch
import transformers

import kbt

NAME = "distilbert/distilgpt2"
MODEL = transformers.AutoModelForCausalLM.from_pretrained(NAME).eval().requires_grad_(False)
TOKENIZER = transformers.AutoTokenizer.from_pretrained(NAME)
WEIGHTS = MODEL.lm_head.weight
STATES = MODEL.transformer(torch.tensor([TOKENIZER.encode(" ".join(save_rows.TEXTS))]))[0][0]
SETTINGS = [
    {"temperature": 0},
    {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05},
    {"top_p": 0.9, "repetition_penalty": 1.3},
    {"temperature": 1.5},
]


@pytest.fixture(scope="module")
def head():
    return kbt.Head(WEIGHTS)


def checked(margin):
    head = kbt.Head(WEIGHTS, margin=margin)
    for i, state in enumerate(STATES):
        kbt.Sampler(seed=i, **SETTINGS[i % len(SETTINGS)]).peek_from(head, state, checks=True)
    return head.counts


# Top-p alone turns down a tenth of its winners, and that takes the weight of most of the row.
@pytest.mark.parametrize(("settings", "share"), zip(SETTINGS, [0.01, 0.01, 0.1, 0.01], strict=True))
def test_it_draws_the_whole_rows_tokens_from_few_logits(head, settings, share):
    lazy, whole = (kbt.Sampler(seed=1, **settings) for _ in range(2))
    before = head.counts["opened"]
    for state in STATES[:48]:
        assert lazy.sample_from(head, state) == whole.sample(head.logits(state))
    assert 0 < head.counts["opened"] - before < share * 48 * head.rows
    assert head.counts["whole_rows"] == 0


def test_its_logits_are_torchs_and_its_screen_is_small(head):
    row = head.logits(STATES[9])
    np.testing.assert_allclose(row, WEIGHTS @ STATES[9], atol=2e-4)
    assert head.logits(STATES[9], [3763, 645]).tolist() == row[[3763, 645]].tolist()
    assert 8 * head.screen_bytes <= 3 * WEIGHTS.numel()


def test_bounds_fail_no_more_often_than_a_gaussian_and_a_small_margin_changes_tokens():
    assert checked(6.5)["failed_bounds"] == 0
    for margin, tail in [(1, 0.1587), (4, 3.17e-5)]:
        counts = checked(margin)
        assert 0 < counts["failed_bounds"] / (2 * counts["checked"] * len(WEIGHTS)) < 1.1 * tail
        assert (counts["different_tokens"] > 0) == (margin == 1)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_it_keeps_16_bit_weights_alive_and_takes_a_bias_and_masks(dtype):
    bias = torch.linspace(-2, 2, 4096)
    head = kbt.Head(WEIGHTS[:4096].to(dtype), bias, scale=0.5, threads=2)
    row = head.logits(STATES[9])
    expected = (WEIGHTS[:4096].to(dtype).float() @ STATES[9] + bias) / 2
    np.testing.assert_allclose(row, expected, atol=2e-4)
    sampler, odd = kbt.Sampler(temperature=0), np.full(128, 0xAAAAAAAA, np.uint32)
    assert sampler.peek_from(head, STATES[9], odd) == 2 * row[1::2].argmax() + 1
    assert sampler.peek_from(head, STATES[9], allows=lambda i: i % 3 == 0) == 3 * row[::3].argmax()


def test_bad_input_is_named(head):
    sampler = kbt.Sampler()
    with pytest.raises(kbt.BadArgument, match="767 values"):
        sampler.sample_from(head, STATES[0, 1:])
    with pytest.raises(kbt.BadLogit, match="NaN at 0"):
        sampler.sample_from(head, STATES[0] * torch.nan)
    with pytest.raises(kbt.BadArgument, match="2 dimensions"):
        kbt.Head(WEIGHTS[0])
    with pytest.raises(kbt.BadArgument, match=r"pass its \.weight"):
        kbt.Head(MODEL.lm_head)
    with pytest.raises(kbt.Error, match="NaN"):
        kbt.Head(np.full((4, 4), np.nan, np.float32))


def test_the_manuals_example():
    variables = {}
    exec(re.search(r"```python\n(.*?)```", Path("docs/head.md").read_text(), re.S)[1], variables)
    row = variables["model"](**variables["inputs"]).logits[0, -1]
    assert variables["token"] == kbt.Sampler(temperature=0.8, seed=1).sample(row)


def test_an_edit_of_the_weights_is_an_error_or_changes_nothing():
    dice = np.random.default_rng(0)
    weights, state = dice.normal(size=(3000, 64)).astype("f"), dice.normal(size=64).astype("f")
    best, greedy = (weights @ state).argmax(), kbt.Sampler(temperature=0)
    earlier_view = weights[1234]
    heads = [kbt.Head(weights), kbt.Head(weights)]
    while heads:
        with pytest.raises(ValueError, match="read-only"):
            weights[1234] += state
        heads.pop()
    head = kbt.Head(weights)
    earlier_view += 9 * state
    assert greedy.peek_from(head, state) == head.logits(state).argmax() == best
    assert not head.holds(weights)
    del head
    weights[1234] += state

    tensor = torch.from_numpy(weights)
    head = kbt.Head(tensor)
    tensor[0] += 1
    with pytest.raises(kbt.BadArgument, match="make another"):
        greedy.peek_from(head, state)
