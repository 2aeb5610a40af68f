"""vLLM's CPU runner, with so little room that it cuts prompts into chunks and preempts requests."""

import re

import models
import pytest
from against_stock import *  # noqa: F403
from checks import *  # noqa: F403
from drivers import Vllm
from loops import *  # noqa: F403
from promises import PROMPT


class Cramped(Vllm):
    flags = ["--max-num-batched-tokens", "32", "--max-num-seqs", "6", "--block-size", "32"]
    flags += ["--num-gpu-blocks-override", "12", "--max-model-len", "352"]
    flags += ["--no-enable-prefix-caching"]
    count = 60


@pytest.fixture(scope="module")
def server():
    with Cramped(models.tiny()) as server:
        yield server


def test_those_requests_were_preempted(server):
    test_texts_are_kbts_through_chunks_preemption_and_reused_indices(server)  # noqa: F405
    metrics = server.server.http.get("/metrics").text
    assert float(re.search(r"num_preemptions_total{.*} (.*)", metrics)[1]) > 0


def test_named_tokens_get_their_logprobs(server):
    request = {"logprobs": 2, "logprob_token_ids": [301, 302], "return_tokens_as_token_ids": True}
    (found,) = server.complete(PROMPT, 1, **request)[0].logprobs.top_logprobs
    wanted = row_after(PROMPT).log_softmax(0)[301:303].tolist()  # noqa: F405
    assert [found["token_id:301"], found["token_id:302"]] == pytest.approx(wanted, abs=1e-4)
