"""No route through an attached model drops kbt, and `score` follows what `generate` did."""

import copy
import gc
import io
import pickle
import random
import weakref

import numpy as np
import peft
import pytest
import tiny
import torch
import transformers

import kbt
from kbt.transformers import attach, generate, score

PROMPT = torch.tensor([[5, 6, 7]])
ONLY_9 = {"allowed_token_ids": [9]}


def fresh():
    return copy.deepcopy(tiny.model("llama"))


def is_kbts(model):
    return model.generate(input_ids=PROMPT, max_new_tokens=3)[0, 3:].tolist() == [9, 9, 9]


def test_attach_returns_the_model_and_makes_no_cycle():
    assert attach(fresh(), kbt_options=ONLY_9).generate(PROMPT, max_new_tokens=1)[0, -1] == 9
    gc.collect()
    gc.disable()
    try:
        model = attach(fresh(), kbt_options=ONLY_9)
        alive = weakref.ref(model)
        assert is_kbts(model)
        del model
        assert alive() is None
    finally:
        gc.enable()


def test_it_is_saved_as_its_own_class_and_del_undoes_it(tmp_path):
    model = attach(fresh(), kbt_options=ONLY_9)
    model.save_pretrained(tmp_path)
    assert transformers.AutoConfig.from_pretrained(tmp_path).architectures == ["LlamaForCausalLM"]
    torch.save(model, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    assert is_kbts(loaded) and is_kbts(torch.compile(model, backend="eager"))
    for each in (model, loaded):
        del each.generate
        assert type(each) is transformers.LlamaForCausalLM and not is_kbts(each)


def test_a_model_that_release_0_2_pickled_is_still_attached():
    model = fresh()
    old = object.__new__(kbt.transformers._Attached)
    defaults = {"seed": None, "kbt_options": ONLY_9, "head": False}
    vars(old).update(__wrapped__=model.generate, _model=model, _defaults=defaults)
    vars(model)["generate"] = old
    assert is_kbts(pickle.loads(pickle.dumps(model)))


def test_continuous_batching_is_refused_by_name():
    model = attach(fresh())
    with pytest.raises(kbt.BadArgument, match="generate_batch"):
        model.generate_batch([[5, 6, 7]])
    with pytest.raises(kbt.BadArgument, match="paged"):
        model.generate(PROMPT, cache_implementation="paged")


def test_a_loop_that_kbt_cannot_enter_is_refused():
    model = fresh()
    model.generate = lambda *args, **kwargs: PROMPT
    with pytest.raises(kbt.BadArgument, match="loop of its own"):
        attach(model).generate(PROMPT)


def test_peft_keeps_it():
    def adapted(model):
        return peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM"))

    for model in (
        attach(adapted(fresh()), kbt_options=ONLY_9),
        adapted(attach(fresh(), kbt_options=ONLY_9)),
    ):
        assert is_kbts(model) and is_kbts(model.get_base_model())
        assert generate(model, PROMPT, max_new_tokens=1)[0, -1] == 9
        assert is_kbts(model.merge_and_unload())
    model = attach(adapted(fresh()), kbt_options=ONLY_9)
    del model.generate
    assert not is_kbts(model)


@pytest.mark.parametrize("head", ["no", "False", 2])
def test_head_is_true_or_false(head):
    for call in (lambda: attach(fresh(), head=head), lambda: generate(fresh(), PROMPT, head=head)):
        with pytest.raises(kbt.BadArgument, match="head must be True or False"):
            call()


def needing(text, masked):
    """A grammar's processor, which allows only the next token of this text."""

    tokens = iter(text)  # So that a second call for one step would show.

    def processor(ids, scores):
        mask = torch.full_like(scores, masked)
        mask[:, next(tokens)] = 0
        return scores + mask

    return [processor]


@pytest.mark.parametrize("masked", [-torch.inf, -1e9, -1e4])
@pytest.mark.parametrize("do_sample", [False, True])
def test_soft_rules_yield_to_a_processors_mask(masked, do_sample):
    for text, rule in [
        ([8, tiny.EOS], {"min_new_tokens": 4}),
        ([8, 8, 8, 8], {"no_repeat_ngram_size": 3}),
    ]:
        settings = rule | {"do_sample": do_sample, "logits_processor": needing(text, masked)}
        assert generate(fresh(), PROMPT, max_new_tokens=4, **settings)[0, 3:].tolist() == text
        by_prefix = {"prefix_allowed_tokens_fn": lambda _, ids, text=text: [text[len(ids) - 3]]}
        assert (
            generate(fresh(), PROMPT, max_new_tokens=4, **rule, **by_prefix)[0, 3:].tolist() == text
        )


def test_a_processor_that_forbids_the_forced_end_is_told_which_token():
    options = {"reasoning_budget": 0, "reasoning_start": [7], "reasoning_end": [11]}
    with pytest.raises(kbt.NoCandidate, match="forces token 11"):
        generate(fresh(), PROMPT, kbt_options=options, logits_processor=needing([8], -torch.inf))


@pytest.mark.parametrize("name", ["llama", "t5", "bart", "llava"])
@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 1.5},  # With transformers' default top-k.
        {"top_p": 0.8, "repetition_penalty": 1.3, "num_return_sequences": 2, "seed": 1},
        {"kbt_options": {"mirostat": 2}, "logits_processor": [lambda _, scores: scores / 2]},
    ],
)
def test_score_gives_the_logprobs_that_generate_drew_from(name, settings):
    model = tiny.model(name)
    call = (
        tiny.inputs(name, random.Random(5)) | settings | {"do_sample": True, "max_new_tokens": 30}
    )
    out = generate(
        model, **call, output_scores=True, output_logits=True, return_dict_in_generate=True
    )
    new = out.sequences[:, -len(out.scores) :]
    is_real = (new == tiny.EOS).cumsum(1) - (new == tiny.EOS).long() == 0
    generator = torch.get_rng_state()
    for scale, rows in (("final", out.scores), ("raw", [z.log_softmax(1) for z in out.logits])):
        scores = score(model, out, scale=scale, **call)
        wanted = torch.stack(list(rows), 1).gather(2, new[..., None])[..., 0].where(is_real, 0)
        np.testing.assert_allclose(scores.logprobs, wanted, atol=1e-5)
        assert (scores.mask == is_real.numpy()).all()
        assert (scores.drawn == new.where(is_real & ("seed" in call), -1).numpy()).all()
    assert torch.equal(torch.get_rng_state(), generator)


@pytest.mark.parametrize("name", ["llama", "gpt2", "t5"])
def test_score_takes_one_pass_unless_its_logits_would_be_too_many(name, monkeypatch):
    model = tiny.model(name)
    call = tiny.inputs(name, random.Random(5)) | {"do_sample": True, "top_k": 0, "seed": 1}
    call |= {"min_new_tokens": 12, "max_new_tokens": 12}
    text = generate(model, **call)
    passes = []
    with model.register_forward_hook(lambda *_: passes.append(1)):
        wanted = score(model, text, stepwise=True, **call).logprobs
        assert len(passes) == 12
        np.testing.assert_allclose(score(model, text, **call).logprobs, wanted, atol=1e-5)
        assert len(passes) == 13
        five_steps = 5 * len(text) * model.config.vocab_size
        monkeypatch.setattr("kbt.transformers._one_pass._MOST_LOGITS", five_steps)
        np.testing.assert_allclose(score(model, text, **call).logprobs, wanted, atol=1e-5)
        assert len(passes) == 16


def test_score_goes_stepwise_where_one_pass_could_mislead():
    model = copy.deepcopy(tiny.model("llama"))
    call = {"do_sample": True, "top_k": 0, "min_new_tokens": 9, "max_new_tokens": 9, "seed": 1}
    text = generate(model, PROMPT, **call)
    passes = []
    model.register_forward_hook(lambda *_: passes.append(1))
    assert np.isneginf(score(model, text, PROMPT, **call | {"top_k": 2}).logprobs).any()
    assert len(passes) == 1 + 9
    score(model.bfloat16(), text, PROMPT, **call)
    assert len(passes) == 10 + 9
    score(model, text, PROMPT, stepwise=False, **call)
    assert len(passes) == 19 + 1


def test_score_refuses_another_calls_output():
    output = generate(fresh(), PROMPT, max_new_tokens=3)
    with pytest.raises(kbt.BadArgument, match="these inputs and then new tokens"):
        score(fresh(), output, PROMPT + 1)


def test_score_names_do_sample_if_it_was_left_out():
    model, prompt = tiny.model("llama"), torch.tensor([[5, 6, 7]])
    text = generate(
        model, prompt, do_sample=True, temperature=3.0, min_new_tokens=9, max_new_tokens=9, seed=1
    )
    with pytest.raises(kbt.BadArgument, match="do_sample"):
        score(model, text, prompt)


@pytest.mark.parametrize(
    "name",
    [
        "CsmForConditionalGeneration",
        "MusicgenForConditionalGeneration",
        "DiaForConditionalGeneration",
    ]
    + ["MusicgenForCausalLM", "BarkModel", "HiggsAudioV2ForConditionalGeneration"],
)
def test_a_model_of_several_codebooks_is_refused_before_it_starts(name):
    if not hasattr(transformers, name):
        pytest.skip("this release lacks it")
    model = object.__new__(getattr(transformers, name))
    for call in (attach, generate):
        with pytest.raises(kbt.BadArgument, match="several streams"):
            call(model)
