"""What kbt promises in every engine. An engine's file has a `Driver`, and imports these tests.

A test is skipped only if docs/engines.md lists that engine as unable to keep its promise.
"""

import contextlib
import os
import re
from pathlib import Path

import models
import pytest

import kbt

KEY = "a key for the contract"
PROMPT = [1, 300, 310, 320, 330]
LENGTH = 24
LLAMA_SETTINGS = [  # For the drivers whose requests are llama.cpp's.
    {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "typical_p": 0.9, "top_n_sigma": 3},
    {"temperature": 0, "xtc_probability": 0.5, "xtc_threshold": 0.02},
    {"dynatemp_range": 0.5, "dry_multiplier": 1, "presence_penalty": 1},
    {"mirostat": 1},
    {"mirostat": 2},
    {"samplers": ["min_p", "adaptive_p"], "adaptive_target": 0.3, "min_p": 0.01},
]


class Refused(Exception):
    """The error that the engine's client gets."""


def refusing(method):
    """For an engine in Python, whose client gets kbt's own exception."""

    def call(*args, **keywords):
        try:
            return method(*args, **keywords)
        except kbt.Error as error:
            raise Refused(error) from error

    return call


class Driver(contextlib.ExitStack):
    """An engine with a model, and with kbt and the operator's `options` unless it is `stock`.

    A request has temperature, seed, repetition_penalty and logit_bias, or the engine's own keys.
    """

    name: str  # As in the manual's table.
    settings: list[dict]  # Between them, these turn on every stage and edit that a client can.
    unserved: tuple[dict, str]  # A request that kbt cannot serve, and a word of the reason.
    pid = os.getpid()

    def __init__(self, model, options=None, *, stock=False, drafts=False):
        super().__init__()
        self.model, self.options, self.stock, self.drafts = model, options, stock, drafts
        self.start()

    def write(self, prompt, count, **request):
        """The tokens. Unless the request says otherwise, the whole row is drawn from."""
        raise NotImplementedError

    def batch(self, prompts, count, **request):
        """The same, for several prompts in one batch of the model."""
        raise NotImplementedError

    def choices(self, prompt, count, **request):
        """Three answers to one request."""
        raise NotImplementedError

    def logprobs(self, prompt, count):
        """The raw logprob of each greedy token."""
        raise NotImplementedError

    def overrule(self):
        """Has the host take another token than kbt's. Returns whether kbt said so, or raises."""
        raise NotImplementedError


def promise(driver, words):
    table = Path("docs/engines.md").read_text().split("|Engine|Cannot|Because|")[1]
    for engines, cannot, because in re.findall(r"^\|(.+?)\|(.+?)\|(.+?)\|$", table, re.M):
        if driver.name in engines.replace("`", "").split(", ") and words in cannot:
            pytest.skip(because)


def ids(*pieces):
    return models.tiny().tokenizer.convert_tokens_to_ids(list(pieces))


@pytest.fixture(scope="module")
def plain(driver):
    with driver(models.tiny()) as engine:
        yield engine


@pytest.mark.parametrize("model", [models.tiny, models.real])
def test_greedy_text_and_raw_logprobs_are_the_stock_engines(driver, model):
    count = LENGTH if model is models.tiny else 5
    prompt = model().tokenizer.encode("the oak and the elm and the")

    def replies(**keywords):
        with driver(model(), **keywords) as engine:
            texts = [
                engine.write(prompt, count, temperature=0, repetition_penalty=penalty)
                for penalty in (1.0, 0.2)
            ]
            return texts, engine.logprobs(prompt, count)

    (texts, logprobs), (stock_texts, stock_logprobs) = replies(), replies(stock=True)
    assert texts == stock_texts and texts[0] != texts[1] and len(texts[0]) == count
    error = getattr(driver, "error_of_stock_logprobs", 1e-4)
    assert logprobs == pytest.approx(stock_logprobs, abs=error) and len(logprobs) == count


def test_a_seed_repeats_its_text_under_every_setting(plain):
    for setting in plain.settings:
        texts = [plain.write(PROMPT, LENGTH, seed=seed, **setting) for seed in (1, 2, 1, 1)]
        assert texts[0] == texts[2] == texts[3] != texts[1], setting


def test_a_seed_gives_the_same_text_in_a_batch(driver, plain):
    promise(driver, "batch")
    prompts = [PROMPT, PROMPT[:3], PROMPT[::-1]]
    for setting in plain.settings:
        alone = [plain.write(prompt, 8, seed=1, **setting) for prompt in prompts]
        assert plain.batch(prompts, 8, seed=1, **setting) == alone, setting


def test_choices_differ(driver, plain):
    promise(driver, "choices")
    for seed in ({"seed": 1}, {}):
        assert len({*map(tuple, plain.choices(PROMPT, LENGTH, **seed))}) == 3


def test_unseeded_requests_and_retries_differ(plain):
    assert len({tuple(plain.write(PROMPT, LENGTH)) for _ in range(4)}) == 4


def test_an_unseeded_drafted_text_has_the_mark(driver):
    promise(driver, "draft")
    with driver(models.tiny(), {"watermark_key": KEY}, drafts=True) as engine:
        texts = [engine.write(PROMPT, 100) for _ in range(2)]
    assert texts[0] != texts[1]
    assert all(kbt.watermark.detect(text, KEY).p_value < 1e-12 for text in texts)


def test_the_operators_options_hold_and_fail_no_request(driver):
    oak, bare_oak, elm, ash = ids("▁oak", "oak", "▁elm", "▁ash")
    limit = len(models.tiny().tokenizer) - 10
    options = {"banned_sequences": ["oak"], "logit_bias": {" elm": "-inf"}, "vocab_size": limit}
    options |= {"banned_first_token_ids": [" ash"], "watermark_key": KEY}
    forbidden = [oak, bare_oak, elm, *range(limit, limit + 10)]
    with driver(models.tiny(), options) as engine:
        for setting in engine.settings:
            text = engine.write(PROMPT, LENGTH, **setting)
            assert len(text) == LENGTH and not {*text} & {*forbidden}, setting
        assert kbt.watermark.detect(engine.write(PROMPT, 100), KEY).p_value < 1e-12
        promise(driver, "against a request")
        lifts = dict.fromkeys([*forbidden[:3], ash], 90)
        for setting in engine.settings:
            text = engine.write(PROMPT, LENGTH, logit_bias=lifts, **setting)
            assert text[0] != ash and not {*text} & {*forbidden}, setting
        assert engine.write(PROMPT, 3, logit_bias=lifts, temperature=0)[1:] == [ash, ash]


@pytest.mark.parametrize(
    ("options", "pieces"),
    [
        ({"logit_bias": {" oak": 60}}, ["▁oak"] * 4),
        (
            {"logit_bias": {" oak": 60, "oak": 70, "elm": 50}, "banned_sequences": [" oak"]},
            ["elm"] * 4,
        ),
        ({"logit_bias": {"\n": 90, "yew": 30}, "banned_sequences": ["\n"]}, ["yew"] * 4),
        (
            {"logit_bias": {" fir": 60, " yew": 30}, "banned_sequences": ["fir fir"]},
            ["▁fir", "▁yew"] * 2,
        ),
        ({"logit_bias": {"</s>": 140, "ash": 40}, "min_new_tokens": 4}, ["ash"] * 4),
        (
            {"logit_bias": {"ash": 60}, "reasoning_budget": 1, "reasoning_start": "ash"}
            | {"reasoning_message": "elm", "reasoning_end": " yew"},
            ["ash", "ash", "elm", "▁yew"],
        ),
    ],
    ids=["bias", "both forms", "byte", "phrase", "length", "budget"],
)
def test_words_may_be_text_with_one_result_everywhere(driver, options, pieces):
    with driver(models.tiny(), options) as engine:
        assert engine.write(PROMPT, 4) == ids(*pieces)


def test_break_loops_changes_nothing_until_a_loop_and_then_leaves_it(driver):
    options = {"break_loops": True, "logit_bias": {" oak": 60, " elm": 30}}
    with driver(models.tiny(), options) as engine:
        assert engine.write(PROMPT, 193, temperature=0) == ids("▁oak") * 192 + ids("▁elm")


def resident_megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def test_a_failed_draw_is_an_error_that_harms_no_other_and_leaks_nothing(driver):
    """After the token ash, nothing is left."""
    promise(driver, "as an error")
    ash, *others = ids("▁ash", "▁oak", "▁elm")
    options = {"allowed_token_ids": others, "banned_sequences": [[ash, each] for each in others]}
    with driver(models.tiny(), options) as engine:
        before = engine.write(PROMPT, LENGTH, seed=1)

        def fail(times):
            for _ in range(times):
                with pytest.raises(Refused, match="no_candidate"):
                    engine.write([*PROMPT, ash], LENGTH)
                with pytest.raises(Refused):
                    engine.write(PROMPT, LENGTH, **engine.unserved[0])
            return resident_megabytes(engine.pid)

        warm = fail(30)
        assert fail(100) - warm < 8
        assert engine.write(PROMPT, LENGTH, seed=1) == before


def test_what_kbt_cannot_serve_is_refused_by_name(driver, plain):
    request, cause = plain.unserved
    with pytest.raises(Refused, match=cause):
        plain.write(PROMPT, LENGTH, **request)
    assert len(plain.write(PROMPT, LENGTH)) == LENGTH
    for options, cause in [({"top_q": 1}, "top_q"), ({"eos_token_ids": ["oak elm"]}, "not one")]:
        with pytest.raises(Refused, match=cause), driver(models.tiny(), options) as engine:
            engine.write(PROMPT, 1)


def test_kbt_says_so_if_the_host_overrules_it(driver, plain):
    try:
        assert plain.overrule()
    except Refused as error:
        assert "than kbt drew" in str(error)
    with (
        driver(models.tiny(), {"watermark_key": KEY}) as engine,
        pytest.raises(Refused, match="kbt"),
    ):
        engine.overrule()
