"""A Hugging Face model that writes under several samplers at once."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from tqdm.auto import tqdm

import kbt
from kbt import _core

_BATCH = 8
_CACHES = ("cache", "past_key_values", "cache_params")  # By release and architecture.


def _load(name: str) -> tuple[Any, Any]:
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        return model, transformers.AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0][:160]
        raise kbt.BadArgument(
            f"cannot load {name!r}; give a causal language model's Hugging Face name, such as "
            f"HuggingFaceTB/SmolLM2-135M-Instruct, or its folder ({cause})"
        ) from None


class Model:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        if isinstance(model, str):
            model, own = _load(model)
            tokenizer = own if tokenizer is None else tokenizer
        if tokenizer is None:
            raise kbt.BadArgument("a loaded model needs its tokenizer; pass tokenizer=")
        self._model, self._tokenizer = model, tokenizer
        self.name: str = model.name_or_path
        self.defaults: dict[str, Any] = model.generation_config.to_diff_dict()
        ends = self.defaults.get("eos_token_id", [])
        self._ends = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {
            None
        }
        # After another token, since some tokenizers drop the space that starts a text.
        lead = self._encode("a")
        start = len(self._decode(lead))
        self.texts = [self._decode([*lead, i])[start:] for i in range(len(tokenizer))]
        self.vocabulary = kbt.Vocabulary(self.texts, sorted(self._ends), self._encode)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(ids, clean_up_tokenization_spaces=False))

    def _prompt_ids(self, prompt: str, new_tokens: int) -> list[int]:
        if self._tokenizer.chat_template:
            turn = [{"role": "user", "content": prompt}]
            ids = self._encode(
                self._tokenizer.apply_chat_template(
                    turn, add_generation_prompt=True, tokenize=False
                )
            )
        else:
            ids = self._tokenizer.encode(prompt, verbose=False)
        room = getattr(self._model.config, "max_position_embeddings", None)
        if room and len(ids) + new_tokens > room:
            raise kbt.BadArgument(
                f"a prompt of {len(ids)} tokens and {new_tokens} new ones pass the model's limit of "
                f"{room}; shorten either"
            )
        return ids

    def _piece(self, before: list[int], token: int) -> str:
        """What the token adds to the text. Half a character waits for its other half."""
        old, new = (self._decode(ids).rstrip("\ufffd") for ids in (before, [*before, token]))
        return new[len(old) :]

    def write(
        self,
        prompts: list[str],
        samplers: list[kbt.Sampler],
        length: int,
        record: _core.StudyRecord,
        progress: bool,
    ) -> None:
        starts = [self._prompt_ids(prompt, length) for prompt in prompts]
        was_training = self._model.training
        self._model.eval()
        try:
            with tqdm(total=len(prompts) * len(samplers) * length, disable=not progress) as bar:
                for number, start in enumerate(starts):
                    for first in range(0, len(samplers), _BATCH):
                        batch = dict(list(enumerate(samplers))[first : first + _BATCH])
                        self._continue(number, start, batch, length, record, bar)
        finally:
            self._model.train(was_training)

    @torch.inference_mode()
    def _continue(
        self,
        prompt: int,
        start: list[int],
        samplers: dict[int, kbt.Sampler],
        length: int,
        record: _core.StudyRecord,
        bar: Any,
    ) -> None:
        """A text that has ended stays in the batch, and repeats its last token unread."""
        for sampler in samplers.values():
            sampler.reset(start)
        ids, cache = [start] * len(samplers), dict[str, Any]()
        live = set(samplers)
        for step in range(length):
            out = self._model(torch.tensor(ids, device=self._model.device), use_cache=True, **cache)
            rows, cache = out.logits[:, -1].float().cpu(), {k: out[k] for k in _CACHES if k in out}
            for (setting, sampler), row in zip(samplers.items(), rows, strict=True):
                if setting not in live:
                    continue
                token = sampler.peek(row)
                piece = self._piece((start + sampler.output)[-8:], token)
                record.add_step(setting, prompt, sampler, row, token, piece)
                sampler.push(token)
                if token in self._ends:
                    live.remove(setting)
                bar.update(1 if setting in live else length - step)
            if not live:
                return
            if not cache:
                raise kbt.BadArgument(f"{self.name} returns no cache that kbt knows")
            ids = [sampler.output[-1:] for sampler in samplers.values()]
