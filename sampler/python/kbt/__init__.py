"""kbt turns a row of LLM logits into the next token: fast, exact and repeatable.

>>> Sampler(temperature=0.8, top_p=0.9, seed=1).sample([3.0, 1.0, 0.2])
0

`kbt.boltzmann` explains temperature, `kbt.two_token` scores and fits yes/no choices. Three
modules need torch, and are imported on their own: `kbt.transformers` has a drop-in for
`model.generate`, `kbt.distributed` samples a vocabulary that is split over processes, and
`kbt.experimental.cuda` samples on a GPU.
"""

from kbt import boltzmann, two_token
from kbt._convert import Vocabulary
from kbt._core import (
    VERSION,
    Cut,
    Distribution,
    Explanation,
    LogprobRequest,
    Logprobs,
    Sampler,
    dialects,
    logsumexp,
    score_tokens,
    set_simd_target,
    simd_target,
    simd_targets,
    softmax,
)
from kbt._errors import BadArgument, BadLogit, Error, NoCandidate, NoSolution
from kbt._serving import Batch, sample_batch, sample_shards

__version__ = VERSION
__all__ = [
    "BadArgument",
    "BadLogit",
    "Batch",
    "Cut",
    "Distribution",
    "Error",
    "Explanation",
    "LogprobRequest",
    "Logprobs",
    "NoCandidate",
    "NoSolution",
    "Sampler",
    "Vocabulary",
    "boltzmann",
    "dialects",
    "logsumexp",
    "sample_batch",
    "sample_shards",
    "score_tokens",
    "set_simd_target",
    "simd_target",
    "simd_targets",
    "softmax",
    "two_token",
]
