"""What kbt promises of an engine that runs in the caller's Python."""

import models
import pytest
from promises import PROMPT, ids


@pytest.mark.parametrize("count", [300, 324])
def test_a_turn_that_kbt_ends_is_logged_once(driver, caplog, count):
    oak, elm, end = ids("▁oak", "▁elm", "</s>")
    options = {"break_loops": True, "allowed_token_ids": [oak, elm, end]}
    # More than steering takes, and less than the lift.
    options["logit_bias"] = {oak: 800, elm: 780}
    with driver(models.tiny(), options) as engine:
        engine.write(PROMPT, count, temperature=0)
    said = [record.message for record in caplog.records if record.name == "kbt"]
    assert said == ["kbt: ended a turn that kept looping, after 321 tokens"] * (count > 320)
