"""What of on_gpu.py can run without a GPU."""

import runpy

import pytest
import torch

import kbt


def test_the_benchmark_checks_its_tokens(monkeypatch):
    bench = runpy.run_path("bench/on_gpu.py")
    matrices = bench["matrices_of"]("tests/data/gpt2/logits.npy", 2, 600, torch.bfloat16, "cpu")
    for setting in bench["SETTINGS"].values():
        assert len(bench["checked_step"](setting, matrices)(1)) == 2
    on_cpu = kbt.sample_batch
    monkeypatch.setattr(kbt, "sample_batch", lambda s, rows, masks: on_cpu(s, -rows, masks))
    with pytest.raises(RuntimeError, match="not the CPU's"):
        bench["checked_step"](bench["SETTINGS"]["greedy"], matrices)
