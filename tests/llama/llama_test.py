"""Makes real GGUF files, and runs the C++ tests and the examples on them."""

import json
import os
import subprocess
import sys

import save_gguf
import transformers
from metadata import add_keys

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run(*command, **keywords):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **keywords).stdout


def test_the_adapter(tmp_path):
    config = transformers.GPT2Config(n_layer=1, n_embd=32, n_head=1, n_ctx=1024)
    save_gguf.write(transformers.GPT2LMHeadModel(config), tmp_path / "tiny.gguf")
    defaults = {"sequence": "temperature;top_k;top_p", "temp": 0.6, "top_k": 20, "top_p": 0.8}
    defaults["mirostat"] = '0, "seed": 1'
    keys = {f"general.sampling.{key}": value for key, value in defaults.items()}
    add_keys(tmp_path / "tiny.gguf", keys | {"tokenizer.ggml.suppress_tokens": [5]})
    files = {"KBT_GGUF": save_gguf.save(), "KBT_GGUF_WITH_DEFAULTS": tmp_path / "tiny.gguf"}
    subprocess.run(["tests/llama/llama_adapter_test"], check=True, env=os.environ | files)


def test_the_example_continues_a_text_as_gpt2_does():
    path = run(sys.executable, "tools/save_gguf.py").strip()
    text = run("examples/llama/generate", path, "Monday, Tuesday, Wednesday,", '{"temperature": 0}')
    assert text.startswith("Monday, Tuesday, Wednesday, Thursday, Friday")


def test_the_chat_answers_each_turn_in_json_and_remembers_the_last():
    questions = "What is the capital of France?\nAnd of Italy?\n"
    request = '{"temperature": 0.3, "seed": 1}'
    lines = run("examples/llama/chat", save_gguf.save(SMOL, "q8_0"), request, input=questions)
    first, second = map(json.loads, lines.splitlines())
    assert "Paris" in first["answer"] and "Rome" in second["answer"]
    assert type(second["sure"]) is bool
