"""vLLM's and SGLang's servers, as the openai client sees them."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import engines
import openai
import probe
from promises import Driver, Refused


class Server(Driver):
    engine: str
    flags = ()
    environment = {}
    settings = [
        {"top_k": 40, "top_p": 0.95, "min_p": 0.01, "temperature": 1.2},
        {"repetition_penalty": 1.3, "frequency_penalty": 0.5, "presence_penalty": 0.5},
        {"kbt": {"xtc_probability": 0.5, "top_n_sigma": 3, "dry_multiplier": 1}},
        {"kbt": {"mirostat": 2}},
        {"kbt": {"adaptive_target": 0.3}, "min_p": 0.01},
    ]
    unserved = {"kbt": {"mirostat": 2, "mirostat_tau": -1}}, "mirostat_tau"

    def start(self):
        serving = engines.serving(
            self.engine,
            self.model.folder,
            None if self.stock else self.options or {},
            self.flags,
            probe=Path(probe.__file__),
            TORCHDYNAMO_DISABLE="1",
            **self.environment,
        )
        try:
            self.server = self.enter_context(serving)
        except RuntimeError as error:
            raise Refused(error) from error
        url = f"{self.server.http.base_url}/v1"
        self.client = openai.OpenAI(
            base_url=url, api_key="none", max_retries=0, http_client=self.server.http
        )

    @property
    def pid(self):
        """Of the process that samples."""
        parent = self.server.pid
        children = " ".join(map(Path.read_text, Path(f"/proc/{parent}/task").glob("*/children")))
        names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in children.split()}
        return next(pid for pid, name in names.items() if "Engine" in name or "sched" in name)

    def complete(self, prompt, count, kbt=None, **request):
        usual = {"temperature": 1, "top_p": 1, "return_token_ids": True}
        if kbt is not None:
            usual[self.extra_field] = {"kbt": kbt if isinstance(kbt, str) else json.dumps(kbt)}
        try:
            return self.client.completions.create(
                model=str(self.model.folder),
                prompt=prompt,
                max_tokens=count,
                extra_body=usual | request,
            ).choices
        except openai.APIStatusError as error:
            raise Refused(error) from error

    def write(self, prompt, count, **request):
        return self.complete(prompt, count, **request)[0].token_ids

    def batch(self, prompts, count, **request):
        return [choice.token_ids for choice in self.complete(prompts, count, **request)]

    def choices(self, prompt, count, **request):
        return self.batch(prompt, count, n=3, **request)

    def logprobs(self, prompt, count):
        return self.complete(prompt, count, temperature=0, logprobs=1)[0].logprobs.token_logprobs

    def overrule(self):
        self.write([1, probe.OVERRULE], 4, kbt={})

    def together(self, calls):
        """The result or the refusal of each of these, which are made at once."""
        with ThreadPoolExecutor(len(calls)) as pool:
            futures = [pool.submit(call) for call in calls]
        return [future.exception() or future.result() for future in futures]


class Vllm(Server):
    name = "vLLM"
    engine = dialect = "vllm"
    extra_field = "vllm_xargs"

    def grammar(self, regex):
        return {"structured_outputs": {"regex": regex}}


class Sglang(Server):
    name = "SGLang"
    engine = dialect = "sglang"
    extra_field = "custom_params"

    def grammar(self, regex):
        return {"regex": regex}
