"""generate(head=True) gives the same tokens, or says why it stands aside."""

import copy
import random

import pytest
import tiny
import torch
import transformers

from kbt.transformers import _head, attach, generate
from kbt.transformers._tail import find_tail

pytestmark = pytest.mark.filterwarnings("error:kbt")
SAMPLING = {"do_sample": True, "top_p": 0.9, "max_new_tokens": 12, "min_new_tokens": 12, "seed": 1}
PROMPT = {"input_ids": torch.tensor([[3, 4, 5]]), "attention_mask": torch.ones(1, 3)}


def draws_with_the_same_tokens(model, **kwargs):
    """How many tokens came through the model's Head."""
    expected = generate(model, **SAMPLING | kwargs)
    assert generate(model, head=True, **SAMPLING | kwargs).tolist() == expected.tolist()
    _, head = _head._heads.get(model.get_output_embeddings(), (None, None))
    return head.counts["draws"] if head else 0


@pytest.mark.parametrize("name", ["gpt2", "llama", "mamba", "t5", "bart", "llava"])
def test_each_architecture(name):
    for seed in range(3):
        inputs = tiny.inputs(name, random.Random(seed)) | {"forced_eos_token_id": None}
        assert draws_with_the_same_tokens(tiny.model(name), **inputs) >= 11


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_real_model(dtype):
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", dtype=dtype)
    assert draws_with_the_same_tokens(model, repetition_penalty=1.2, **PROMPT) == 11


def test_a_soft_cap_and_a_scale():
    torch.manual_seed(0)
    shape = tiny.IDS | tiny.LAYERS | {"num_key_value_heads": 2, "initializer_range": 0.4}
    for model in [
        transformers.Gemma2ForCausalLM(
            transformers.Gemma2Config(**shape, final_logit_softcapping=2.0)
        ),
        transformers.GraniteForCausalLM(transformers.GraniteConfig(**shape, logits_scaling=3.0)),
    ]:
        assert draws_with_the_same_tokens(model.eval(), **PROMPT) == 11


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (
            "FalconH1",
            {
                "lm_head_multiplier": 0.3,
                "mamba_d_ssm": 16,
                "mamba_n_heads": 2,
                "mamba_chunk_size": 4,
                "mamba_d_state": 4,
            },
        ),
        ("HyperCLOVAX", {"logits_scaling": 0.125}),
        ("MiniCPM3", {"dim_model_base": 4}),
        ("RecurrentGemma", {"logits_soft_cap": 3.0, "num_hidden_layers": 3}),
        ("Cohere", {"logit_scale": 0.0625}),
        ("Llama", {"logits_scaling": None, "final_logit_softcapping": 2.0}),  # It reads neither.
    ],
)
def test_the_scale_and_the_cap_come_from_the_logits(name, settings):
    if not hasattr(transformers, f"{name}Config"):
        pytest.skip("this release lacks the architecture")
    torch.manual_seed(0)
    shape = tiny.IDS | tiny.LAYERS | {"num_key_value_heads": 2, "initializer_range": 0.4}
    config = getattr(transformers, f"{name}Config")(**shape | settings)
    model = getattr(transformers, f"{name}ForCausalLM")(config).eval()
    assert draws_with_the_same_tokens(model, **PROMPT) == 11


@pytest.mark.parametrize("spread", [0.2, 3, 60])
@pytest.mark.parametrize(("scale", "cap"), [(1, 30), (0.25, 2), (1 / 3, 0), (7.5, 50)])
def test_a_tail_is_found_at_any_size_of_logits(scale, cap, spread):
    torch.manual_seed(0)
    products = spread * torch.randn(5000)
    logits = torch.tanh(products * scale / cap) * cap if cap else products * scale
    assert find_tail(products, logits) == pytest.approx((scale, cap), rel=1e-6)


def test_an_edit_of_one_row_between_calls_counts():
    model = copy.deepcopy(tiny.model("llama"))
    greedy = PROMPT | {"do_sample": False, "top_p": None}
    draws_with_the_same_tokens(model, **greedy)
    with torch.no_grad():
        text = generate(model, **SAMPLING | greedy)
        first, later = model.model(text).last_hidden_state[0, [2, 5]]
    # At right angles to the first step's state, so that no check of that step could see it.
    model.lm_head.weight.data[33] += 9 * (later - first * (later @ first) / (first @ first))
    assert generate(model, **SAMPLING | greedy).tolist() != text.tolist()
    assert draws_with_the_same_tokens(model, **greedy) == 11


def test_weights_that_change_get_a_new_head():
    model = copy.deepcopy(tiny.model("llama"))
    draws_with_the_same_tokens(model, **PROMPT)
    model.lm_head.weight.data[1:] *= -3
    assert draws_with_the_same_tokens(model, **PROMPT) == 11


class Odd(transformers.LlamaForCausalLM):
    def forward(self, input_ids=None, attention_mask=None, **kwargs):
        result = super().forward(input_ids, attention_mask, **kwargs)
        result.logits = result.logits.flip(-1)
        return result


def test_it_stands_aside_where_it_would_be_wrong_or_slower():
    llama = tiny.model("llama")
    many = {key: value.repeat(40, 1) for key, value in PROMPT.items()}
    for model, kwargs, why in [
        (Odd(llama.config).eval(), PROMPT, "the model gives token"),
        (llama, PROMPT | {"logits_processor": [lambda _, scores: scores / 2]}, "reads the logits"),
        (llama, many, "torch is faster"),
        (copy.deepcopy(llama).half(), PROMPT, "float16"),
    ]:
        with pytest.warns(UserWarning, match=f"the head is off: .*{why}"):
            draws_with_the_same_tokens(model, **kwargs)


def test_whoever_asks_for_logits_gets_true_ones():
    model = copy.deepcopy(tiny.model("llama"))
    attach(model, head=True)
    ids = model.generate(**PROMPT, **SAMPLING)
    with pytest.warns(UserWarning, match="holds the logits"):
        result = model.generate(
            **PROMPT, **SAMPLING, output_logits=True, return_dict_in_generate=True
        )
    assert result.sequences.tolist() == ids.tolist()
    torch.testing.assert_close(
        torch.stack(result.logits, 1), model(ids).logits[:, 2:-1], atol=1e-4, rtol=0
    )
