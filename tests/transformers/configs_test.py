"""On tiny models, kbt does what `model.generate` does under random configs.

KBT_CASES multiplies the number of configs.
"""

import copy
import os
import random
import warnings

import pytest
import tiny
import torch
import transformers
from tiny import EOS, SIZE

import kbt
from kbt.transformers import attach, generate

CASES = 30 * int(os.environ.get("KBT_CASES", 1))
WITH_SCORES = {"output_scores": True, "return_dict_in_generate": True}
SAMPLING = {"do_sample": True, "top_k": 0, "max_new_tokens": 8, "min_new_tokens": 8}
PROMPT = torch.tensor([[5, 6, 7]])
pytestmark = pytest.mark.filterwarnings("ignore")
transformers.logging.set_verbosity_error()


class Roll(transformers.LogitsProcessor):
    """Commutes with no other processor, so it shows its place in the order."""

    def __call__(self, input_ids, scores):
        return scores.roll(1, dims=1) - 1


class Inverted(transformers.RepetitionPenaltyLogitsProcessor):
    """Has the name and the parameters of a processor that kbt replaces."""

    def __call__(self, input_ids, scores):
        return -super().__call__(input_ids, scores).nan_to_num(neginf=0)


Inverted.__name__ = "RepetitionPenaltyLogitsProcessor"


def random_config(dice):
    def ids(most):
        return [dice.randrange(1, 14) for _ in range(dice.randint(1, most))]

    processors = [
        Roll(),
        Inverted(1.5),
        transformers.RepetitionPenaltyLogitsProcessor(3.0),
        transformers.SequenceBiasLogitsProcessor({(dice.randrange(SIZE),): 2.0}),
        transformers.SuppressTokensLogitsProcessor(ids(5)),
        transformers.TemperatureLogitsWarper(0.5),
        transformers.InfNanRemoveLogitsProcessor(),
    ]
    allowed = dice.sample(range(SIZE), 30)
    common = {
        "sequence_bias": [[ids(2), dice.uniform(-3, 6)] for _ in range(6)],
        "repetition_penalty": dice.choice([0.5, 1.5, 4.0]),
        "no_repeat_ngram_size": dice.randint(1, 3),
        "bad_words_ids": [ids(2) for _ in range(20)],
        "min_length": dice.randint(0, 9),
        "min_new_tokens": dice.randint(0, 5),
        "suppress_tokens": dice.sample(range(3, SIZE), 10),
        "begin_suppress_tokens": dice.sample(range(3, SIZE), 20),
        "eos_token_id": dice.sample(range(SIZE), 12),
        "logits_processor": dice.sample(processors, dice.randint(1, 2)),
        "temperature": dice.choice([0.5, 2.0]),
        "top_k": dice.randint(2, 20),
        "top_p": dice.uniform(0.5, 0.95),
    }
    rare = {
        "guidance_scale": 1.5,
        "encoder_repetition_penalty": 2.0,
        "encoder_no_repeat_ngram_size": 1,
        "prefix_allowed_tokens_fn": lambda row, ids: allowed[row:],
        "forced_bos_token_id": dice.randrange(SIZE),
        "forced_eos_token_id": EOS,
        "remove_invalid_values": True,
        "exponential_decay_length_penalty": (2, 1.5),
        "watermarking_config": transformers.WatermarkingConfig(bias=3.0),
        "renormalize_logits": True,
        "min_p": 0.1,
        "typical_p": 0.8,
        "epsilon_cutoff": 0.02,
        "eta_cutoff": 0.02,
        "use_cache": False,
        "stopping_criteria": [lambda ids, scores: ids[:, -1] % 5 == 0],
    }
    config = {key: value for key, value in common.items() if dice.random() < 0.3}
    config |= {key: value for key, value in rare.items() if dice.random() < 0.08}
    return config | {"max_new_tokens": dice.randint(1, 7)}


def cases(name, count, change):
    """Random arguments, with what transformers gives for them. It fails on some by itself."""
    model = tiny.model(name)
    dice = random.Random(name)
    found = 0
    for _ in range(3 * count):
        settings = change(tiny.inputs(name, dice) | random_config(dice)) | WITH_SCORES
        try:
            expected = model.generate(**copy.deepcopy(settings))
        except (ValueError, RuntimeError, TypeError, IndexError, AttributeError):
            continue
        yield model, settings, expected
        if (found := found + 1) == count:
            return
    pytest.fail(f"transformers took only {found} configs")


@pytest.mark.parametrize("name", tiny.BUILDERS)
def test_greedy_decoding_gives_transformers_tokens(name):
    def greedy(settings):
        if name == "whisper":
            settings.pop("temperature", None)  # Any temperature makes it sample.
        return settings

    compared = 0
    for model, settings, expected in cases(name, CASES, greedy):
        try:
            result = generate(model, **settings)
        except (kbt.BadLogit, kbt.NoCandidate):
            # From a row of -inf, or one with NaN, transformers takes an arbitrary token.
            assert not torch.stack(expected.scores).amax(-1).isfinite().all(), settings
            continue
        assert result.sequences.tolist() == expected.sequences.tolist(), settings
        compared += 1
    assert compared > 0.8 * CASES


@pytest.mark.parametrize(
    "more",
    [
        {"logits_processor": [Inverted(1.5)]},
        {"logits_processor": [Roll(), Inverted(1.5)]},
        {"logits_processor": [transformers.InfNanRemoveLogitsProcessor(), Inverted(1.5)]},
    ],
)
def test_transformers_own_processors_see_a_held_back_token_as_banned(more):
    model, settings = tiny.model("llama"), {"min_new_tokens": 4, "max_new_tokens": 6, **more}
    assert generate(model, PROMPT, **settings).equal(model.generate(PROMPT, **settings))


def sort_with_higher_ids_first(scores, descending):
    assert not descending
    values, places = scores.flip(-1).sort(stable=True)
    return values, scores.shape[-1] - 1 - places


@pytest.mark.parametrize("name", ["llama", "bart", "blip"])
def test_sampling_draws_from_transformers_distribution(name, monkeypatch):
    # Top-p drops what sorts first, and torch leaves the order of ties open. kbt keeps the lower ids.
    monkeypatch.setattr(torch, "sort", sort_with_higher_ids_first)

    def one_draw(settings):
        """Of one row, and with no sequence that is longer than the prompt: kbt differs there."""
        settings = {k: v[:1] if torch.is_tensor(v) else v for k, v in settings.items()}
        if "sequence_bias" in settings:
            settings["sequence_bias"] = [[ids[:1], bias] for ids, bias in settings["sequence_bias"]]
        if "bad_words_ids" in settings:
            settings["bad_words_ids"] = [ids[:1] for ids in settings["bad_words_ids"]]
        # A forced end would leave one token.
        return settings | {"do_sample": True, "max_new_tokens": 1, "forced_eos_token_id": None}

    for model, settings, expected in cases(name, CASES, one_draw):
        [scores] = generate(model, **settings).scores
        difference = scores.exp() - expected.scores[0].softmax(-1)
        assert difference.abs().max() < 1e-5, settings


def test_kbt_runs_in_place_of_the_processors_that_it_replaces(monkeypatch):
    def fail(self, input_ids, scores):
        pytest.fail(f"{type(self).__name__} ran")

    for kind in ("RepetitionPenalty", "SuppressTokens", "NoBadWords", "MinNewTokensLength"):
        monkeypatch.setattr(getattr(transformers, kind + "LogitsProcessor"), "__call__", fail)
    for kind in ("Temperature", "TopP"):
        monkeypatch.setattr(getattr(transformers, kind + "LogitsWarper"), "__call__", fail)
    settings = SAMPLING | {"temperature": 0.7, "top_p": 0.9, "repetition_penalty": 1.2}
    settings |= {"suppress_tokens": [3], "bad_words_ids": [[4, 5]]}
    for more in (
        {},
        {"do_sample": False},
        {"logits_processor": [Roll()]},
        {"prefix_allowed_tokens_fn": lambda row, ids: range(20)},
    ):
        assert generate(tiny.model("llama"), PROMPT, **settings | more).shape == (1, 11)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
@pytest.mark.parametrize(
    "edits",
    [{}, {"repetition_penalty": 1.3, "suppress_tokens": [8]}, {"bad_words_ids": [[8], [9]]}],
)
def test_a_processor_can_mend_the_models_nan(bad, edits):
    model = tiny.model("llama")
    settings = {"inputs": PROMPT, "max_new_tokens": 6, **edits}
    ids = torch.tensor([5, 8, 20])
    with model.lm_head.register_forward_hook(lambda _, __, out: (out - 9).index_fill(2, ids, bad)):
        for mend in (
            {"logits_processor": [transformers.InfNanRemoveLogitsProcessor()]},
            {"remove_invalid_values": True},
        ):
            expected = model.generate(**settings, **mend)
            assert generate(model, **settings, **mend).tolist() == expected.tolist()
        with pytest.raises(kbt.BadLogit):
            generate(model, **settings, logits_processor=[Roll()])


def test_equal_rows_under_a_seed_warn_until_each_has_its_sequence():
    model, batch = tiny.model("llama"), PROMPT.repeat(4, 1)
    with pytest.warns(UserWarning, match=r"sequences=range\(4\)"):
        same = generate(model, batch, **SAMPLING, seed=7)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert same.tolist() == 4 * generate(model, PROMPT, **SAMPLING, seed=7).tolist()
        apart = generate(model, batch, **SAMPLING, seed=7, sequences=range(4))
        assert len(apart.unique(dim=0)) == 4
        assert apart.equal(generate(model, PROMPT, **SAMPLING, seed=7, num_return_sequences=4))
        assert apart[2:3].equal(generate(model, PROMPT, **SAMPLING, seed=7, sequences=[2]))
        generate(model, batch, max_new_tokens=2, seed=7)  # Greedy rows are meant to be equal.
    with pytest.raises(kbt.BadArgument, match="sequences: got 3, for 4 rows"):
        generate(model, batch, **SAMPLING, seed=7, sequences=range(3))


def test_whispers_copies_and_retries_have_noise_of_their_own():
    model = tiny.model("whisper")
    settings = {"input_features": torch.ones(1, 4, 16), "seed": 1, "max_new_tokens": 8}
    copies = generate(model, **settings, temperature=9.0, do_sample=True, num_return_sequences=3)
    assert len(copies.unique(dim=0)) == 3
    first = generate(model, **settings, temperature=9.0)
    assert first.equal(generate(model, **settings, temperature=9.0))
    retried = generate(model, **settings, temperature=(9.0, 9.0), compression_ratio_threshold=0.0)
    assert retried.tolist() != first.tolist()


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_every_route_gives_a_seed_the_same_tokens(name):
    model = tiny.model(name)
    ids = torch.tensor([[0, 5, 6], [7, 8, 9]])
    settings = SAMPLING | {"input_ids": ids, "attention_mask": (ids > 0).long()}
    settings |= {"temperature": 3.0, "repetition_penalty": 1.5, "num_return_sequences": 2}
    ours = {"seed": 1, "kbt_options": {"presence_penalty": 1}}
    expected = generate(model, **settings, **ours)
    assert model.generate(**settings, **ours, custom_generate=generate).equal(expected)

    attached = copy.deepcopy(model)
    attach(attached, seed=5)
    attach(attached, **ours)
    assert attached.generate(**settings).equal(expected)
    assert not attached.generate(**settings, seed=2).equal(expected)
    assert generate(attached, **settings, **ours).equal(expected)
    twin = copy.deepcopy(attached)  # It goes on from the same place in the seed's stream.
    following = attached.generate(**settings)
    assert not following.equal(expected)
    with attached.lm_head.register_forward_hook(lambda *_: pytest.fail("the original ran")):
        assert twin.generate(**settings).equal(following)
    del attached.generate
    with pytest.raises(ValueError, match="seed"):
        attached.generate(**settings, seed=1)


def test_criteria_and_streamers_see_the_tokens_and_plain_scores():
    seen, sent = [], []

    def watch(input_ids, scores):
        seen.append((input_ids[:, -1].tolist(), scores[-1]))
        return torch.tensor([len(seen) >= 2, False])

    class Streamer:
        def put(self, tokens):
            sent.append(tokens.tolist())

        def end(self):
            sent.append("end")

    ids = torch.tensor([[5, 6], [7, 8]])
    settings = SAMPLING | WITH_SCORES | {"stopping_criteria": [watch], "streamer": Streamer()}
    result = generate(tiny.model("llama"), ids, **settings, seed=1, pad_token_id=40)
    steps = result.sequences[:, 2:].T.tolist()
    assert [step[0] for step in steps[2:]] == [40] * 6
    assert sent == [ids.tolist(), *steps, "end"]
    assert [tokens for tokens, _ in seen] == steps
    for (_, scores), returned in zip(seen, result.scores, strict=True):
        assert type(scores) is torch.Tensor and scores.equal(returned)


def test_a_loop_of_the_models_own_gets_kbts_tokens_or_is_refused():
    class OwnLoop(transformers.LlamaForCausalLM):
        def _sample(self, input_ids, logits_processor, **_):
            scores = logits_processor(input_ids, self(input_ids).logits[:, -1])
            return scores.max(-1).indices

    class OwnGenerate(transformers.LlamaForCausalLM):
        def generate(self, inputs, **_):
            return inputs

    config = tiny.model("llama").config
    assert generate(OwnLoop(config), PROMPT, kbt_options={"allowed_token_ids": [33]}) == 33
    with pytest.raises(kbt.BadArgument, match="loop of its own"):
        generate(OwnGenerate(config), PROMPT)


def seeded(generate):
    """Logits that are exact on any CPU, through each way that a row gets its noise."""
    ids = torch.tensor([[0, 0, 5], [7, 8, 9]])
    padded = {"input_ids": ids, "attention_mask": (ids > 0).long()}
    embeds = {"inputs_embeds": torch.arange(64.0).view(2, 2, 16)}
    edits = {"repetition_penalty": 2.0, "no_repeat_ngram_size": 2, "min_length": 5}
    texts = []
    for name, settings in [
        ("llama", padded | edits | {"top_p": 0.9, "temperature": 0.7}),
        ("llama", padded | edits | {"logits_processor": [Roll()]}),
        ("llama", {"inputs": ids[1:], "num_return_sequences": 2}),
        ("llama", padded | {"kbt_options": {"mirostat": 2, "sequence": 3}}),
        ("llama", padded | {"seed": None}),
        ("llama", embeds),
        ("t5", padded),
        ("bart", padded | edits | {"forced_eos_token_id": EOS}),
    ]:
        model = tiny.model(name)
        row = torch.arange(SIZE) * 7 % 16 / 4
        torch.manual_seed(0)
        with model.lm_head.register_forward_hook(lambda _, __, out, row=row: out * 0 + row):
            result = generate(
                model, **{"do_sample": True, "max_new_tokens": 4, "seed": 1} | settings
            )
        texts.append(result[:, -4:].flatten().tolist())
    return texts


def test_a_seed_keeps_the_tokens_of_the_first_release():
    assert seeded(generate) == [
        [25, 36, 11, 41, 15, 25, 27, 18],
        [24, 10, 26, 46, 37, 46, 37, 42],
        [15, 15, 31, 27, 2, 0, 0, 0],
        [25, 34, 24, 10, 4, 40, 19, 3],
        [15, 20, 13, 34, 41, 22, 25, 34],
        [8, 9, 27, 25, 40, 25, 40, 36],
        [22, 41, 45, 18, 39, 2, 0, 0],
        [38, 18, 18, 2, 29, 33, 35, 2],
    ]
