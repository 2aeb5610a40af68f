"""The route for a GPU, where SGLang keeps the requests that need no kbt, run on a CPU."""

import models
import pytest
from checks import *  # noqa: F403
from drivers import Sglang


class AsOnAGpu(Sglang):
    flags = ["--chunked-prefill-size", "32"]
    environment = {"PROBE_AS_ON_A_GPU": "1"}


@pytest.fixture(scope="module")
def server():
    with AsOnAGpu(models.tiny()) as server:
        assert "for the requests that need its options" in server.server.read_log()
        yield server


def test_a_sampling_mask_is_refused_if_kbt_would_draw(server):
    params = {"max_new_tokens": 1, "top_k": 5, "custom_params": {"kbt": {"dry_multiplier": 1}}}
    request = {"input_ids": [1, 300], "sampling_params": params, "return_sampling_mask": True}
    reply = server.server.http.post("/generate", json=request)
    assert reply.status_code == 400 and "kbt cannot serve return_sampling_mask" in reply.text
