"""Follows a given text on the logits of one pass of the model, as a trainer computes them."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import torch
import transformers

from kbt.transformers._choosers import Chooser

_OF_TEXT = {"attention_mask", "position_ids", "encoder_outputs"}
_OF_THE_LOOP = {"use_cache", "cache", "past_key_values", "cache_position", "logits_to_keep"}
_MOST_LOGITS = 2**28  # In a pass. A larger batch takes several, each over a longer prefix.


def fits_one_pass(model: Any, kwargs: Mapping[str, Any]) -> bool:
    """Whether the model reads only text, in the usual way. If not, only its own loop can feed it."""
    given = {key: value for key, value in kwargs.items() if value is not None}
    return (
        all(
            getattr(getattr(model, name), "__func__", None)
            is getattr(transformers.GenerationMixin, name)
            for name in ("_sample", "prepare_inputs_for_generation")
        )
        and model.main_input_name == "input_ids"
        and given.keys() <= _OF_TEXT | _OF_THE_LOOP
        and all(given[key].ndim == 2 for key in given.keys() & {"attention_mask", "position_ids"})
    )


def rounds_finely(model: Any) -> bool:
    """Whether one pass gives a step's logits to about 1e-5. In bfloat16 they differ by tenths."""
    is_narrow = torch.is_autocast_enabled(model.device.type) or getattr(
        model, "is_quantized", False
    )
    return not is_narrow and torch.finfo(model.dtype).bits >= 32


def follow_in_one_pass(
    model: Any, text: torch.Tensor, start: int, chooser: Chooser, criteria: Any, kwargs: Any
) -> torch.Tensor:
    """As run_loop, where the chooser takes each token of `text` from `start` on."""
    live = list(range(len(text)))
    pads = any(hasattr(criterion, "eos_token_id") for criterion in criteria)
    stops = transformers.StoppingCriteriaList(criteria)
    has_stopped = torch.zeros(len(text), dtype=torch.bool)
    for place, logits in enumerate(_logits(model, text, start, kwargs), start):
        chooser.choose(text[:, :place], logits.float(), live, False)
        has_stopped |= stops(text[:, : place + 1], None).cpu()
        if has_stopped.all():
            break
        live = [i for i in live if not (pads and has_stopped[i])]
    return text


def _logits(model: Any, text: torch.Tensor, start: int, kwargs: Any) -> Iterator[torch.Tensor]:
    """Those of each step."""
    takes = inspect.signature(model.forward).parameters
    mask, positions = kwargs.get("attention_mask"), kwargs.get("position_ids")
    columns = getattr(model.config.get_text_config(decoder=True), "vocab_size", 1)
    steps = max(1, _MOST_LOGITS // (len(text) * columns))
    for first in range(start, text.shape[1], steps):
        count = min(steps, text.shape[1] - first)
        ids = text[:, : first + count - 1]
        inputs: dict[str, Any] = {"logits_to_keep": count} if "logits_to_keep" in takes else {}
        if model.config.is_encoder_decoder:
            inputs |= {"encoder_outputs": kwargs["encoder_outputs"], "decoder_input_ids": ids}
            inputs |= {} if mask is None else {"attention_mask": mask}
        else:
            inputs["input_ids"] = ids
            more = ids.shape[1] - start
            if mask is not None:
                inputs["attention_mask"] = torch.nn.functional.pad(mask, (0, more), value=1)
                positions = (mask.cumsum(1) - 1).clamp(min=0) if positions is None else positions
            if positions is not None and "position_ids" in takes:
                later = positions[:, -1:] + torch.arange(1, more + 1, device=positions.device)
                inputs["position_ids"] = torch.cat([positions, later], 1)
        yield from model(**inputs, use_cache=False).logits[:, -count:].unbind(1)
