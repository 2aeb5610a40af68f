"""A program that uses what this release added to the Python module, and opens what it stored."""

import pickle
from math import isclose
from pathlib import Path

import numpy as np

import kbt

row = np.array([3, 1, 0.2, 2, 2.5], np.float32)
host = {"kbt": {"vocab_size": 4}, "kbt_overrides": {"temperature": 1.7}}
request = {"seed": 2, "temperature": 0.1, "vocab_size": 0}
sampler = kbt.Sampler.from_request(request, "openai", defaults=host)
assert [sampler.sample(row) for _ in range(8)] == [1, 3, 2, 3, 0, 0, 0, 0]
sampler.push([1, 2])
assert sampler.sample(row, kbt.mask(allowed=[2], size=5)) == 2

sampler, drafter = kbt.Sampler(seed=2, prompt=[1, 2]), kbt.Drafter()
assert drafter.plan(step=0.1, passes=[1, 1.1]).draft_on
assert drafter.propose(target=sampler, logits=row).token == 3
assert sampler.verify([row, row], drafter.draft) == [3, 4]
drafter.learn(sampler.output)
assert drafter.draft == []

here = Path(__file__).parent
pickled, found, proposal, plan, explanation = pickle.loads((here / "stored.pickle").read_bytes())
for sampler in pickled, kbt.Sampler.load((here / "sampler.json").read_text()):
    sampler.set_watermark_key("a key")
    sampler.rewind(2)
    assert [sampler.sample(row) for _ in range(12)] == [0, 3, 0, 4, 2, 4, 1, 4, 0, 4, 3, 0]
for detection in found, kbt.watermark.detect(sampler.output, "a key", leave_out=[]):
    assert detection.is_marked and (detection.begin, detection.end) == (0, 130)
    assert isclose(detection.p_value, 2.080769e-15, rel_tol=1e-5)
assert proposal.token == 3 and isclose(proposal.chance, 0.505522, rel_tol=1e-5)
assert (plan.draft_on, plan.send) == (True, 0) and "mask" in explanation.note
