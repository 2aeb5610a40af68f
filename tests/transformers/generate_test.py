"""GPT-2 writes text through kbt.transformers.generate."""

import json

import llguidance
import llguidance.hf
import llguidance.numpy
import pytest
import torch
import transformers

import kbt
from kbt.transformers import generate

NAME = "openai-community/gpt2"
PROMPTS = ["The ferry left the harbour an hour late, and", "Things to pack"]
TOKENIZER = transformers.AutoTokenizer.from_pretrained(
    NAME, padding_side="left", pad_token="<|endoftext|>"
)
MODEL = transformers.AutoModelForCausalLM.from_pretrained(NAME).eval()


def run(generator, prompts=PROMPTS[:1], max_new_tokens=12, **kwargs):
    inputs = TOKENIZER(prompts, return_tensors="pt", padding=True)
    result = generator(
        **inputs, max_new_tokens=max_new_tokens, pad_token_id=TOKENIZER.pad_token_id, **kwargs
    )
    return (
        result
        if kwargs.get("return_dict_in_generate")
        else result[:, inputs.input_ids.shape[1] :].tolist()
    )


def ours(**kwargs):
    return generate(MODEL, **kwargs)


class Squash(transformers.LogitsProcessor):
    """Does not commute with a penalty or with a temperature, so it shows its place in the order."""

    def __call__(self, input_ids, scores):
        return scores - scores.max() + 3


SETTINGS = [
    {},
    {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2, "bad_words_ids": [[262]]},
    {"repetition_penalty": 1.3, "logits_processor": [Squash()]},
    {
        "repetition_penalty": 3.0,
        "logits_processor": [transformers.RepetitionPenaltyLogitsProcessor(1.01)],
    },
    {"prefix_allowed_tokens_fn": lambda row, ids: list(range(1000, 1100))},
    {"eos_token_id": [11, 13], "min_new_tokens": 3, "max_new_tokens": 30},
    {"stop_strings": ["the"], "tokenizer": TOKENIZER},
    {"forced_eos_token_id": 13, "sequence_bias": {(262,): -10.0}},
]


@pytest.mark.parametrize("settings", SETTINGS)
def test_greedy_text_is_transformers_own(settings):
    assert run(ours, **settings) == run(MODEL.generate, **settings)


def test_rows_of_a_batch_finish_apart():
    settings = {"prompts": PROMPTS, "eos_token_id": 13, "max_new_tokens": 25}
    texts = run(ours, **settings)
    assert texts == run(MODEL.generate, **settings)
    assert any(TOKENIZER.pad_token_id in text for text in texts)


@pytest.mark.parametrize("settings", SETTINGS[:4])
def test_scores_are_the_logprobs_of_each_stage_run_once(settings):
    settings = settings | {"do_sample": True, "temperature": 0.7, "top_p": 0.9, "max_new_tokens": 1}
    settings |= {"output_scores": True, "return_dict_in_generate": True}
    result = run(ours, **settings)
    assert type(result.scores[0]) is torch.Tensor
    torch.testing.assert_close(
        result.scores[0],
        run(MODEL.generate, **settings).scores[0].log_softmax(1),
        atol=1e-4,
        rtol=0,
    )
    assert -20 < MODEL.compute_transition_scores(result.sequences, result.scores) < 0


def test_greedy_scores_are_not_one_hot():
    result = run(ours, output_scores=True, output_logits=True, return_dict_in_generate=True)
    torch.testing.assert_close(
        torch.cat(result.scores), torch.cat(result.logits).log_softmax(1), atol=1e-4, rtol=0
    )


def test_copies_of_a_prompt_differ():
    assert len(set(map(tuple, run(ours, do_sample=True, num_return_sequences=8, seed=1)))) == 8
    torch.manual_seed(0)
    first, second = run(ours, PROMPTS[:1] * 2, do_sample=True)
    assert first != second
    torch.manual_seed(0)
    assert run(ours, do_sample=True) == [first]


def test_the_models_own_config_and_kbts_options_apply(monkeypatch):
    greedy = run(ours)
    monkeypatch.setattr(MODEL.generation_config, "suppress_tokens", [greedy[0][0]])
    assert run(ours) == run(MODEL.generate) != greedy
    assert run(ours, max_new_tokens=2, kbt_options={"allowed_token_ids": [77]}) == [[77, 77]]


@pytest.mark.parametrize("top_k", [{}, {"top_k": None}])
def test_top_k_is_50_until_it_is_turned_off(top_k):
    settings = {"do_sample": True, "output_scores": True, "return_dict_in_generate": True}
    kept = [
        run(generator, max_new_tokens=1, **settings, **top_k).scores[0].isfinite().sum()
        for generator in (ours, MODEL.generate)
    ]
    assert kept[0] == kept[1]


@pytest.mark.parametrize(
    "more", [{"repetition_penalty": 1}, {"repetition_penalty": 3}, {"repetition_window": 1}]
)
def test_a_processor_that_does_nothing_changes_nothing(more):
    settings = {"repetition_penalty": 3.0, "kbt_options": more}
    assert run(ours, logits_processor=[lambda _, scores: scores], **settings) == run(
        ours, **settings
    )


def test_one_seed_draws_independently_for_inputs_that_are_not_history():
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=500,
        d_model=8,
        d_kv=4,
        d_ff=8,
        num_layers=1,
        num_heads=1,
        decoder_start_token_id=0,
    )
    t5 = transformers.T5ForConditionalGeneration(config).eval()
    ids = torch.arange(2, 66).view(32, 2)
    settings = {"do_sample": True, "temperature": 100.0, "top_k": 0, "max_new_tokens": 1, "seed": 1}
    tokens = generate(t5, ids, **settings)[:, -1].tolist()
    assert len(set(tokens)) > 24
    padded = {"input_ids": torch.tensor([[4, 5, 0]]), "attention_mask": torch.tensor([[1, 1, 0]])}
    assert generate(t5, **padded, **settings)[0, -1] == tokens[1]
    embeds = MODEL.get_input_embeddings()(ids)
    assert len(set(ours(inputs_embeds=embeds, **settings)[:, -1].tolist())) > 24


def test_a_streamer_gets_the_text():
    streamer = transformers.TextIteratorStreamer(TOKENIZER, skip_prompt=True, timeout=5)
    tokens = run(ours, do_sample=True, seed=1, streamer=streamer)
    assert "".join(streamer) == TOKENIZER.decode(tokens[0])


@pytest.mark.parametrize(
    "setting",
    [
        {"num_beams": 2},
        {"assistant_early_exit": 1},
        {"penalty_alpha": 0.6, "top_k": 4},
        {"dola_layers": "high"},
        {"force_words_ids": [[13]]},
        {"token_healing": True, "tokenizer": TOKENIZER},
    ],
)
def test_what_kbt_cannot_do_is_refused_by_name(setting):
    with pytest.raises(kbt.BadArgument, match=next(iter(setting))):
        run(ours, **setting)
    with pytest.raises(kbt.BadArgument, match="num_beams"):
        generate(
            MODEL, torch.tensor([[5]]), generation_config=transformers.GenerationConfig(num_beams=2)
        )


def test_llguidance_masks_make_gpt2_write_valid_json():
    properties = {
        "ship": {"type": "string", "maxLength": 12},
        "late": {"type": "boolean"},
        "hours": {"type": "integer", "minimum": 0, "maximum": 99},
    }
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    grammar = llguidance.LLMatcher.grammar_from_json_schema(
        schema, defaults={"whitespace_flexible": False}
    )
    vocabulary = llguidance.hf.from_tokenizer(TOKENIZER)
    mask = llguidance.numpy.allocate_token_bitmask(1, vocabulary.vocab_size)
    texts = set()
    for seed in range(3):
        matcher = llguidance.LLMatcher(vocabulary, grammar)
        sampler = kbt.Sampler(top_p=0.95, seed=seed)
        sampler.set_prompt(TOKENIZER.encode("The ferry, as JSON:"))
        cache = {}
        while not matcher.is_stopped():
            llguidance.numpy.fill_next_token_bitmask(matcher, mask)
            unseen = torch.tensor([sampler.output[-1:] or sampler.prompt])
            out = MODEL(unseen, **cache)
            logits, cache = out.logits[:, -1], {k: v for k, v in out.items() if k != "logits"}
            assert matcher.consume_token(sampler.sample(logits, mask))
        texts.add(text := TOKENIZER.decode(sampler.output, skip_special_tokens=True))
        assert [type(value) for value in json.loads(text).values()] == [str, bool, int]
    assert len(texts) == 3


def test_a_prompt_may_hold_an_id_that_has_no_logit():
    """Llama 3.2 Vision's image token equals the length of its rows."""
    torch.manual_seed(0)
    config = transformers.MllamaForCausalLM.config_class(
        vocab_size=32,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=2,
        cross_attention_layers=[],
        rope_scaling={"rope_type": "default"},
        pad_token_id=0,
    )
    model = transformers.MllamaForCausalLM(config).eval()
    settings = {"inputs": torch.tensor([[1, 32, 5]]), "max_new_tokens": 6, "do_sample": False}
    assert generate(model, **settings).tolist() == model.generate(**settings).tolist()
