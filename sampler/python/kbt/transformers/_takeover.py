"""Divides transformers' logits processors into those that kbt replaces and those that still run.

A step is kbt's edits, then the processors that are left, then kbt's stages. So kbt replaces a
processor only if it was built from the generation config, and can move to the front or stands at
the end.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import transformers

import kbt
from kbt.transformers._host import Owners

# Each table gives the key of the generation config that a type of processor is built from.
_BANS = {
    transformers.NoRepeatNGramLogitsProcessor: "no_repeat_ngram_size",
    transformers.NoBadWordsLogitsProcessor: "bad_words_ids",
    transformers.MinLengthLogitsProcessor: "min_length",
    transformers.MinNewTokensLengthLogitsProcessor: "min_new_tokens",
    transformers.SuppressTokensLogitsProcessor: "suppress_tokens",
    transformers.SuppressTokensAtBeginLogitsProcessor: "begin_suppress_tokens",
}
_EDITS = _BANS | {
    transformers.SequenceBiasLogitsProcessor: "sequence_bias",
    transformers.RepetitionPenaltyLogitsProcessor: "repetition_penalty",
}
_STAGES = {
    transformers.TemperatureLogitsWarper: "temperature",
    getattr(transformers, "TopHLogitsWarper", None): "top_h",  # New in transformers 5.
    transformers.TopKLogitsWarper: "top_k",
    transformers.TopPLogitsWarper: "top_p",
    transformers.MinPLogitsWarper: "min_p",
    transformers.TypicalLogitsWarper: "typical_p",
    transformers.EpsilonLogitsWarper: "epsilon_cutoff",
    transformers.EtaLogitsWarper: "eta_cutoff",
    transformers.LogitNormalization: "renormalize_logits",  # kbt's scores are always normalised.
}
_KEYS = _EDITS | _STAGES
# Each of these is one number, and an option of kbt's by the same name.
_NUMBERS = {*_STAGES.values(), "repetition_penalty", "no_repeat_ngram_size"} - {
    "renormalize_logits"
}

# These treat each token on its own and leave -inf as it is, so a ban can move ahead of them.
_COMMUTE_WITH_BANS = {
    *_EDITS,
    transformers.EncoderRepetitionPenaltyLogitsProcessor,
    transformers.EncoderNoRepeatNGramLogitsProcessor,
    transformers.PrefixConstrainedLogitsProcessor,
}

# The dialect reads these too. It refuses the last four, which ask for other searches.
_OTHER_KEYS = [
    "do_sample",
    "seed",
    "penalty_alpha",
    "dola_layers",
    "constraints",
    "force_words_ids",
]


def take_over(
    model: Any,
    config: Any,
    processors: Sequence[Any],
    input_ids: torch.Tensor,
    *,
    is_padded: bool,
    own_processors: Sequence[Any],
    owners: Owners,
    model_kwargs: dict[str, Any],
) -> tuple[kbt.Sampler, list[Any]]:
    """Returns a sampler with kbt's options, and those of `processors` that must still run, in their order."""
    width = input_ids.shape[1]
    # `processors` mixes the config's with the caller's and the model's. This is the config's alone.
    stock = transformers.GenerationMixin._get_logits_processor(
        model,
        config,
        input_ids_seq_length=width,
        encoder_input_ids=input_ids,
        device=input_ids.device,
        model_kwargs=model_kwargs,
    )
    # Greedy decoding promises transformers' very tokens, even where kbt's edits differ by design.
    must_match = not config.do_sample and not owners.has_kbt_options

    def is_replaceable(processor: Any) -> bool:
        if any(processor is own for own in own_processors):
            return False
        if not any(_are_alike(processor, other) for other in stock):
            return False
        if type(processor) is transformers.SuppressTokensAtBeginLogitsProcessor:
            return bool(processor.begin_index == width)  # A forced first token delays it.
        return not (must_match and _may_differ(processor, processors, width, is_padded))

    # Where kbt_options give another number than the config, the config's processor must not run.
    overruled = _overruled(config, owners) & {type(processor) for processor in stock}
    stock = [processor for processor in stock if type(processor) not in overruled]
    rest = [
        p for p in processors if type(p) not in overruled or any(p is o for o in own_processors)
    ]
    taken = set()
    for expected in reversed(stock):
        if not (rest and type(expected) in _STAGES and _are_alike(rest[-1], expected)):
            break
        taken.add(type(rest.pop()))

    left: list[Any] = []
    for processor in rest:
        kind = type(processor)
        can_lead = not left or (kind in _BANS and {type(p) for p in left} <= _COMMUTE_WITH_BANS)
        if kind in _EDITS and kind not in taken and can_lead and is_replaceable(processor):
            taken.add(kind)
        else:
            left.append(processor)

    running = {_KEYS[type(p)] for p in stock if type(p) in _KEYS and type(p) not in taken}
    settings = {key: value for key, value in _settings(config).items() if key not in running}
    if config.remove_invalid_values and owners.has_kbt_options:
        # It turns bans into the lowest float, which XTC and top-n-sigma would take for live tokens.
        settings["mask_floor"] = torch.finfo(torch.float32).min
    settings.setdefault("top_k", 0)
    if owners.has_kbt_options and not config.do_sample:
        owners.warn_of_idle_options(settings)
    return owners.sampler(settings, off=running & _NUMBERS), left


def _overruled(config: Any, owners: Owners) -> set[Any]:
    """The types of processor whose number the merged options have changed."""
    if not owners.has_kbt_options:
        return set()
    wanted = {*_NUMBERS, "do_sample", "eos_token_id"}
    settings = {key: value for key, value in _settings(config).items() if key in wanted}
    plain = kbt.read_request(settings, "transformers").options
    merged = owners.sampler(settings).options
    changed = {key for key in _NUMBERS if merged.get(key) != plain.get(key)}
    if merged.keys() & {"repetition_window", "repetition_sees_prompt"}:
        changed.add("repetition_penalty")
    return {kind for kind, key in _KEYS.items() if key in changed}


def _are_alike(a: Any, b: Any) -> bool:
    """Whether both are of one type that kbt knows, and have the same parameters."""

    def parameters(processor: Any) -> dict[str, Any]:
        return {k: v.tolist() if torch.is_tensor(v) else v for k, v in vars(processor).items()}

    return type(a) is type(b) and type(a) in _KEYS and parameters(a) == parameters(b)


def _may_differ(processor: Any, processors: Sequence[Any], width: int, is_padded: bool) -> bool:
    """Whether kbt's edit could give another row than this processor does."""
    if isinstance(processor, transformers.SequenceBiasLogitsProcessor):  # Or of bad words.
        longest = max(map(len, processor.sequence_bias))
        # It ignores a sequence that is longer than the history, and its bans leave NaN as it is.
        return (longest > 1 and (is_padded or longest > width)) or any(
            isinstance(other, transformers.InfNanRemoveLogitsProcessor) for other in processors
        )
    # Beside padded inputs_embeds, 5.27 skips as many of the new tokens as there was padding.
    skipped = getattr(processor, "prompt_ignore_length", None)
    if skipped is not None and torch.as_tensor(skipped).any():
        return True
    return is_padded and type(processor) in (  # These count padding as history.
        transformers.RepetitionPenaltyLogitsProcessor,
        transformers.NoRepeatNGramLogitsProcessor,
        transformers.MinLengthLogitsProcessor,
    )


def _settings(config: Any) -> dict[str, Any]:
    """The keys of the config that concern kbt, in the transformers dialect."""
    request = {key: getattr(config, key, None) for key in [*_KEYS.values(), *_OTHER_KEYS]}
    # The config's defaults are filled in by now, so None means off, and not the dialect's 50.
    request["top_k"] = request.get("top_k") or 0
    if isinstance(biases := request.get("sequence_bias"), Mapping):
        request["sequence_bias"] = list(biases.items())
    if config._eos_token_tensor is not None:
        request["eos_token_id"] = config._eos_token_tensor.tolist()
    return request
