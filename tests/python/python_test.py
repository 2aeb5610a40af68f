"""The Python module."""

import copy
import doctest
import json
import pickle
import runpy
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from nanobind.stubgen import StubGen

import kbt
from kbt import boltzmann, two_token

ROWS = np.load("tests/data/gpt2/logits.npy")
THREE = [3, 1, 0.2]
VECTORS = [json.loads(line) for line in Path("tests/data/vectors.jsonl").read_text().splitlines()]


def draw(sampler, row, count=20):
    return [sampler.sample(row) for _ in range(count)]


@pytest.mark.parametrize("vector", [v for v in VECTORS if "logits" in v], ids=lambda v: v["name"])
def test_vectors(vector):
    sampler = kbt.Sampler(**vector["options"])
    sampler.set_prompt(vector["prompt"])
    row = [float(z) for z in vector["logits"]]
    if "error" in vector:
        with pytest.raises(
            {"bad_logit": kbt.BadLogit, "no_candidate": kbt.NoCandidate}[vector["error"]]
        ):
            sampler.sample(row)
        return
    kept = sampler.probabilities(row)
    assert kept.ids.tolist() == vector["ids"]
    assert kept.probabilities == pytest.approx(vector["probabilities"], abs=1e-9)
    assert draw(sampler, row, 24) == vector["tokens"]


VALUES = torch.arange(300, dtype=torch.float32) % 17 / 4  # Exact in every type.
FORMS = {
    "list": VALUES.tolist(),
    "float64": VALUES.double().numpy(),
    "float16": VALUES.half().numpy(),
    "bfloat16": VALUES.bfloat16(),
    "last step": torch.stack([VALUES * 0, VALUES])[None][:, -1],
    "column": torch.stack([VALUES, VALUES * 0], 1).bfloat16()[:, 0],
    "reversed": VALUES.flip(0).numpy()[::-1],
    "big-endian": VALUES.numpy().astype(">f4"),
    "read-only": np.frombuffer(VALUES.numpy().tobytes(), np.float32),
    "unaligned": np.frombuffer(b"x" + VALUES.numpy().tobytes(), np.float32, offset=1),
    "with grad": VALUES.clone().requires_grad_() * 1,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_row_gives_the_same_tokens(form):
    assert draw(kbt.Sampler(seed=1), FORMS[form]) == draw(kbt.Sampler(seed=1), VALUES.numpy())


def test_a_borrowed_row_does_not_go_through_numpy():
    sampler = kbt.Sampler(seed=1)
    tracemalloc.start()
    for row in (ROWS[0], torch.from_numpy(ROWS)[None][:, -1]):
        sampler.sample(row)
    borrowed = tracemalloc.get_traced_memory()[1]
    sampler.sample([0.0] * 50_000)
    converted = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert borrowed < 100_000 < converted


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (np.zeros((1, 2, 3), np.float32), "1 or 2 dimensions"),
        (np.zeros((2, 3), np.float32), "one row"),
        (np.arange(3), "float32"),
        (torch.arange(3), "float32"),
        (torch.zeros(3, device="meta"), "CPU"),
        (np.zeros(3, np.complex64), "float32"),
        ([], "empty"),
        ([[1], [2, 3]], "cannot read"),
        ({}, "floats"),
        ("3,1", "floats"),
        (1.5, "dimensions"),
        ([1e300], "float32"),
    ],
)
def test_a_bad_row_is_named(row, words):
    with pytest.raises(kbt.BadArgument, match=words):
        kbt.Sampler().sample(row)


def test_bad_options_and_ids_are_value_errors():
    for options, words in [
        ({"temprature": 1}, "temprature"),
        ({"top_p": float("nan")}, "top_p"),
        ({"top_k": object()}, "top_k"),
    ]:
        with pytest.raises(ValueError, match=words):
            kbt.Sampler(**options)
    sampler = kbt.Sampler()
    for call, argument in [
        (sampler.set_prompt, [2**32]),
        (sampler.set_prompt, [0.5]),
        (sampler.push, -1),
        (sampler.rewind, 1),
        (sampler.rewind, -1),
    ]:
        with pytest.raises(kbt.BadArgument):
            call(argument)
    with pytest.raises(kbt.BadArgument, match="mask"):
        sampler.sample(THREE, np.array([True, False, True]))


def test_masks_short_lists_and_logprobs():
    sampler = kbt.Sampler(temperature=0, logit_bias={np.int64(1): -np.inf})
    for mask in ([0b110], np.array([[-2]], np.int32), torch.tensor([6], dtype=torch.int32)):
        assert sampler.peek(THREE, mask) == 2
    assert sampler.peek(THREE, ids=torch.tensor([1, 70_000, 5])) == 70_000
    step = sampler.sample_with_logprobs(THREE, top=2, named=[2])
    assert (step.token, step.rank, list(step.top), sampler.output) == (0, 1, [0, 1], [0])
    assert np.exp([step.logprob, step.named[2]]) == pytest.approx([0.8360188, 0.0508384], abs=1e-6)
    assert sampler.peek_with_logprobs(THREE, scale="final").logprob == 0
    assert (
        repr(sampler.explain([0, 0, 0]).cuts)
        == "[Cut(stage='temperature', tokens_before=2, tokens_after=1, mass=0.5)]"
    )


def test_requests_and_options():
    words = kbt.Vocabulary(
        ["a", b"b", "c"], [2], lambda text: [ord(letter) - 97 for letter in text]
    )
    sampler = kbt.Sampler.from_request(
        {"logit_bias": [["ab", 1]], "ignore_eos": True}, "llama.cpp", words
    )
    assert sampler.options["logit_bias"] == [[0, 1], [1, 1], [2, "-inf"]]
    assert kbt.Sampler(**sampler.options).options == sampler.options
    sampler.update_options(top_k=None, top_p=0.5)
    assert "top_k" not in sampler.options
    assert (sampler.options["top_p"], sampler.options["min_p"]) == (0.5, 0.05)
    with pytest.raises(kbt.BadArgument, match="num_beams"):
        kbt.Sampler.from_request('{"num_beams": 4}', "transformers")


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_copy_replays_and_a_branch_diverges(duplicate):
    sampler = kbt.Sampler(mirostat=2, frequency_penalty=0.5)
    sampler.set_prompt([5, 17])
    draw(sampler, ROWS[7])
    twin = duplicate(sampler)
    for each in (sampler, twin):
        each.rewind(5)
    assert (twin.prompt, twin.seed) == ([5, 17], sampler.seed)
    assert draw(twin.branch(1), ROWS[7]) != draw(twin, ROWS[7]) == draw(sampler, ROWS[7])


def test_threads_that_share_a_sampler_take_turns():
    shared = kbt.Sampler(seed=1, presence_penalty=0.1)
    alone = copy.copy(shared)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda i: (shared.sample_with_logprobs if i % 2 else shared.sample)(ROWS[7]),
                range(2000),
            )
        )
    assert shared.output == draw(alone, ROWS[7], 2000)


def test_softmax_and_scores_over_a_matrix():
    wanted = torch.from_numpy(ROWS).double().div(0.7).log_softmax(1).numpy()
    tokens = np.loadtxt("tests/data/gpt2/labels.txt", int)
    assert kbt.softmax(ROWS[3], 0.7) == pytest.approx(np.exp(wanted[3]), rel=1e-10)
    assert kbt.logsumexp(THREE) == pytest.approx(3.179104)
    assert kbt.score_tokens(ROWS[::-2], tokens[::-2], 0.7) == pytest.approx(
        wanted[range(8), tokens][::-2], abs=1e-6
    )
    odds = two_token.score_yes_no(np.asfortranarray(ROWS), [3763, 3363], [645], 0.7)
    assert odds.log_odds == pytest.approx(
        np.logaddexp(wanted[:, 3763], wanted[:, 3363]) - wanted[:, 645]
    )
    assert odds.probability[0] == two_token.sigmoid(odds.log_odds[0])
    with pytest.raises(kbt.BadArgument, match="row 1"):
        kbt.score_tokens(ROWS[:2], [0, 60_000])


def test_boltzmann():
    assert [t.entropy for t in boltzmann.sweep(THREE, [0.3, 1.7])] == pytest.approx(
        [0.010657, 0.859177], abs=1e-6
    )
    assert boltzmann.melting_point(THREE).temperature == pytest.approx(0.892028)
    assert boltzmann.temperature_for_entropy([THREE, THREE], 1) == pytest.approx(2.719353)
    assert boltzmann.temperature_for_mean_energy(
        THREE, boltzmann.measure(THREE, 2).mean_energy
    ) == pytest.approx(2)
    assert 1 < boltzmann.common_temperature(THREE, 1, [1, 0], 2) < 2
    assert boltzmann.count_states(THREE).probabilities == pytest.approx(
        kbt.softmax(THREE), abs=1e-3
    )
    with pytest.raises(kbt.NoSolution):
        boltzmann.temperature_for_entropy(THREE, 2)


def test_fit_and_calibration():
    table = np.loadtxt("tests/data/two_clusters.csv", delimiter=",", skiprows=1)
    features, labels = table[:, :2], table[:, 2]
    assert two_token.fit_logistic(features, labels).separated
    fit = two_token.fit_logistic(features, labels == 1, l2=1)
    assert fit.converged and fit.model.weights == pytest.approx([0.139030, -0.378716], abs=1e-6)
    for model in (
        pickle.loads(pickle.dumps(fit.model)),
        two_token.LogisticModel.from_json(fit.model.to_json()),
    ):
        assert model.predict(features).probability == pytest.approx(labels, abs=0.03)
    assert two_token.calibrate_temperature([[2, 0]] * 4, [0, 0, 0, 1]).temperature == pytest.approx(
        2 / np.log(3)
    )
    assert two_token.calibrate_log_odds(
        [-3, -3, -3, 3, 3, 3], [0, 0, 1, 0, 1, 1]
    ).slope == pytest.approx(np.log(2) / 3)


def test_the_docstring_is_true_and_the_stub_is_current():
    assert doctest.testmod(kbt) == (0, 2)
    generator = StubGen(kbt._core)
    generator.put(kbt._core)
    stub = Path(kbt.__file__).with_name("_core.pyi")
    assert stub.read_text() == generator.get(), "run tools/bazel run //sampler/python:stub"


def test_energies_in_kelvin():
    assert kbt.boltzmann.K_B == 1.380649e-23
    levels = kbt.boltzmann.from_energies(np.array([-2079.01, -2079.05]), "eV", 300)
    assert kbt.softmax(*levels)[0] == pytest.approx(1 / (1 + np.exp(0.04 / 0.025852)), rel=1e-5)
    for energies, unit, cause in [([0, 1], "kcal", "unit"), ([[0, 1], [0, 2]], "J", "one row")]:
        with pytest.raises(kbt.BadArgument, match=cause):
            kbt.boltzmann.from_energies(energies, unit, 300)


def test_programs_written_against_a_release_still_run():
    programs = list(Path("tests/release").glob("*/program.py"))
    assert programs
    for program in programs:
        runpy.run_path(str(program))


def test_ids_are_no_bitmask_and_mask_packs_them():
    row, ids = np.zeros(50257, np.float32), [10539, 5230]
    many = list(range(0, 50000, 25))
    for mask in (ids, tuple(ids), np.int32(ids), np.array(ids), many, np.int32(many), [0xFFFFFFFF]):
        with pytest.raises(kbt.BadArgument, match="kbt.mask"):
            kbt.Sampler().sample(row, mask)
    with pytest.raises(kbt.BadArgument, match="kbt.mask"):
        kbt.sample_batch([kbt.Sampler()], row[None], [ids])
    with pytest.raises(kbt.BadArgument, match="kbt.mask"):
        kbt.Sampler().sample([0.0, 0.0], ids, ids=ids)
    with pytest.raises(kbt.BadArgument, match="kbt.mask"):
        kbt.Sampler().sample(row[:6], [1, 3])

    flags = np.isin(np.arange(len(row)), ids)
    for mask in (kbt.mask(ids, len(row)), kbt.mask(set(ids), len(row)), kbt.mask(flags)):
        assert kbt.Sampler().probabilities(row, mask).ids.tolist() == sorted(ids)
    for arguments in (
        ([7], 7),
        ([-1], 7),
        ([1],),
        (flags, 7),
        ([0.5], 7),
        ([1], 0),
        ([0, 1, 1], 3),
    ):
        with pytest.raises(kbt.BadArgument):
            kbt.mask(*arguments)
