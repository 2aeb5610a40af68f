"""Watermarks, scoring and replay from Python."""

import copy
import json
import pickle

import numpy as np
import pytest
import tokenizers
import torch

import kbt

ROWS = np.load("tests/data/gpt2/logits.npy")[np.arange(48) % 8]
KEY = "hunter2"


def rollout(sampler, rows=ROWS):
    return [sampler.sample(row) for row in rows]


def test_a_mark_is_found_in_ids_and_in_text():
    tokens = rollout(kbt.Sampler(temperature=1.3, watermark_key=KEY))
    found = kbt.watermark.detect(tokens, KEY)
    assert found.is_marked and (found.begin, found.end) == (0, len(tokens))
    assert not kbt.watermark.detect(tokens, KEY, leave_out=tokens).is_marked
    assert found.p_value < 1e-6 and found.contexts == 44
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(t): t for t in tokens}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    text = " ".join(map(str, tokens))
    for tokenizer in (words, lambda text: [int(word) for word in text.split()]):
        assert kbt.watermark.detect(text, KEY.encode(), tokenizer).p_value == found.p_value
    with pytest.raises(kbt.BadArgument, match="needs the tokenizer"):
        kbt.watermark.detect(text, KEY)


def test_nothing_that_is_stored_or_shown_holds_the_key():
    sampler = kbt.Sampler.from_request({"seed": 1}, "openai", defaults={"watermark_key": KEY})
    reading = kbt.read_request({"seed": 1}, defaults={"watermark_key": KEY})
    shown = f"{sampler!r} {json.dumps(sampler.options)} {reading} {sampler.save()}"
    assert KEY.encode() not in shown.encode() + pickle.dumps([sampler, reading])
    stored = [pickle.loads(pickle.dumps(sampler)), kbt.Sampler(**reading.options)]
    text = rollout(copy.deepcopy(sampler))
    for each in stored:
        with pytest.raises(kbt.BadArgument, match="give it again"):
            rollout(each)
        each.set_watermark_key(KEY)
        assert rollout(each) == text


def test_only_the_constructor_the_defaults_and_one_call_touch_the_key():
    sampler = kbt.Sampler(seed=1, watermark_key=KEY)
    for call in (
        lambda: sampler.update_options({"watermark_key": None}),
        lambda: sampler.update_options(watermark_key=None),
        lambda: kbt.Sampler.from_request({"watermark_key": KEY}),
    ):
        with pytest.raises(kbt.BadArgument, match="cannot set or clear"):
            call()
    sampler.set_watermark_key(b"other")
    assert sampler.options == kbt.Sampler(seed=1, watermark_key="other").options
    sampler.set_watermark_key(None)
    assert sampler.options == {"seed": 1}


@pytest.mark.parametrize("key", ["", 123456, b"\xff123456", "\ud800123456", object()])
def test_a_bad_key_is_named_and_not_shown(key):
    for call in (lambda: kbt.Sampler(watermark_key=key), lambda: kbt.watermark.detect([1], key)):
        with pytest.raises(kbt.BadArgument, match="watermark_key") as raised:
            call()
        assert "123456" not in str(raised.value)


@pytest.mark.parametrize("wrap", [np.asarray, lambda a: torch.tensor(a)])
def test_a_padded_batch_scores_as_its_rollouts_did(wrap):
    mask = np.array([[1, 1, 1, 0], [0, 0, 1, 1], [1, 0, 0, 1], [0, 0, 0, 0]])
    logits = np.where(mask[..., None], ROWS[:16].reshape(4, 4, -1), np.float32("nan"))
    samplers = [kbt.Sampler(top_p=0.9, repetition_penalty=1.5, seed=i) for i in range(4)]
    tokens, logprobs = np.full((4, 4), -100), np.zeros((4, 4))
    live = [copy.copy(sampler) for sampler in samplers]
    for i, t in np.argwhere(mask):
        step = live[i].sample_with_logprobs(logits[i, t], scale="final")
        tokens[i, t], logprobs[i, t] = step.token, step.logprob
    scores = kbt.score_batch(samplers, wrap(logits), wrap(tokens), wrap(mask), scale="final")
    assert (scores.logprobs == logprobs).all()
    assert (scores.drawn == np.where(mask, tokens, -1)).all()
    with pytest.raises(kbt.BadArgument, match="sequence 0 has 3 rows but 4 tokens"):
        kbt.score_batch(samplers, logits[:, :3], tokens)


def test_replay_and_its_report_pickles():
    tokens = rollout(kbt.Sampler(seed=1, prompt=[7]))
    assert kbt.Sampler(seed=1).replay(ROWS, tokens).verdict == "cannot tell"
    verdicts = [kbt.Sampler(seed=seed, prompt=[7]).replay(ROWS, tokens).verdict for seed in (1, 2)]
    assert verdicts == ["consistent", "inconsistent"]
    report = pickle.loads(pickle.dumps(kbt.Sampler(seed=2, prompt=[7]).replay(ROWS, tokens)))
    assert report.verdict == "inconsistent" and report.beyond_margin > 0
