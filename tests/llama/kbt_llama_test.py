"""An unmodified llama-server and llama-cli, under kbt-llama, with a real chat model.

$KBT_LLAMA_PREFIX names another installed llama.cpp, in place of conda-forge's.
"""

import contextlib
import json
import math
import os
import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import openai
import pytest
import save_gguf

LAUNCHER = Path("tools/kbt-llama").absolute()
PREFIX = subprocess.check_output(["tools/provision", "tools/env/llama.yml"], text=True).strip()
BIN = os.environ.get("KBT_LLAMA_PREFIX", PREFIX) + "/bin"
MODEL = save_gguf.save("HuggingFaceTB/SmolLM2-135M-Instruct")
PROMPT = "The ferry left the harbour, and the ferry left"
QUESTION = [{"role": "user", "content": "Name a river and say how long it is."}]


class Server:
    def __init__(self, url, log):
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=300)
        self.client = openai.OpenAI(
            base_url=f"{url}/v1", api_key="-", http_client=self.http, max_retries=0
        )
        self.log = log.read_text

    def text(self, count=24, **request):
        extra = {"cache_prompt": False} | request
        reply = self.client.completions.create(
            model="-", prompt=PROMPT, max_tokens=count, extra_body=extra
        )
        return reply.choices[0].text

    def chat(self, **request):
        return self.client.chat.completions.create(
            model="-", messages=QUESTION, extra_body={"cache_prompt": False}, **request
        )

    def complete(self, **request):
        request = {"prompt": PROMPT, "cache_prompt": False} | request
        return self.http.post("/completion", json=request).raise_for_status().json()


@contextlib.contextmanager
def serving(folder, *flags, own=()):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [LAUNCHER, *own, f"{BIN}/llama-server", "-m", MODEL, "-c", "1024", *flags]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    log = folder / "log"
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        try:
            server = Server(f"http://127.0.0.1:{port}", log)
            for _ in range(1200):
                assert process.poll() is None, log.read_text()
                with contextlib.suppress(httpx.HTTPError):
                    server.http.get("/health").raise_for_status()
                    break
                time.sleep(0.1)
            yield server
            assert process.poll() is None, log.read_text()
            process.terminate()
            process.wait(60)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server"), "-np", "2") as running:
        yield running


def example(**request):
    command = ["examples/llama/generate", MODEL, PROMPT, json.dumps(request)]
    return subprocess.check_output(command, text=True).removeprefix(PROMPT).removesuffix("\n")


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
def test_a_seeded_request_gives_the_examples_text(server, settings):
    assert server.text(seed=7, **settings) == example(seed=7, **settings)
    assert "kbt 0." in server.log() and "keeps" not in server.log()


def test_slots_and_choices_draw_apart(server):
    alone = [server.text(8, seed=seed, temperature=1.5) for seed in (1, 2)]
    with ThreadPoolExecutor() as pool:
        assert (
            list(pool.map(lambda seed: server.text(8, seed=seed, temperature=1.5), (1, 2))) == alone
        )
    assert alone[0] != alone[1]
    first, second = server.chat(n=2, seed=1, temperature=1.5, max_tokens=8).choices
    assert first.message.content != second.message.content


def test_a_json_schema(server):
    fields = {"river": {"type": "string", "maxLength": 12}, "long": {"type": "boolean"}}
    schema = {"properties": fields, "required": list(fields), "additionalProperties": False}
    form = {
        "type": "json_schema",
        "json_schema": {"name": "r", "schema": {"type": "object"} | schema},
    }
    stream = server.chat(response_format=form, seed=1, max_tokens=60, stream=True)
    answer = json.loads("".join(chunk.choices[0].delta.content or "" for chunk in stream))
    assert [type(value) for value in answer.values()] == [str, bool]


def test_a_grammar_comes_before_the_cuts_and_probabilities_change_no_token(server):
    request = {"grammar": 'root ::= (" " [a-m]+)+', "seed": 3, "n_predict": 10, "top_k": 4}
    request |= {"samplers": ["top_k", "temperature"], "temperature": 3}
    full = server.complete(**request, n_probs=10, post_sampling_probs=True)
    assert server.complete(**request)["content"] == full["content"]
    for step in full["completion_probabilities"]:
        assert len(step["top_probs"]) == 4
        assert sum(token["prob"] for token in step["top_probs"]) == pytest.approx(1)
        assert set("".join(token["token"] for token in step["top_probs"])) <= set(" abcdefghijklm")


def test_logprobs_are_the_models_own(server):
    steps = (
        server.chat(seed=1, max_tokens=4, logprobs=True, top_logprobs=5).choices[0].logprobs.content
    )
    assert len(steps) == 4
    assert all(0.05 < sum(math.exp(t.logprob) for t in step.top_logprobs) < 1 for step in steps)


def test_a_request_that_no_token_fits_ends_its_text_and_not_the_server(server):
    request = {"grammar": 'root ::= "{" [a-z]+ "}"', "logit_bias": [["{", False]], "n_predict": 5}
    assert server.complete(**request)["content"] == ""
    assert "kbt-llama: error: this text ends here: no_candidate" in server.log()
    assert server.text(2)


def test_a_request_that_kbt_refuses_is_answered_with_the_cause(server):
    with pytest.raises(openai.BadRequestError, match="mirostat_tau must be"):
        server.text(2, mirostat=2, mirostat_tau=-3)
    assert server.text(2)


def test_what_kbt_cannot_take_over_stays_llama_cpps(server):
    late = {"samplers": ["top_k", "penalties", "temperature"], "top_k": 1, "repeat_penalty": 2}
    assert server.text(4, **late) == server.text(4, temperature=0)
    assert server.text(4, **late | {"top_k": 5})
    assert "llama.cpp keeps top-k: samplers: penalties comes after top_k" in server.log()
    assert server.text(4, samplers=["top_k", "infill"])
    assert "llama.cpp keeps top-k, infill" in server.log()


def test_own_options_apply_and_speculation_keeps_the_text(tmp_path):
    own = {"no_repeat_ngram_size": 3}
    with serving(
        tmp_path,
        "-md",
        MODEL,
        "--spec-type",
        "draft-simple",
        "-np",
        "1",
        own=["--kbt-options", json.dumps(own)],
    ) as server:
        reply = server.complete(seed=5, n_predict=24, temperature=0.3)
        assert reply["content"] == example(seed=5, temperature=0.3, kbt=own)
        assert reply["content"] != example(seed=5, temperature=0.3)
        assert reply["timings"]["draft_n"] > 0


def launch(*arguments):
    return subprocess.run(
        [LAUNCHER, *arguments],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        timeout=300,
    )


def test_llama_cli():
    only_twos = ["--kbt-options", '{"logit_bias": {"34": 100}}']  # The digit 2.
    result = launch(
        *only_twos, f"{BIN}/llama-cli", "-m", MODEL, "-p", "Hi", "-n", "6", "-st", "-c", "256"
    )
    assert "222222" in result.stdout, result.stderr


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["true"], "statically linked"),
        (["no-such-program"], "cannot find"),
        (["-m", "model.gguf"], "no option -m"),
        (["--kbt-options", '{"top_p": 2}', f"{BIN}/llama-server", "--version"], "top_p must be"),
    ],
)
def test_it_never_runs_a_program_without_kbt(arguments, words):
    result = launch(*arguments)
    assert result.returncode == 2 and words in result.stderr


def test_it_loads_into_a_program_whose_cpp_runtime_is_older():
    """One that the user built has the system's, which may predate kbt's compiler."""
    needs = re.findall(
        rb"GLIBCXX_3\.4\.(\d+)", Path("sampler/llama/preload/libkbt-llama.so").read_bytes()
    )
    assert max(map(int, needs), default=0) <= 19  # GCC 4.8's.


def test_a_llama_cpp_that_does_not_fit_is_stopped(tmp_path):
    (tmp_path / "old.c").write_text("void llama_sampler_chain_add(void) {}")
    (tmp_path / "main.c").write_text(
        "void llama_sampler_chain_add(void); int main(void) { llama_sampler_chain_add(); }"
    )
    build = "cc -shared old.c -o libllama.so && cc main.c -L. -lllama -Wl,-rpath,$PWD -o program"
    subprocess.run(build, shell=True, check=True, cwd=tmp_path)
    result = launch(tmp_path / "program")
    assert result.returncode == 2 and "does not fit" in result.stderr


def test_the_head_changes_no_reply(tmp_path, server):
    requests = [
        {},
        {"top_k": 0, "min_p": 0, "repeat_penalty": 1.3, "logit_bias": [[260, False]]},
        {"grammar": 'root ::= (" " [a-m]+)+'},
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

    with serving(tmp_path, "-np", "2", own=["--check-head"]) as through_head:
        assert list(replies(through_head)) == list(replies(server))
    assert "the head is on: 49152 x 576" in through_head.log()
    checked = re.search(r"of (\d+) draws checked, 0 differed, and 0 bounds", through_head.log())
    assert int(checked[1]) >= 30


def test_the_head_serves_speculation(tmp_path):
    draft = ["-md", MODEL, "--spec-type", "draft-simple", "--spec-draft-n-max", "3", "-np", "1"]
    with serving(tmp_path, *draft, own=["--head"]) as server:
        reply = server.complete(seed=5, n_predict=24, temperature=0.3)
    assert reply["content"] == example(seed=5, temperature=0.3)
    assert reply["timings"]["draft_n_accepted"] > 0
    assert int(re.search(r"the head drew (\d+)", server.log())[1]) >= 20


def test_the_operators_key_marks_every_text_and_a_budget_closes_a_block(tmp_path):
    options = tmp_path / "options.json"
    budget = {"reasoning_budget": 3, "reasoning_start": [7001], "reasoning_end": [7002, 7003]}
    options.write_text(json.dumps({"watermark_key": "hunter2"} | budget))
    with serving(tmp_path, own=["--kbt-options", options]) as server:
        request = {"return_tokens": True, "ignore_eos": True, "temperature": 1.2, "seed": 1}
        text = server.complete(n_predict=80, kbt={"watermark_key": None}, **request)["tokens"]
        closed = server.complete(prompt=[504, 7001, 260], n_predict=4, **request)["tokens"]
        assert closed[2:] == [7002, 7003]
        assert "hunter2" not in server.log()
    command = ["tools/kbt", "detect", "--options", options, "--json", "--tokens", json.dumps(text)]
    assert json.loads(subprocess.check_output(command))["p_value"] < 1e-6


def test_the_operators_bias_leaves_a_requests_bans_in_force(tmp_path):
    end, word = 2, 7001
    own = {"logit_bias": {end: 90, word: 60}, "banned_first_token_ids": [7002]}
    with serving(tmp_path, own=["--kbt-options", json.dumps(own)]) as server:
        request = {"return_tokens": True, "ignore_eos": True, "temperature": 0, "n_predict": 3}
        assert server.complete(**request)["tokens"] == [word] * 3
        tokens = server.complete(**request, logit_bias=[[word, False], [7002, 50]])["tokens"]
        assert tokens[0] not in (end, word, 7002) and tokens[1:] == [7002] * 2
