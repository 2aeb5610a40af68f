"""Assistants and prompt lookup save passes, and change nothing else."""

import copy

import pytest
import torch
import transformers

import kbt
from kbt.transformers import attach, generate, score

TOKENIZER = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
MODEL, SMALL = (
    transformers.AutoModelForCausalLM.from_pretrained(name)
    for name in ("openai-community/gpt2", "distilbert/distilgpt2")
)
INPUTS = TOKENIZER("One ferry, two ferries, three ferries. One ferry, two", return_tensors="pt")
USUAL = {"do_sample": True, "seed": 3, "max_new_tokens": 20}
DRAFTS = [{"assistant_model": SMALL}, {"assistant_model": MODEL}, {"prompt_lookup_num_tokens": 4}]


class Recorder:
    """A processor with a state, and a streamer."""

    def __init__(self):
        self.seen = []

    def __call__(self, input_ids, scores):
        self.seen.append(input_ids.tolist())
        return scores.index_fill(1, torch.tensor([11 + len(self.seen) % 3]), -torch.inf)

    def put(self, tokens):
        self.seen.append(tokens.tolist())

    def end(self):
        self.seen.append("end")


@pytest.mark.parametrize("drafts", DRAFTS)
@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0.7, "top_p": 0.9, "repetition_penalty": 1.1},
        {"do_sample": False},
        {"kbt_options": {"mirostat": 2, "watermark_key": "a key"}, "top_k": 0},
        {"do_sample": False, "stop_strings": ["three"], "tokenizer": TOKENIZER},
        {"do_sample": False, "eos_token_id": 11},
    ],
)
def test_the_text_and_its_scores_are_the_seeds(drafts, settings):
    ask = {**INPUTS, **USUAL, **settings, "return_dict_in_generate": True}
    ask |= {"output_scores": True, "output_logits": True}
    plain, fast = generate(MODEL, **ask), generate(MODEL, **ask, **drafts)
    assert fast.sequences.tolist() == plain.sequences.tolist()
    for key in ("scores", "logits"):
        torch.testing.assert_close(torch.cat(fast[key]), torch.cat(plain[key]), atol=2e-3, rtol=0)
    [cache] = [value for value in fast.values() if isinstance(value, transformers.Cache)]
    assert cache.get_seq_length() == fast.sequences.shape[1] - 1


@pytest.mark.parametrize("drafts", DRAFTS)
def test_a_processor_and_a_streamer_see_no_rejected_token(drafts):
    plain, fast = Recorder(), Recorder()
    generate(MODEL, **INPUTS, **USUAL, logits_processor=[plain], streamer=plain)
    generate(MODEL, **INPUTS, **USUAL, logits_processor=[fast], streamer=fast, **drafts)
    assert fast.seen == plain.seen


def test_an_attached_model_accepts_the_drafts_of_its_twin():
    model, passes = attach(copy.deepcopy(MODEL)), []
    model.register_forward_hook(lambda *_: passes.append(1))
    ask = {**INPUTS, **USUAL, "temperature": 1.5, "max_new_tokens": 40, "assistant_model": MODEL}
    tokens = model.generate(**ask)
    assert tokens.shape[1] == INPUTS.input_ids.shape[1] + 40 and len(passes) < 20
    assert score(model, tokens, **ask).drawn.tolist() == tokens[:, -40:].tolist()


def test_an_encoder_decoder_gets_transformers_own_drafts():
    name = "google-t5/t5-small"
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    ask = transformers.AutoTokenizer.from_pretrained(name)(
        "translate English to German: The ferry is late.", return_tensors="pt"
    )
    plain = generate(model, **ask, **USUAL)
    assert generate(model, **ask, **USUAL, assistant_model=model).tolist() == plain.tolist()


def test_a_batch_is_refused():
    with pytest.raises(kbt.BadArgument, match="one prompt"):
        generate(MODEL, INPUTS.input_ids.repeat(2, 1), do_sample=True, assistant_model=SMALL)


@pytest.mark.parametrize("name", ["Lfm2", "Qwen3_5"])
def test_an_assistant_with_a_state_runs_as_it_does_without_kbt(name):
    if not hasattr(transformers, f"{name}ForCausalLM"):
        pytest.skip("this release lacks it")
    kind = getattr(transformers, f"{name}ForCausalLM")
    layers = ["conv" if name == "Lfm2" else "linear_attention", "full_attention"]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": 50257}
    assistant = kind(kind.config_class(**sizes, layer_types=layers)).eval()
    try:
        stock = SMALL.generate(**INPUTS, max_new_tokens=6, assistant_model=assistant)
    except (ValueError, RuntimeError, TypeError):
        pytest.skip("this release cannot draft with it")
    assert generate(SMALL, **INPUTS, max_new_tokens=6, assistant_model=assistant).equal(stock)
