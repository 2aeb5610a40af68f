"""Other engines' requests, and the vocabulary that resolves the text in them."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kbt import _core
from kbt._errors import BadArgument


def ends_of(tokenizer: Any) -> list[int]:
    several = getattr(tokenizer, "eos_token_ids", None)
    return sorted({*(several if isinstance(several, set) else ()), tokenizer.eos_token_id} - {None})


@dataclass(repr=False)
class Vocabulary:
    """Resolves the text in a request, or in kbt's own options: words, tags and DRY breakers.

    `texts` has what each id stands for. `tokenize` adds no special tokens; without it, a text under
    another engine's key must be exactly one token's. Make one for a model and share it: it is compiled on first use, and
    again only if it changes.
    """

    texts: Sequence[str | bytes] = ()
    end_of_generation: Sequence[int] = ()
    tokenize: Callable[[str], Sequence[int]] | None = None

    @staticmethod
    def from_tokenizer(tokenizer: Any) -> "Vocabulary":
        """From a fast tokenizer of transformers', or mlx-lm's wrapper of one."""
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise BadArgument(
                f"tokenizer must be a fast one of transformers'; got {type(tokenizer)}"
            )
        return Vocabulary(
            _core.token_texts(tokenizer.backend_tokenizer.to_str()),
            ends_of(tokenizer),
            functools.partial(tokenizer.encode, add_special_tokens=False),
        )

    def resolve(self, options: Mapping[str, object]) -> dict[str, Any]:
        """kbt's options with ids in place of their text, so that they need no vocabulary."""
        plain = {key: value for key, value in options.items() if key != "watermark_key"}
        return {**options, **json.loads(_core.resolve_text(plain, self))}

    def __repr__(self) -> str:
        return (
            f"Vocabulary(<{len(self.texts)} texts>, end_of_generation={self.end_of_generation!r}, "
            f"tokenize={self.tokenize!r})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}


@dataclass(frozen=True)
class Reading:
    """What a request comes to: keywords for Sampler, and the keys that had no effect."""

    options: dict[str, Any]
    passed_over: list[str]


def read_request(
    request: object,
    dialect: str = "kbt",
    vocabulary: Vocabulary | None = None,
    *,
    defaults: object = None,
) -> Reading:
    """Reads a dict or JSON in one of the dialects of kbt.dialects().

    `defaults`, in the same dialect, gives the keys that the request lacks, as a model's
    generation_config.json does for vLLM. It also holds the host's key and limits, of which the
    options keep a record. They have only the key's fingerprint, so make a marking sampler with
    `Sampler.from_request`.
    """
    return Reading(*_core.read_request(request, dialect, vocabulary, defaults))
