"""A program that uses the Python module, and opens what this release pickled."""

import pickle
from math import isclose
from pathlib import Path

import numpy as np

import kbt

row = np.array([3, 1, 0.2], np.float32)
sampler = kbt.Sampler.from_request({"temperature": 1.7, "seed": 2}, dialect="openai")
sampler.sample(row, mask=[0b111])
sampler.push(sampler.peek(row[::-1].copy(), ids=[2, 1, 0]))
logprobs = sampler.sample_with_logprobs(row, top=1, named=[2], scale="raw")
kbt.sample_batch([sampler], row[None], logprobs=kbt.LogprobRequest(top=1)).check()
sampler.verify(row[None], draft=[])
sampler.update_options(vocab_size=3)
kbt.sample_shards([sampler], row[None], offset=0, ranks=1, all_gather=bytes).check()
sampler.sample(row)
sampler.sample(row)
assert sampler.output == [1, 0, 2, 0, 0, 0, 0, 1]
assert logprobs.token == sampler.output[2] and isclose(logprobs.named[2], -2.979104, rel_tol=1e-6)
assert sampler.branch(index=1).probabilities(row, by_id=True).ids.tolist() == [0, 1, 2]
assert isclose(kbt.softmax(row, temperature=1.7)[0], 0.666231, rel_tol=1e-5)
assert isclose(kbt.boltzmann.measure(row, temperature=1).entropy, 0.547737, rel_tol=1e-5)
assert kbt.two_token.score_yes_no(row, yes=[0], no=[1]).log_odds == 2

sampler, model = pickle.loads(Path(__file__).with_name("stored.pickle").read_bytes())
sampler.rewind(2)
assert [sampler.sample([3, 1, 0.2, 2, 2.5]) for _ in range(10)] == [0, 0, 1, 0, 0, 3, 4, 0, 1, 0]
assert isclose(model.predict([[41, 104]]).log_odds[0], -19.793310, rel_tol=1e-6)
