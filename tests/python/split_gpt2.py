"""Under torchrun: each rank holds its own part of GPT-2's output layer, and they write one text."""

import copy
import datetime

import pytest
import torch
import torch.distributed as dist
import transformers

import kbt
import kbt.distributed

SETTINGS = [
    {"temperature": 0},
    {"temperature": 0.9, "repetition_penalty": 1.3, "logit_bias": {13: 2, 50000: 9}},
    {"min_p": 0.05, "no_repeat_ngram_size": 2},
    {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05},
    {"top_p": 0.9},
    {"top_k": 1000, "top_p": 0.99, "temperature": 1.5},
]

torch.set_grad_enabled(False)
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
rank, ranks = dist.get_rank(), dist.get_world_size()
body = transformers.AutoModel.from_pretrained("openai-community/gpt2").eval()
parts = body.wte.weight.tensor_split(ranks)  # GPT-2's output layer is its embedding.
offset, head = sum(map(len, parts[:rank])), parts[rank].clone()

samplers = [kbt.Sampler(seed=i, vocab_size=50257, **options) for i, options in enumerate(SETTINGS)]
prompt = [464, 26450, 1364]
for sampler in samplers:
    sampler.set_prompt(prompt)
alone = copy.deepcopy(samplers)
masks = [None] * (len(samplers) - 1) + [torch.full((1571,), 0x55555555, dtype=torch.int32)]

tokens, cache = torch.tensor([prompt] * len(samplers)), transformers.DynamicCache()
for _ in range(8):
    rows = body(tokens, past_key_values=cache).last_hidden_state[:, -1] @ head.T
    batch = kbt.distributed.sample(samplers, rows, masks, offset=offset).check()
    slices = [None] * ranks
    dist.all_gather_object(slices, rows)
    assert (batch.tokens == kbt.sample_batch(alone, torch.cat(slices, 1), masks).tokens).all()
    tokens = torch.from_numpy(batch.tokens).long()[:, None]

if rank == 1:
    rows[2, 5] = torch.nan
batch = kbt.distributed.sample(samplers, rows, offset=offset)
assert [type(error) for error in batch.errors if error] == [kbt.BadLogit]
assert str(batch.errors[2]) == f"rank 1: bad_logit: token {len(parts[0]) + 5} is NaN"

with pytest.raises(kbt.BadArgument, match="logits must be float"):
    kbt.distributed.sample(samplers, rows.int() if rank == 0 else rows, offset=offset).check()

print(f"text {samplers[4].output[:8]}\n", end="", flush=True)
# gloo's thread takes the GIL to free a collective's tensors, and aborts if Python is exiting by then.
dist.barrier()
dist.destroy_process_group()
