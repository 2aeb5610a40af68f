"""A plug-in that makes faults inside a server. The last token of a prompt says which."""

import os

import torch

from kbt import _hosting

NAN, OVERRULE = 3, 4


def plug_in():
    @_hosting.around(_hosting.Host, "draw")
    def draw(method, host, texts, logits):
        faults = torch.tensor([text.prompt[-1] if text else 0 for text in texts])
        logits[faults == NAN, 300] = torch.nan
        batch = method(host, texts, logits)
        batch.tokens[(faults == OVERRULE).numpy()] ^= 1
        return batch

    if os.environ.get("PROBE_AS_ON_A_GPU"):
        from kbt import sglang

        sglang._WHOLE_DRAW_DEVICES.clear()


def __getattr__(name):
    """`Idle` is someone else's logits processor, beside which kbt takes vLLM's public hook."""
    if name != "Idle":
        raise AttributeError(name)
    from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

    return type("Idle", (LogitsProcessor,), {"apply": lambda self, logits, context: logits})
