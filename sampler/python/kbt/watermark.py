"""Finds the mark that the option `watermark_key` leaves in a text. See docs/provenance.md."""

from typing import Any

from numpy.typing import ArrayLike

from kbt import _core
from kbt._convert import secret
from kbt._core import Detection
from kbt._errors import BadArgument

__all__ = ["Detection", "detect"]


def detect(
    tokens: ArrayLike | str,
    key: str | bytes,
    tokenizer: Any = None,
    *,
    leave_out: ArrayLike | str = (),
) -> Detection:
    """Needs no model. A small `p_value` says that a sampler with this key wrote all or some of the text.

    Pass token ids, or a text with the `tokenizer` of the model that wrote it: one of Hugging Face's,
    or a function from text to ids. `leave_out` is text that is no evidence, such as the prompt or a
    template.
    """
    return _core.detect_watermark(_ids(tokens, tokenizer), secret(key), _ids(leave_out, tokenizer))


def _ids(text: Any, tokenizer: Any) -> Any:
    if not isinstance(text, str):
        return text
    if hasattr(tokenizer, "encode") and not isinstance(tokenizer, str):
        encoded = tokenizer.encode(text, add_special_tokens=False)
        return getattr(encoded, "ids", encoded)
    if callable(tokenizer):
        return tokenizer(text)
    raise BadArgument("a text needs the tokenizer of the model that wrote it")
