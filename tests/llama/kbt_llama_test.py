"""Clients' requests to an unmodified llama-server under kbt-llama, over HTTP."""

import json
import math
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import gguf
import httpx
import openai
import pytest
import save_gguf
from servers import CURRENT, LAUNCHER, OLD, WIDE, example, serving

REAL = save_gguf.save("HuggingFaceTB/SmolLM2-135M-Instruct")
LETTERS = 'root ::= (" " [a-m]+)+'
FIELDS = {"river": {"type": "string", "maxLength": 12}, "long": {"type": "boolean"}}
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS)}
SCHEMA["additionalProperties"] = False
SELF_DRAFT = ["-md", WIDE, "--spec-type", "draft-simple", "-np", "1"]


@pytest.fixture(scope="module")
def server(release):
    with serving(release, "-np", "2") as running:
        yield running


@pytest.fixture(scope="module")
def real(release):
    with serving(release, "-np", "2", model=REAL) as running:
        yield running


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temperature": 0, "repeat_penalty": 1.5, "repeat_last_n": 8, "logit_bias": [[260, False]]},
        {"samplers": ["penalties", "temperature", "typ_p"], "typical_p": 0.9, "min_keep": 3}
        | {"frequency_penalty": 0.5, "presence_penalty": 0.5, "ignore_eos": True},
        {"dry_multiplier": 2, "dry_allowed_length": 1, "dry_penalty_last_n": 32, "top_n_sigma": 2}
        | {"dry_sequence_breakers": [", and"], "xtc_probability": 0.5, "dynatemp_range": 0.4},
        {"mirostat": 1, "mirostat_tau": 3},
        {"mirostat": 2, "mirostat_eta": 0.5, "temperature": 1.2},
        {"samplers": ["min_p", "adaptive_p"], "adaptive_target": 0.3},
    ],
)
def test_a_seeded_request_gives_the_librarys_text(release, server, real, settings):
    assert server.text(seed=7, **settings) == example(seed=7, **settings)
    reading = {"n_probs": 2, "post_sampling_probs": True, "seed": 7, "n_predict": 24}
    assert server.complete(**reading, **settings)["content"] == example(seed=7, **settings)
    if release == OLD:  # The example's own, so that the logits are equal.
        assert real.text(seed=7, **settings) == example(REAL, seed=7, **settings)
    assert "kbt 0." in server.log() and not re.search("keeps|lacks|accepting", server.log())


def test_a_grammars_greedy_text_and_the_kept_tokens_are_the_stock_servers(release, real):
    def replies(server):
        yield server.text(6, temperature=0, grammar=LETTERS)
        yield server.text(2, logit_bias=[[64, 1e39]], temperature=0)
        late = {"samplers": ["top_k", "penalties", "temperature"], "top_k": 3, "repeat_penalty": 3}
        yield server.text(12, temperature=0, **late)

    def kept(server):
        reply = server.complete(
            prompt="My dog", n_predict=1, n_probs=40, post_sampling_probs=True, temperature=1.3
        )
        return {x["id"]: x["prob"] for x in reply["completion_probabilities"][0]["top_probs"]}

    with serving(release, "-np", "2", model=REAL, launcher=[]) as stock:
        assert list(replies(real)) == list(replies(stock))
        assert kept(real) == pytest.approx(kept(stock), abs=1e-5) and len(kept(real)) > 2
        assert "kbt" not in re.findall(r"^\w+", stock.log(), re.MULTILINE)


def test_a_json_schema(real):
    form = {"type": "json_schema", "json_schema": {"name": "r", "schema": SCHEMA}}
    stream = real.chat(response_format=form, seed=1, max_tokens=60, stream=True)
    answer = json.loads("".join(chunk.choices[0].delta.content or "" for chunk in stream))
    assert [type(value) for value in answer.values()] == [str, bool]


def test_a_budget_ends_the_thought_and_a_tool_is_called(release):
    tools = [{"type": "function", "function": {"name": "note", "parameters": SCHEMA}}]
    with serving(release, "--reasoning-budget", "5") as server:
        [call] = server.post("/tokenize", content="<tool_call>")["tokens"]
        [end] = server.post("/tokenize", content="<|im_end|>")["tokens"]
        eager = {"logit_bias": [[call, 80], ["\n", 50], [">", 20], [end, 90]]}
        eager |= {"presence_penalty": 100, "repeat_last_n": 1}
        thought = server.chat(seed=1, max_tokens=12).choices[0].message
        assert 0 < len(thought.reasoning_content.split()) <= 5 and thought.content
        reply = server.chat(
            eager | {"chat_template_kwargs": {"enable_thinking": False}},
            tools=tools,
            tool_choice="required",
            seed=1,
            max_tokens=200,
        ).choices[0]
    assert reply.finish_reason == "tool_calls"
    assert list(json.loads(reply.message.tool_calls[0].function.arguments)) == list(FIELDS)


def test_a_grammar_comes_before_the_cuts_and_probabilities_change_no_token(server):
    request = {"grammar": 'root ::= " " [a-f]+ " " [g-m]+ " " [n-z]+', "seed": 3, "n_predict": 6}
    request |= {"samplers": ["top_k", "temperature"], "top_k": 4, "temperature": 3}
    full = server.complete(**request, n_probs=10, post_sampling_probs=True)
    assert server.complete(**request)["content"] == full["content"]
    text = ""
    for step in full["completion_probabilities"]:
        assert len(step["top_probs"]) == 4
        assert sum(token["prob"] for token in step["top_probs"]) == pytest.approx(1)
        for token in step["top_probs"]:
            assert re.fullmatch(" ([a-f]+( ([g-m]+( [n-z]*)?)?)?)?", text + token["token"])
        text += step["token"]


@pytest.mark.parametrize(
    "grammar",
    [
        'root ::= "{" " "? [0-9]{2} ", \\"" [é-ü] [a-c]+ "<" [^\\]a-z]+ # <[1]>',
        "root ::= <[7001]> (<[7002]> | <[7003]>)+",
    ],
    ids=["text", "tokens"],
)
def test_a_narrow_grammar_keeps_the_tokens_of_its_whole_mask(server, grammar):
    """With a link that kbt leaves at the head of the chain, the grammar is asked about every token."""
    request = {"grammar": grammar, "seed": 3, "n_predict": 12, "top_k": 300, "presence_penalty": 1}
    request |= {"n_probs": 300, "post_sampling_probs": True, "temperature": 4, "min_p": 1e-30}

    def steps(samplers):
        reply = server.complete(**request, samplers=samplers)["completion_probabilities"]
        return [(step["id"], {token["id"] for token in step["top_probs"]}) for step in reply]

    assert steps("ekt") == steps("mmekt")


@pytest.mark.parametrize("settings", [{"top_n_sigma": 50}, {"mirostat": 2, "mirostat_tau": 30}])
def test_a_draw_that_the_grammar_refuses_is_made_again_with_other_noise(server, settings):
    """Were the noise shared, the second draw would be the masked one's, whose seed is known."""
    request = {"grammar": "root ::= [a-m ]{400}", "n_predict": 12, "temperature": 1}
    request |= {"samplers": ["top_n_sigma", "temperature"]}
    texts = [server.complete(**request, **settings, seed=seed)["content"] for seed in range(4)]
    assert all(re.fullmatch("[a-m ]+", text) for text in texts) and len(set(texts)) == 4
    assert all(texts[i] != server.complete(**request, seed=i)["content"] for i in range(4))
    full = server.complete(**request, **settings, seed=0, n_probs=2, post_sampling_probs=True)
    assert full["content"] == texts[0]
    assert all(step["prob"] > 0 for step in full["completion_probabilities"])


@pytest.mark.parametrize("settings", [{"top_n_sigma": 1}, {"samplers": "p"}, {"samplers": "pet"}])
def test_a_grammar_that_refuses_nothing_changes_no_token(server, settings):
    request = {"n_predict": 12, "seed": 5, "presence_penalty": 1} | settings
    plain = server.complete(**request)
    request |= {"grammar": "root ::= [^#]*", "n_probs": 2, "post_sampling_probs": True}
    assert server.complete(**request)["tokens"] == plain["tokens"]


def test_n_probs_are_the_stock_servers_even_for_a_token_outside_them(release, real):
    request = {"n_predict": 1, "n_probs": 3, "logit_bias": [[4000, 100]]}
    with serving(release, "-np", "2", model=REAL, launcher=[]) as stock:
        ours, theirs = (s.complete(**request)["completion_probabilities"][0] for s in (real, stock))
    assert ours["id"] == theirs["id"] == 4000 and len(ours["top_logprobs"]) == 3
    for a, b in zip([ours, *ours["top_logprobs"]], [theirs, *theirs["top_logprobs"]], strict=True):
        assert (a["id"], a["logprob"]) == (b["id"], pytest.approx(b["logprob"], abs=1e-3))
    if release != OLD:  # kbt computes them, and so they add up.
        size = real.http.get("/v1/models").json()["data"][0]["meta"]["n_vocab"]
        step = real.complete(n_predict=1, n_probs=size)["completion_probabilities"][0]
        total = sum(math.exp(token["logprob"]) for token in step["top_logprobs"])
        assert total == pytest.approx(1, abs=2e-6)


def expect_a_failure(release, server, cause, **request):
    if release == OLD:  # It would abort on an exception.
        assert server.complete(**request)["content"] == ""
        assert re.search(f"kbt-llama: error: this text ends here.*{cause}", server.log())
    else:
        with pytest.raises(httpx.HTTPStatusError) as failure:
            server.complete(**request)
        assert cause in failure.value.response.json()["error"]["message"]
        with pytest.raises(openai.APIError, match=cause):
            list(server.chat(request, stream=True))


def test_a_failed_draw_fails_its_request_alone(release, server):
    request = {"grammar": 'root ::= "~" [a-z]+', "n_predict": 5}
    starts = [[text, False] for text in ("~", "~~")]
    with ThreadPoolExecutor() as pool:
        beside = pool.submit(server.text, seed=7)
        expect_a_failure(release, server, "no_candidate", **request, logit_bias=starts)
        assert beside.result() == server.text(seed=7) == example(seed=7)


def test_a_grammar_that_throws_on_a_token_it_allowed_ends_no_server():
    """The stock b9222 aborts on this."""
    with serving(OLD) as server:
        server.complete(grammar='root ::= "1" !<[220]>+', logit_bias=[["145", 90]], n_predict=4)
        assert "the grammar cannot go on after token" in server.log() and server.text(2)


def test_a_nan_is_an_error(release, tmp_path):
    broken = shutil.copy(WIDE, tmp_path)
    for tensor in gguf.GGUFReader(broken, "r+").tensors:
        if tensor.name == "output.weight":
            tensor.data[777] = float("nan")
    with serving(release, model=broken) as server:
        expect_a_failure(release, server, "777", n_predict=3)
        assert server.text(2, logit_bias=[[777, False]])


def test_infill_may_end_a_text_with_a_token_that_was_cut(release, server):
    request = {"samplers": ["temperature", "top_k", "infill"], "temperature": 50, "n_predict": 3}
    with serving(release, launcher=[]) as stock:
        assert server.complete(**request)["tokens"] == stock.complete(**request)["tokens"]


def test_what_kbt_cannot_take_over_stays_llama_cpps(release):
    with serving(release) as server:
        late = {"samplers": ["top_k", "penalties", "temperature"], "top_k": 2, "repeat_penalty": 2}
        reply = server.complete(
            **late, n_predict=2, grammar=LETTERS, n_probs=9, post_sampling_probs=True
        )
        assert [len(step["top_probs"]) for step in reply["completion_probabilities"]] == [2, 2]
        assert "llama.cpp keeps penalties: samplers: penalties comes after top_k" in server.log()
        assert server.text(4, samplers=["top_k", "infill"])
        assert "llama.cpp keeps infill" in server.log()
        assert server.text(4, samplers="k" + "m" * 3000)
        assert "llama.cpp keeps min-p: " in server.log()


@pytest.mark.parametrize("settings", [{}, {"mirostat": 2}, {"grammar": LETTERS}])
def test_drafts_keep_the_text(release, server, settings):
    request = {"seed": 5, "n_predict": 24, "temperature": 0.5} | settings
    ways = [[]] if release == OLD else [[], ["--spec-draft-sampling", "probabilistic"]]
    for flags in ways:
        with serving(release, *SELF_DRAFT, "--spec-draft-p-min", "0", *flags) as drafting:
            reply = drafting.complete(**request)
        assert reply["content"] == server.complete(**request)["content"]
        assert reply["timings"]["draft_n"] > 0
        assert "grammar" in settings or reply["timings"]["draft_n_accepted"] > 0


def test_backend_sampling_is_said_to_be_off(release):
    with serving(release, "--backend-sampling") as server:
        assert [server.text(seed=7) for _ in range(2)] == [example(seed=7)] * 2
    assert server.log().count("--backend-sampling has no effect") == 1


def test_a_release_that_lacks_a_private_name_gives_the_same_tokens(release, server, tmp_path):
    """The library is told of a name that llama.cpp has not got."""
    library = LAUNCHER.parent / "../sampler/llama/preload/libkbt-llama.so"
    changed = tmp_path / "changed.so"
    changed.write_bytes(
        library.read_bytes().replace(b"sampler_get_candidates", b"sampler_get_candidatez")
    )
    request = {"seed": 3, "n_predict": 6, "temperature": 2, "top_k": 3}
    with serving(release, launcher=["env", f"LD_PRELOAD={changed}"]) as slower:
        for more in ({}, {"grammar": 'root ::= (" " [a-w0-4]+)+'}):
            assert (
                slower.complete(**request, **more)["tokens"]
                == server.complete(**request, **more)["tokens"]
            )
    assert "it may copy each row first" in slower.log() and "accepting" not in slower.log()


def test_a_router_hands_kbt_to_each_model(release, tmp_path):
    shutil.copy(WIDE, tmp_path / "wide.gguf")
    own = {"no_repeat_ngram_size": 1}
    with serving(release, "--models-dir", tmp_path, model=None, options=own) as server:
        reply = server.complete(model="wide", seed=7, n_predict=24)
    assert reply["content"] == example(seed=7, kbt=own) != example(seed=7)


def test_a_server_sleeps_and_loads_its_model_again(release):
    own = {"no_repeat_ngram_size": 1}
    with serving(
        release, "--sleep-idle-seconds", "1", launcher=[LAUNCHER, "--head"], options=own
    ) as server:
        assert server.text(seed=7) == example(seed=7, kbt=own)
        while not server.http.get("/props").json()["is_sleeping"]:
            time.sleep(0.1)
        assert server.text(seed=7) == example(seed=7, kbt=own)


def test_the_head_changes_no_reply(release, real):
    requests = [
        {},
        {"top_k": 0, "min_p": 0, "repeat_penalty": 1.3, "logit_bias": [[260, False]]},
        {"grammar": LETTERS},
        {"n_probs": 3},
        {"n_probs": 3, "post_sampling_probs": True},
        {"mirostat": 2},
        {"samplers": ["top_k", "penalties", "temperature"], "repeat_penalty": 2},
    ]

    def replies(server):
        for request in requests:
            reply = server.complete(seed=3, n_predict=8, **request)
            yield reply["content"], reply.get("completion_probabilities")
        yield [choice.message for choice in server.chat(n=2, seed=1, max_tokens=8).choices]

    with serving(
        release, "-np", "2", model=REAL, launcher=[LAUNCHER, "--check-head"]
    ) as through_head:
        assert list(replies(through_head)) == list(replies(real))
    assert "the head is on: 49152 x 576" in through_head.log()
    checked = re.search(r"of (\d+) draws checked, 0 differed, and 0 bounds", through_head.log())
    assert int(checked[1]) >= 30


def test_the_plain_head_skips_the_product():
    """Only the first steps, which time llama.cpp's own product, are sure to be whole."""
    request = {"seed": 3, "n_predict": 16}
    with serving(CURRENT, model=REAL, launcher=[LAUNCHER, "--head"]) as server:
        server.complete(**request)
    drawn, whole = re.search(r"the head drew (\d+) tokens, (\d+) of them", server.log()).groups()
    assert int(drawn) > int(whole) and "checked" not in server.log()


def test_the_head_serves_speculation(release, server):
    request = {"seed": 5, "n_predict": 40, "temperature": 0.3}
    flags = [*SELF_DRAFT, "--spec-draft-n-max", "3", "--spec-draft-p-min", "0"]
    with serving(release, *flags, launcher=[LAUNCHER, "--check-head"]) as drafting:
        reply = drafting.complete(**request)
    assert reply["content"] == server.complete(**request)["content"]
    assert reply["timings"]["draft_n_accepted"] > 0
    assert int(re.search(r"the head drew (\d+)", drafting.log())[1]) >= 20


def test_a_server_of_embeddings_makes_no_head():
    with serving(
        CURRENT, "--embeddings", "--pooling", "mean", launcher=[LAUNCHER, "--head"]
    ) as server:
        assert len(server.post("/v1/embeddings", input="a ferry")["data"][0]["embedding"]) == 16
    assert "the head" not in server.log()


def test_the_librarys_budget_is_the_current_servers():
    tags = {"reasoning_budget_start_tag": "<think>", "reasoning_budget_message": " So."}
    tags["reasoning_budget_end_tags"] = ["</think>", "<tool_call>"]
    tags |= {"temperature": 0, "presence_penalty": 30, "reasoning_budget_tokens": 4}
    opens = ["<think>", 40]
    cases = [
        {"logit_bias": [opens]},
        {"logit_bias": [opens], "reasoning_budget_tokens": 0},
        {"logit_bias": [opens, ["<tool_call>", 22]]},
        {"logit_bias": [opens], "repeat_last_n": 2},  # It starts again inside the block, and after.
    ]
    with serving(CURRENT, launcher=[]) as stock:
        texts = [stock.complete(**tags | case, n_predict=24)["content"] for case in cases]
    assert [example(**tags | case) for case in cases] == texts
    assert [text.count(" So.</think>") for text in texts[:3]] == [1, 1, 0]
    assert texts[3].count("<think>") > texts[3].count(" So.</think>") > 1
