"""kbt.study, as a function and as a command, on real models."""

import json
import subprocess
import sys

import numpy as np
import pytest
import transformers

import kbt
import kbt.transformers
from kbt.study import study

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def gpt2():
    name = "openai-community/gpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    return {"model": model, "tokenizer": transformers.AutoTokenizer.from_pretrained(name)}


def command(*arguments, first=""):
    code = f"{first}import runpy; runpy.run_module('kbt.study', run_name='__main__')"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)


def test_the_command_tells_min_p_from_top_p(tmp_path):
    (tmp_path / "prompts").write_bytes("\ufeffTell a story.\r\n\r\n".encode())
    tries = ['{"temperature": 2, "min_p": 0.1}', '{"temperature": 2, "top_p": 0.95}']
    flags = ["--try", tries[0], "--try", tries[1], '{"temperature": 0}', "--max-new-tokens", "30"]
    page = tmp_path / "page.html"
    done = command(CHAT, "--prompt-file", tmp_path / "prompts", *flags, "--json", "--html", page)
    report = json.loads(done.stdout)
    min_p, top_p, greedy = report["settings"]
    assert report["prompts"] == ["Tell a story."] and "100%" in done.stderr
    assert [each["verdict"] for each in report["settings"]] == ["safe", "noise", "safe"]
    assert greedy["choices"] == 1 < min_p["choices"] < 25 and top_p["choices"] > 1000
    assert min_p["molten"] == min_p["from_tail"] == 0 and top_p["molten"] > 0.9
    assert greedy["texts"][0].startswith("Once upon a time")  # So the chat template was used.
    assert page.stat().st_size < 90 * 1500


def test_the_text_and_choices_are_those_of_generate(gpt2):
    [got] = study(
        **gpt2, prompts="Hi 日本", settings={"top_k": 9}, seed=3, max_new_tokens=20
    ).settings
    inputs = gpt2["tokenizer"]("Hi 日本", return_tensors="pt")
    out = kbt.transformers.generate(
        gpt2["model"],
        **inputs,
        **{"do_sample": True, "top_k": 9, "seed": 3, "max_new_tokens": 20},
        **{"output_scores": True, "return_dict_in_generate": True},
    )
    text = gpt2["tokenizer"].decode(out.sequences[0, inputs.input_ids.shape[1] :])
    assert got["texts"] == [text.rstrip("\ufffd")]
    entropies = [-(row.exp() * row).nansum() for row in out.scores]
    assert got["choices"] == pytest.approx(np.exp(np.mean(entropies)), rel=1e-3)


def test_the_usual_spread_starts_with_the_models_own_and_shows_itself(gpt2):
    result = study(**gpt2, prompts="\x1b[2J</script>", max_new_tokens=2)
    assert (
        result.settings[0]["name"].startswith("the model's defaults") and len(result.settings) > 4
    )
    assert "\x1b" not in repr(result) and "too short" in result.verdict
    assert result._repr_html_().count("<") == 2  # The iframe's own tags.


def test_a_setting_is_read_in_the_dialect_of_its_keys(gpt2):
    tries = [{"repeat_penalty": 1.1}, {"do_sample": True}, {"dialect": "vllm", "top_k": 3}]
    result = study(**gpt2, prompts="Hi", settings=tries, max_new_tokens=1, page=False)
    assert [each["dialect"] for each in result.settings] == ["llama.cpp", "transformers", "vllm"]
    for bad, words in [('{"temprature": 1}', "did you mean temperature"), ("hot", "JSON object")]:
        with pytest.raises(kbt.BadArgument, match=words):
            study(**gpt2, prompts="Hi", settings=[bad])


@pytest.mark.parametrize("dialect", [None, "transformers", "llama.cpp", "vllm", "sglang"])
@pytest.mark.parametrize("setting", [{"temperature": 0.8, "top_p": 0.6}, {"temperature": 0}])
def test_the_advice_gives_each_engine_the_distribution_that_was_studied(gpt2, dialect, setting):
    off = -1 if dialect == "sglang" else 0
    tries = [{"temperature": 9, "top_k": off, "top_p": 1, "min_p": 0}, setting]
    result = study(**gpt2, prompts="Hi", settings=tries, dialect=dialect, max_new_tokens=6)
    use, studied = result.report["use"], result.settings[1]
    assert use["setting"] == 2 and (studied["choices"] > 1) == (setting["temperature"] > 0)
    assert len(use["arguments"]) == (1 if dialect else 4) and "Use setting 2" in result.html
    assert repr(result).splitlines()[-1].startswith("  For ")
    row = np.random.default_rng(1).normal(0, 2, 3000)
    wanted = kbt.Sampler(**studied["options"]).probabilities(row)
    for engine, arguments in use["arguments"].items():
        got = kbt.Sampler.from_request(arguments, engine).probabilities(row)
        assert list(got.ids) == list(wanted.ids), engine
        assert got.probabilities == pytest.approx(wanted.probabilities)


def test_no_advice_is_better_than_a_wrong_one(gpt2):
    ask = {"prompts": "Hi", "max_new_tokens": 4, "page": False}
    assert "Use none" in repr(study(**gpt2, settings={"temperature": 9}, **ask))
    plain = study(
        **gpt2,
        settings=[{}],
        dialect="kbt",
        **ask | {"prompts": "Monday, Tuesday,", "max_new_tokens": 1},
    )
    assert "For kbt.Sampler: temperature=1" in repr(plain)
    late = {"top_p": 0.3, "temperature": 0.5, "order": ["top_p", "temperature"]}
    arguments = study(**gpt2, settings=late, **ask).report["use"]["arguments"]
    assert [name for name in arguments if arguments[name]] == ["llama.cpp", "kbt"]


def test_each_mistake_gets_one_line(tmp_path):
    hide_torch = "import sys; sys.modules['torch'] = None; "
    for done, words in [
        (command(tmp_path, "--prompt", "Hi"), "Hugging Face name"),
        (command(CHAT, "--prompt", " "), "prompt is empty"),
        (command(CHAT, "--prompt", "Hi", first=hide_torch), "pip install"),
        (command(CHAT, "--prompt", "Hi", "--html", tmp_path / "no/page"), "cannot write"),
    ]:
        assert done.returncode == 1 and done.stderr.count("\n") == 1 and words in done.stderr


def test_measure_takes_a_matrix():
    rows = np.array([[3, 1, 0.2], [0, 0, -1]])
    states = kbt.boltzmann.measure(rows, 2)
    assert states.entropy.tolist() == [kbt.boltzmann.measure(row, 2).entropy for row in rows]
    assert states[1].entropy == states.entropy[1]
    with pytest.raises(kbt.NoSolution, match="row 1"):
        kbt.boltzmann.melting_point([[1, 0], [0, 0]])


@pytest.mark.parametrize(
    "arguments",
    [["--watermark_key=hunter2"], ["--try", '{"kbt": {"watermark_key": "hunter2"}}']],
)
def test_an_error_never_shows_a_key(arguments):
    command = [sys.executable, "-m", "kbt.study", "distilbert/distilgpt2", "--prompt", "a"]
    result = subprocess.run([*command, *arguments], capture_output=True, text=True)
    assert "error" in result.stderr and "hunter2" not in result.stderr + result.stdout


def test_a_page_that_cannot_be_written_leaves_the_old_one(tmp_path):
    page = tmp_path / "page.html"
    page.write_text("old")
    full_disk = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (9999, 9999)); "
    arguments = [CHAT, "--max-new-tokens", "2", "--html", page]
    assert "too large" in command(*arguments, "--prompt", "Hi", first=full_disk).stderr
    assert "would replace" in command(*arguments, "--prompt-file", page).stderr
    assert page.read_text() == "old" and list(tmp_path.iterdir()) == [page]
