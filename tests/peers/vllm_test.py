"""The vllm dialect gives the distribution of vLLM's own SamplingParams and sampler, on CPU tensors.

Its Triton kernels run in Triton's interpreter, but for top-k and top-p, where its PyTorch code runs.
"""

import os
import site
import subprocess
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import numpy as np
import pytest
import transformers
from comparing import distance, distribution, make, repetitive

import kbt

os.environ.update(
    VLLM_NO_USAGE_STATS="1",
    DO_NOT_TRACK="1",
    VLLM_HOST_IP="127.0.0.1",
    VLLM_TARGET_DEVICE="cpu",
    TRITON_INTERPRET="1",
    CUDA_VISIBLE_DEVICES="",
    TORCHDYNAMO_DISABLE="1",
)
ROWS = np.load("tests/data/gpt2/logits.npy").astype(np.float32)
ROWS -= np.sort(ROWS)[:, -5:-4]  # Some logits of each sign, for the repetition penalty.
SIZE = ROWS.shape[1]
TOKENIZER = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
VOCABULARY = kbt.Vocabulary((), [TOKENIZER.eos_token_id], TOKENIZER.encode)


@pytest.fixture(scope="module", autouse=True)
def installed():
    venv = Path(subprocess.check_output(["tools/venv", "tools/env/vllm.txt"], text=True).strip())
    site.addsitedir(str(next(venv.glob("lib/python*/site-packages"))))
    with patch("vllm.v1.worker.gpu.buffer_utils.is_uva_available", return_value=False):
        yield  # So that it asks for no pinned memory, which takes a GPU.


def parameters(request):
    from vllm.sampling_params import SamplingParams

    params = SamplingParams.from_optional(**request)
    params.update_from_generation_config({}, TOKENIZER.eos_token_id)
    params.update_from_tokenizer(SimpleNamespace(encode=TOKENIZER.encode, max_token_id=SIZE - 1))
    return params


def theirs(request, row, prompt, output):
    import torch
    from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch
    from vllm.v1.worker.gpu.sample.sampler import Sampler
    from vllm.v1.worker.gpu.states import RequestState

    cpu, history = torch.device("cpu"), prompt + output
    params = parameters(request)
    state = RequestState(1, 256, 256, 0, SIZE, cpu)
    config = MagicMock(speculative_config=None, reasoning_config=None)
    sampler = Sampler(config, 1, SIZE, cpu, state)
    state.add_request("only", len(prompt), history, 0, 16)
    sampler.add_request(0, params)
    state.apply_staged_writes()
    sampler.apply_staged_writes()

    first, index = torch.zeros(1, dtype=torch.int32), np.zeros(1, np.int32)
    position, last = torch.tensor([len(history) - 1]), torch.tensor(history[-1:], dtype=torch.int32)
    logits = sampler.apply_sampling_params(
        torch.tensor(row[None]),
        first,
        first,
        index,
        position,
        last,
        first,
        index + len(history),
        True,
    )
    if params.temperature == 0:
        return np.eye(1, SIZE, int(logits.argmax()))[0]
    logits = apply_top_k_top_p_pytorch(
        logits, *sampler.sampling_states.get_top_k_top_p(first, index)
    )
    return logits[0].double().softmax(0).numpy()


def test_random_requests():
    rng = np.random.default_rng(1)
    changed = 0
    for case in range(60):
        row = ROWS[case % len(ROWS)]
        text = repetitive(rng, row, 20)
        prompt, output = text[:12], text[12 : rng.choice([12, 14, len(text)])]
        best = [int(token) for token in np.argsort(-row)[:40]]
        choices = {
            "temperature": [0, 0.001, 0.5, 1.5],
            "top_k": [-1, 0, 3, 50],
            "top_p": [0.3, 0.9, 1],
            "min_p": [0.01, 0.3],
            "repetition_penalty": [0.8, 1.3],
            "frequency_penalty": [-0.3, 0.5],
            "presence_penalty": [1.5],
            "logit_bias": [{str(best[1]): 1.5, str(best[0]): -500}],
            "allowed_token_ids": [best[::2]],
            "min_tokens": [2, 3],
            "stop_token_ids": [best[:2]],
            "bad_words": [[TOKENIZER.decode(best[2])], [TOKENIZER.decode([text[-1], best[0]])]],
        }
        request = {
            key: v[rng.integers(len(v))] for key, v in choices.items() if rng.random() < 0.35
        }
        if any(not word.strip() for word in request.get("bad_words", [])):
            del request["bad_words"]
        sampler = make(request, "vllm", prompt, VOCABULARY)
        for token in output:
            sampler.push(token)
        ours = distribution(sampler, row)
        # vLLM sums top-p in float32, so a few tokens at the edge of a wide nucleus may differ.
        assert distance(ours, theirs(request, row, prompt, output)) < 1e-3, (case, request)
        changed += distance(ours, kbt.softmax(row)) > 0.01
    assert changed > 40


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": -1},
        {"top_p": 0},
        {"top_p": 1.5},
        {"top_k": -2},
        {"min_p": 2},
        {"repetition_penalty": 0},
        {"presence_penalty": 3},
        {"min_tokens": -1},
        {"bad_words": [""]},
        {"logit_bias": {"cat": 1}},
    ],
    ids=str,
)
def test_both_refuse_by_the_same_name(settings):
    (key,) = settings
    with pytest.raises(Exception, match=key):
        parameters(settings)
    with pytest.raises(kbt.BadArgument, match=key):
        kbt.read_request(settings, "vllm", VOCABULARY)


def test_every_field_is_read_refused_or_known_to_leave_the_tokens_alone():
    from vllm.sampling_params import SamplingParams

    callers = """n stop ignore_eos max_tokens logprobs prompt_logprobs prompt_logprob_token_ids
        prompt_logprob_start logprob_token_ids flat_logprobs detokenize skip_special_tokens
        spaces_between_special_tokens include_stop_str_in_output output_kind stream_interval
        skip_clone output_text_buffer_length structured_outputs extra_args repetition_detection
        skip_reading_prefix_cache routed_experts_prompt_start"""
    fields = [name for name in SamplingParams.__struct_fields__ if not name.startswith("_")]
    request = dict.fromkeys(fields) | {"min_tokens": 1}
    assert kbt.read_request(request, "vllm", VOCABULARY).passed_over == sorted(callers.split())
