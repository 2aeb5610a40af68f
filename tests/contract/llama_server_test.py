"""The contract, in two releases of llama-server under kbt-llama."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import llama_server
import pytest
from promises import *  # noqa: F403
from promises import LLAMA_SETTINGS, Driver, Refused

OLD = Path(subprocess.check_output(["tools/provision", "tools/env/llama.yml"], text=True).strip())
GRAMMAR = "root ::= " + " | ".join(f'"word {i}"' for i in range(3000))


class Server(Driver):
    name = "llama-server"
    prefix = llama_server.current_prefix()
    settings = [
        *LLAMA_SETTINGS,
        {"samplers": ["top_k", "penalties", "temperature"], "top_k": 3, "repeat_penalty": 2},
        {"samplers": ["top_k", "dry", "top_p", "temperature"], "top_k": 2, "dry_multiplier": 1},
    ]
    unserved = {"mirostat": 2, "mirostat_tau": -1, "grammar": GRAMMAR}, "mirostat_tau"

    def launcher(self):
        own = ["--kbt-options", json.dumps(self.options)] if self.options else []
        return [] if self.stock else ["tools/kbt-llama", *own]

    def start(self):
        flags = ["-m", self.model.gguf, "-c", "1024", "-np", "3", "--cache-ram", "0"]
        flags += [
            "-md",
            self.model.gguf,
            "--spec-type",
            "draft-simple",
            "--spec-draft-p-min",
            "0",
        ] * self.drafts
        command = [*self.launcher(), self.prefix / "bin/llama-server", *flags]
        try:
            self.server = self.enter_context(llama_server.serving(command))
        except RuntimeError as error:
            raise Refused(error) from error
        self.pid = self.server.pid

    def post(self, prompt, count, repetition_penalty=1, logit_bias=None, **request):
        usual = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "cache_prompt": False}
        usual |= {"repeat_penalty": repetition_penalty, "logit_bias": [*(logit_bias or {}).items()]}
        usual |= {"prompt": prompt, "n_predict": count, "return_tokens": True}
        reply = self.server.http.post("/completion", json=usual | request)
        if reply.is_error:
            raise Refused(reply.text)
        return reply.json()

    def write(self, prompt, count, **request):
        return self.post(prompt, count, **request)["tokens"]

    def batch(self, prompts, count, **request):
        with ThreadPoolExecutor(3) as pool:
            return [*pool.map(lambda prompt: self.write(prompt, count, **request), prompts)]

    def choices(self, prompt, count, **request):
        return [reply["tokens"] for reply in self.post(prompt, count, n=3, **request)]

    # It adds the weights one by one in float32, which loses the tail. //tests/llama holds kbt's sum.
    error_of_stock_logprobs = 3e-4

    def logprobs(self, prompt, count):
        steps = self.post(prompt, count, temperature=0, n_probs=1)["completion_probabilities"]
        return [step["logprob"] for step in steps]

    def overrule(self):
        """llama-speculative chooses tokens by a ratio test of its own."""
        flags = [
            "-m",
            self.model.gguf,
            "-md",
            self.model.gguf,
            "-p",
            "oak",
            "-n",
            "40",
            "-c",
            "256",
        ]
        command = [*self.launcher(), OLD / "bin/llama-speculative", *flags]
        result = subprocess.run(command, capture_output=True, errors="replace")
        if result.returncode == 1:
            raise Refused(result.stderr)
        return result.returncode == 0 and "another token than the one that kbt" in result.stderr


class OldServer(Server):
    name = "llama-server b9222"
    prefix = OLD


@pytest.fixture(scope="module", params=[Server, OldServer])
def driver(request):
    return request.param
