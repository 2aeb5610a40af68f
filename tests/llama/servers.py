"""Both releases of llama-server, for the tests of kbt-llama."""

import contextlib
import json
import subprocess
from pathlib import Path

import llama_server
import openai
import pytest
import wide_model

LAUNCHER = Path("tools/kbt-llama").absolute()
OLD = Path(subprocess.check_output(["tools/provision", "tools/env/llama.yml"], text=True).strip())
CURRENT = llama_server.current_prefix()
WIDE = wide_model.save()
PROMPT = "The ferry left the harbour, and the ferry left"
QUESTION = [{"role": "user", "content": "Name a river and say how long it is."}]


@pytest.fixture(scope="module", params=[OLD, CURRENT], ids=["b9222", "current"])
def release(request):
    return request.param


class Client:
    def __init__(self, server):
        self.http, self.log, self.pid = server.http, server.read_log, server.pid
        self.post = server.post
        self.openai = openai.OpenAI(
            base_url=self.http.base_url.join("/v1"),
            api_key="-",
            http_client=self.http,
            max_retries=0,
        )

    def text(self, count=24, **request):
        extra = {"cache_prompt": False} | request
        reply = self.openai.completions.create(
            model="-", prompt=PROMPT, max_tokens=count, extra_body=extra
        )
        return reply.choices[0].text

    def chat(self, extra=None, **request):
        extra = {"cache_prompt": False} | (extra or {})
        return self.openai.chat.completions.create(
            **{"model": "-", "messages": QUESTION} | request, extra_body=extra
        )

    def complete(self, **request):
        usual = {"prompt": PROMPT, "cache_prompt": False, "return_tokens": True}
        return self.post("/completion", **usual | request)


@contextlib.contextmanager
def serving(release, *flags, model=WIDE, launcher=(LAUNCHER,), options=None):
    own = ["--kbt-options", json.dumps(options)] if options else []
    command = [*launcher, *own, release / "bin/llama-server", "-c", "2048", *flags]
    with llama_server.serving(command + (["-m", model] if model else [])) as server:
        yield Client(server)


def example(model=WIDE, **request):
    """The text that the library gives, with no server."""
    command = ["examples/llama/generate", model, PROMPT, json.dumps(request)]
    return subprocess.check_output(command, text=True).removeprefix(PROMPT).removesuffix("\n")
