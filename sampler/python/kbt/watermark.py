"""Finds the mark that the option `watermark_key` leaves in a text. See docs/provenance.md."""

from typing import Any

from numpy.typing import ArrayLike

from kbt import _core
from kbt._convert import secret
from kbt._core import Detection
from kbt._errors import BadArgument

__all__ = ["Detection", "detect"]


def detect(tokens: ArrayLike | str, key: str | bytes, tokenizer: Any = None) -> Detection:
    """Needs no model. A small `p_value` says that a sampler with this key wrote the text.

    Pass token ids, or a text with the `tokenizer` of the model that wrote it: one of Hugging Face's,
    or a function from text to ids.
    """
    if isinstance(tokens, str):
        if hasattr(tokenizer, "encode") and not isinstance(tokenizer, str):
            encoded = tokenizer.encode(tokens, add_special_tokens=False)
            tokens = getattr(encoded, "ids", encoded)
        elif callable(tokenizer):
            tokens = tokenizer(tokens)
        else:
            raise BadArgument("a text needs the tokenizer of the model that wrote it")
    return _core.detect_watermark(tokens, secret(key))
