"""SGLang on a CPU, made to cut prompts into chunks and to retract requests."""

import models
import pytest
from against_stock import *  # noqa: F403
from checks import *  # noqa: F403
from drivers import Sglang
from loops import *  # noqa: F403


class Cramped(Sglang):
    flags = ["--chunked-prefill-size", "32", "--max-running-requests", "6"]
    environment = {"SGLANG_TEST_RETRACT": "1"}
    count = 40


@pytest.fixture(scope="module")
def server():
    with Cramped(models.tiny()) as server:
        yield server


def test_those_requests_were_retracted(server):
    test_texts_are_kbts_through_chunks_preemption_and_reused_indices(server)  # noqa: F405
    assert "retracted_reqs" in server.server.read_log()


def test_named_tokens_get_their_logprobs(server):
    request = {"input_ids": [1, 300], "return_logprob": True, "token_ids_logprob": [302, 301]}
    reply = server.server.post("/generate", sampling_params={"max_new_tokens": 1}, **request)
    (found,) = reply["meta_info"]["output_token_ids_logprobs"]
    wanted = row_after([1, 300]).log_softmax(0)[[302, 301]].tolist()  # noqa: F405
    assert [entry[0] for entry in found] == pytest.approx(wanted, abs=1e-4)
