"""kbt in SGLang. Set KBT_OPTIONS, and SGLang loads this by itself; see docs/servers.md."""

from typing import Any

import numpy as np

import kbt
from kbt._hosting import (
    OFF,
    OVERRULED,
    Host,
    Text,
    around,
    best_logprobs,
    copy_with,
    for_client,
    plug_in,
    refuse,
)

# What kbt takes over, each with the value that turns SGLang's own off. Top-k 1 is its greedy draw.
_TAKEN = OFF | {"temperature": 1.0, "top_k": 1, "min_new_tokens": 0, "sampling_seed": None}
_WHOLE_DRAW_DEVICES = {"cpu"}


class _Server:
    """kbt's side of the process that checks requests, or of the one that runs the model."""

    current: "_Server | None" = None

    def __init__(self, owner: Any) -> None:
        arguments, model = owner.server_args, owner.model_config
        refuse(
            {
                "--speculative-algorithm": arguments.speculative_algorithm,
                "--tp-size": arguments.tp_size > 1,
                "--pp-size": arguments.pp_size > 1,
                "--enable-watermark": arguments.enable_watermark,
                "--dllm-algorithm": arguments.dllm_algorithm,
            }
        )
        more_ends = getattr(owner.tokenizer, "additional_stop_token_ids", None) or ()
        ends = [*(model.hf_eos_token_id or ()), *more_ends]
        self.host = Host("sglang", owner.tokenizer, model.vocab_size, ends)
        self.takes_all = False

    def sampler(self, params: Any) -> kbt.Sampler:
        request = {key: getattr(params, key) for key in (*_TAKEN, "beam_width", "ignore_eos")}
        request["stop_token_ids"] = sorted(params.stop_token_ids or ())
        # SGLang writes a temperature of 0 so, and that would outlast the operator's.
        if (params.temperature, params.top_k) == (1, 1) and "temperature" in self.host.options:
            request["top_k"] = -1
        return self.host.sampler(request, (params.custom_params or {}).get("kbt"))

    def wants(self, params: Any) -> bool:
        if self.host.options or "kbt" in (params.custom_params or ()):
            return True
        return self.takes_all and (params.beam_width or 1) == 1

    def take(self, request: Any) -> None:
        params = request.sampling_params
        try:
            if request.return_sampling_mask:
                request.return_sampling_mask = False  # Its absence would hide this error.
                raise kbt.BadArgument("kbt cannot serve return_sampling_mask")
            request.kbt_text = Text(self.sampler(params))
        except kbt.Error as error:
            request.kbt_text = error
        request.sampling_params = copy_with(params, _TAKEN)

    def fail(self, request: Any, why: object) -> None:
        from sglang.srt.managers.req import FINISH_ABORT

        status = 400 if isinstance(why, kbt.BadArgument) else 500
        request.request_finish(FINISH_ABORT(self.host.fail(request.rid, why), status))
        request.kbt_text = None

    def due(self, request: Any, position: int) -> Text | None:
        """The text that this row goes on with. It has none if it is of a chunk of the prompt."""
        text, output = request.kbt_text, request.output_ids
        count = position + 1 - len(request.origin_input_ids)
        if text is None or count < len(output):
            return None
        try:
            if isinstance(text, kbt.Error):
                raise text
            if not text.prompt or count != len(text.output):  # It is new, or was retracted.
                text.resume(list(request.origin_input_ids_unpadded), output)
            elif output and output[-1] != text.output[len(output) - 1]:
                raise kbt.Error(OVERRULED)
        except kbt.Error as error:
            self.fail(request, error)
            return None
        assert isinstance(text, Text)
        return text


def _write_logprobs(output: Any, rows: list[int], texts: Any, batch: kbt.Batch) -> None:
    import torch

    assert batch.token_logprobs is not None
    count, device = len(output.next_token_logits), output.next_token_logits.device
    if output.next_token_logprobs is None:
        output.next_token_logprobs = torch.zeros(count, device=device)
    output.next_token_logprobs[rows] = torch.tensor(batch.token_logprobs, dtype=torch.float32).to(
        device
    )
    ids, values = best_logprobs(batch)
    lowest = torch.finfo(torch.float32).min  # JSON has no infinity.
    ids_of = torch.from_numpy(ids).to(device).unbind()
    values_of = torch.from_numpy(values.clip(lowest).astype(np.float32)).to(device).unbind()

    def column(name: str, empty: Any) -> Any:
        if getattr(output, name) is None:
            setattr(output, name, [empty] * count)
        return getattr(output, name)

    nothing = torch.empty(0, device=device)
    for i, (row, text) in enumerate(zip(rows, texts, strict=True)):
        if not (asked := text and text.logprobs):
            continue
        if top := asked.top:
            whole = top == ids.shape[1]
            column("next_token_top_logprobs_idx", nothing)[row] = (
                ids_of[i] if whole else ids_of[i][:top]
            )
            column("next_token_top_logprobs_val", nothing)[row] = (
                values_of[i] if whole else values_of[i][:top]
            )
        if (named := asked.named) and (entry := batch.logprobs[i]):
            found = torch.tensor([*map(entry.named.get, named)], device=device)
            column("next_token_token_ids_logprobs_idx", [])[row] = named
            column("next_token_token_ids_logprobs_val", nothing)[row] = found.clamp(lowest)


def _install() -> None:
    import torch
    from sglang.srt.arg_groups.choices import BUILT_IN_SAMPLING_BACKENDS
    from sglang.srt.layers import sampler as layer
    from sglang.srt.managers.req import Req
    from sglang.srt.managers.scheduler import Scheduler
    from sglang.srt.managers.tokenizer_manager import TokenizerManager
    from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo
    from sglang.srt.sampling.sampling_params import SamplingParams
    from sglang.srt.sampling.sampling_pipeline import SamplingPipeline

    scale = "raw" if layer.SGLANG_RETURN_ORIGINAL_LOGPROB else "tempered"
    Req.kbt_text = None
    SamplingBatchInfo.kbt_requests = ()

    @around(TokenizerManager, "__init__")
    def start_front_end(method: Any, self: Any, *args: Any, **keywords: Any) -> None:
        method(self, *args, **keywords)
        _Server.current = _Server(self)

    @around(SamplingParams, "verify")
    def verify(method: Any, self: Any, *args: Any, **keywords: Any) -> None:
        method(self, *args, **keywords)
        try:
            if (server := _Server.current) and server.wants(self):
                server.sampler(self)
        except kbt.Error as error:
            raise ValueError(for_client(error)) from None

    @around(Scheduler, "__init__")
    def start_scheduler(method: Any, self: Any, *args: Any, **keywords: Any) -> None:
        method(self, *args, **keywords)
        server = _Server.current = _Server(self)
        is_kbts = isinstance(self.tp_worker.model_runner.sampler, Sampler)
        refuse({"this --sampling-backend": not is_kbts})
        server.takes_all = self.device in _WHOLE_DRAW_DEVICES
        some = "it draws for the requests that need its options"
        server.host.announce("it takes the whole draw" if server.takes_all else some)

    @around(Req, "__init__")
    def start_request(method: Any, self: Any, *args: Any, **keywords: Any) -> None:
        method(self, *args, **keywords)
        params = self.sampling_params
        if (server := _Server.current) and params and server.wants(params):
            server.take(self)

    @around(SamplingBatchInfo, "set_launch_state")
    def launch(method: Any, self: Any, requests: Any, *args: Any, **keywords: Any) -> None:
        method(self, requests, *args, **keywords)
        self.kbt_requests = [(row, each) for row, each in enumerate(requests) if each.kbt_text]

    @around(SamplingBatchInfo, "copy_for_forward")
    def copy_for_forward(method: Any, self: Any) -> Any:
        info = method(self)
        info.kbt_requests = self.kbt_requests
        return info

    @around(SamplingPipeline, "sample")
    def sample(method: Any, self: Any, output: Any, batch: Any, **keywords: Any) -> Any:
        if batch.sampling_info.kbt_requests:  # A GPU's graph may have drawn already.
            keywords["graph_token_ids"] = None
        return method(self, output, batch, **keywords)

    class Sampler(layer.Sampler):  # type: ignore[misc]
        def forward(self, output: Any, info: Any, *args: Any, **keywords: Any) -> Any:
            if not (server := _Server.current) or not info.kbt_requests:
                return super().forward(output, info, *args, **keywords)
            has_logprobs, tops, named, positions = args
            logits, positions = output.next_token_logits, positions.tolist()
            rows = [row for row, _ in info.kbt_requests]
            texts = [server.due(request, positions[row]) for row, request in info.kbt_requests]
            for text, (row, request) in zip(texts, info.kbt_requests, strict=True):
                if text and request.return_logprob and not text.logprobs:
                    text.logprobs = kbt.LogprobRequest(top=tops[row], named=named[row], scale=scale)
            has_all = len(rows) == len(logits)
            batch = server.host.draw(texts, (logits if has_all else logits[rows]).cpu())
            for (_, request), error in zip(info.kbt_requests, batch.errors, strict=True):
                if error:
                    server.fail(request, error)
            tokens = torch.from_numpy(batch.tokens).to(logits.device)
            if not has_all or (has_logprobs and batch.token_logprobs is None):
                drawn, tokens = tokens, super().forward(output, info, *args, **keywords)
                tokens[rows] = drawn.to(tokens.dtype)
            if batch.token_logprobs is not None:
                _write_logprobs(output, rows, texts, batch)
            return tokens

    for backend in BUILT_IN_SAMPLING_BACKENDS:
        layer.register_sampler_backend(backend, Sampler)


def _plug_in() -> None:
    plug_in("SGLang", _install)
