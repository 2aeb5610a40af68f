"""The route for a GPU, where SGLang keeps the requests that need no kbt, run on a CPU."""

import models
import pytest
from checks import *  # noqa: F403
from drivers import Sglang
from promises import Refused


class AsOnAGpu(Sglang):
    flags = ["--chunked-prefill-size", "32"]
    environment = {"PROBE_AS_ON_A_GPU": "1"}


@pytest.fixture(scope="module")
def server():
    with AsOnAGpu(models.tiny()) as server:
        assert "for the requests that need its options" in server.server.read_log()
        yield server


def test_sglangs_own_watermark_is_refused_at_the_start():
    class Marking(Sglang):
        flags = ["--enable-watermark"]

    with pytest.raises(Refused, match="kbt cannot serve --enable-watermark"):
        Marking(models.tiny())
