"""The contract, in transformers' generate."""

import warnings

import pytest
import torch
import transformers
from in_python import *  # noqa: F403
from promises import *  # noqa: F403
from promises import PROMPT, Driver, refusing

from kbt.transformers import attach, score


class Transformers(Driver):
    name = "transformers"
    settings = [
        {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "typical_p": 0.9},
        {"epsilon_cutoff": 0.01, "eta_cutoff": 0.01, "no_repeat_ngram_size": 2},
        {"repetition_penalty": 1.5, "logits_processor": [lambda _, scores: scores + 1]},
        {"kbt_options": {"mirostat": 2, "dry_multiplier": 1}},
        {"kbt_options": {"xtc_probability": 0.5, "banned_sequences": None, "vocab_size": None}},
    ]
    unserved = {"num_beams": 2}, "num_beams"

    def load(self):
        return transformers.AutoModelForCausalLM.from_pretrained(self.model.folder, dtype="float32")

    @refusing
    def start(self):
        self.llm, self.assistant = self.load(), self.load() if self.drafts else None
        if not self.stock:
            attach(self.llm, kbt_options=self.options, tokenizer=self.model.tokenizer)

    @refusing
    def batch(self, prompts, count, temperature=1.0, logit_bias=None, **request):
        width = max(map(len, prompts))
        ids = torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts])
        usual = {"attention_mask": (ids != 0).long(), "max_new_tokens": count, "pad_token_id": 0}
        usual |= {"do_sample": True, "top_k": 0} if temperature else {"do_sample": False}
        if logit_bias:
            usual["sequence_bias"] = [[[token], float(bias)] for token, bias in logit_bias.items()]
        text = self.llm.generate(ids, assistant_model=self.assistant, **usual | request)
        return text[:, width:].tolist()

    def write(self, prompt, count, **request):
        return self.batch([prompt], count, **request)[0]

    def choices(self, prompt, count, **request):
        return self.batch([prompt], count, num_return_sequences=3, **request)

    def logprobs(self, prompt, count):
        ids, more = torch.tensor([prompt]), {"output_logits": True, "return_dict_in_generate": True}
        output = self.llm.generate(ids, max_new_tokens=count, do_sample=False, **more)
        if self.stock:
            return [row.log_softmax(-1).max().item() for row in output.logits]
        return score(self.llm, output, ids, scale="raw").logprobs[0].tolist()

    def overrule(self):
        def edit(ids, _, **__):
            ids[:, -1] = 5
            return torch.zeros(len(ids), dtype=torch.bool)

        with warnings.catch_warnings(record=True, action="always") as said:
            self.write(PROMPT, 3, stopping_criteria=[edit])
        return any("than the one that kbt drew" in str(each.message) for each in said)


@pytest.fixture(scope="module")
def driver():
    return Transformers
