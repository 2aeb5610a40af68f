"""kbt.mlx inside mlx-lm's own loops, with tiny random models and with SmolLM2."""

import re
from pathlib import Path

import engines
import numpy as np
import pytest
from huggingface_hub import hf_hub_download

engines.install_mlx()

import mlx.core as mx  # noqa: E402
from mlx_lm.generate import BatchGenerator, generate_step, speculative_generate_step  # noqa: E402
from mlx_lm.models import llama  # noqa: E402
from mlx_lm.models.cache import make_prompt_cache  # noqa: E402

import kbt  # noqa: E402
from kbt.mlx import make_sampler, sampling  # noqa: E402

PROMPT = [5, 9, 2, 7, 9, 11]
SIZE = 48
LENGTH = 24
# One setting of each option that logprobs alone cannot serve.
NEED_MORE = {
    "adaptive_target": 0.2,
    "banned_first_token_ids": list(range(40)),
    "banned_sequences": [[11, token] for token in range(40)],
    "dry_multiplier": 3,
    "frequency_penalty": 2,
    "mask_floor": 0.5,
    "min_length": 12,
    "min_new_tokens": 6,
    "mirostat": 2,
    "no_repeat_ngram_size": 2,
    "presence_penalty": 2,
    "reasoning_budget": 2,
    "repetition_penalty": 3,
    "sequence_bias": [[[11, 3], 20]],
}
STATEFUL = {"seed": 1, "repetition_penalty": 1.5, "frequency_penalty": 0.3, "mirostat": 2}


def tiny(blur=0.0, dtype=mx.float32):
    """The same model each time, or with `blur` a near copy that makes a fair draft."""
    mx.random.seed(0)
    model = llama.Model(
        llama.ModelArgs("llama", 16, 1, 32, 2, 1e-5, SIZE, tie_word_embeddings=False)
    )
    head = model.lm_head
    head.weight = 3 * head.weight + blur * mx.random.normal(head.weight.shape)
    model.set_dtype(dtype)
    return model


MODEL = tiny()


def run(model=MODEL, prompt=PROMPT, length=LENGTH, **kwargs):
    steps = generate_step(mx.array(prompt), model, max_tokens=length, **kwargs)
    return [token for token, _ in steps]


def speculate(draft, count, **kwargs):
    steps = speculative_generate_step(
        mx.array(PROMPT), MODEL, draft, num_draft_tokens=count, max_tokens=LENGTH, **kwargs
    )
    tokens, _, accepted = zip(*steps, strict=True)
    return list(tokens), sum(accepted)


def by_hand(model=MODEL, prompt=PROMPT, edit=lambda row: row, **options):
    """The loop that mlx-lm's should equal, with nothing drawn ahead."""
    sampler = kbt.Sampler(**options)
    sampler.reset(prompt)
    cache = make_prompt_cache(model)
    model(mx.array([prompt[:-1]]), cache=cache)
    token = prompt[-1]
    for _ in range(LENGTH):
        row = edit(model(mx.array([[token]]), cache=cache)[0, -1])
        token = sampler.sample(np.array(row.astype(mx.float32)))
    return sampler.output


def batch(generator, uids):
    texts = {uid: [] for uid in uids}
    while responses := generator.next_generated():
        for response in responses:
            texts[response.uid].append(response.token)
    return list(texts.values())


def test_the_manuals_examples_run_on_a_real_model(capsys, monkeypatch):
    # mlx-lm lists a repository before it downloads, and not every mirror of the hub can do that.
    def folder_of(repo, **_):
        files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
        return [Path(hf_hub_download(repo, name)).parent for name in files][0]

    monkeypatch.setattr("mlx_lm.utils.snapshot_download", folder_of)
    names = {}
    exec(engines.examples("mlx-lm"), names)
    tokenizer, sampler = names["tokenizer"], names["settings"]["sampler"].__self__._sampler
    assert tokenizer.decode(sampler.prompt) == "The ferry left"
    *returned, _drawn_ahead = sampler.output
    assert capsys.readouterr().out.endswith(f"\n{tokenizer.decode(returned).lstrip()}\n")


def test_a_sampler_alone_keeps_mlx_lms_greedy_text():
    assert run(sampler=make_sampler(top_k=1)) == run()
    assert speculate(tiny(0.2), 3, sampler=make_sampler(top_k=1))[0] == run()


def test_a_sampler_alone_is_one_stream_of_draws():
    sampler = make_sampler(seed=1, temperature=3)
    first = run(sampler=sampler)
    assert run(sampler=sampler) != first
    assert run(sampler=make_sampler(seed=1, temperature=3)) == first

    generator = BatchGenerator(MODEL, max_tokens=LENGTH, sampler=sampler)
    texts = batch(generator, generator.insert([PROMPT] * 3))
    assert len({tuple(text) for text in texts}) == 3


@pytest.mark.parametrize("dtype", [mx.float32, mx.float16, mx.bfloat16], ids=str)
def test_a_sampler_alone_follows_the_distribution(dtype):
    rows = mx.log(mx.array([[0.5, 0.25, 0.15, 0.1]] * 4000)).astype(dtype)
    counts = np.bincount(make_sampler(seed=1, top_k=3)(rows).tolist(), minlength=4)
    assert counts[3] == 0
    assert counts[:3] / 4000 == pytest.approx(np.array([0.5, 0.25, 0.15]) / 0.9, abs=0.03)  # 3.8σ.


@pytest.mark.parametrize("name", NEED_MORE)
def test_what_a_sampler_alone_refuses_works_with_the_processor(name):
    plain = {"seed": 1, "eos_token_ids": range(40), "mirostat_tau": 1, "dry_allowed_length": 1}
    plain |= {"reasoning_start": [11], "reasoning_end": [3, 4]}
    if name == "reasoning_budget":
        del plain["eos_token_ids"]  # They would end the turn, and so the block.
    options = {**plain, name: NEED_MORE[name]}
    with pytest.raises(kbt.BadArgument, match=f"^{name}: .*sampling"):
        make_sampler(**options)
    assert run(**sampling(prompt=PROMPT, **options)) == by_hand(**options) != by_hand(**plain)


def test_every_edit_is_refused_alone_or_known_to_need_no_history():
    """Fails on a new option, until someone has decided which it is."""
    harmless = """logit_bias allowed_token_ids eos_token_ids banned_sequences_see_prompt
        repetition_window repetition_sees_prompt frequency_window frequency_sees_prompt
        presence_window presence_sees_prompt dry_base dry_allowed_length dry_window dry_sees_prompt
        dry_sequence_breakers dry_breaker_sets dry_before_penalties skips_absent_ids vocab_size
        reasoning_start reasoning_end reasoning_message reasoning_other_ends reasoning_opening
        reasoning_fragments penalties_before_biases loops_may_end_turn"""
    stages = """temperature dynatemp_range dynatemp_exponent target_entropy top_k top_k_keeps_ties
        top_p min_p top_n_sigma top_h typical_p epsilon_cutoff eta_cutoff xtc_probability
        xtc_threshold min_keep order mirostat_tau mirostat_eta adaptive_decay seed sequence
        watermark_key prompt"""
    options = set(re.findall(r"^    (\w+): ", kbt.Sampler.__init__.__doc__, re.MULTILINE))
    assert "dry_base" in options
    assert options - NEED_MORE.keys() - {*harmless.split(), *stages.split()} == {"break_loops"}
    with pytest.raises(kbt.BadArgument, match="^break_loops: .*sampling"):
        make_sampler(break_loops=True)  # The contract's suite writes a text that is long enough.


def test_the_penalty_sees_logits_and_not_logprobs():
    options = {"seed": 1, "repetition_penalty": 1.5}
    normalised = by_hand(edit=lambda row: row - mx.logsumexp(row), **options)
    assert run(**sampling(prompt=PROMPT, **options)) == by_hand(**options) != normalised


def test_a_bfloat16_model():
    model = tiny(dtype=mx.bfloat16)
    assert run(model, **sampling(prompt=PROMPT, **STATEFUL)) == by_hand(model, **STATEFUL)


def test_the_callers_processors_run_first():
    def halve(tokens, logits):
        return logits / 2

    options = {"seed": 1, "logit_bias": {3: 2}}
    ours = run(**sampling(logits_processors=[halve], **options))
    assert ours == by_hand(edit=lambda row: row / 2, **options) != by_hand(**options)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_draft_model_leaves_the_text_alone(count):
    tokens, accepted = speculate(tiny(0.2), count, **sampling(prompt=PROMPT, **STATEFUL))
    assert tokens == by_hand(**STATEFUL)
    assert 0 < accepted < speculate(MODEL, count, **sampling(prompt=PROMPT, **STATEFUL))[1]


@pytest.mark.parametrize("cached", [3, 5])
def test_a_prompt_cache_leaves_the_text_alone(cached):
    cache = make_prompt_cache(MODEL)
    MODEL(mx.array([PROMPT[:cached]]), cache=cache)
    tokens = run(prompt=PROMPT[cached:], prompt_cache=cache, **sampling(prompt=PROMPT, **STATEFUL))
    assert tokens == by_hand(**STATEFUL)


@pytest.mark.parametrize("name", NEED_MORE)
def test_a_cache_that_hides_the_prompt_is_refused_or_harmless(name):
    options = {"top_k": 1, "eos_token_ids": [0], "reasoning_start": [9], "reasoning_end": [3]}
    options[name] = NEED_MORE[name]
    cache = make_prompt_cache(MODEL)
    MODEL(mx.array([PROMPT[:3]]), cache=cache)
    try:
        settings = sampling(**options)
    except kbt.BadArgument as error:
        assert str(error).startswith(f"prompt: {name} reads it")
    else:
        assert run(prompt=PROMPT[3:], prompt_cache=cache, **settings) == by_hand(**options)


def test_a_batch_cannot_share_one():
    generator = BatchGenerator(MODEL, max_tokens=LENGTH, **sampling())
    with pytest.raises(kbt.BadArgument, match="batch"):
        batch(generator, generator.insert([PROMPT, PROMPT]))


def test_a_second_call_is_refused():
    once = sampling()
    output = run(**once)
    for prompt in (PROMPT, PROMPT + output, [1, 2]):
        with pytest.raises(kbt.BadArgument, match="one call"):
            run(prompt=prompt, **once)

    once = sampling(prompt=PROMPT)
    speculate(MODEL, 2, **once)
    with pytest.raises(kbt.BadArgument, match="one call"):
        speculate(MODEL, 2, **once)


def test_a_history_that_would_be_wrong_is_refused():
    with pytest.raises(kbt.BadArgument, match="^prompt: .*draft_model"):
        speculate(MODEL, 2, **sampling())
    with pytest.raises(kbt.BadArgument, match="^prompt: it does not end"):
        run(**sampling(prompt=PROMPT[:-1]))
    with pytest.raises(kbt.BadArgument, match="^logits_processors: "):
        run(sampler=sampling()["sampler"])
