"""What the tests against llama-server and vLLM share."""

import numpy as np

import kbt


def distribution(sampler, row):
    kept = sampler.probabilities(row)
    dense = np.zeros(len(row))
    dense[kept.ids] = kept.probabilities
    return dense


def distance(ours, theirs):
    """The share of the mass that would have to move."""
    return np.abs(ours - theirs).sum() / 2


def repetitive(rng, row, length):
    """A text of the row's likely tokens, whose ending has occurred before."""
    likely = np.argsort(-row)[:8]
    text = [int(token) for token in rng.choice(likely, length)]
    return text + text[2:5]


def make(request, dialect, prompt, vocabulary=None, defaults=None):
    sampler = kbt.Sampler.from_request(request, dialect, vocabulary, defaults=defaults)
    sampler.reset(prompt)
    return sampler
