"""The contract, in llama-cpp-python."""

import warnings

import engines
import pytest
from in_python import *  # noqa: F403
from promises import *  # noqa: F403
from promises import PROMPT, Driver, refusing

engines.install_llama_cpp()

import llama_cpp  # noqa: E402
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding  # noqa: E402

from kbt.llama_cpp import attach  # noqa: E402


class LlamaCppPython(Driver):
    name = "llama-cpp-python"
    settings = [
        {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "typical_p": 0.9},
        {"presence_penalty": 1, "frequency_penalty": 1, "repetition_penalty": 1.5},
        {"mirostat_mode": 1},
        {"mirostat_mode": 2},
        {"logits_processor": [lambda _, row: row + 1]},
    ]
    unserved = {"mirostat_mode": 2, "mirostat_tau": -1}, "mirostat_tau"

    @refusing
    def start(self):
        drafter = LlamaPromptLookupDecoding(1, 4) if self.drafts else None
        more = {"n_ctx": 512, "logits_all": True, "draft_model": drafter, "verbose": False}
        self.llm = llama_cpp.Llama(str(self.model.gguf), **more)
        self.callback(self.llm.close)
        if not self.stock:
            attach(self.llm, self.options)

    @refusing
    def write(self, prompt, count, repetition_penalty=1, **request):
        seen = []  # A reply has text, and no ids.
        usual = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0}
        usual |= {"repeat_penalty": repetition_penalty, "max_tokens": count + 4}
        watch = llama_cpp.StoppingCriteriaList([lambda ids, _: seen.append(ids.tolist()) or False])
        self.llm.reset()
        self.llm.create_completion(prompt, stopping_criteria=watch, **usual | request)
        return max(seen, key=len)[len(prompt) :][:count]

    def logprobs(self, prompt, count):
        self.llm.reset()
        reply = self.llm.create_completion(prompt, max_tokens=count, temperature=0, logprobs=1)
        return reply["choices"][0]["logprobs"]["token_logprobs"]

    @refusing
    def overrule(self):
        with warnings.catch_warnings(record=True, action="always") as said:
            next(self.llm.generate(PROMPT))
            self.llm.eval([5])
            self.llm.sample()
        return any("than the one that kbt drew" in str(each.message) for each in said)


@pytest.fixture(scope="module")
def driver():
    return LlamaCppPython
