"""The llama.cpp dialect gives the distribution that a real llama-server reports for the same request.

The model has GPT-2's tokenizer, and weights that give one real row of GPT-2 whatever the prompt. So
both sides see the very same logits.
"""

import contextlib
import json
import socket
import subprocess
from pathlib import Path

import llama_server
import numpy as np
import pytest
import save_gguf
import transformers
from comparing import distance, distribution, make, repetitive

import kbt

ROW = np.load("tests/data/gpt2/logits.npy")[5].astype(np.float32)
ROW -= np.sort(ROW)[-5]  # Some logits of each sign, for the repetition penalty.
CLIENTS = json.loads(Path("tests/data/clients.json").read_text())
TOKENIZER = transformers.AutoTokenizer.from_pretrained(save_gguf.MODEL)
VOCABULARY = kbt.Vocabulary(
    TOKENIZER.batch_decode([[i] for i in range(len(ROW))], clean_up_tokenization_spaces=False),
    [TOKENIZER.eos_token_id],
    TOKENIZER.encode,
)
PROMPT = repetitive(np.random.default_rng(0), ROW, 30)
LISTED = 400


def write_model(path, defaults):
    config = transformers.GPT2Config(n_layer=1, n_embd=32, n_head=1, n_positions=512, n_ctx=512)
    model = transformers.GPT2LMHeadModel(config).requires_grad_(False)
    for tensor in model.parameters():
        tensor.zero_()
    model.transformer.ln_f.bias[0] = 1
    model.transformer.wte.weight.numpy()[:, 0] = ROW
    # The converter writes these as the file's sampling defaults.
    model.generation_config.update(**defaults, do_sample=bool(defaults))
    save_gguf.write(model, path)


@contextlib.contextmanager
def serving(folder, defaults):
    write_model(folder / "model.gguf", defaults)
    prefix = subprocess.check_output(["tools/provision", "tools/env/llama.yml"], text=True).strip()
    command = [f"{prefix}/bin/llama-server", "-m", folder / "model.gguf", "-t", 1, "-np", 1]

    def ask(request, prompt):
        extra = {"prompt": prompt, "n_predict": 1, "n_probs": LISTED, "post_sampling_probs": True}
        reply = server.post("/completion", **request | extra)
        listed = reply["completion_probabilities"][0]["top_probs"]
        dense = np.zeros(len(ROW))
        dense[[token["id"] for token in listed]] = [token["prob"] for token in listed]
        return dense

    with llama_server.serving(command) as server:
        yield ask


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server"), {}) as asker:
        yield asker


def check(ask, request, prompt=PROMPT, defaults=None):
    ours = distribution(make(request, "llama.cpp", prompt, VOCABULARY, defaults), ROW)
    theirs = ask(request, prompt)
    if np.count_nonzero(theirs) == LISTED:
        ours[theirs == 0] = 0
    assert distance(ours, theirs) < 2e-4, request
    return theirs


@pytest.mark.parametrize("client", CLIENTS)
def test_real_clients(ask, client):
    assert np.count_nonzero(check(ask, CLIENTS[client])) > 1


PENALTIES = {"repeat_penalty": 1.4, "frequency_penalty": 0.1, "presence_penalty": 0.5}
# The server under test, b9222, has another default window than the later release that kbt follows.
DRY = {"dry_multiplier": 1.5, "dry_penalty_last_n": -1, "dry_sequence_breakers": ["\n"]}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"temp": 0.1, "rep_pen": 2, "tfs": 0.5, "mirostat_mode": 2, "repetition_penalty": 2},
        {"samplers": "zk?t", "top_k": 3},
        {"samplers": ["top_k", "typical_p", "top_p", "top_a"], "top_p": 0.6, "typical_p": 0.2},
        {"samplers": "ktk", "top_k": 5},
        {"samplers": "dek", **PENALTIES, **DRY},
        {"samplers": "tedk", "temperature": 1.7, **PENALTIES, **DRY},
        {"samplers": "dtek", "temperature": 0.5, **PENALTIES, **DRY},
        {"samplers": "ked", "top_k": 1, **PENALTIES, **DRY},
        {"samplers": "te", "temperature": 0, **PENALTIES},
        {"logit_bias": [[10**6, 5], [-3, 5], [2**30, False], [PROMPT[0], True], [7], [262, 1.5]]},
        {"logit_bias": {"99999": False, " the cat": -4}, "ignore_eos": True},
        {"top_k": -5, "top_p": 7, "min_p": 0.1, "dynatemp_exponent": -1, "dry_base": 0.5, **DRY},
    ],
    ids=json.dumps,
)
def test_what_the_server_skips_clamps_and_reorders(ask, settings):
    check(ask, settings)


def test_breakers_that_span_tokens(ask):
    prompt = TOKENIZER.encode(" Now ask the cats to sit on the mat. Now ask the cats to sit on")
    results = [
        check(ask, DRY | {"dry_multiplier": 0.3, "dry_sequence_breakers": breakers}, prompt)
        for breakers in (["\n"], ["s to"], ["s to sit", "e cats", "ts t"])
    ]
    assert distance(results[0], results[1]) > 1e-3 and distance(results[1], results[2]) > 1e-4


def test_random_requests(ask):
    rng = np.random.default_rng(1)
    choices = {
        "temperature": [0.4, 1, 1.6],
        "top_k": [0, 5, 100],
        "top_p": [0.5, 0.9, 1],
        "min_p": [0, 0.01, 0.2],
        "top_n_sigma": [-1, 1],
        "repeat_penalty": [0.8, 1.3],
        "repeat_last_n": [0, 4, 100],
        "frequency_penalty": [-0.2, 0.3],
        "presence_penalty": [1],
        "dry_multiplier": [0.5, 2],
        "dry_allowed_length": [1, 3],
        "dry_penalty_last_n": [10, 200],
        "min_keep": [0, 4],
        "samplers": ["edskypmxt", "edtmpk", "tdepk", "ekt", "dmt"],
    }
    for _ in range(150):
        request = {key: v[rng.integers(len(v))] for key, v in choices.items() if rng.random() < 0.5}
        check(ask, request, repetitive(rng, ROW, 40))


def test_a_models_own_defaults(tmp_path):
    defaults = {"temperature": 0.6, "top_k": 20, "top_p": 0.8}
    with serving(tmp_path, {"temperature": 0.6, "top_k": 20, "top_p": 0.8}) as ask:
        theirs = check(ask, {}, defaults=defaults)
        check(ask, {"top_p": 1, "temperature": None}, defaults=defaults)
    assert distance(distribution(make({}, "llama.cpp", PROMPT), ROW), theirs) > 0.05


def test_a_starting_server_keeps_its_port_from_others():
    """Linux picks among some 7,000 ports, so an unheld one would come up about 14 times."""
    with llama_server.reserved_port() as port:
        for _ in range(100_000):
            with socket.socket() as other:
                other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                other.bind(("127.0.0.1", 0))
                assert other.getsockname()[1] != port
        with socket.create_server(("127.0.0.1", port)):
            socket.create_connection(("127.0.0.1", port)).close()
