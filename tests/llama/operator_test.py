"""kbt-llama as its operator meets it: the command, its options, and programs other than the server."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import wide_model
from servers import CURRENT, LAUNCHER, OLD, WIDE, example, serving

LIBRARY = Path("sampler/llama/preload/libkbt-llama.so")
SERVER = CURRENT / "bin/llama-server"


def launch(*arguments, launcher=LAUNCHER):
    return subprocess.run(
        [launcher, *arguments],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        timeout=300,
    )


def test_the_version():
    version = subprocess.check_output(["tools/kbt", "--version"], text=True).split()[1].rstrip(",")
    assert launch("--version").stdout == f"kbt-llama {version}\n"


def test_llama_cli():
    twos = ["--kbt-options", '{"logit_bias": {"17": 100}}']
    result = launch(
        *twos, OLD / "bin/llama-cli", "-m", WIDE, "-p", "Hi", "-n", "6", "-st", "-c", "256"
    )
    assert "222222" in result.stdout, result.stderr


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["true"], "statically linked"),
        (["no-such-program"], "cannot find"),
        (["-m", "model.gguf"], "no option -m"),
        (["--kbt-options", "no-such.json", SERVER], "nor a file"),
        (["--kbt-options", "", SERVER], "nor a file"),
        (["--kbt-options", '{"top_k": 1}', "--kbt-options={}", SERVER], "given twice"),
        ([SERVER, "--kbt-options", "{}"], "before the program"),
        (["--kbt-options", '{"kbt": {"top_k": 1}}', SERVER], "the options themselves"),
        (["--kbt-options", '{"seed": 1}', SERVER, "--version"], "the server's own --seed"),
        (["--kbt-options", '{"top_p": 2}', SERVER, "--version"], "top_p must be"),
        (["--kbt-options", '{"banned_sequences": [[1], 2.5]}', SERVER], "banned_sequences"),
    ],
)
def test_it_never_runs_a_program_without_kbt(arguments, words):
    result = launch(*arguments)
    assert result.returncode == 2 and words in result.stderr


@pytest.mark.parametrize(
    "options, words",
    [
        ({"logit_bias": {"248320": 1}}, "248320"),
        ({"logit_bias": {"a ferry": "-inf"}}, "use banned_sequences"),
        ({"vocab_size": 300_000}, "only 248320 tokens"),
        ({"allowed_token_ids": ["a ferry"]}, "2 tokens, not one"),
    ],
)
def test_options_that_do_not_fit_the_model_stop_it_at_the_start(release, options, words):
    with (
        pytest.raises(RuntimeError, match=f"(?s)exited with 2.*{words}"),
        serving(release, options=options),
    ):
        pass


def test_it_runs_from_a_folder_with_a_space(tmp_path):
    for file in (LIBRARY, Path("tools/kbt-llama")):
        (tmp_path / "a b" / file.parent).mkdir(parents=True)
        shutil.copy(file, tmp_path / "a b" / file)
    assert (
        "is sampling"
        in launch(SERVER, "--version", launcher=tmp_path / "a b/tools/kbt-llama").stderr
    )


def test_it_loads_into_a_program_whose_cpp_runtime_is_older():
    """One that the user built has the system's, which may predate kbt's compiler."""
    needs = re.findall(rb"GLIBCXX_3\.4\.(\d+)", LIBRARY.read_bytes())
    assert max(map(int, needs), default=0) <= 19  # GCC 4.8's.


def test_its_declarations_agree_with_llama_h(release):
    command = ["c++", "-fsyntax-only", f"-I{release}/include", "-include", "llama.h", "-xc++"]
    subprocess.run([*command, "sampler/llama/preload/llama_api.h"], check=True)


def test_a_llama_cpp_that_does_not_fit_is_stopped(tmp_path):
    (tmp_path / "old.c").write_text("void llama_sampler_chain_add(void) {}")
    (tmp_path / "main.c").write_text(
        "void llama_sampler_chain_add(void); int main(void) { llama_sampler_chain_add(); }"
    )
    build = "cc -shared old.c -o libllama.so && cc main.c -L. -lllama -Wl,-rpath,$PWD -o program"
    subprocess.run(build, shell=True, check=True, cwd=tmp_path)
    result = launch(tmp_path / "program")
    assert result.returncode == 2 and "does not fit" in result.stderr


@pytest.fixture(scope="module")
def host(release, tmp_path_factory):
    program = tmp_path_factory.mktemp("host") / "host"
    command = [
        "cc",
        "tests/llama/host.c",
        "-o",
        program,
        f"-I{release}/include",
        f"-L{release}/lib",
    ]
    subprocess.run(
        [*command, "-lllama", "-lggml", f"-Wl,-rpath,{release}/lib,--allow-shlib-undefined"],
        check=True,
    )
    return program


def test_a_program_of_llama_h_alone(host):
    result = launch(host, WIDE)
    direct, applied, copied, rewound, unaccepted = map(str.split, result.stdout.splitlines())
    assert direct == applied and copied == rewound == direct[8:] and len(set(direct)) > 4
    assert unaccepted[0] == direct[0] and len(set(unaccepted)) > 4
    assert result.stderr.count("without accepting") == 1


@pytest.mark.parametrize("way", ["overrules", "chooses"])
def test_a_program_that_takes_other_tokens_is_logged_or_under_options_stopped(host, way):
    free = launch(host, way, WIDE)
    assert free.returncode == 0 and re.search("another token|own chooses", free.stderr)
    bound = launch("--kbt-options", '{"watermark_key": "k"}', host, way, WIDE)
    assert bound.returncode in (1, 2) and "--kbt-options cannot apply" in bound.stderr


def test_no_other_child_inherits_the_options_or_the_library(host):
    result = launch("--kbt-options", '{"watermark_key": "hunter2"}', host, "spawns", WIDE)
    assert "PATH=" in result.stdout and not re.search("KBT_LLAMA|LD_PRELOAD|hunter2", result.stdout)


def test_llama_cli_fails_if_a_draw_does():
    nothing = ["--kbt-options", '{"allowed_token_ids": [5], "banned_sequences": [[5]]}']
    result = launch(*nothing, OLD / "bin/llama-cli", "-m", WIDE, "-p", "Hi", "-st", "-c", "256")
    assert result.returncode == 1 and "no_candidate" in result.stderr


def test_the_log_sums_up_at_exit(release):
    with serving(release, options={"watermark_key": "k"}) as server:
        server.complete(n_predict=50, temperature=2, ignore_eos=True)
        server.complete(n_predict=10, temperature=0)
        assert server.http.post(
            "/completion", json={"prompt": "a", "mirostat": 2, "mirostat_tau": -1}
        ).is_error
    line = r"so far: 60 tokens drawn, ([\d.]+) us a draw, (\d+) marked, 0 loops broken; requests: 1 refused, 0 failed"
    time, marked = re.search(line, server.log()).groups()
    assert float(time) > 0 and 25 < int(marked) <= 46


def test_a_relapse_ends_the_turn_and_the_log_says_so(release):
    with serving(release, options={"break_loops": True}) as server:
        request = {"n_predict": 334, "temperature": 0, "logit_bias": [[5, 200], [6, 180]]}
        ended = server.complete(**request)
        assert ended["stop_type"] == "eos" and ended["tokens_predicted"] == 321
        assert server.complete(**request, ignore_eos=True)["tokens_predicted"] == 334
        assert server.complete(**request, grammar="root ::= [^z]{400}")["stop_type"] == "limit"
    assert server.log().count("ended a turn that kept looping, after 321 tokens") == 1
    assert "3 loops broken" in server.log()


def test_the_operators_bans_and_budget_beat_llama_cpps_budget(release):
    flags = ["--reasoning-budget", "3", "--reasoning-budget-message", " No more time now."]
    budget = {
        "reasoning_start": "<think>",
        "reasoning_end": "</think>",
        "reasoning_message": " So.",
    }
    for own in [
        {"banned_sequences": ["time"]},
        *({"reasoning_budget": n} | budget for n in (2, 3, 5)),
    ]:
        with serving(release, *flags, options=own) as server:
            message = server.chat(seed=1, max_tokens=20).choices[0].message
        assert message.content and not re.search("time|now|think", message.content)
        assert ("So." if "reasoning_budget" in own else "now.") in message.reasoning_content
        assert " time" not in message.reasoning_content


def test_a_model_with_no_tokenizer_is_left_to_llama_cpp(host, tmp_path):
    wide_model.write(tmp_path / "bare.gguf", has_tokenizer=False)
    result = launch(host, tmp_path / "bare.gguf")
    assert "llama.cpp keeps temp, dist: this model has no tokenizer" in result.stderr
    assert result.stdout == launch(tmp_path / "bare.gguf", launcher=host).stdout != ""


@pytest.mark.parametrize("way", ["file", "flag", "pipe"])
def test_the_key_marks_every_text_and_is_in_no_environment(tmp_path, way):
    file = tmp_path / "options.json"
    file.write_text(json.dumps({"watermark_key": "hunter2"}))
    launcher = [LAUNCHER, "--kbt-options", file.read_text() if way == "flag" else file]
    if way == "pipe":  # And longer than a variable of the environment may be.
        script = '"$0" --version; exec "$0" --kbt-options <(cat "$1"; printf %200000s) "${@:2}"'
        launcher = ["bash", "-c", script, LAUNCHER, file]
    with serving(CURRENT, launcher=launcher) as server:
        request = {"temperature": 2, "min_p": 0, "seed": 1, "kbt": {"watermark_key": None}}
        text = server.complete(n_predict=120, **request)["tokens"]
        seen = [Path(f"/proc/{server.pid}/{name}").read_bytes() for name in ("environ", "cmdline")]
    assert b"KBT_LLAMA_OPTIONS" in seen[0] and b"hunter2" not in b"".join(seen) + os.fsencode(
        server.log()
    )
    assert "--kbt-options sets watermark_key" in server.log()
    command = ["tools/kbt", "detect", "--options", file, "--json", "--tokens", json.dumps(text)]
    assert json.loads(subprocess.check_output(command))["p_value"] < 1e-6


def test_words_and_tags_may_be_text(release):
    own = {"logit_bias": {" ferry": 40, " boat": 50, "<|im_end|>": 60}, "min_new_tokens": 6}
    own |= {"banned_sequences": ["boat"], "dry_sequence_breakers": ["\n", [5]]}
    own |= {"reasoning_budget": 2, "reasoning_start": "<think>", "reasoning_end": "</think>"}
    with serving(release, options=own | {"reasoning_message": " Enough."}) as server:
        assert server.complete(n_predict=9)["content"] == " ferry" * 6
        thought = server.complete(prompt="Hi<think>", n_predict=9)["content"]
    assert thought == " ferry ferry Enough.</think> ferry"


def test_the_operators_bias_leaves_a_requests_bans_in_force(release):
    word = 7001
    own = {"logit_bias": {"<|im_end|>": 90, word: 60}, "banned_first_token_ids": [7002]}
    with serving(release, options=own) as server:
        request = {"ignore_eos": True, "temperature": 0, "n_predict": 3}
        assert server.complete(**request)["tokens"] == [word] * 3
        tokens = server.complete(**request, logit_bias=[[word, False], [7002, 50]])["tokens"]
        assert tokens[0] not in (word, 7002) and tokens[1:] == [7002] * 2


def test_no_chain_escapes_the_operators_options(release):
    with serving(release, options={"top_k": 30}) as server:
        assert server.text(seed=1, top_k=1) == example(seed=1, top_k=30)
    late = {"samplers": ["top_k", "penalties", "temperature"], "repeat_penalty": 0.1, "seed": 1}
    with serving(release, options={"repetition_penalty": 2}) as server:
        assert server.text(**late) == server.text(**late | {"repeat_penalty": 3})


def test_the_drafter_follows_them_with_the_texts_own_history(release):
    """With a history of its own, which is empty at each pass, it would never draft these."""
    flags = ["-md", WIDE, "--spec-type", "draft-simple", "-np", "1", "--spec-draft-p-min", "0"]
    with serving(release, *flags) as server:
        free = server.complete(temperature=0, n_predict=24)["tokens"]
    options, fixed = {"banned_first_token_ids": free}, (LAUNCHER, "--fixed-drafts")
    with serving(release, *flags, options=options, launcher=fixed) as server:
        bound = server.complete(temperature=0, n_predict=24)
    assert bound["tokens"][0] not in free and bound["tokens"][-1] in free
    assert bound["timings"]["draft_n_accepted"] == bound["timings"]["draft_n"] > 10
