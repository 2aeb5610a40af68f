"""A drop-in for `model.generate` that samples with kbt. Written against transformers 5.17."""

import copy
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import transformers

import kbt

__all__ = ["generate"]

# The processors that transformers builds from these keys. One of the user's own replaces its key.
_EDITS = {
    "SequenceBiasLogitsProcessor": "sequence_bias",
    "RepetitionPenaltyLogitsProcessor": "repetition_penalty",
    "NoRepeatNGramLogitsProcessor": "no_repeat_ngram_size",
    "NoBadWordsLogitsProcessor": "bad_words_ids",
    "MinLengthLogitsProcessor": "min_length",
    "MinNewTokensLengthLogitsProcessor": "min_new_tokens",
    "SuppressTokensLogitsProcessor": "suppress_tokens",
    "SuppressTokensAtBeginLogitsProcessor": "begin_suppress_tokens",
}
# kbt has no option for these, so transformers' own processors run.
_FORCED = {
    "ForcedBOSTokenLogitsProcessor": "forced_bos_token_id",
    "ForcedEOSTokenLogitsProcessor": "forced_eos_token_id",
}
_ASSISTANTS = [
    "assistant_model",
    "prompt_lookup_num_tokens",
    "assistant_early_exit",
    "use_mtp",
    "custom_generate",
]


def generate(
    model: Any,
    inputs: Any = None,
    generation_config: Any = None,
    *,
    seed: int | None = None,
    kbt_options: Mapping[str, object] | None = None,
    **kwargs: Any,
) -> Any:
    """Does what `model.generate(inputs, **kwargs)` does, with kbt choosing each token.

    With a `seed`, a prompt gives the same text alone or in any batch, given equal logits. Without
    one, the seed comes from torch's generator. `kbt_options` adds options that transformers lacks.

    `output_scores` gives the logprobs that each token was drawn from; under greedy decoding, those
    of the edited logits. Beam search and assistants raise `kbt.BadArgument`.
    """
    kwargs["generation_config"] = generation_config
    _refuse_other_searches(kwargs)
    _keep_stop_strings(model, kwargs)
    own_processors = list(kwargs.get("logits_processor") or [])

    def decode(
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **model_kwargs: Any,
    ) -> Any:
        # `logits_processor` holds transformers' own stages, which must not run as well as kbt's.
        config = _request(generation_config)
        lent = {"PrefixConstrainedLogitsProcessor"}
        # A forced first token would move the step at which these are suppressed.
        if not config.get("begin_suppress_tokens"):
            lent |= _FORCED.keys()
            config = {key: value for key, value in config.items() if key not in _FORCED.values()}
        processors = [
            p for p in logits_processor if type(p).__name__ in lent and p not in own_processors
        ] + own_processors
        replaced = {_EDITS.get(type(processor).__name__) for processor in processors}
        config = {key: value for key, value in config.items() if key not in replaced}
        options = {
            **kbt.Sampler.from_request(config, "transformers").options,
            **(kbt_options or {}),
        }
        if seed is not None:
            options["seed"] = seed

        # With a seed, only the copies of one input differ. Without one, every row does.
        copies = config.get("num_return_sequences") or 1
        if options.get("seed") is None:
            options["seed"] = int(torch.randint(2**62, ()))
            sequences = list(range(len(input_ids)))
        else:
            digests = _digests(model, inputs, kwargs) or [0] * len(input_ids)
            sequences = [digests[i // copies] + i % copies for i in range(len(input_ids))]
        padding = None if model.config.is_encoder_decoder else model_kwargs.get("attention_mask")
        chooser = _Chooser(config, options, sequences, _prompts(input_ids, padding), processors)

        by_argmax = copy.copy(generation_config)
        by_argmax.do_sample = False
        result = model._sample(
            input_ids,
            logits_processor=chooser,
            stopping_criteria=stopping_criteria,
            generation_config=by_argmax,
            synced_gpus=bool(kwargs.get("synced_gpus")),
            streamer=kwargs.get("streamer"),  # transformers does not hand these two on.
            **model_kwargs,
        )
        if getattr(result, "scores", None) is not None:
            result.scores = tuple(step.as_subclass(torch.Tensor) for step in result.scores)
        return result

    return model.generate(inputs, custom_generate=decode, **kwargs)


def _request(generation_config: Any) -> dict[str, Any]:
    """The config as its JSON would have it. Its defaults are filled in, so None means off."""
    config: dict[str, Any] = generation_config.to_dict()
    _refuse_other_searches(config)
    config["top_k"] = config.get("top_k") or 0
    if isinstance(generation_config.sequence_bias, Mapping):
        config["sequence_bias"] = list(generation_config.sequence_bias.items())
    return config


def _digests(model: Any, inputs: Any, kwargs: Mapping[str, Any]) -> list[int]:
    """For input that is no part of the history, and would otherwise leave the noise alone."""
    given = [kwargs.get("inputs_embeds")]
    if model.config.is_encoder_decoder:
        given += [
            inputs,
            kwargs.get(model.main_input_name),
            (kwargs.get("encoder_outputs") or [None])[0],
        ]
    source = next((tensor for tensor in given if tensor is not None), None)
    if source is None:
        return []
    mask = kwargs.get("attention_mask")
    if mask is not None and mask.shape == source.shape[:2]:
        source = [row[keep.bool()] for row, keep in zip(source, mask, strict=True)]
    rows = (row.detach().cpu().float().numpy().tobytes() for row in source)
    return [int.from_bytes(hashlib.blake2b(row, digest_size=7).digest(), "little") for row in rows]


def _refuse_other_searches(settings: Mapping[str, Any]) -> None:
    asked = [key for key in _ASSISTANTS if settings.get(key) not in (None, False)]
    if (settings.get("num_beams") or 1) > 1:
        asked.append("num_beams")
    if asked:
        raise kbt.BadArgument(f"{asked[0]}: kbt draws one token at a time, and cannot honour this")


def _keep_stop_strings(model: Any, kwargs: dict[str, Any]) -> None:
    """transformers drops the tokenizer that they need when it is given a decoding function."""
    config = kwargs.get("generation_config") or model.generation_config
    strings = kwargs.get("stop_strings", config.stop_strings)
    if strings and kwargs.get("tokenizer") is not None:
        stop = transformers.StopStringCriteria(kwargs["tokenizer"], strings)
        kwargs["stopping_criteria"] = [stop, *(kwargs.get("stopping_criteria") or [])]
        kwargs["stop_strings"] = None


def _prompts(input_ids: torch.Tensor, attention_mask: torch.Tensor | None) -> list[torch.Tensor]:
    """Each row without its padding."""
    if attention_mask is None or input_ids.shape[1] == 0:
        return list(input_ids.cpu())
    present = attention_mask[:, -input_ids.shape[1] :].bool().cpu()
    return [ids[keep] for ids, keep in zip(input_ids.cpu(), present, strict=True)]


class _Chosen(torch.Tensor):
    """Scores whose argmax is the tokens that kbt chose.

    transformers' loop takes the argmax of what its processors return, and reports the same tensor
    as the scores. A one-hot row would cost more than the draw, and would make every logprob 0.
    """

    tokens: torch.Tensor

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.argmax:
            return args[0].tokens
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))


class _Chooser:
    """The one logits processor: kbt's edits, then the user's processors, then kbt's draw."""

    def __init__(
        self,
        config: dict[str, Any],
        options: dict[str, Any],
        sequences: list[int],
        prompts: list[torch.Tensor],
        processors: list[Any],
    ) -> None:
        # The user's processors come between the edits and the stages, so each half gets a sampler.
        edits = options.keys() & kbt._core.edit_options() if processors else set()
        editor = kbt.Sampler(**{key: options[key] for key in edits})
        sampler = kbt.Sampler(**{key: options[key] for key in options.keys() - edits})
        first = options.get("sequence") or 0
        self._samplers = [sampler.fork((first + sequence) % 2**64) for sequence in sequences]
        self._editors = [copy.copy(editor) for _ in prompts] if processors else []
        for group in (self._samplers, self._editors):
            for each, prompt in zip(group, prompts, strict=False):
                each.set_prompt(prompt)
        self._processors = transformers.LogitsProcessorList(processors)
        self._wants_scores = bool(config.get("output_scores"))
        self._greedy = sampler.options.get("temperature") == 0
        self._ends = set(np.ravel(np.array(config.get("eos_token_id"))).tolist())
        self._pad = config.get("pad_token_id")
        self._tokens: list[int] = []
        self._finished = [False] * len(prompts)

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if self._tokens:
            self._follow(input_ids[:, -1].tolist())
        if self._editors:
            edited = [
                e.explain(row).logits for e, row in zip(self._editors, scores.cpu(), strict=True)
            ]
            scores = self._processors(
                input_ids, torch.from_numpy(np.stack(edited)).to(scores.device)
            )
        rows = scores.cpu().float().numpy()
        self._tokens = [
            0 if done else s.peek(row)
            for s, row, done in zip(self._samplers, rows, self._finished, strict=True)
        ]
        if self._wants_scores:
            scores = torch.from_numpy(
                np.stack([self._logprobs(i, row) for i, row in enumerate(rows)])
            ).to(scores)
        chosen = scores.as_subclass(_Chosen)
        chosen.tokens = torch.tensor(self._tokens, device=input_ids.device)
        return chosen

    def _follow(self, appended: list[int]) -> None:
        """Records the tokens of the step before. A finished row gets padding in place of its draw."""
        for i, (token, drawn) in enumerate(zip(appended, self._tokens, strict=True)):
            if self._finished[i] or token in self._ends or (token != drawn and token == self._pad):
                self._finished[i] = True
            elif token != drawn:
                raise RuntimeError(
                    f"transformers {transformers.__version__} did not take kbt's token"
                )
            else:
                for group in (self._samplers, self._editors):
                    if group:
                        group[i].push(token)

    def _logprobs(self, i: int, row: Any) -> Any:
        logprobs = np.zeros(len(row))
        if self._finished[i]:
            return logprobs
        if self._greedy:
            logprobs += self._samplers[i].explain(row).logits
            return logprobs - kbt.logsumexp(logprobs)
        kept = self._samplers[i].probabilities(row, by_id=True)
        logprobs[kept.ids] = kept.probabilities
        with np.errstate(divide="ignore"):
            return np.log(logprobs)
