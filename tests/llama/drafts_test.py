"""Draft models in llama-server under kbt-llama. No test depends on which length is fastest."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import save_gguf
from servers import CURRENT, LAUNCHER, OLD, WIDE, serving

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL, ROUGH = save_gguf.save(NAME), save_gguf.save(NAME, "q8_0")
FIXED = (LAUNCHER, "--fixed-drafts")
HOT = {"temperature": 1, "n_predict": 32, "ignore_eos": True}


def drafter(model, *flags):
    usual = ["--spec-type", "draft-simple", "--spec-draft-p-min", "0", "--spec-draft-n-max", "3"]
    return ["-md", model, *usual, *flags]


def counts(*replies):
    return [
        sum(r["timings"].get(key, 0) for r in replies) for key in ("draft_n", "draft_n_accepted")
    ]


def test_a_model_that_drafts_for_itself_is_accepted_on_every_slot(release):
    requests = [{"seed": 1}, {"repeat_penalty": 1.3, "top_k": 0}, {"mirostat": 2, "prompt": "Hi"}]
    flags, options = drafter(REAL, "-np", "3"), {"watermark_key": "a key"}
    with (
        serving(release, *flags, model=REAL, launcher=FIXED, options=options) as server,
        ThreadPoolExecutor() as pool,
    ):
        replies = list(pool.map(lambda request: server.complete(**HOT | request), requests))
    for reply in replies:
        sent, accepted = counts(reply)
        assert accepted > 0.9 * sent > 18
    share, total = map(int, re.findall(r"drafts so far: (\d+) % of (\d+)", server.log())[-1])
    assert share > 90 and total == counts(*replies)[0]


def test_sampled_drafts_share_the_noise_too():
    flags = drafter(REAL, "-np", "1", "--spec-draft-sampling", "probabilistic")
    with serving(CURRENT, *flags, model=REAL, launcher=FIXED) as server:
        sent, accepted = counts(server.complete(**HOT))
    assert accepted > 0.9 * sent > 18


def test_a_seeded_request_has_the_same_drafts_before_and_after_the_costs_are_known(release):
    first, later = ({**HOT, "seed": 4, "prompt": prompt} for prompt in ("The ferry", "Dear Ann,"))
    with serving(release, *drafter(ROUGH, "-np", "1"), model=REAL) as server:
        requests = [first, HOT, HOT, later, HOT, first, later]
        replies = [server.complete(**request) for request in requests]
    for a, b in [(replies[0], replies[5]), (replies[3], replies[6])]:
        assert (a["tokens"], counts(a)) == (b["tokens"], counts(b))
    sent, accepted = counts(replies[0])
    assert accepted > 0.6 * sent > 0


def test_a_release_that_does_not_fit_gets_greedy_drafts_and_the_same_text(tmp_path):
    library = LAUNCHER.parent / "../sampler/llama/preload/libkbt-llama.so"
    changed = tmp_path / "changed.so"
    changed.write_bytes(library.read_bytes().replace(b"get_draft_params", b"get_draft_paramz"))
    replies = []
    for launcher in [("env", f"LD_PRELOAD={changed}"), FIXED]:
        with serving(OLD, *drafter(REAL, "-np", "1"), model=REAL, launcher=launcher) as server:
            replies.append(server.complete(**HOT, seed=1))
        assert ("so they are greedy" in server.log()) == (launcher != FIXED)
    assert replies[0]["tokens"] == replies[1]["tokens"]
    assert 0 < counts(replies[0])[1] < counts(replies[1])[1]


def test_drafts_go_on_under_a_least_length(release):
    flags = drafter(WIDE, "-np", "1", "--spec-draft-n-max", "8", "--spec-draft-n-min", "4")
    with serving(release, *flags) as server:
        sent = [counts(server.complete(**HOT | {"n_predict": 300}))[0] for _ in range(6)]
    assert sum(sent[3:]) > 0, sent


def test_a_dead_end_in_a_draft_waits_until_the_text_reaches_it():
    words = [7001, 7002, 7003]
    chain = [[[a, b], 50] for a, b in itertools.pairwise(words)]
    options = {"allowed_token_ids": words, "logit_bias": {7001: 20}, "sequence_bias": chain}
    options["banned_sequences"] = [[7003, word] for word in words]
    with serving(CURRENT, *drafter(WIDE, "-np", "1"), launcher=FIXED, options=options) as server:
        stop = server.post("/detokenize", tokens=[7003])["content"]
        reply = server.complete(n_predict=9, stop=[stop])
        assert reply["tokens"] == words and counts(reply)[0] > 0
        with pytest.raises(httpx.HTTPStatusError):
            server.complete(n_predict=9)
