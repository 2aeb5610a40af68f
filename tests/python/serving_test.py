"""Batches, speculative decoding and shards, from Python."""

import copy
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import kbt

ROWS = np.load("tests/data/gpt2/logits.npy")


def samplers(count=8):
    return [kbt.Sampler(top_p=0.95, repetition_penalty=1.2, seed=i) for i in range(count)]


def run(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-4000:]
    return result.stdout


@pytest.mark.parametrize("threads", [0, 1, 4])
@pytest.mark.parametrize(
    "rows", [ROWS, ROWS[::-1], torch.from_numpy(np.stack([ROWS] * 2, 1)).bfloat16()[:, -1]]
)
def test_a_batch_draws_what_each_sampler_would(rows, threads):
    alone, batched = samplers(), samplers()
    with ThreadPoolExecutor(max(threads, 1)) as pool:
        for _ in range(10):
            batch = kbt.sample_batch(batched, rows, executor=pool if threads else None).check()
            assert batch.tokens.tolist() == [s.sample(r) for s, r in zip(alone, rows, strict=True)]


def test_each_row_has_its_own_mask_logprobs_and_error():
    rows = np.array([[3, 1, 0.2], [1, np.nan, 1], [3, 1, 0.2], [3, 1, 0.2]], np.float32)
    each = [kbt.Sampler(temperature=0) for _ in rows]
    batch = kbt.sample_batch(
        each, rows, [None, None, [6], [0]], logprobs=[kbt.LogprobRequest(top=2), None, None, None]
    )
    assert batch.tokens.tolist() == [0, -1, 1, -1]
    assert [type(e) for e in batch.errors] == [
        type(None),
        kbt.BadLogit,
        type(None),
        kbt.NoCandidate,
    ]
    assert list(batch.logprobs[0].top) == [0, 1] and batch.logprobs[1:] == [None] * 3
    assert [s.output for s in each] == [[0], [], [1], []]
    with pytest.raises(kbt.BadLogit, match="row 1: bad_logit"):
        batch.check()
    masks = np.array([[4], [1], [2], [4]], np.int32)
    assert kbt.sample_batch(each, rows, masks).tokens.tolist() == [2, 0, 1, 2]


def test_a_malformed_batch_draws_nothing():
    a, b = samplers(2)
    for words, each, more in [
        ("same sampler", [a, a], {}),
        ("1 samplers for 2 rows", [a], {}),
        ("row 1 is a dict", [a, {}], {}),
        ("1 masks for 2 rows", [a, b], {"masks": [None]}),
        ("3 logprob requests", [a, b], {"logprobs": [None] * 3}),
        ("executor", [a, b], {"executor": 4}),
    ]:
        with pytest.raises(kbt.BadArgument, match=words):
            kbt.sample_batch(each, ROWS[:2], **more)
    assert a.output == b.output == []


def test_batches_that_share_samplers_and_a_busy_pool_take_turns():
    each = samplers()
    with ThreadPoolExecutor(2) as pool:
        orders = [each, each[::-1]] * 50
        list(pool.map(lambda order: kbt.sample_batch(order, ROWS, executor=pool).check(), orders))
    assert {len(s.output) for s in each} == {100}


def test_verify_emits_the_plain_tokens_up_to_the_first_disagreement():
    plain, speculating = (kbt.Sampler(mirostat=2, seed=3) for _ in range(2))
    text = [plain.sample(row) for row in ROWS]
    assert speculating.verify(ROWS[:4], [text[0], text[1] + 1, text[2]]) == text[:2]
    assert speculating.verify(ROWS[2:3], []) == text[2:3]
    masked = copy.copy(speculating).verify(
        ROWS[3:5], text[3:4], [None, kbt.mask([0], ROWS.shape[1])]
    )
    assert masked == [text[3], 0]
    scored = speculating.verify_with_logprobs(ROWS[3:], np.array(text[3:7]), top=1)
    assert [s.token for s in scored] == text[3:]
    assert [s.logprob for s in scored] == pytest.approx(kbt.score_tokens(ROWS[3:], text[3:]))
    with pytest.raises(kbt.BadArgument, match="needs 2 rows"):
        speculating.verify(ROWS, [1])


def test_distilgpt2_drafts_for_gpt2():
    out = run("examples/speculate.py", "16")
    assert out.count("unchanged: ") == 4
    assert re.search(r"were 4 17( \d+){16}'", out)
    assert int(re.findall(r"(\d+)%", out.splitlines()[-1])[0]) > 50


def test_a_drafter_takes_a_short_list_and_leaves_its_target_alone():
    target, drafter = kbt.Sampler(seed=1), kbt.Drafter()
    saved = target.save()
    first = drafter.propose(target, [0.5, 30], ids=[7, 900])
    assert (first.token, drafter.draft, target.save()) == (900, [900], saved)
    assert first.chance > 0.9 and drafter.plan(0.1, [1, 1.1]).send == 1
    target.push(3)
    with pytest.raises(kbt.BadArgument, match="Learn first"):
        drafter.propose(target, ROWS[0])


def test_a_mask_in_another_layout_is_refused():
    with pytest.raises(kbt.BadArgument, match="the one number -1"):
        kbt.sample_batch(samplers(), ROWS, [-1] * len(ROWS))
    with pytest.raises(kbt.BadArgument, match="row 0: mask has a 0 or 1 for each token"):
        kbt.sample_batch(samplers(), ROWS, np.ones(ROWS.shape, np.int32))
    with pytest.raises(kbt.BadArgument, match="packs one"):
        kbt.Sampler().sample([1.0, 2, 3], [1, 0, 1])


@pytest.mark.parametrize("fault", [{"failure": "no logits"}, {"masks": (1 / 0 for _ in ROWS)}])
def test_a_rank_that_fails_still_answers_the_others(fault):
    sent = []
    with pytest.raises((kbt.BadArgument, ZeroDivisionError)) as caught:
        kbt.sample_shards(
            iter(samplers()),
            ROWS,
            offset=0,
            ranks=1,
            all_gather=lambda b: sent.append(b) or b,
            **fault,
        )
    assert len(sent) == 1 and str(caught.value).encode() in sent[0]


def test_a_collective_that_misbehaves_changes_nothing():
    each = samplers()
    for sampler in each:
        sampler.update_options(vocab_size=ROWS.shape[1])
    with pytest.raises(kbt.BadArgument, match="all_gather gave 1 bytes"):
        kbt.sample_shards(each, ROWS, offset=0, ranks=1, all_gather=lambda _: b"x")
    with pytest.raises(ZeroDivisionError):
        kbt.sample_shards(each, ROWS, offset=0, ranks=1, all_gather=lambda _: 1 / 0)
    batch = kbt.sample_shards(each, ROWS, offset=0, ranks=1, all_gather=bytes)
    assert (batch.tokens == kbt.sample_batch(samplers(), ROWS).tokens).all()


@pytest.mark.parametrize("ranks", [2, 4])
def test_gpt2_split_over_processes(ranks, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *loopback]
    texts = re.findall(r"text \[.+?\]", run(*torchrun, "tests/python/split_gpt2.py"))
    assert len(texts) == ranks and len(set(texts)) == 1


def test_the_manuals_example_runs():
    page = Path("docs/serving.md").read_text().split("\n## CUDA\n")[0]
    batch, draft = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(batch + draft, {})
