"""Gives a `Llama` a context whose steps leave their head to kbt."""

import contextlib
import ctypes
import warnings
from typing import Any

import llama_cpp
import numpy as np
from llama_cpp._internals import LlamaContext

import kbt
from kbt._convert import address_in


def is_on(llm: Any) -> bool:
    return isinstance(llm._ctx, _Context)


def allow_skipping(llm: Any, is_allowed: bool) -> None:
    if is_on(llm):
        kbt._core.ggml_allow_skipping(is_allowed)


def turn(llm: Any, *, on: bool) -> None:
    if on and (why := _obstacle(llm)):
        _say(f"the head is off: {why}")
        on = False
    if on == is_on(llm):
        return
    # llama.cpp takes a callback only as it makes a context.
    make = _Context if on else LlamaContext
    new = make(model=llm._model, params=llm.context_params, verbose=llm.verbose)
    old, llm._ctx = llm._ctx, llm._stack.enter_context(contextlib.closing(new))
    old.close()
    llm.reset()


def _obstacle(llm: Any) -> str | None:
    if not hasattr(kbt, "Head"):
        return "this kbt was built without it"
    if llm._logits_all:
        return "with logits_all or a draft model, the Llama keeps every row of logits"
    if llm.context_params.embeddings:
        return "the Llama makes embeddings"
    if llm._lora_adapter:
        return "the Llama has a LoRA adapter"
    return None


def _say(line: str) -> None:
    if not line.startswith("the head is on"):
        warnings.warn(f"kbt: {line}", stacklevel=2)


class _Context(LlamaContext):  # type: ignore[misc]
    """Whoever asks it for logits gets the true ones."""

    def __init__(self, *, model: Any, params: Any, verbose: bool) -> None:
        library = llama_cpp.llama_cpp._lib
        self.hook = kbt._core.GgmlHook(lambda name: address_in(library, name), _say, checks=False)
        params = type(params).from_buffer_copy(params)
        params.cb_eval = type(params.cb_eval)(self.hook.function)
        params.cb_eval_user_data = ctypes.c_void_p(self.hook.data)
        super().__init__(model=model, params=params, verbose=verbose)

    def get_logits(self) -> Any:
        return self._filled(super().get_logits())

    def get_logits_ith(self, i: int) -> Any:
        return self._filled(super().get_logits_ith(i))

    def _filled(self, row: Any) -> Any:
        if row:
            values = np.ctypeslib.as_array(row, (self.model.n_vocab(),))
            kbt._core.ggml_fill(values, self.params.n_threads)
        return row
