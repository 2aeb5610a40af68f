"""For one route of each engine, since it starts a second server."""

import models
import pytest
from checks import EDITS
from promises import PROMPT


def test_penalties_and_biases_keep_their_meaning_and_kbt_is_off_until_asked(server, driver):
    def ask(engine):
        return engine.complete(PROMPT, 60, temperature=0, logprobs=1, **EDITS)[0]

    with driver(models.tiny(), stock=True) as stock:
        theirs, ours = ask(stock), ask(server)
        assert "kbt: " not in stock.server.read_log()
    assert ours.token_ids == theirs.token_ids and len({*ours.token_ids}) < 60  # Some come again.
    assert ours.logprobs.token_logprobs == pytest.approx(theirs.logprobs.token_logprobs, abs=1e-4)
    assert "is on, and it takes the whole draw" in server.server.read_log()
