"""Runs transformers' own loop of assisted decoding, on a chooser's tokens.

The loop puts each row of a pass through its processors, and keeps the draft as far as their argmax
agrees. So the processor here returns one-hot rows. It stops choosing at the first disagreement, or
where a stopping criterion is met. The real processors, criteria and streamer therefore see just
the calls that they would without drafts.
"""

import copy
from typing import Any

import torch
import transformers

from kbt.transformers._choosers import Chooser

_BY_STEP = (
    "logits",
    "attentions",
    "hidden_states",
    "decoder_attentions",
    "cross_attentions",
    "decoder_hidden_states",
)


def run_assisted(
    model: Any,
    input_ids: torch.Tensor,
    chooser: Chooser,
    stopping_criteria: Any,
    config: Any,
    assistant: Any,
    kwargs: dict[str, Any],
) -> Any:
    """As run_loop. `assistant` is a candidate generator, or None for transformers' own."""
    kwargs = dict(kwargs)
    text = _Text(input_ids, chooser, stopping_criteria, config, kwargs.pop("streamer", None))
    by_argmax = copy.copy(config)
    by_argmax.do_sample = False
    by_argmax.assistant_ensemble_weight = None
    result = type(model)._assisted_decoding(
        _WithDrafts(model, assistant),
        input_ids,
        logits_processor=_Processors([text.choose]),
        stopping_criteria=lambda ids, _: ids.new_tensor([text.has_stopped], dtype=torch.bool),
        generation_config=by_argmax,
        **kwargs,
    )
    if text.streamer is not None:
        text.streamer.end()
    if torch.is_tensor(result):
        return text.ids
    # The loop may have gone on past a stop.
    steps, extra = (
        text.ids.shape[1] - input_ids.shape[1],
        result.sequences.shape[1] - text.ids.shape[1],
    )
    fields = {key: value[:steps] if key in _BY_STEP else value for key, value in result.items()}
    for value in fields.values():
        if extra > 0 and isinstance(value, transformers.Cache):
            value.crop(-extra)
    return type(result)(**fields | {"sequences": text.ids, "scores": text.scores})


class _Text:
    """The tokens chosen so far."""

    def __init__(
        self, ids: torch.Tensor, chooser: Chooser, criteria: Any, config: Any, streamer: Any
    ) -> None:
        self.ids, self.streamer = ids, streamer
        self._chooser, self._criteria = chooser, criteria
        wants_scores = config.return_dict_in_generate and config.output_scores
        self.scores: tuple[Any, ...] | None = () if wants_scores else None
        self.has_stopped = False

    def choose(self, input_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        if self.has_stopped or not torch.equal(input_ids, self.ids):
            return logits
        [token], scores = self._chooser.choose(self.ids, logits, [0], self.scores is not None)
        self.ids = torch.cat([self.ids, self.ids.new_tensor([[token]])], 1)
        if self.scores is not None:
            self.scores += (scores,)
        if self.streamer is not None:
            self.streamer.put(torch.tensor([token]))
        self.has_stopped = bool(self._criteria(self.ids, self.scores).all())
        one_hot = torch.full_like(logits, -torch.inf)
        one_hot[0, token] = 0
        return one_hot


class _Processors(list[Any]):
    def __call__(self, input_ids: torch.Tensor, logits: torch.Tensor) -> Any:
        return self[0](input_ids, logits)


class _WithDrafts:
    """The model, with another source of drafts. Other threads may be using the model itself."""

    def __init__(self, model: Any, assistant: Any) -> None:
        self._model, self._assistant = model, assistant

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def __call__(self, **inputs: Any) -> Any:
        return self._model(**inputs)

    def _get_candidate_generator(self, **kwargs: Any) -> Any:
        kwargs["logits_processor"] = transformers.LogitsProcessorList()
        return self._assistant or self._model._get_candidate_generator(**kwargs)
