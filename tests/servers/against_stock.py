"""For one route of each engine, since it starts a second server."""

import os
import subprocess
import sys

import models
import pytest
from checks import EDITS
from promises import PROMPT


def test_a_mistyped_variable_stops_the_server_and_is_not_logged():
    code = "from kbt import _hosting; _hosting.plug_in('it', print)"
    environment = os.environ | {"KBT_OPTIONS": "watermark_key=hunter2"}
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert run.returncode == 1 and b"nor a file" in run.stderr and b"hunter2" not in run.stderr


def test_penalties_and_biases_keep_their_meaning_and_kbt_is_off_until_asked(server, driver):
    def ask(engine):
        return engine.complete(PROMPT, 60, temperature=0, logprobs=1, **EDITS)[0]

    with driver(models.tiny(), stock=True) as stock:
        theirs, ours = ask(stock), ask(server)
        assert "kbt: " not in stock.server.read_log()
    assert ours.token_ids == theirs.token_ids and len({*ours.token_ids}) < 60  # Some come again.
    assert ours.logprobs.token_logprobs == pytest.approx(theirs.logprobs.token_logprobs, abs=1e-4)
    assert "is on, and it takes the whole draw" in server.server.read_log()
