"""Makes real GGUF files, and runs the C++ tests and the examples on them."""

import json
import os
import subprocess
import sys

import gguf
import save_gguf
import transformers

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run(*command, **keywords):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **keywords).stdout


def test_the_adapter(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "tiny.gguf", "gpt2")
    writer.add_string("general.sampling.sequence", "temperature;top_k;top_p")
    writer.add_float32("general.sampling.temp", 0.6)
    writer.add_int32("general.sampling.top_k", 20)
    writer.add_float32("general.sampling.top_p", 0.8)
    writer.add_string("general.sampling.mirostat", '0, "seed": 1')
    writer.add_array("tokenizer.ggml.suppress_tokens", [5])
    config = transformers.GPT2Config(n_layer=1, n_embd=32, n_head=1)
    save_gguf.write(transformers.GPT2LMHeadModel(config), writer)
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
