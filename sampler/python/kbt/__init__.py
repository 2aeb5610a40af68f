"""kbt turns a row of LLM logits into the next token: fast, exact and repeatable.

>>> Sampler(temperature=0.8, top_p=0.9, seed=1).sample([3.0, 1.0, 0.2])
0

`kbt.boltzmann` explains temperature, `kbt.two_token` scores and fits yes/no choices, and
`kbt.transformers`, imported on its own, has a drop-in for `model.generate`.
"""

from kbt import boltzmann, two_token
from kbt._convert import Vocabulary
from kbt._core import (
    VERSION,
    Cut,
    Distribution,
    Explanation,
    Logprobs,
    Sampler,
    logsumexp,
    score_tokens,
    set_simd_target,
    simd_target,
    simd_targets,
    softmax,
)
from kbt._errors import BadArgument, BadLogit, Error, NoCandidate, NoSolution

__version__ = VERSION
__all__ = [
    "BadArgument",
    "BadLogit",
    "Cut",
    "Distribution",
    "Error",
    "Explanation",
    "Logprobs",
    "NoCandidate",
    "NoSolution",
    "Sampler",
    "Vocabulary",
    "boltzmann",
    "logsumexp",
    "score_tokens",
    "set_simd_target",
    "simd_target",
    "simd_targets",
    "softmax",
    "two_token",
]
