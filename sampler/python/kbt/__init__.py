"""Make a `kbt.Sampler` for each sequence, and call its `sample` with each row of logits.

>>> sampler = Sampler(temperature=0.8, top_p=0.9, seed=1)
>>> sampler.sample([3.0, 1.0, 0.2])
0

`kbt.sample(logits, top_p=0.9)` draws from a row or a matrix in one line.
The draw is exact, and a seed repeats it on any machine. `help(kbt.Sampler)` lists the options.
Start each request with `sampler.reset(prompt)`, and take `sampler.branch(i)` for several samples of
one prompt. `Sampler.from_request` reads another engine's request, and `sample_batch` takes many rows.
`sampler.sample_from(Head(weights), state)` draws without computing most of the logits.
`Drafter` proposes tokens for `sampler.verify`. `sampler.score`, `sampler.replay` and `kbt.watermark.detect` check a finished text.

`kbt.boltzmann` explains temperature, `kbt.two_token` scores and fits yes/no choices. Three
modules need torch, and are imported on their own: `kbt.transformers` has a drop-in for
`model.generate`, `kbt.distributed` samples a vocabulary that is split over processes, and
`kbt.experimental.cuda` samples on a GPU. `kbt.llama_cpp` and `kbt.mlx`, also imported on their
own, put kbt into llama-cpp-python and mlx-lm. vLLM and SGLang load it if KBT_OPTIONS is set.
`python -m kbt.study` compares settings on a model.
"""

from kbt import _core, boltzmann, two_token, watermark
from kbt._arrays import mask
from kbt._core import (
    VERSION,
    Checkpoint,
    Cut,
    Distribution,
    Drafter,
    DraftPlan,
    Explanation,
    LogprobRequest,
    Logprobs,
    Proposal,
    ReplayReport,
    Sampler,
    Scores,
    dialects,
    logsumexp,
    score_tokens,
    set_simd_target,
    simd_target,
    simd_targets,
    softmax,
)
from kbt._errors import BadArgument, BadLogit, Error, NoCandidate, NoSolution
from kbt._requests import Reading, Vocabulary, read_request
from kbt._sample import sample
from kbt._scoring import BatchScores, score_batch
from kbt._serving import Batch, sample_batch, sample_shards

__version__ = VERSION
__all__ = [
    "BadArgument",
    "BadLogit",
    "Batch",
    "BatchScores",
    "Checkpoint",
    "Cut",
    "Distribution",
    "DraftPlan",
    "Drafter",
    "Error",
    "Explanation",
    "LogprobRequest",
    "Logprobs",
    "NoCandidate",
    "NoSolution",
    "Proposal",
    "Reading",
    "ReplayReport",
    "Sampler",
    "Scores",
    "Vocabulary",
    "boltzmann",
    "dialects",
    "logsumexp",
    "mask",
    "read_request",
    "sample",
    "sample_batch",
    "sample_shards",
    "score_batch",
    "score_tokens",
    "set_simd_target",
    "simd_target",
    "simd_targets",
    "softmax",
    "two_token",
    "watermark",
]
if hasattr(_core, "Head"):  # A build can leave it out.
    from kbt._core import Head

    __all__ += ["Head"]
