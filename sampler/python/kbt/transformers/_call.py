"""One call of a model's `generate`, in which kbt is the decoding function."""

import contextlib
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch
import transformers

import kbt
from kbt._attaching import switch
from kbt.transformers._assistant import Assistant, can_share_noise
from kbt.transformers._assisted import run_assisted
from kbt.transformers._choosers import Chooser, FromRows
from kbt.transformers._head import ThroughHead, obstacle, stand_aside
from kbt.transformers._host import Host, Owners
from kbt.transformers._loop import run_loop
from kbt.transformers._one_pass import fits_one_pass, follow_in_one_pass, rounds_finely
from kbt.transformers._rows import Noise, hidden_input, is_random, without_padding
from kbt.transformers._scoring import Scoring
from kbt.transformers._takeover import take_over

_OURS = ["seed", "sequences", "kbt_options", "head", "kbt_scoring"]
_FOR_DRAFTS = ["assistant_model", "tokenizer", "assistant_tokenizer"]
_OTHER_SEARCHES = [
    "assistant_early_exit",
    "use_mtp",
    "custom_generate",
]


_WRITE_AUDIO = re.compile(
    r"transformers\.models\.(bark|csm|dia|higgs_audio\w*|moshi|musicgen\w*|pocket_tts|vibevoice)\."
)


def refuse_several_streams(model: Any) -> None:
    """A model of audio draws several codebooks, in loops and stages that kbt does not reach."""
    has_a_voice = hasattr(model, "talker") or hasattr(model, "t2u_model")
    if has_a_voice or any(_WRITE_AUDIO.match(kind.__module__) for kind in type(model).__mro__):
        raise kbt.BadArgument(
            f"{type(model).__name__} writes audio in several streams of codes, and kbt draws one"
        )


class Call:
    """The caller's arguments, some of which transformers withholds from a decoding function."""

    def __init__(
        self,
        model: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        host: Host,
    ) -> None:
        refuse_several_streams(model)
        self._model = model
        self._args = args
        self._kwargs = {key: value for key, value in kwargs.items() if key not in _OURS}
        given = [arg for arg in args if isinstance(arg, transformers.GenerationConfig)]
        self._config = given[0] if given else kwargs.get("generation_config")
        self._models_config = getattr(model, "generation_config", None)
        self._owners = Owners(self._models_config, self._config, kwargs, host)
        self._scoring = kwargs.get("kbt_scoring")
        head = host.head if kwargs.get("head") is None else switch("head", kwargs["head"])
        self._wants_head = head and not self._scoring
        is_stream = self._owners.seed_is_attached and not self._scoring
        self._noise = Noise(kwargs.get("sequences"), host.starts if is_stream else None, host.ranks)
        self._own_processors: list[Any] = []
        self._decoded = False

    def run(self, generate: Callable[..., Any]) -> Any:
        _refuse_other_searches(self._kwargs)
        if self._setting("token_healing"):
            raise kbt.BadArgument("token_healing: call model.heal_tokens on the prompt instead")
        if self._setting("cache_implementation") == "paged":
            raise kbt.BadArgument("cache_implementation: a paged cache has a sampler of its own")
        self._own_processors = list(self._kwargs.get("logits_processor") or [])
        kwargs = self._kwargs | self._stop_strings_as_criteria() | {"custom_generate": self.decode}
        if kwargs.get("generation_config") is None:
            kwargs.pop("generation_config", None)
        result = generate(*self._args, **kwargs)
        if not self._decoded:
            raise kbt.BadArgument(
                "this model's generate has a loop of its own, which kbt cannot enter"
            )
        return result

    def decode(
        self,
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        inputs_tensor: torch.Tensor,
        **model_kwargs: Any,
    ) -> Any:
        """`model` may be a part of the caller's, as in BLIP. Whisper calls this for each segment."""
        self._decoded = True
        _refuse_other_searches(vars(generation_config))
        if input_ids.ndim != 2:
            raise kbt.BadArgument(f"{type(model).__name__} draws several tokens a step, kbt one")
        mask = None if model.config.is_encoder_decoder else model_kwargs.get("attention_mask")
        prompts = without_padding(input_ids, mask)
        sampler, processors = take_over(
            model,
            generation_config,
            logits_processor,
            input_ids,
            is_padded=any(len(prompt) < input_ids.shape[1] for prompt in prompts),
            own_processors=self._own_processors,
            owners=self._owners,
            model_kwargs=model_kwargs,
        )
        has_seed = "seed" in sampler.options and not self._owners.seed_is_attached
        if has_seed and is_random(sampler) and _hides_text(input_ids, mask, model_kwargs):
            raise kbt.BadArgument(
                "seed: the noise follows the whole text, and past_key_values hides a part of it; "
                "pass all its ids beside the cache, or leave the seed out"
            )
        source = hidden_input(self._model, self._args, self._kwargs, model, inputs_tensor)
        # Whisper makes the copies itself, and then asks for one of each.
        copies = max(
            self._setting("num_return_sequences") or 1, generation_config.num_return_sequences or 1
        )
        if self._scoring:
            stopping_criteria = self._scoring.begin(input_ids, stopping_criteria, has_seed=has_seed)
            self._scoring.is_greedy_unasked = not (
                is_random(sampler) or self._owners.names_do_sample
            )
            if not has_seed:  # Or it would take one from torch's generator.
                sampler.update_options(seed=0)
                self._noise = Noise(range(len(prompts)), None)
        samplers = self._noise.samplers(sampler, prompts, source, copies)

        # This also works out whether the ranks of a sharded model must step together.
        withheld = model._extract_generation_mode_kwargs(
            None, {}, self._kwargs.get("synced_gpus"), None, self._kwargs.get("streamer")
        )
        kwargs = withheld | model_kwargs
        assistant = self._kwargs.get("assistant_model")
        looks_up = generation_config.prompt_lookup_num_tokens is not None
        if (assistant is not None or looks_up) and not self._scoring:
            if len(input_ids) > 1:
                raise kbt.BadArgument("transformers' assisted decoding takes one prompt at a time")
            if self._wants_head:
                stand_aside("the model verifies drafts")
            own = None
            if not looks_up and can_share_noise(model, assistant, samplers[0], self._kwargs):
                own = Assistant(model, assistant, samplers[0], generation_config.max_length)
            kwargs |= {key: self._kwargs.get(key) for key in _FOR_DRAFTS}
            kwargs["inputs_tensor"] = inputs_tensor
            rows = FromRows(samplers, processors)
            return run_assisted(
                model, input_ids, rows, stopping_criteria, generation_config, own, kwargs
            )

        if self._scoring and self._takes_one_pass(self._scoring, model, model_kwargs):
            text = self._scoring.output.to(input_ids.device)
            rows = FromRows(samplers, processors, self._scoring)
            return follow_in_one_pass(
                model, text, input_ids.shape[1], rows, stopping_criteria, model_kwargs
            )

        chooser: Chooser
        hooks: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if self._can_use_head(model, generation_config, processors, len(input_ids)):
            chooser = hooks = ThroughHead(model, samplers)
        else:
            chooser = FromRows(samplers, processors, self._scoring)
        with hooks:
            return run_loop(
                model,
                input_ids,
                chooser,
                stopping_criteria,
                generation_config,
                kwargs,
                has_options=self._owners.has_kbt_options,
            )

    def _takes_one_pass(self, scoring: Scoring, model: Any, kwargs: Mapping[str, Any]) -> bool:
        is_wanted = rounds_finely(model) if scoring.stepwise is None else not scoring.stepwise
        has_cache = any(self._kwargs.get(name) is not None for name in ("cache", "past_key_values"))
        scoring.stepwise = not is_wanted or has_cache or not fits_one_pass(model, kwargs)
        return not scoring.stepwise

    def _can_use_head(self, model: Any, config: Any, processors: list[Any], rows: int) -> bool:
        if self._wants_head and (why := obstacle(model, config, processors, rows)):
            stand_aside(why)
            return False
        return self._wants_head

    def _setting(self, key: str) -> Any:
        """A keyword comes before the caller's config, and that before the model's."""
        if key in self._kwargs:
            return self._kwargs[key]
        values = (getattr(config, key, None) for config in (self._config, self._models_config))
        return next((value for value in values if value is not None), None)

    def _stop_strings_as_criteria(self) -> dict[str, Any]:
        """transformers drops the tokenizer that they need when it is given a decoding function."""
        strings, tokenizer = self._setting("stop_strings"), self._kwargs.get("tokenizer")
        if not strings or tokenizer is None:
            return {}
        criteria = list(self._kwargs.get("stopping_criteria") or [])
        return {
            "stopping_criteria": [transformers.StopStringCriteria(tokenizer, strings), *criteria],
            "stop_strings": None,
        }


def _hides_text(input_ids: torch.Tensor, mask: Any, model_kwargs: Mapping[str, Any]) -> bool:
    """Whether the cache holds tokens that `input_ids` lacks."""
    cache = model_kwargs.get("past_key_values", model_kwargs.get("cache"))  # By release.
    cached = int(cache.get_seq_length()) if isinstance(cache, transformers.Cache) else 0
    width = input_ids.shape[1]
    return cached > 0 and (cached >= width or (mask is not None and mask.shape[-1] > width))


def _refuse_other_searches(settings: Mapping[str, Any]) -> None:
    for key in _OTHER_SEARCHES:
        if settings.get(key) not in (None, False):
            raise kbt.BadArgument(f"{key}: kbt draws one token at a time, and cannot honour this")
    if (settings.get("num_beams") or 1) > 1:
        raise kbt.BadArgument("num_beams: kbt draws one token at a time, so pass num_beams=1")
