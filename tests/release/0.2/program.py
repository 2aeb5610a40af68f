"""A program that uses what this release added to the Python module, and opens what it stored."""

import copy
import pickle
from math import isclose, log
from pathlib import Path

import numpy as np

import kbt

row = np.array([3, 1, 0.2, 2, 2.5], np.float32)
reading = kbt.read_request({"seed": 2, "model": "m"}, "openai", defaults={"top_p": 0.99})
assert reading.passed_over == ["model"]
parent = kbt.Sampler(**reading.options)
parent.reset([1, 2])
sampler = parent.branch(index=3)
sampler.update_options(temperature=1.7)
sampler.append_prompt([1])
start = copy.copy(sampler)
head = kbt.Head(row[:, None].copy(), bias=None, scale=1)
for _ in range(4):
    sampler.sample(row)
    sampler.sample(row, allows=lambda ids: ids != 0)
    sampler.sample_from(head, state=[1.0], checks=True)
assert sampler.output == [0, 1, 4, 4, 2, 2, 2, 1, 4, 4, 1, 4] and head.counts["draws"] == 4

rows, masks = np.tile(row, (12, 1)), [None, [0b11110], None] * 4
assert start.score(rows, sampler.output, masks, scale="final").drawn.tolist() == sampler.output
assert start.replay(rows, sampler.output, masks, margin=0.1).verdict == "consistent"
batch = kbt.score_batch([start], rows[None], [sampler.output], [[1] * 12], scale="final")
assert isclose(batch.entropies[0, 0], 1.467721, rel_tol=1e-5)

here = Path(__file__).parent
pickled, logprobs, scores, detection, scaling = pickle.loads((here / "stored.pickle").read_bytes())
for sampler in pickled, kbt.Sampler.load((here / "sampler.json").read_text()):
    sampler.rewind(2)
    fresh = kbt.Sampler(**sampler.options, watermark_key="a key", prompt=sampler.prompt)
    fresh.push(sampler.output)
    for token in 0, 1, 1, 2, 3, 1, 4, 3, 0, 4, 4, 1:  # As 0.2 went on.
        assert sampler.peek(row) == fresh.peek(row)
        sampler.push(token)
        fresh.push(token)
for found, factor in (detection, 1), (kbt.watermark.detect(sampler.output, key="a key"), 4):
    assert isclose(log(found.p_value / factor), -8.672805, rel_tol=1e-5)
assert logprobs.token == scores.drawn[0] == 0 and list(logprobs.top) == [0, 4]
for fit in scaling, kbt.two_token.PlattScaling.from_json((here / "platt.json").read_text()):
    assert isclose(fit.apply([1]).log_odds[0], 2.404490, rel_tol=1e-5)
