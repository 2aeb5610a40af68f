"""break_loops, as a client asks for it. It takes too many steps for the slow routes."""

from promises import PROMPT, ids


def test_a_relapse_ends_the_turn_and_is_logged_unless_the_client_ignores_the_end(server):
    oak, elm, end = ids("▁oak", "▁elm", "</s>")
    own = {"break_loops": True, "allowed_token_ids": [oak, elm, end]}
    own["logit_bias"] = {oak: 800, elm: 780}  # More than steering takes, and less than the lift.
    request = {"kbt": own, "temperature": 0}
    [ended] = server.complete(PROMPT, 324, **request)
    assert ended.finish_reason == "stop" and ended.token_ids[320:] == [end]
    assert "ended a turn that kept looping, after 321 tokens" in server.server.read_log()
    text = server.write(PROMPT, 324, ignore_eos=True, **request)
    assert len(text) == 324 and end not in text
