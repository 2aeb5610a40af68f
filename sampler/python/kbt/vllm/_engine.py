"""A request's way through vLLM: the front end checks it, the worker keeps its text, and the
scheduler ends it if a draw fails. Each may be a process of its own.
"""

import importlib.util
from typing import Any

from vllm import outputs
from vllm.exceptions import VLLMValidationError
from vllm.sampling_params import SamplingParams
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine.input_processor import InputProcessor
from vllm.v1.worker.worker_base import WorkerWrapperBase

import kbt
from kbt._hosting import OFF, OVERRULED, Host, Text, around, copy_with, for_client, refuse

# What kbt takes over, each with the value that turns vLLM's own off.
_TAKEN = OFF | {
    "temperature": 0.0,
    "top_k": 0,
    "allowed_token_ids": None,
    "bad_words": None,
    "min_tokens": 0,
    "seed": None,
    "thinking_token_budget": None,
}
_SCALES = {"raw_logprobs": "raw", "processed_logprobs": "final"}


def _host(config: Any) -> Host:
    model, ranks = config.model_config, config.parallel_config
    refuse(
        {
            "--speculative-config": config.speculative_config,
            "--tensor-parallel-size": ranks.tensor_parallel_size > 1,
            "--pipeline-parallel-size": ranks.pipeline_parallel_size > 1,
            f"--logprobs-mode {model.logprobs_mode}": model.logprobs_mode not in _SCALES,
            "--watermark-config": getattr(config, "watermark_config", None),
            "--return-sampling-mask": getattr(model, "return_sampling_mask", False),
            "--enable-trace-replay": getattr(model, "enable_trace_replay", False),
            "a diffusion model": getattr(model, "is_diffusion", False),
        }
    )
    tags = {}
    if (reasoning := config.reasoning_config) and reasoning.enabled:
        tags["reasoning_start"] = reasoning.reasoning_start_token_ids
        tags["reasoning_end"] = reasoning.reasoning_end_token_ids
        if natural := getattr(reasoning, "natural_reasoning_end_token_ids", None):
            tags["reasoning_other_ends"] = [natural]
    ends = model.try_get_generation_config().get("eos_token_id")
    tokenizer = cached_tokenizer_from_config(model)
    ends = ends if isinstance(ends, list) else [ends]
    return Host("vllm", tokenizer, model.get_vocab_size(), ends, **tags)


def _sampler(host: Host, params: Any) -> kbt.Sampler:
    request = {key: getattr(params, key) for key in (*_TAKEN, "stop_token_ids", "ignore_eos")}
    return host.sampler(request, (params.extra_args or {}).get("kbt"))


class Worker:
    """kbt's side of a worker. A route gives it rows, and it checks what the engine does next."""

    def __init__(self, config: Any) -> None:
        self.host = _host(config)
        self.config = config
        self.takes_all = True  # If not, vLLM keeps the logprobs, and requests that need no kbt.
        self._texts: dict[str, Text | kbt.Error] = {}
        self._drawn: dict[Text, int | kbt.Error] = {}

    def label(self, params: Any, text: Text) -> None:
        """Lets the route find the text, from the parameters that the runner gets."""
        params.kbt_text = text

    def draw(self, texts: list[Text | None], logits: Any) -> kbt.Batch:
        batch = self.host.draw(texts, logits)
        for text, error in zip(texts, batch.errors, strict=True):
            if text:
                self._drawn[text] = error or text.output[-1]
        return batch

    def start_step(self, step: Any) -> None:
        for name in step.finished_req_ids:
            self._texts.pop(name, None)
        for request in step.scheduled_new_reqs:  # One that was preempted may come again.
            params = request.sampling_params
            if params and (
                self.takes_all or self.host.options or "kbt" in (params.extra_args or ())
            ):
                request.sampling_params = self._take(request, params)

    def _take(self, request: Any, params: Any) -> Any:
        rest = copy_with(params, _TAKEN)
        rest._bad_words_token_ids = None
        if self.takes_all:
            rest.logprobs = rest.logprob_token_ids = None
        tokens = request.prefill_token_ids or request.prompt_token_ids or []
        prompt = tokens[: request.prompt_len] if hasattr(request, "prompt_len") else tokens
        try:
            text = self._texts.get(request.req_id)
            if not isinstance(text, Text) or text.prompt != prompt:
                text = self._text(params)
            text.resume(list(prompt), tokens[len(prompt) :])
            self._texts[request.req_id] = text
            self.label(rest, text)
        except kbt.Error as error:  # It came by a front end that is not Python's.
            self._texts[request.req_id] = error
        vars(rest).pop("sampling_type", None)  # It is cached.
        return rest

    def _text(self, params: Any) -> Text:
        model, top, named = self.config.model_config, params.logprobs, params.logprob_token_ids
        text = Text(_sampler(self.host, params))
        if not self.takes_all or (top is None and not named):
            return text
        scale = _SCALES[model.logprobs_mode]
        if scale == "final" and text.sampler.options.get("temperature") == 0:
            scale = "tempered"  # vLLM's greedy logprobs are those of the whole row at T = 1.
            text.sampler.update_options(temperature=1, top_k=1)
        top = model.get_vocab_size() if top == -1 else top or 0
        text.logprobs = kbt.LogprobRequest(top=top, named=named, scale=scale)
        return text

    def end_step(self, output: Any) -> Any:
        if output is None:  # The tokens come in a second call.
            return None
        drawn, self._drawn = self._drawn, {}
        if not hasattr(output, "get_output"):
            return self._check(output, drawn, self._texts)
        later, texts = output.get_output, dict(self._texts)
        output.get_output = lambda: self._check(later(), drawn, texts)
        return output

    def _check(self, output: Any, drawn: dict[Text, int | kbt.Error], texts: Any) -> Any:
        """Any token that is not kbt's fails its request, whatever route it came by."""
        for name, tokens in zip(output.req_ids, output.sampled_token_ids or (), strict=False):
            text = texts.get(name)
            result = drawn.get(text) if isinstance(text, Text) else text
            if not len(tokens):
                if isinstance(result, int):  # The row was of a chunk of the prompt.
                    text.take_back(1)
            elif text and tokens != [result]:
                why = result if isinstance(result, kbt.Error) else OVERRULED
                # No other field of the output takes a value from any runner to the scheduler.
                output.num_nans_in_logits = dict(output.num_nans_in_logits or {})
                output.num_nans_in_logits[name] = self.host.fail(name, why)
        return output


def _install_in_front_end() -> None:
    @around(InputProcessor, "__init__")
    def start(method: Any, self: Any, *args: Any, **keywords: Any) -> None:
        method(self, *args, **keywords)
        self.kbt_host = _host(self.vllm_config)
        if self.kbt_host.options:
            from vllm.entrypoints.generate.beam_search.online import BeamSearchOnlineMixin

            @around(BeamSearchOnlineMixin, "beam_search")
            def refuse_beams(*_: Any, **__: Any) -> None:
                raise VLLMValidationError(
                    "kbt: use_beam_search would pass this server's options by"
                )

    @around(InputProcessor, "_validate_params")
    def validate(method: Any, self: Any, params: Any, *args: Any, **keywords: Any) -> Any:
        result = method(self, params, *args, **keywords)
        try:
            if isinstance(params, SamplingParams):
                _sampler(self.kbt_host, params)
        except kbt.Error as error:
            raise VLLMValidationError(for_client(error)) from None
        return result


def _install_in_worker() -> None:
    def load_model(self: Any, *args: Any, **keywords: Any) -> None:
        from kbt.vllm import _routes

        if importlib.util.find_spec("vllm.v1.sample.sampler"):
            self.kbt_worker = _routes.V1Worker(self.vllm_config)
        else:
            self.kbt_worker = _routes.RunnerWorker(self.vllm_config)
        self.worker.load_model(*args, **keywords)
        self.kbt_worker.host.announce(self.kbt_worker.attach(self.worker.model_runner))

    def sample_tokens(self: Any, *args: Any, **keywords: Any) -> Any:
        return self.kbt_worker.end_step(self.worker.sample_tokens(*args, **keywords))

    @around(WorkerWrapperBase, "execute_model")
    def execute_model(method: Any, self: Any, scheduler_output: Any) -> Any:
        self.kbt_worker.start_step(scheduler_output)
        return self.kbt_worker.end_step(method(self, scheduler_output))

    WorkerWrapperBase.load_model, WorkerWrapperBase.sample_tokens = load_model, sample_tokens


def _install_in_scheduler() -> None:
    @around(Scheduler, "update_from_output")
    def update(method: Any, self: Any, scheduler_output: Any, output: Any) -> Any:
        for name, why in [*(output.num_nans_in_logits or {}).items()]:
            if isinstance(why, str):
                del output.num_nans_in_logits[name]
                output.sampled_token_ids[output.req_ids.index(name)] = []
                output.prompt_logprobs_dict.pop(name, None)
                getattr(output, "prompt_token_id_logprobs_dict", {}).pop(name, None)
                failed = self.grammar_compile_error_reqs  # The update ends these with an error.
                if isinstance(failed, set):  # Older releases pass no message on.
                    failed.add(name)
                else:
                    failed[name] = outputs.RequestError("kbt", why)
        return method(self, scheduler_output, output)


def install() -> None:
    _install_in_front_end()
    _install_in_worker()
    _install_in_scheduler()
