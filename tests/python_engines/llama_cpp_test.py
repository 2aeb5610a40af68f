"""kbt.llama_cpp beside llama-cpp-python's own samplers, with a tiny random model and with SmolLM2."""

import copy
import ctypes
import json
import math
import pickle
import subprocess
import sys
import weakref

import engines
import gguf
import numpy as np
import pytest

engines.install_llama_cpp()

import llama_cpp  # noqa: E402
from llama_cpp.llama_speculative import LlamaDraftModel  # noqa: E402

import kbt  # noqa: E402
from kbt.llama_cpp import attach  # noqa: E402

# Each byte has its own value as its id. The last piece can spell a character in too many bytes.
PIECES = [f"<0x{byte:02X}>".encode() for byte in range(256)] + [b"<s>", b"</s>", b"\x80\x80"]
END, OVERLONG = 257, 258
PROMPT = list(b"the ferry left the harbour")
LENGTH = 24
UNCUT = {"top_k": 0, "top_p": 1, "min_p": 0}
LETTERS = llama_cpp.LlamaGrammar.from_string("root ::= [a-z]+")


def write_tiny(path, suppress=()):
    rng, width = np.random.default_rng(0), 32
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(512)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(PIECES)
    kind = gguf.TokenType
    writer.add_token_types([kind.BYTE] * 256 + [kind.CONTROL] * 2 + [kind.NORMAL])
    writer.add_bos_token_id(END - 1)
    writer.add_eos_token_id(END)
    writer.add_array("tokenizer.ggml.suppress_tokens", list(suppress))
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    for name in ("token_embd", "output"):
        writer.add_tensor(f"{name}.weight", rng.normal(0, 0.4, (len(PIECES), width)).astype("f"))
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", rng.normal(0, 0.1, (width, width)).astype("f"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def load(path, **kwargs):
    return llama_cpp.Llama(str(path), n_threads=1, n_threads_batch=1, verbose=False, **kwargs)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny(tmp_path_factory.mktemp("model") / "tiny.gguf")


@pytest.fixture(scope="module")
def smol():
    # In another process, since torch and llama.cpp each bring their own MKL.
    command = ["tools/save_gguf.py", "HuggingFaceTB/SmolLM2-135M-Instruct", "--type", "q8_0"]
    return subprocess.check_output([sys.executable, *command], text=True).strip()


@pytest.fixture
def llm(tiny):
    return attach(load(tiny))


def run(llm, seed=1, prompt=PROMPT, length=LENGTH, **settings):
    llm.reset()
    llm.set_seed(seed)
    return [token for _, token in zip(range(length), llm.generate(prompt, **settings))]  # noqa: B905


def complete(llm, prompt=PROMPT, **settings):
    return llm(prompt, **{"seed": 1, "max_tokens": LENGTH, **settings})["choices"][0]["text"]


def row_of(llm):
    return np.ctypeslib.as_array(llm._ctx.get_logits_ith(-1), (llm.n_vocab(),)).copy()


def by_hand(llm, mask=None, **options):
    sampler = kbt.Sampler(seed=1, **options)
    sampler.reset(PROMPT)
    llm.reset()
    llm.eval(PROMPT)
    for _ in range(LENGTH):
        llm.eval([sampler.sample(row_of(llm), mask)])
    return sampler.output


def chances_of_chain(chain, row):
    """What llama.cpp's own chain leaves of a row."""
    data = (llama_cpp.llama_token_data * len(row))(*((i, x, 0) for i, x in enumerate(row)))
    array = llama_cpp.llama_token_data_array(data, len(row), -1, False)
    llama_cpp.llama_sampler_apply(chain.sampler, ctypes.byref(array))
    chances = np.zeros(len(row))
    for candidate in array.data[: array.size]:
        chances[candidate.id] = candidate.p
    return chances


def test_random_requests_get_the_distribution_of_llama_cpp_pythons_chain(llm):
    rng = np.random.default_rng(1)
    choices = {
        "temp": [-1, 0.4, 2],
        "top_k": [-1, 0, 5],
        "top_p": [0.5, 1, 1.5],
        "min_p": [0, 0.3],
        "typical_p": [0.3, 0.8],
        "repeat_penalty": [0.7, 1.8],
        "frequency_penalty": [-0.8, 0.5],
        "presence_penalty": [-2, 1.5],
        "mirostat_mode": [1, 2, 3],
        "mirostat_tau": [2, 3],
        "tfs_z": [0.5],
    }
    for case in range(300):
        settings = {k: v[rng.integers(len(v))] for k, v in choices.items() if rng.random() < 0.4}
        llm.last_n_tokens_size = [-1, 0, 3, 64][case % 4]
        # Mirostat learns from the chain's own draws, which cannot be made to follow kbt's.
        length = 1 if settings.get("mirostat_mode") in (1, 2) else 12
        output = run(llm, case, length=length, **settings)
        sampler, row = llm._sampler._sampler, row_of(llm)
        sampler.rewind(1)
        kept, ours = sampler.probabilities(row), np.zeros(len(row))
        ours[kept.ids] = kept.probabilities
        chain = llama_cpp.Llama._init_sampler(llm, **settings)
        for token in output[:-1]:
            chain.accept(token)
        assert np.abs(ours - chances_of_chain(chain, row)).sum() < 1e-4, (case, settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"repeat_penalty": 2},
        {"presence_penalty": -2, "frequency_penalty": 1},
        {"logit_bias": {"101": 3, 32: 2}, "repeat_penalty": 1.5},
        {"logits_processor": [lambda ids, row: np.roll(row, ids[-1])], "repeat_penalty": 1.5},
        {"grammar": LETTERS},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_greedy_text_is_unchanged(tiny, llm, settings):
    theirs = complete(load(tiny), temperature=0, **settings)
    assert complete(llm, temperature=0, **settings) == theirs != complete(llm, temperature=0)


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({"temp": 1.5, **UNCUT}, {"temperature": 1.5}),
        ({"mirostat_mode": 1, "mirostat_eta": 0.5}, {"mirostat": 1, "mirostat_eta": 0.5}),
        ({"mirostat_mode": 2, "mirostat_tau": 3}, {"mirostat": 2, "mirostat_tau": 3}),
    ],
    ids=str,
)
def test_a_seed_gives_kbts_tokens_for_the_prompt(llm, settings, options):
    assert run(llm, **settings) == by_hand(llm, **options)


def test_only_a_seed_of_the_llamas_own_fixes_a_request_that_has_none(tiny):
    def texts(**keywords):
        llm = attach(llama_cpp.Llama(str(tiny), verbose=False, **keywords))
        return [complete(llm, seed=seed) for seed in (None, 3, None, -1)]

    assert [a == b for a, b in zip(texts(), texts(), strict=True)] == [False, True, False, False]
    assert texts(seed=1)[:3] == texts(seed=1)[:3]


def test_sample_follows_the_callers_own_eval(llm):
    expected = by_hand(llm)
    for after_generate in (False, True):
        if after_generate:
            run(llm, prompt=[1, 2], temp=1, **UNCUT)  # `sample` goes on with its sampler.
        llm.reset()
        llm.set_seed(1)
        llm.eval(PROMPT)
        for token in expected:
            assert llm.sample(temp=1, **UNCUT) == token
            llm.eval([token])


def test_kbt_options_override_a_request_and_a_bias_adds_to_it(llm):
    own = {"xtc_probability": 0.5, "dry_multiplier": 2, "temperature": 1}
    assert run(attach(llm, own), temp=0.1, **UNCUT) == by_hand(llm, **own) != by_hand(llm)
    attach(llm, {"logit_bias": {ord("a"): 60, ord("b"): 80}})
    assert complete(llm, logit_bias={ord("a"): 60}) == "a" * LENGTH
    assert complete(llm) == "b" * LENGTH


def test_a_bias_and_a_processor_both_act_and_leave_no_trace(llm):
    def keep_two(ids, row):
        row[:] = -np.inf
        row[[ord("a"), ord("b")]] = 0
        return row

    plain, processors = complete(llm, max_tokens=1, seed=3), [keep_two]
    assert plain not in "ab"
    settings = {"logit_bias": {ord("a"): 30, ord("c"): 99}, "logits_processor": processors}
    assert complete(llm, **settings) == "a" * LENGTH
    assert processors == [keep_two]
    complete(llm, max_tokens=1, **settings)
    assert complete(llm, max_tokens=1, seed=3) == plain  # Later releases reuse that call's row.


class Oracle(LlamaDraftModel):
    """Drafts four tokens of a known text, in which every seventh is wrong."""

    def __init__(self, text):
        self.text = np.array([token ^ (i % 7 == 0) for i, token in enumerate(text)], np.intc)
        self.calls = 0

    def __call__(self, input_ids):
        self.calls += 1
        return self.text[len(input_ids) : len(input_ids) + 4]


@pytest.mark.parametrize("n_batch", [2, 512])
@pytest.mark.parametrize("grammar", [None, LETTERS], ids=["free", "grammar"])
def test_a_draft_leaves_the_text_alone(tiny, llm, n_batch, grammar):
    seen = []
    settings = {
        "mirostat_mode": 2,
        "repeat_penalty": 1.5,
        "grammar": grammar,
        "logits_processor": [lambda ids, row: seen.append(ids.tolist()) or row],
    }
    plain = run(llm, **settings)
    draft = Oracle(PROMPT + plain)
    drafting = attach(load(tiny, draft_model=draft, logits_all=True, n_batch=n_batch))
    assert run(drafting, **settings) == plain
    assert 0 < draft.calls < LENGTH / 2
    assert seen == [PROMPT + plain[:i] for i in range(LENGTH)] * 2


def test_a_grammar_masks_before_the_cuts(llm):
    allowed = np.zeros(288, bool)
    allowed[ord("a") : ord("z") + 1] = True
    mask = np.packbits(allowed, bitorder="little").view(np.uint32)
    grammar = llama_cpp.LlamaGrammar.from_string("root ::= [a-z] root")
    ours = run(llm, grammar=grammar, temp=1, top_k=5, top_p=0.9, min_p=0)
    assert ours == by_hand(llm, mask, top_k=5, top_p=0.9)


def test_a_finished_grammar_allows_only_the_end(llm):
    grammar = llama_cpp.LlamaGrammar.from_string('root ::= "é!"')
    assert run(llm, grammar=grammar, length=5) == [*"é!".encode(), END, END]


def test_a_grammar_never_takes_an_overlong_character(llm):
    """llama.cpp allows E0 80 80, which spells NUL, and then aborts when it is told of it."""
    grammar = llama_cpp.LlamaGrammar.from_string(r"root ::= [\u0800-\u0fff]")
    assert "\u0800" <= complete(llm, grammar=grammar, logit_bias={OVERLONG: 99}) <= "\u0fff"
    grammar = llama_cpp.LlamaGrammar.from_string(r'root ::= "\u1000"')  # E1 80 80 is sound.
    attach(llm, {"logit_bias": {OVERLONG: 99}})
    assert run(llm, grammar=grammar, length=3) == [0xE1, OVERLONG, END]


def fail(ids, row):
    raise ZeroDivisionError("the caller's own")


def grammar(text):
    return {"grammar": llama_cpp.LlamaGrammar.from_string(text)}


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        (grammar("root ::= ("), kbt.BadArgument, "^grammar"),
        (grammar('start ::= "a"'), kbt.BadArgument, "^grammar"),
        (grammar('root ::= root "a"'), kbt.BadArgument, "^grammar"),
        ({**grammar('root ::= "a"'), "logit_bias": {97: -math.inf}}, kbt.NoCandidate, None),
        ({"logits_processor": [lambda ids, row: row * np.nan]}, kbt.BadLogit, None),
        ({"logits_processor": [fail]}, ZeroDivisionError, "own"),
        ({"logit_bias": {len(PIECES): 1}}, kbt.BadArgument, "logit_bias"),
        ({"temperature": math.nan}, kbt.BadArgument, "temperature"),
        ({"temperature": math.nan, "mirostat_mode": 2}, kbt.BadArgument, "temperature"),
        ({"repeat_penalty": 0}, kbt.BadArgument, "penalty"),
    ],
)
def test_a_bad_request_raises_and_the_next_one_works(llm, settings, error, message):
    llm.eval(PROMPT)
    best = llm.sample(temp=0)
    with pytest.raises(error, match=message):
        complete(llm, **settings)
    assert llm.sample(temp=0) == best
    assert complete(llm)


def test_other_mistakes_are_refused(llm):
    with pytest.raises(kbt.BadArgument, match="top_q"):
        attach(llm, {"top_q": 1})
    with pytest.raises(kbt.BadArgument, match="must be a Llama"):
        attach("model.gguf")
    llm.eval(PROMPT)
    with pytest.raises(kbt.BadArgument, match="^idx"):
        llm.sample(idx=3)


def test_the_models_suppress_tokens_are_banned(tmp_path, monkeypatch):
    if not hasattr(llama_cpp, "llama_vocab_get_suppress_tokens"):

        def of_later_releases(vocab, count):
            count._obj.value = 1
            return [ord("a")]

        name = "llama_vocab_get_suppress_tokens"
        monkeypatch.setattr(llama_cpp, name, of_later_releases, raising=False)
    llm = attach(load(write_tiny(tmp_path / "model.gguf", suppress=[ord("a")])))
    assert complete(llm, logit_bias={ord("a"): 99, ord("b"): 60}) == "b" * LENGTH


def test_dropping_a_llama_frees_it_at_once(tiny):
    llm = attach(load(tiny))
    complete(llm, grammar=LETTERS)
    alive = weakref.ref(llm)
    del llm
    assert alive() is None


def test_the_manuals_example_runs_on_a_real_model(smol, monkeypatch, capsys):
    monkeypatch.setattr("multiprocessing.cpu_count", lambda: 1)  # Its threads spin on a busy host.
    exec(engines.examples("llama-cpp-python"), {"path": smol})
    assert "Paris" in capsys.readouterr().out


def test_a_real_chat_streams_json(smol):
    llm = attach(load(smol))
    schema = {"type": "object", "properties": {"wet": {"type": "boolean"}}, "required": ["wet"]}
    request = {
        "messages": [{"role": "user", "content": "Is rain wet?"}],
        "response_format": {"type": "json_object", "schema": schema},
        "seed": 1,
    }
    text = llm.create_chat_completion(**request)["choices"][0]["message"]["content"]
    assert json.loads(text) in ({"wet": True}, {"wet": False})
    assert llm.detokenize(llm._sampler._sampler.output).decode() == text
    chunks = llm.create_chat_completion(**request, stream=True)
    assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks) == text


def test_real_logprobs_are_the_models_own_for_kbts_tokens(smol):
    llm = attach(load(smol, logits_all=True))
    prompt = llm.tokenize(b"The ferry left")
    reply = llm("The ferry left", seed=1, max_tokens=5, logprobs=2, logit_bias={260: 2})
    tokens = llm._sampler._sampler.output
    expected = kbt.score_tokens(llm.scores[len(prompt) - 1 :][:5], tokens)
    assert reply["choices"][0]["text"] == llm.detokenize(tokens).decode()
    assert reply["choices"][0]["logprobs"]["token_logprobs"] == pytest.approx(expected, abs=1e-4)


def test_the_head_keeps_the_text_and_a_processor_gets_true_logits(smol):
    rows = []

    def note(_, scores):
        rows.append(scores.copy())
        return scores

    def texts(llm):
        requests = [{}, {"grammar": LETTERS}, {"logits_processor": [note]}, {"mirostat_mode": 2}]
        for request in requests:
            llm.reset()
            yield llm("The ferry left", max_tokens=6, seed=1, **request)["choices"][0]["text"]

    llm = load(smol)
    expected = list(texts(attach(llm)))
    assert list(texts(attach(llm, head=True))) == expected
    assert llm._ctx.hook.counts["draws"] == 17  # The first step runs whole, as a processor's do.
    np.testing.assert_array_equal(rows[:6], rows[6:])
    assert list(texts(attach(llm))) == expected


def test_no_other_reader_meets_the_heads_nans(smol):
    def raw_row():
        row = llama_cpp.llama_get_logits_ith(llm._ctx.ctx, -1)
        return np.ctypeslib.as_array(row, (llm.n_vocab(),)).copy()

    llm = attach(load(smol), head=True)
    steps = llm.generate(llm.tokenize(b"The ferry left"), temp=0)
    token = [next(steps) for _ in range(3)][-1]
    assert llm._ctx.hook.counts["draws"] == 2 and raw_row().argmax() == token
    assert not np.isnan(raw_row()).any()
    llm.eval([token])
    assert raw_row().min() > -100 and raw_row().argmax() == llm.sample(temp=0)


def test_an_images_positions_hold_placeholders_and_no_earlier_requests_ids(tiny):
    def history_after(earlier):
        llm.reset()
        llm.eval(earlier)
        llm.reset()  # As a multimodal chat handler goes on: text, an image, and text.
        llm.eval([5, 6])
        llm._batch.set_batch([1, 1, 1], llm.n_tokens, False)
        llm._ctx.decode(llm._batch)
        llm.n_tokens += 3
        llm.eval([7])
        next(llm.generate(llm.input_ids[: llm.n_tokens].tolist()))
        return llm._sampler._sampler.prompt

    llm = attach(load(tiny))
    assert history_after([9] * 8) == history_after([8] * 8) == [5, 6, -2, -2, -2, 7]


def test_a_copy_or_a_pickle_stays_attached_and_head_is_a_bool(tiny):
    llm = attach(load(tiny), {"allowed_token_ids": [9], "watermark_key": "hunter2"})
    assert next(copy.deepcopy(llm).generate([5])) == 9
    assert b"hunter2" not in pickle.dumps(llm)
    with pytest.raises(kbt.BadArgument, match="give it again"):
        next(pickle.loads(pickle.dumps(llm)).generate([5]))
    with pytest.raises(kbt.BadArgument, match="head must be True or False"):
        attach(llm, head="no")


def test_the_head_says_why_it_stands_aside(tiny):
    with pytest.warns(UserWarning, match="the head is off: with logits_all"):
        attach(load(tiny, logits_all=True), head=True)
