"""A pretrained model's output layer, and the hidden states that reach it on real text."""

import itertools
from collections.abc import Iterator
from pydoc_data.topics import topics
from typing import Any

import torch
import transformers

DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google-t5/t5-small"
XLM_R = "FacebookAI/xlm-roberta-base"
_LOADERS: dict[str, Any] = {
    T5: transformers.AutoModelForSeq2SeqLM,
    XLM_R: transformers.AutoModelForMaskedLM,
}
_PASSAGE = 256  # Tokens.


class Source:
    """Reads the language reference that comes with Python."""

    def __init__(self, name: str) -> None:
        self._name = name
        loader = _LOADERS.get(name, transformers.AutoModelForCausalLM)
        self._model = loader.from_pretrained(name, dtype=torch.float32).eval().requires_grad_(False)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        layer = self._model.get_output_embeddings()
        self.weights: torch.Tensor = layer.weight
        self.bias: torch.Tensor | None = layer.bias
        layer.register_forward_pre_hook(self._take_states)

    def _take_states(self, _: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        self._states = inputs[0][0]
        return inputs[0][:, :0]

    def steps(self, count: int) -> Iterator[tuple[torch.Tensor, list[int]]]:
        """Each state, with the tokens that led to it."""
        return itertools.islice(self._steps(), count)

    def _steps(self) -> Iterator[tuple[torch.Tensor, list[int]]]:
        text = " ".join(" ".join(topics.values()).split())
        ids = self._tokenizer.encode(text, add_special_tokens=False, verbose=False)
        for start in range(0, len(ids) - _PASSAGE, _PASSAGE):
            passage = ids[start : start + _PASSAGE]
            batch = torch.tensor([passage])
            places = range(0, _PASSAGE, 5 if self._name == XLM_R else 1)
            if self._name == XLM_R:
                batch[0, places] = self._tokenizer.mask_token_id
            more = {"decoder_input_ids": batch.roll(1)} if self._name == T5 else {}
            self._model(batch, **more)
            yield from ((self._states[at], passage[: at + 1]) for at in places)
