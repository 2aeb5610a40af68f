"""A draft model that draws with the target's noise, as a candidate generator of transformers'."""

import inspect
from typing import Any

import torch
import transformers

import kbt

_LONGEST = 20  # transformers' default.
_CAN_GO_BACK = {"full_attention", "sliding_attention", "chunked_attention"}  # In a plain cache.


def can_share_noise(model: Any, assistant: Any, sampler: kbt.Sampler, kwargs: Any) -> bool:
    """Whether the sampler's history is all that the assistant needs to read."""
    return (
        assistant is not None
        and kwargs.get("assistant_tokenizer") is None
        and kwargs.get("inputs_embeds") is None
        and len(sampler.prompt) > 0
        and not model.config.is_encoder_decoder
        and not assistant.config.is_encoder_decoder
        and assistant.config.get_text_config() is assistant.config
        and not getattr(assistant, "_is_stateful", False)
        and {*(getattr(assistant.config, "layer_types", None) or ())} <= _CAN_GO_BACK
        and "Assistant" not in type(assistant).__name__  # These read the target's own states.
    )


def _costs(model: Any, assistant: Any) -> tuple[float, list[float]]:
    """By the models' sizes and not by the clock, since logits differ slightly with a pass's length."""
    longest = int(assistant.generation_config.num_assistant_tokens or _LONGEST)
    step = 0.05 + assistant.num_parameters() / model.num_parameters()
    per_token = 0.1 if model.device.type == "cpu" else 0.02
    return min(step, 0.6), [1 + per_token * n for n in range(longest + 1)]


class Assistant:
    requires_model_outputs = False

    def __init__(self, model: Any, assistant: Any, sampler: kbt.Sampler, max_length: int) -> None:
        self._assistant, self._sampler, self._max_length = assistant, sampler, max_length
        self._step, self._passes = _costs(model, assistant)
        self.num_drafting_tokens = len(self._passes) - 1  # The target's cache must undo so many.
        self._drafter = kbt.Drafter()
        self._written = 0
        self._cache = transformers.DynamicCache()
        self._cached: list[int] = []
        names = inspect.signature(assistant.forward).parameters
        self._kwargs: dict[str, Any] = {
            "cache" if "cache" in names else "past_key_values": self._cache
        }
        if "logits_to_keep" in names:
            self._kwargs["logits_to_keep"] = 1
        self._room = getattr(assistant.config, "max_position_embeddings", None) or 2**31
        self._last_id = assistant.get_input_embeddings().num_embeddings - 1

    def _row_after(self, text: list[int]) -> Any:
        kept = min(len(text) - 1, len(self._cached))
        while text[:kept] != self._cached[:kept]:
            kept -= 1
        if kept < len(self._cached):
            self._cache.crop(kept - len(self._cached))
        self._cached = text
        ids = torch.tensor([text[kept:]], device=self._assistant.device).clamp(0, self._last_id)
        return self._assistant(ids, use_cache=True, **self._kwargs).logits[0, -1].cpu()

    def get_candidates(self, input_ids: torch.Tensor, **_: Any) -> tuple[torch.Tensor, None]:
        drafter, output = self._drafter, self._sampler.output
        drafter.learn(output[self._written :])
        self._written = len(output)
        text = self._sampler.prompt + output
        room = min(self._max_length - input_ids.shape[1], self._room - len(text))
        passes = self._passes[: max(room, 1)]
        while drafter.plan(self._step, passes).draft_on:
            try:
                drafter.propose(self._sampler, self._row_after(text + drafter.draft))
            except kbt.Error:  # If the target's row fails too, that is the error to raise.
                break
        draft = drafter.draft[: drafter.plan(self._step, passes).send]
        return torch.cat([input_ids, input_ids.new_tensor([draft])], 1), None

    def update_candidate_strategy(self, *_: Any) -> None:
        """The sampler has the verdicts."""
