"""The contract, in a program that includes kbt_llama.h."""

import json
import subprocess

import pytest
from promises import *  # noqa: F403
from promises import LLAMA_SETTINGS, PROMPT, Driver, Refused


class Header(Driver):
    name = "kbt_llama.h"
    settings = [
        *LLAMA_SETTINGS,
        {"kbt": {"eta_cutoff": 0.01, "banned_sequences": None, "vocab_size": None}},
    ]
    unserved = {"samplers": ["infill"]}, "infill"

    def start(self):
        mode = "stock" if self.stock else json.dumps(self.options)
        command, pipe = ["tests/contract/in_llama", self.model.gguf, mode], subprocess.PIPE
        self.program = self.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        )
        self.pid = self.program.pid

    def ask(self, prompt, count, repetition_penalty=1, **request):
        usual = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0}
        usual |= {"repeat_penalty": repetition_penalty, "prompt": prompt, "count": count}
        print(json.dumps(usual | request), file=self.program.stdin, flush=True)
        reply = json.loads(self.program.stdout.readline())
        if "error" in reply:
            raise Refused(reply["error"])
        return reply

    def write(self, prompt, count, **request):
        return self.ask(prompt, count, **request)["tokens"]

    def choices(self, prompt, count, **request):
        return [self.write(prompt, count, choice=i, **request) for i in range(3)]

    def logprobs(self, prompt, count):
        return self.ask(prompt, count, temperature=0)["logprobs"]

    def overrule(self):
        return self.ask(PROMPT, 1, overrule=True)["overruled"] == 1


@pytest.fixture(scope="module")
def driver():
    return Header
