"""Requests, vocabularies and independent draws in Python, and how its objects show and store themselves."""

import ast
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import transformers

import kbt
from kbt import boltzmann, two_token

EVEN = np.zeros(1000, np.float32)
THREE = [3, 1, 0.2]


def text(sampler):
    return tuple(sampler.sample(EVEN) for _ in range(5))


def test_placeholders_in_the_history():
    for placeholder in (-200, -1, 3):
        sampler = kbt.Sampler(temperature=0, repetition_penalty=1.25)
        sampler.reset([0, placeholder, placeholder])
        assert pickle.loads(pickle.dumps(sampler)).sample([2, 1.8, 0]) == 1


def test_independent_draws():
    sampler, texts = kbt.Sampler(), set()
    for _ in range(3):
        sampler.reset([1, 2])
        texts.add(text(sampler))
    tree = [sampler.branch(i).branch(j) for i in range(2) for j in range(2)]
    texts |= {text(each) for each in [*tree, sampler.branch(0), sampler]}
    assert len(texts) == 9
    assert text(kbt.Sampler.load(sampler.save())) == text(sampler)


def test_a_chat_turn_starts_a_new_output():
    sampler = kbt.Sampler(temperature=0, eos_token_ids=[0], min_new_tokens=1)
    assert [sampler.sample(THREE), sampler.sample(THREE)] == [1, 0]
    sampler.append_prompt([2, 2])
    assert (sampler.prompt, sampler.output, sampler.sample(THREE)) == ([1, 0, 2, 2], [], 1)


def test_merging_a_request():
    sampler = kbt.Sampler(vocab_size=2, seed=1, top_k=9, sequence=3)
    sampler.update_options({"temperature": 0.5, "model": "m"}, "openai", top_k=None)
    assert sampler.options == {"vocab_size": 2, "seed": 1, "sequence": 3, "temperature": 0.5}


def test_reading_with_defaults():
    request = '{"messages": ["hi \ud83d"], "top_k": 5, "rep_pen": 2}'
    reading = kbt.read_request(request, "vllm", defaults={"top_k": 20, "top_p": 0.8})
    assert (reading.options["top_k"], reading.options["top_p"]) == (5, 0.8)
    assert reading.passed_over == ["messages", "rep_pen"]
    assert kbt.Sampler(**reading.options).options == reading.options


def test_a_vocabulary_is_compiled_once_and_follows_changes():
    class Counted(str):
        encodings = 0

        def encode(self):
            Counted.encodings += 1
            return super().encode()

    texts = [Counted("a"), "b", ":"]
    vocabulary = kbt.Vocabulary(texts)

    def breakers():
        reading = kbt.read_request({"dry_multiplier": 1}, "llama.cpp", vocabulary)
        [(firsts, _)] = reading.options["dry_breaker_sets"]
        return firsts

    kbt.Sampler.from_request({"temperature": 0.7}, "openai", vocabulary)
    assert Counted.encodings == 0
    assert breakers() == breakers() == [2] and Counted.encodings == 1
    texts[:2] = ["*", "b"]
    assert breakers() == [0, 2]
    assert pickle.loads(pickle.dumps(vocabulary)) == vocabulary


def test_mistakes_get_a_way_out():
    with pytest.raises(kbt.BadArgument, match="did you mean top_p"):
        kbt.Sampler(topp=0.9)
    with pytest.raises(kbt.BadArgument, match="text needs the model"):
        kbt.Sampler(dry_sequence_breakers=["\n"])
    with pytest.raises(kbt.BadArgument, match="tokenizer"):
        kbt.Sampler().reset("Write a poem")
    assert "counts as a mask" in kbt.Sampler().explain([1, 0, -1e9]).note


def test_every_option_is_a_documented_keyword():
    table = Path("docs/options.md").read_text().split("## Every option")[1].split("\n## ")[0]
    names = [line.split("`")[1] for line in table.splitlines() if line.startswith("|`")]
    signature, _, text = kbt.Sampler.__init__.__doc__.partition("\n")
    arguments = ast.parse(f"def {signature}: ...").body[0].args
    defaults = {
        a.arg: ast.literal_eval(d)
        for a, d in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    }
    assert list(defaults) == re.findall(r"^    (\w+): \w", text, re.M) == ["prompt", *names]
    assert kbt.Sampler(**defaults).options == {}


def test_objects_show_their_values_and_pickle():
    sampler = kbt.Sampler(top_k=2, seed=1)
    assert repr(sampler) == "<kbt.Sampler(seed=1, top_k=2): 0 tokens of prompt, 0 of output>"
    rows, answers = np.array([[2.0, 0]] * 4), [0, 0, 0, 1]
    request = kbt.LogprobRequest(top=2, named=[1], scale="final")
    for result in [
        request,
        sampler.peek_with_logprobs(THREE, top=2, named=[2], scale="final"),
        sampler.probabilities(THREE),
        sampler.explain(THREE),
        kbt.sample_batch([sampler, kbt.Sampler()], [THREE, [np.nan] * 3], logprobs=request),
        kbt.read_request({"n": 1}, "openai"),
        boltzmann.measure(THREE),
        boltzmann.count_states(THREE),
        two_token.score_yes_no(THREE, [0], [1]),
        two_token.fit_logistic([[0], [1], [2], [3]], [0, 1, 0, 1]),
        two_token.calibrate_temperature(rows, answers),
        two_token.calibrate_log_odds([0, 1, 2, 3], [0, 1, 0, 1]),
    ]:
        assert " at 0x" not in repr(result)
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_dataframes_columns_go_by_name():
    table = pd.read_csv("tests/data/two_clusters.csv")
    features = table.iloc[:, :2]
    model = two_token.fit_logistic(features, table.iloc[:, 2], l2=1).model
    assert json.loads(model.to_json())["features"] == list(features.columns)
    plain = model.predict(features.to_numpy()).log_odds
    assert np.array_equal(model.predict(table.iloc[:, ::-1]).log_odds, plain)
    with pytest.raises(kbt.BadArgument, match=f'no columns named "{features.columns[0]}"'):
        model.predict(table.iloc[:, 1:])


def test_a_prompt_may_start_a_sampler_and_push_takes_a_list():
    sampler = kbt.Sampler(prompt=[5, 6], seed=1)
    sampler.push([7, 8])
    sampler.push(np.int64(9))
    with pytest.raises(kbt.BadArgument, match="-1"):
        sampler.push([3, -1])
    assert (sampler.prompt, sampler.output) == ([5, 6], [7, 8, 9])


def test_the_hosts_limits_outlast_a_reading_and_its_updates():
    host = {"kbt": {"allowed_token_ids": [0, 1], "logit_bias": {0: -5}}}
    sampler = kbt.Sampler(**kbt.read_request({}, "openai", defaults=host).options)
    sampler.update_options(**sampler.options)
    sampler.update_options(allowed_token_ids=None)
    assert sampler.explain([0, 0, 0]).logits.tolist() == [-5, 0, -np.inf]


def test_a_matrix_of_one_row_gives_a_result_for_each_row():
    assert kbt.boltzmann.measure([[3, 1, 0.2]]).entropy.shape == (1,)


def test_a_budget_finishes_a_character_of_the_vocabulary():
    words = kbt.Vocabulary([b"\xe2\x82", b"\xac", "<think>", "</think>"])
    request = {"reasoning_budget": 1, "reasoning_start": [2], "reasoning_end": [3]}
    updated = kbt.Sampler()
    updated.update_options(vocabulary=words, **request)
    for sampler in (kbt.Sampler.from_request(request, "kbt", words), updated):
        sampler.reset([2])
        assert [sampler.sample(99 * row) for row in np.eye(4)[[0, 1, 1]]] == [0, 1, 3]


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_the_tokens_bytes_alone_give_a_real_tokenizers_ids(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    bare = kbt.Vocabulary(kbt.Vocabulary.from_tokenizer(tokenizer).texts)
    words = sorted({*re.findall(r" ?[^\W\d_]+", Path("docs/options.md").read_text())})
    words += [" naïveté", "Zürich", " 東京都", "a testament to", "\n\n"]
    spelt = bare.resolve({"reasoning_other_ends": words})["reasoning_other_ends"]
    assert spelt == tokenizer(words, add_special_tokens=False).input_ids


def test_a_ban_covers_a_unigram_models_own_tokens():
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    words = ["delve", "tapestry", "Schifffahrt", "a testament to"]
    bans = kbt.Vocabulary.from_tokenizer(tokenizer).resolve({"banned_sequences": words})
    for ids in tokenizer(words, add_special_tokens=False).input_ids:
        assert ids in bans["banned_sequences"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: kbt.Sampler(allowed_token_ids=range(2**26)), "allowed_token_ids has 67108864"),
        (lambda: kbt.Sampler(eos_token_ids=np.zeros(2**26, np.int8)), "the limit is 16777216"),
        (lambda: kbt.Sampler(vocab_size=2**24 + 1), "got 16777217"),
        (lambda: kbt.Sampler().sample_with_logprobs([0.0], scale="\x1b[2J\x9b"), r"\\x1b\[2J\\x9b"),
        (lambda: kbt.Sampler(order=["\x1b[2J"]), "not a stage"),
        (lambda: kbt.read_request({}, "\x1b[2J"), "unknown dialect"),
        (lambda: kbt.read_request('{"logit_bias": {"1": -Infinity}}'), 'write "-inf"'),
    ],
)
def test_an_error_is_exact_and_printable(call, words):
    with pytest.raises(kbt.BadArgument, match=words) as caught:
        call()
    assert str(caught.value).isprintable()
