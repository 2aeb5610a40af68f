"""One draw with all its parts, a stage of the caller's, and kbt.sample."""

import copy
import pickle

import numpy as np
import pytest
import torch

import kbt

ROWS = np.load("tests/data/gpt2/logits.npy")
SIZE = ROWS.shape[1]


def min_p(ids, logits):
    return np.where(logits >= logits[0] + np.log(0.1), logits, -np.inf)


def odd(ids):
    return ids % 2 == 1


@pytest.mark.parametrize("options", [{}, {"top_k": 40}, {"temperature": 1.5, "top_p": 0.95}])
def test_min_p_as_a_stage_gives_the_built_in_tokens(options):
    own, built_in = kbt.Sampler(seed=1, **options), kbt.Sampler(seed=1, min_p=0.1, **options)
    plain = kbt.Sampler(seed=1, **options)
    for row in [*ROWS] * 5:
        assert own.sample(row, stage=min_p) == built_in.sample(row)
        plain.sample(row)
    assert own.output != plain.output


def test_a_stage_placed_first_is_a_logits_processor():
    seen = []

    def lift(ids, logits):
        seen.append(len(ids))
        return logits + 100 * (ids == 7)

    assert kbt.Sampler(top_k=5, order=["custom", "top_k"]).sample(ROWS[0], stage=lift) == 7
    assert kbt.Sampler(top_k=5).sample(ROWS[0], stage=lift) != 7
    assert seen == [SIZE, 5]


@pytest.mark.parametrize(
    ("stage", "error", "words"),
    [
        (lambda ids, logits: logits * np.nan, kbt.BadLogit, "NaN"),
        (lambda ids, logits: logits[1:], kbt.BadArgument, "each of 5 ids"),
        (lambda ids, logits: None, kbt.BadArgument, "got None"),
        (lambda ids, logits: logits > 0, kbt.BadArgument, "got bool"),
        (lambda ids, logits: logits - np.inf, kbt.NoCandidate, "stage"),
        (lambda ids, logits: 1 // 0, ZeroDivisionError, "zero"),
    ],
)
def test_a_bad_stage_is_a_clear_error_and_changes_nothing(stage, error, words):
    sampler = kbt.Sampler(top_k=5, mirostat=2, seed=1)
    sampler.sample(ROWS[0])
    before = sampler.save()
    with pytest.raises(error, match=words):
        sampler.sample(ROWS[1], stage=stage)
    batch = kbt.sample_batch([sampler, kbt.Sampler()], ROWS[:2], stage=[stage, None])
    assert batch.tokens[0] == -1 and batch.tokens[1] >= 0
    with pytest.raises(kbt.Error, match=f"row 0: .*{words}"):
        batch.check()
    assert sampler.save() == before


def test_a_stage_may_not_change_its_own_sampler():
    sampler = kbt.Sampler(top_k=5)
    with pytest.raises(kbt.BadArgument):
        sampler.sample(ROWS[0], stage=lambda ids, logits: (sampler.push(1), logits)[1])
    assert sampler.output == [1]  # The push, and no draw.


@pytest.mark.parametrize("scale", ["raw", "tempered", "final"])
def test_every_part_combines_alone_and_in_a_batch(scale):
    thirds = np.arange(SIZE) % 3 != 0
    both = kbt.mask(thirds & odd(np.arange(SIZE)))
    plain = [kbt.Sampler(top_k=40, min_p=0.1, seed=i) for i in range(len(ROWS))]
    alone = [kbt.Sampler(top_k=40, seed=i) for i in range(len(ROWS))]
    parts = {"allows": odd, "stage": min_p, "kept": True}
    request = kbt.LogprobRequest(top=3, scale=scale)
    masks = [kbt.mask(thirds)] * len(ROWS)
    batch = kbt.sample_batch(copy.deepcopy(alone), ROWS, masks, logprobs=request, **parts).check()
    for i, row in enumerate(ROWS):
        kept = plain[i].probabilities(row, both)
        wanted = plain[i].sample_with_logprobs(row, both, top=3, scale=scale)
        got = alone[i].sample_with_logprobs(row, masks[i], top=3, scale=scale, **parts)
        for result, listed in (got, got.kept), (batch.logprobs[i], batch.kept[i]):
            assert (result.token, result.rank) == (wanted.token, wanted.rank)
            assert result.top == pytest.approx(wanted.top)
            assert listed.ids.tolist() == kept.ids.tolist()
            assert listed.probabilities == pytest.approx(kept.probabilities)
        assert pickle.loads(pickle.dumps(got)).kept.ids.tolist() == kept.ids.tolist()


def test_verify_and_score_take_a_stage():
    sampler, built_in = kbt.Sampler(seed=2), kbt.Sampler(seed=2, min_p=0.1)
    text = [copy.copy(built_in).sample(ROWS[0])]
    assert copy.copy(sampler).verify(ROWS[:2], text, stage=min_p) == copy.copy(built_in).verify(
        ROWS[:2], text
    )
    assert sampler.score(ROWS[:1], text, scale="final", stage=min_p).logprobs == pytest.approx(
        built_in.score(ROWS[:1], text, scale="final").logprobs
    )


def test_a_batch_skips_none_and_gives_arrays():
    rows = ROWS[:3].copy()
    rows[1] = np.nan
    batch = kbt.sample_batch([kbt.Sampler(), None, kbt.Sampler()], rows, logprobs=20).check()
    assert batch.tokens[1] == -1 and batch.logprobs[1] is None
    assert np.isnan(batch.token_logprobs[1]) and set(batch.top_ids[1]) == {-1}
    wanted = torch.from_numpy(rows).double().log_softmax(1)
    for i in 0, 2:
        assert batch.top_ids[i].tolist() == wanted[i].topk(20).indices.tolist()
        assert batch.top_logprobs[i] == pytest.approx(wanted[i].topk(20).values, abs=1e-5)
        assert batch.token_logprobs[i] == pytest.approx(wanted[i, batch.tokens[i]], abs=1e-5)


def test_processors_of_a_whole_batch_run_between_two_calls():
    whole = kbt.Sampler(repetition_penalty=1.5, top_p=0.9, seed=1)
    halves = copy.copy(whole)
    for row in [*ROWS] * 3:
        wanted = whole.sample_with_logprobs(row)
        got = halves.sample_with_logprobs(row, processed=halves.process(row))
        assert (got.token, got.logprob) == (wanted.token, wanted.logprob)
    assert (
        halves.sample(
            ROWS[0], processed=halves.process(ROWS[0]) + 1e3 * np.eye(1, SIZE, 9)[0].astype("f")
        )
        == 9
    )


def test_a_held_back_token_is_drawn_only_if_the_processors_leave_no_other():
    sampler, row = kbt.Sampler(min_new_tokens=1, eos_token_ids=[0]), np.array([9, 1], "f")
    only_the_end = np.array([0, -np.inf], "f")
    assert sampler.peek(row, processed=sampler.process(row)) == 1
    assert sampler.peek(row, processed=sampler.process(row) + only_the_end) == 0


def test_one_line_gives_what_went_in():
    options = {"temperature": 0.8, "top_p": 0.9, "seed": 1}
    token = kbt.sample(ROWS[0], **options)
    assert type(token) is int and token == kbt.Sampler(**options).sample(ROWS[0])
    wanted = [kbt.Sampler(**options).branch(i).sample(row) for i, row in enumerate(ROWS)]
    array, tensor = kbt.sample(ROWS, **options), kbt.sample(torch.from_numpy(ROWS), **options)
    assert array.dtype == np.int64 and array.tolist() == wanted
    assert tensor.dtype == torch.int64 and tensor.tolist() == wanted
    assert kbt.sample(ROWS[:3].tolist(), **options).tolist() == wanted[:3]
    assert kbt.sample(ROWS[:0], **options).shape == (0,)


@pytest.mark.parametrize("seed", [1, None])
def test_equal_rows_are_independent(seed):
    chances = np.array([0.5, 0.3, 0.2])
    tokens = kbt.sample(np.tile(np.log(chances, dtype="f"), (20_000, 1)), seed=seed)
    assert np.bincount(tokens) / 20_000 == pytest.approx(chances, abs=0.025)  # 7 sigma.


def test_a_tensor_follows_torchs_seed():
    def twice():
        torch.manual_seed(3)
        return [kbt.sample(torch.zeros(8, 1000)).tolist() for _ in range(2)]

    first, second = twice()
    assert first != second and twice() == [first, second]


@pytest.mark.parametrize("wrap", [list, np.array, torch.tensor])
def test_a_setting_may_have_a_value_for_each_row(wrap):
    temperatures, ks, seeds = [0, 0.5, 1.5], [1, 50, 7], [4, 5, 4]
    tokens = kbt.sample(ROWS[:3], temperature=wrap(temperatures), top_k=wrap(ks), seed=wrap(seeds))
    for row, token, t, k, seed in zip(ROWS, tokens, temperatures, ks, seeds, strict=False):
        assert token == kbt.sample(row, temperature=t, top_k=k, seed=seed)
    with pytest.raises(kbt.BadArgument, match="2 values of top_k for 3 rows"):
        kbt.sample(ROWS[:3], top_k=wrap([1, 2]))
    with pytest.raises(kbt.BadArgument, match=r"row 1: .*top_p"):
        kbt.sample(ROWS[:2], top_p=wrap([0.5, 2]))


def test_a_list_setting_is_for_all_rows_unless_it_nests_deeper():
    rows = np.array([[3, 2, 1]] * 2, "f")
    assert kbt.sample(rows, top_k=1, logit_bias={2: 9}).tolist() == [2, 2]
    assert kbt.sample(rows, top_k=1, logit_bias=[{2: 9}, {1: 9}]).tolist() == [2, 1]
    penalty = {"top_k": 1, "presence_penalty": 9, "repetition_penalty": 9}
    assert kbt.sample(rows, prompt=[0, 1], **penalty).tolist() == [2, 2]
    assert kbt.sample(rows, prompt=[[0], [1]], **penalty).tolist() == [1, 0]


@pytest.mark.parametrize("wrap", [np.array, torch.tensor, list])
def test_a_mask_is_packed_or_boolean(wrap):
    rows = np.tile(-np.arange(40, dtype="f"), (2, 1))
    flags = np.arange(40) > [[33], [4]]
    packed = np.array([kbt.mask(row) for row in flags]).astype(np.int32)
    for mask in wrap(flags.tolist()), torch.from_numpy(packed) if wrap is torch.tensor else packed:
        assert kbt.sample(rows, mask, top_k=1).tolist() == [34, 5]
        assert kbt.sample(rows, mask[0], top_k=1).tolist() == [34, 34]
        assert kbt.sample(rows[1], mask[1], top_k=1) == 5
    with pytest.raises(kbt.BadArgument, match="39 booleans"):
        kbt.sample(rows, wrap(flags[:, 1:].tolist()))


def test_a_loop_of_one_liners_is_a_sampler():
    options = {
        "seed": 1,
        "frequency_penalty": 2,
        "min_new_tokens": 2,
        "eos_token_ids": [25],
        "prompt": [4],
    }
    sampler, branch, output = (
        kbt.Sampler(**options),
        kbt.Sampler(**options).branch(1),
        np.zeros((2, 0), int),
    )
    for row in ROWS[[0, 0, 0, 5, 5, 5]]:
        assert kbt.sample(row, output=sampler.output, **options) == sampler.sample(row)
        output = np.c_[output, kbt.sample([row, row], output=output, **options)]
        assert output[1, -1] == branch.sample(row)
    with pytest.raises(kbt.BadArgument, match="mirostat learns"):
        kbt.sample(ROWS[0], output=[1], mirostat=2)


def test_probabilities_are_not_taken_for_logits():
    for rows in ROWS, ROWS[0]:
        with pytest.raises(kbt.BadArgument, match="look like probabilities"):
            kbt.sample(torch.from_numpy(rows).softmax(-1))


def test_each_row_may_have_a_mask_as_bytes():
    masks = [kbt.mask([id], 100).tobytes() for id in (5, 70)]
    assert kbt.sample(np.zeros((2, 100), "f"), masks).tolist() == [5, 70]
    assert kbt.sample(np.zeros((2, 100), "f"), masks[1], watermark_key=b"key").tolist() == [70, 70]


def test_one_line_raises_on_a_bad_row():
    with pytest.raises(kbt.BadLogit, match=r"row 1: .*token 0 is NaN"):
        kbt.sample([[1, 2], [np.nan, 2]])
    with pytest.raises(kbt.NoCandidate, match="row 0"):
        kbt.sample([[1, 2]], [False, False])
    with pytest.raises(kbt.BadArgument, match="dimensions"):
        kbt.sample(np.zeros((2, 3, 4), "f"))


def test_softmax_and_sigmoid_take_arrays():
    assert kbt.softmax(ROWS) == pytest.approx(
        torch.from_numpy(ROWS).double().softmax(1).numpy(), abs=1e-6
    )
    gaps = np.array([[-800, -1.5], [0, 40]])
    assert kbt.two_token.sigmoid(gaps) == pytest.approx(torch.tensor(gaps).sigmoid().numpy())
    assert kbt.two_token.sigmoid(0) == kbt.two_token.sigmoid(torch.zeros(1).bfloat16())[0] == 0.5
