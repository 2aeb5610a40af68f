"""Makes a real GGUF file, and runs the C++ tests and the example on it."""

import os
import subprocess
import sys

import pytest


@pytest.fixture(scope="module")
def gguf():
    return subprocess.run(
        [sys.executable, "tools/save_gguf.py"], check=True, stdout=subprocess.PIPE, text=True
    ).stdout.strip()


def test_the_adapter(gguf):
    subprocess.run(
        ["tests/engines/llama_adapter_test"], check=True, env=os.environ | {"KBT_GGUF": gguf}
    )


def test_the_example_continues_a_text_as_gpt2_does(gguf):
    command = ["examples/llama/generate", gguf, "Monday, Tuesday, Wednesday,", '{"temperature": 0}']
    assert subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.startswith(
        "Monday, Tuesday, Wednesday, Thursday, Friday"
    )
