"""What every route must do. A test's file gives the fixture `server`, and imports these."""

import functools
import re

import models
import probe
import pytest
import torch
import transformers
from promises import PROMPT, Refused, ids

import kbt

EDITS = {"repetition_penalty": 1.5, "frequency_penalty": 0.4, "presence_penalty": 0.7}
EDITS["logit_bias"] = dict.fromkeys(range(280, 380, 5), 2.5)
LONG = [1, *range(290, 340)]  # It takes several chunks.


@functools.cache
def network():
    return transformers.AutoModelForCausalLM.from_pretrained(models.tiny().folder)


def row_after(text):
    with torch.no_grad():
        return network()(torch.tensor([text])).logits[0, -1]


def written_by_kbt(server, prompt, count, **request):
    """On transformers' logits."""
    sampler = kbt.Sampler.from_request(request, server.dialect)
    sampler.reset(prompt)
    return [sampler.sample(row_after(prompt + sampler.output)) for _ in range(count)]


def test_texts_are_kbts_through_chunks_preemption_and_reused_indices(server):
    requests = [
        {"seed": seed, "kbt": {"dry_multiplier": 0.5}} | setting
        for seed, setting in enumerate([*server.settings, EDITS, {"kbt": {"mirostat": 2}}] * 2)
    ]
    count = getattr(server, "count", 8)
    cases = [(LONG[: 51 - 3 * i], count - i % 4, each) for i, each in enumerate(requests)]
    calls = [functools.partial(server.write, *case, **request) for *case, request in cases]
    wanted = [written_by_kbt(server, *case, **request) for *case, request in cases]
    assert server.together(calls) == wanted


def test_logprobs_are_on_the_engines_scale_beside_other_requests(server):
    def ask(top, own):
        return server.complete(PROMPT, 4, own, temperature=0.7, top_p=0.8, logprobs=top)[0]

    cases = [(3, {}), (None, {}), (1, None), (5, {"dry_multiplier": 0})]
    choices = server.together([functools.partial(ask, *case) for case in cases])
    for (top, _), choice in zip(cases, choices, strict=True):
        assert len(choice.token_ids) == 4 and (choice.logprobs is None) == (top is None)
        for step, token in enumerate(choice.token_ids if top else ()):
            row = row_after(PROMPT + choice.token_ids[:step])
            wanted = (row / (0.7 if server.dialect == "sglang" else 1)).log_softmax(0)
            assert choice.logprobs.token_logprobs[step] == pytest.approx(wanted[token], abs=1e-3)
            best = max(choice.logprobs.top_logprobs[step].values())
            assert best == pytest.approx(wanted.max(), abs=1e-3)


def test_a_grammar_holds_with_logprobs(server):
    choices = server.complete(
        PROMPT, 12, {"dry_multiplier": 1}, n=3, logprobs=5, **server.grammar("(oak|elm){2}")
    )
    for choice in choices:
        assert re.fullmatch("(oak|elm){2}", choice.text) and choice.finish_reason == "stop"
        assert min(choice.logprobs.token_logprobs) > -100


def test_a_stop_token_waits_for_the_least_length(server):
    (oak,) = ids("▁oak")
    request = {"logit_bias": {oak: 60}, "stop_token_ids": [oak], "min_tokens": 3}
    (choice,) = server.complete(PROMPT, 9, {}, **request)
    assert choice.finish_reason == "stop" and choice.token_ids.index(oak) == 3


def test_a_client_may_ban_a_word(server):
    oak, elm = ids("▁oak", "▁elm")
    lifts = {oak: 90, elm: 50}
    assert server.write(PROMPT, 2, kbt={"banned_sequences": ["oak"]}, logit_bias=lifts) == [elm] * 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"top_q": 1}, "top_q"),
        ({"dry_multiplier": -1}, "dry_multiplier"),
        ({"logit_bias": {"99999": 1}}, "99999"),
        ({"watermark_key": "mine"}, "watermark_key"),
        ({"seed": 1}, "choices equal"),
        ("{", "not JSON"),
        ("[]", "JSON object"),
    ],
)
def test_bad_options_get_a_400_that_names_the_cause(server, options, cause):
    with pytest.raises(Refused, match=f"Error code: 400.*{cause}"):
        server.write(PROMPT, 1, kbt=options)


def test_a_nan_fails_its_own_request_and_no_other(server):
    prompts = [PROMPT, [*PROMPT, probe.NAN], PROMPT[:3]]
    calls = [functools.partial(server.write, each, 4, seed=1, kbt={}) for each in prompts]
    first, failed, last = server.together(calls)
    assert isinstance(failed, Refused) and "Error code: 500" in str(failed)
    assert [first, last] == [written_by_kbt(server, each, 4, seed=1) for each in prompts[::2]]
    assert re.search("kbt: request .* failed: bad_logit", server.server.read_log())


def test_a_token_that_is_not_kbts_fails_its_request(server):
    with pytest.raises(Refused, match="Error code: 500"):
        server.overrule()
    assert "another token than kbt drew" in server.server.read_log()
