"""vLLM's other routes, and what stops a server at its start."""

import models
import pytest
from checks import *  # noqa: F403
from drivers import Vllm
from promises import PROMPT, Refused


class GpusRunner(Vllm):
    engine = "vllm-triton"
    flags = ["--max-num-batched-tokens", "32", "--max-num-seqs", "6"]
    route = "the whole draw from Sampler"


class Hook(GpusRunner):
    flags = [*GpusRunner.flags, "--logits-processors", "probe:Idle", "--async-scheduling"]
    route = "as a logits processor"


class V1(Vllm):
    engine = "vllm-v1"
    flags = ["--max-num-seqs", "6"]
    route = "the V1 Sampler"


@pytest.fixture(scope="module", params=[GpusRunner, Hook, V1])
def server(request):
    with request.param(models.tiny()) as server:
        assert server.route in server.server.read_log()
        yield server


def test_drafts_are_refused_at_the_start():
    class Drafting(GpusRunner):
        flags = ["--speculative-config", '{"method": "ngram", "num_speculative_tokens": 2}']

    with pytest.raises(Refused, match="kbt cannot serve --speculative-config"):
        Drafting(models.tiny())


def test_beams_cannot_pass_the_operators_options_by():
    with (
        Vllm(models.tiny(), {"banned_sequences": ["oak"]}) as server,
        pytest.raises(Refused, match="400.*use_beam_search"),
    ):
        server.complete(PROMPT, 2, use_beam_search=True, n=2)
