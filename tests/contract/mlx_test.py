"""The contract, in mlx-lm."""

import engines
import pytest
from in_python import *  # noqa: F403
from promises import *  # noqa: F403
from promises import PROMPT, Driver, refusing

engines.install_mlx()

import mlx.core as mx  # noqa: E402
from mlx_lm.generate import BatchGenerator, generate_step, speculative_generate_step  # noqa: E402
from mlx_lm.sample_utils import make_logits_processors  # noqa: E402
from mlx_lm.utils import load  # noqa: E402

from kbt.mlx import sampling  # noqa: E402


class Mlx(Driver):
    name = "mlx-lm"
    settings = [
        {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "typical_p": 0.9, "top_n_sigma": 3},
        {"xtc_probability": 0.5, "dynatemp_range": 0.5, "dry_multiplier": 1},
        {"mirostat": 2, "repetition_penalty": 1.5},
        {"adaptive_target": 0.3, "min_p": 0.01},
    ]
    unserved = {"num_beams": 2}, "num_beams"

    def start(self):
        self.llm, self.tokenizer = load(str(self.model.folder))
        self.llm.set_dtype(mx.float32)

    def keywords(self, prompt, **request):
        if self.stock:
            penalty = {"repetition_penalty": request.get("repetition_penalty")}
            return {
                "logits_processors": make_logits_processors(**penalty, repetition_context_size=99)
            }
        return sampling(prompt=prompt, tokenizer=self.tokenizer, **request | (self.options or {}))

    def steps(self, prompt, count, keywords):
        if self.drafts:
            return speculative_generate_step(
                mx.array(prompt), self.llm, self.llm, max_tokens=count, **keywords
            )
        return generate_step(mx.array(prompt), self.llm, max_tokens=count, **keywords)

    @refusing
    def write(self, prompt, count, **request):
        return [step[0] for step in self.steps(prompt, count, self.keywords(prompt, **request))]

    def batch(self, prompts, count, **request):
        each = [self.keywords(prompt, **request) for prompt in prompts]
        generator = BatchGenerator(self.llm, max_tokens=count)
        ids = generator.insert(
            prompts,
            samplers=[own["sampler"] for own in each],
            logits_processors=[own["logits_processors"] for own in each],
        )
        texts = {uid: [] for uid in ids}
        while responses := generator.next_generated():
            for response in responses:
                texts[response.uid].append(response.token)
        return [*texts.values()]

    def choices(self, prompt, count, **request):
        return [self.write(prompt, count, sequence=i, **request) for i in range(3)]

    def logprobs(self, prompt, count):
        steps = self.steps(prompt, count, self.keywords(prompt, temperature=0))
        return [row[token].item() for token, row in steps]

    @refusing
    def overrule(self):
        keywords = self.keywords(PROMPT)
        [*self.steps(PROMPT, 3, keywords | {"sampler": lambda row: keywords["sampler"](row) * 0})]


@pytest.fixture(scope="module")
def driver():
    return Mlx
