"""What `attach` was given, the model's config and a call's settings merge, and none is lost."""

import copy
import io
import warnings

import pytest
import torch
import transformers
from tiny import BUILDERS, PAD

import kbt
from kbt.transformers import attach, generate

KEY = "hunter2"
PROMPT = torch.tensor([[5, 6, 7]])


@pytest.fixture
def model():
    torch.manual_seed(0)
    model = BUILDERS["llama"]().eval()
    model.generation_config.eos_token_id = None
    return model


def write(model, prompt=PROMPT, through=None, **settings):
    call = model.generate if through is None else lambda *a, **k: through(model, *a, **k)
    if "generation_config" not in settings:
        settings.setdefault("max_new_tokens", 12)
    return call(prompt, **settings)[:, prompt.shape[1] :].tolist()


def config(**settings):
    return transformers.GenerationConfig(max_new_tokens=12, **settings)


def is_marked(model, **settings):
    [tokens] = write(model, do_sample=True, max_new_tokens=40, **settings)
    return kbt.watermark.detect(tokens, KEY).p_value < 1e-6


def test_the_attached_key_marks_every_call(model):
    assert is_marked(model, through=generate, kbt_options={"watermark_key": KEY})
    attach(model, kbt_options={"watermark_key": KEY})
    assert is_marked(model, kbt_options={"dry_multiplier": 0.8})
    assert is_marked(model, kbt_options={"watermark_key": KEY})
    assert is_marked(model, through=generate) and is_marked(copy.deepcopy(model))
    for key in (None, "other"):
        with pytest.raises(kbt.BadArgument, match="cannot set or clear"):
            write(model, kbt_options={"watermark_key": key})


def test_a_saved_model_lacks_the_key_and_asks_for_it(model):
    attach(model, kbt_options={"watermark_key": KEY})
    torch.save(model, file := io.BytesIO())
    assert KEY.encode() not in file.getvalue() and is_marked(model)
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    with pytest.raises(kbt.BadArgument, match="give it again"):
        write(loaded, do_sample=True)
    assert is_marked(loaded, kbt_options={"watermark_key": KEY})


def test_a_call_beats_attach_and_attach_beats_the_models_config(model):
    greedy = write(model)
    at = {
        t: write(model, through=generate, do_sample=True, temperature=t, seed=1)
        for t in (0.02, 5.0)
    }
    assert greedy != at[0.02] != at[5.0] != greedy
    model.generation_config.do_sample, model.generation_config.temperature = True, 0.3
    attach(model, kbt_options={"temperature": 5})
    assert write(model, seed=1) == at[5.0]
    assert write(model, do_sample=False) == greedy
    # transformers 4 takes False for unset, and puts the model's value there unless told not to.
    as_given = {"use_model_defaults": False} if transformers.__version__.startswith("4.") else {}
    assert write(model, generation_config=config(do_sample=False), **as_given) == greedy
    assert write(model, temperature=0.02, seed=1) == at[0.02]
    assert (
        write(model, generation_config=config(do_sample=True, temperature=0.02, seed=1)) == at[0.02]
    )


def test_what_a_pipeline_fills_in_is_no_request(model):
    options = {"temperature": 0.02, "top_k": 5, "repetition_penalty": 2.0}
    wanted = write(model, through=generate, do_sample=True, seed=1, **options)
    filled = transformers.TextGenerationPipeline._default_generation_config
    filled = model._prepare_generation_config(copy.deepcopy(filled), max_new_tokens=12)[0]
    attach(model, kbt_options=options)
    assert write(model, generation_config=filled, seed=1) == wanted


def test_kbt_options_count_in_a_config(model):
    attach(model)
    assert write(model, generation_config=config(kbt_options={"allowed_token_ids": [9]})) == [
        [9] * 12
    ]
    model.generation_config.kbt_options = {"allowed_token_ids": [8]}
    assert write(model) == [[8] * 12]


def test_a_cut_that_greedy_decoding_ignores_is_named(model):
    with pytest.warns(UserWarning, match="ignores min_p; set do_sample=True"):
        write(model, through=generate, kbt_options={"min_p": 0.05})
    attach(model, kbt_options={"min_p": 0.05})
    with pytest.warns(UserWarning, match="ignores min_p"):
        write(model)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        write(model, do_sample=False)


def test_an_attached_seed_fixes_a_stream_and_a_calls_seed_that_call(model):
    def stream():
        attach(model, seed=1)
        return [row for _ in range(2) for row in write(model, PROMPT.repeat(3, 1), do_sample=True)]

    rows = stream()
    assert len({tuple(row) for row in rows}) == 6 and stream() == rows
    assert write(model, do_sample=True, seed=1) == write(model, do_sample=True, seed=1) == rows[:1]
    seeded = config(do_sample=True, seed=2)
    assert write(model, generation_config=seeded) == write(model, do_sample=True, seed=2)


def test_the_hosts_limits_hold_and_both_sides_bans_apply(model):
    attach(model, kbt_options={"allowed_token_ids": [8, 9, 10], "logit_bias": {8: -torch.inf}})
    lifts = {"allowed_token_ids": None, "logit_bias": {8: 100, 10: 50}}
    assert write(model, kbt_options=lifts, suppress_tokens=[10]) == [[9] * 12]
    with pytest.raises(kbt.NoCandidate):  # A processor of transformers' own forces this one.
        write(model, forced_eos_token_id=11)


@pytest.mark.parametrize("more", [{}, {"guidance_scale": 1.5}])
def test_one_penalty_applies_and_never_two(model, more):
    """After guidance, the config's penalty is left to transformers' processor."""
    padded = torch.tensor([[PAD, 5, 6], [5, 6, 7]])
    settings = more | {"attention_mask": padded != PAD, "do_sample": True, "seed": 1}
    settings |= {"output_scores": True, "return_dict_in_generate": True}

    def scores(**penalty):
        return generate(model, padded, max_new_tokens=1, **settings, **penalty).scores[0]

    ours = {"kbt_options": {"repetition_penalty": 1.1}}
    assert torch.equal(scores(repetition_penalty=1.3, **ours), scores(**ours))
    asked = scores(repetition_penalty=1.3)
    attach(model, **ours)
    assert torch.equal(scores(repetition_penalty=1.3), asked) and not torch.equal(scores(), asked)


def test_a_key_in_a_generation_config_is_refused(model):
    model.generation_config.kbt_options = {"watermark_key": KEY}
    for call in (lambda: attach(model), lambda: write(model, through=generate)):
        with pytest.raises(kbt.BadArgument, match="save_pretrained.*attach"):
            call()


def test_among_ranks_an_attached_seed_must_say_whether_they_agree(model, monkeypatch):
    def texts(rank, **keywords):
        monkeypatch.setattr(torch.distributed, "get_rank", lambda: rank)
        attach(model, seed=42, **keywords)
        return {
            (*text,)
            for _ in range(2)
            for text in write(model, do_sample=True, num_return_sequences=2)
        }

    alone = texts(0)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 3)
    with pytest.raises(kbt.BadArgument, match='ranks="independent"'):
        texts(1)
    assert texts(0, ranks="alike") == texts(1, ranks="alike") == alone
    assert len({text for rank in range(3) for text in texts(rank, ranks="independent")}) == 12


def test_a_seed_is_refused_if_a_cache_hides_part_of_the_text(model):
    def go_on(hidden, **settings):
        cache = transformers.DynamicCache()
        model(PROMPT[:, :2], past_key_values=cache)
        more = {"past_key_values": cache, "attention_mask": torch.ones(1, 3, dtype=torch.long)}
        return write(model, PROMPT[:, hidden:], generate, do_sample=True, **more, **settings)

    assert go_on(0, seed=1) == write(model, through=generate, do_sample=True, seed=1)
    with pytest.raises(kbt.BadArgument, match="past_key_values hides"):
        go_on(2, seed=1)


def test_a_window_applies_in_a_padded_batch(model):
    prompts = torch.tensor([[PAD, 6, 7], [5, 6, 7]])
    settings = {"do_sample": True, "seed": 1, "repetition_penalty": 50.0, "max_new_tokens": 30}
    settings |= {"attention_mask": (prompts != PAD).long()}
    narrow = write(model, prompts, generate, kbt_options={"repetition_window": 0}, **settings)
    assert narrow == write(model, prompts, generate, **settings | {"repetition_penalty": 1.0})
