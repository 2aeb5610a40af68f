"""A program that uses what this release added to the Python module, and opens what it stored."""

import pickle
from math import isclose
from pathlib import Path

import numpy as np

import kbt

row = np.array([3, 1, 0.2, 2, 2.5], np.float32)
assert kbt.sample(np.array([row] * 8), seed=2, temperature=1.7).tolist() == [0, 3, 0, 4, 1, 4, 3, 1]
sampler = kbt.Sampler(temperature=0)
assert sampler.sample(row, allows=lambda ids: ids > 0, stage=lambda _, logits: -logits) == 2
levels = kbt.boltzmann.from_energies(energies=[0, 6], unit="kJ/mol", kelvin=298)
assert isclose(kbt.softmax(*levels)[1], 0.081541, rel_tol=1e-5)

here = Path(__file__).parent
pickled, drawn = pickle.loads((here / "stored.pickle").read_bytes())
for sampler in pickled, kbt.Sampler.load((here / "sampler.json").read_text()):
    assert sampler.loops_broken == 1
    sampler.set_watermark_key("a key")
    sampler.rewind(2)
    assert [sampler.sample(row) for _ in range(12)] == [4, 4, 0, 4, 0, 4, 0, 2, 3, 3, 2, 4]
assert (drawn.token, drawn.kept.ids.tolist()) == (4, [0, 4, 3, 1, 2])
