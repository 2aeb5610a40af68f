"""Makes a `Llama` of llama-cpp-python sample through kbt: `llm = attach(Llama(path))`.

It overrides some methods of that one object, two of them private, and is tested with 0.3.16 and 0.3.38.
"""

import ctypes
import math
import weakref
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, TypeVar

import llama_cpp
import numpy as np
from numpy.typing import NDArray

import kbt
from kbt import _llama_head
from kbt._attaching import HostOptions, LazyVocabulary, Mixin, log_forced_end, overruled, switch
from kbt._convert import address_in, to_json

__all__ = ["attach"]

_Llama = TypeVar("_Llama")
_Processor = Callable[[NDArray[np.intc], NDArray[np.float32]], NDArray[np.float32]]

_PLACEHOLDER = -2  # In the history, for a position that an image has.


def attach(
    llm: _Llama, kbt_options: Mapping[str, object] | None = None, *, head: bool = False
) -> _Llama:
    """Makes every completion, chat, `generate` and `sample` of this `Llama` draw with kbt.

    Each argument of those calls keeps its meaning. `kbt_options` are keywords of `kbt.Sampler` for
    every request, and override the request's own. Biases add, both sides' bans apply, and words
    may be text. Attaching again replaces them. Returns `llm`.

    `head` skips most of the model's output layer, or warns why it cannot: see docs/head.md.
    Turning it on or off empties the context, as `llm.reset()` does.
    """
    if not isinstance(llm, llama_cpp.Llama) or not hasattr(llm, "_init_sampler"):
        raise kbt.BadArgument(f"llm must be a Llama of llama-cpp-python 0.3; got {type(llm)}")
    options, head = HostOptions(kbt_options), switch("head", head)
    model = {"vocab_size": llm.n_vocab(), "logit_bias": _suppressed(llm)}
    defaults = to_json({"kbt": model, "kbt_overrides": _vocabulary_of(llm).resolve(options)})
    kbt.read_request({}, "llama-cpp-python", defaults=defaults)  # Refuses a bad option now.
    _llama_head.turn(llm, on=head)
    if not isinstance(llm, _Attached):
        _Attached._kbt_enter(llm)
        vars(llm).update(_kbt_is_text=np.ones(len(llm.input_ids), bool))
        vars(llm).update(_kbt_request_seed=llama_cpp.LLAMA_DEFAULT_SEED)
    vars(llm).update(_kbt_given=(options, head), _kbt_defaults=defaults, _sampler=None)
    return llm


class _Attached(Mixin):
    """A `Llama`'s methods."""

    # Whether `eval` wrote each of `input_ids`. An image's positions keep the ids of earlier requests.
    _kbt_is_text: NDArray[np.bool_]
    _kbt_request_seed: int  # The latest request's, while the `Llama` has no seed of its own.

    def _init_sampler(
        self: Any,
        logits_processor: Sequence[Any] | None = None,
        grammar: Any = None,
        **settings: Any,
    ) -> "_Request":
        steps = list(logits_processor or ())
        request = settings | {
            "temperature": settings["temp"],
            "seed": self._seed,
            "last_n_tokens_size": self.last_n_tokens_size,
            "logit_bias": [
                pair for step in steps if isinstance(step, _Bias) for pair in step.pairs
            ],
        }
        return _Request(
            self,
            kbt.Sampler.from_request(request, "llama-cpp-python", defaults=self._kbt_defaults),
            [step for step in steps if not isinstance(step, _Bias)],
            None if grammar is None else _grammar_of(self._model.vocab, grammar),
        )

    def _create_completion(self: Any, *args: Any, logit_bias: Any = None, **kwargs: Any) -> Any:
        # It derives a missing seed from the last one, so every process would write the same texts.
        if self._seed in (self._kbt_request_seed, llama_cpp.LLAMA_DEFAULT_SEED):
            if kwargs.get("seed") is None:
                kwargs["seed"] = llama_cpp.LLAMA_DEFAULT_SEED
            self._kbt_request_seed = kwargs["seed"]
        # llama-cpp-python would copy each row to add the bias. Given processors too, it drops both.
        if logit_bias:
            kwargs["logits_processor"] = [
                *(kwargs.get("logits_processor") or ()),
                _Bias(logit_bias),
            ]
        return self._kbt_own()._create_completion(*args, **kwargs)

    def generate(self, *args: Any, **kwargs: Any) -> Generator[int, Any, None]:
        """Only here may a step skip the head, since kbt is sure to draw from it."""
        steps, sent = self._kbt_own().generate(*args, **kwargs), None
        while True:
            _llama_head.allow_skipping(self, True)
            try:
                token = steps.send(sent)
            except StopIteration:
                return
            finally:
                _llama_head.allow_skipping(self, False)
            sent = yield token

    def eval(self: Any, tokens: Sequence[int]) -> None:
        start = self.n_tokens
        self._kbt_own().eval(tokens)
        self._kbt_is_text[start:] = False
        self._kbt_is_text[start : self.n_tokens] = True

    def reset(self) -> None:
        self._kbt_own().reset()
        self._kbt_is_text[:] = False

    def load_state(self, state: Any) -> None:
        self._kbt_own().load_state(state)
        self._kbt_is_text = getattr(
            state, "kbt_is_text", np.ones(len(state.input_ids), bool)
        ).copy()

    def save_state(self) -> Any:
        state = self._kbt_own().save_state()
        state.kbt_is_text = self._kbt_is_text.copy()
        return state

    def __getstate__(self: Any) -> tuple[Any, ...]:
        return self._kbt_own().__getstate__(), *self._kbt_given

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """A copy or a pickle loads the model afresh."""
        own, options, head = state
        object.__setattr__(self, "__class__", self._kbt_base)
        self.__setstate__(own)
        attach(self, options, head=head)

    def _kbt_own(self) -> Any:
        return super()


class _Bias:
    """A request's `logit_bias`. It travels among the processors, which reach the sampler unread."""

    def __init__(self, logit_bias: Mapping[Any, Any]) -> None:
        self.pairs = [(int(token), float(value)) for token, value in logit_bias.items()]


def _suppressed(llm: Any) -> list[tuple[int, float]]:
    """A ban for each token that the model's file says never to draw."""
    if not hasattr(llama_cpp, "llama_vocab_get_suppress_tokens"):
        return []
    count = ctypes.c_int32()
    tokens = llama_cpp.llama_vocab_get_suppress_tokens(llm._model.vocab, ctypes.byref(count))
    return [(tokens[i], -math.inf) for i in range(count.value)]


def _vocabulary_of(llm: Any) -> kbt.Vocabulary:
    ids = range(llm.n_vocab())
    ends = [token for token in ids if llama_cpp.llama_vocab_is_eog(llm._model.vocab, token)]

    def piece(token: int) -> bytes:
        size = -llama_cpp.llama_token_to_piece(llm._model.vocab, token, b"", 0, 0, True)
        room = ctypes.create_string_buffer(size)
        llama_cpp.llama_token_to_piece(llm._model.vocab, token, room, size, 0, True)
        return room.raw

    def tokenize(text: str) -> Any:
        return llm.tokenize(text.encode(), add_bos=False)

    return LazyVocabulary(ends, lambda: kbt.Vocabulary([*map(piece, ids)], ends, tokenize))


def _grammar_of(vocab: Any, grammar: Any) -> kbt._core.LlamaGrammar:
    sampler = llama_cpp.llama_sampler_init_grammar(
        vocab, grammar._grammar.encode(), grammar._root.encode()
    )
    if not sampler:
        raise kbt.BadArgument("grammar: llama.cpp cannot parse it; verbose=True logs why")
    names = [f"sampler_{call}" for call in ("apply", "accept", "reset", "clone", "free")]
    calls = [address_in(llama_cpp.llama_cpp._lib, f"llama_{n}") for n in [*names, "token_to_piece"]]
    return kbt._core.LlamaGrammar(calls, vocab, ctypes.cast(sampler, ctypes.c_void_p).value or 0)


class _Request:
    """Stands in for the sampler chain that llama-cpp-python makes for each request."""

    def __init__(
        self,
        llm: Any,
        sampler: kbt.Sampler,
        processors: list[_Processor],
        grammar: kbt._core.LlamaGrammar | None,
    ) -> None:
        self._llm: Any = weakref.proxy(llm)
        self._sampler = sampler
        self._processors = processors
        self._grammar = grammar
        self._history = b""  # The sampler's, as the bytes of its ids.

    def sample(self, ctx: Any, idx: int = -1) -> int:
        """Draws the token that follows a position, which counts back from the last one evaluated."""
        try:
            logits = self._logits(ctx, idx)
            context = self._llm.input_ids[: self._llm.n_tokens + idx + 1]
            text = context.tobytes()
            if text != self._history:  # The first draw, or the caller's own `eval`.
                # The caller may go back, or send more tokens after the one that was drawn.
                if not (self._history.startswith(text) or text.startswith(self._history)):
                    overruled(has_options=bool(self._llm._kbt_given[0]))
                is_text = self._llm._kbt_is_text[: len(context)]
                self._sampler.reset(np.where(is_text, context, _PLACEHOLDER))
            if self._processors:
                if _llama_head.is_on(self._llm):
                    kbt._core.ggml_fill(logits, self._llm.n_threads)
                logits = logits.copy()  # A prompt that is asked again may reuse the context's row.
                for processor in self._processors:
                    logits[:] = processor(context, logits)
            token = self._draw(logits)
        except BaseException:
            self._llm._sampler = None  # Or the next `Llama.sample` would keep these settings.
            raise
        self._history = text + np.intc(token).tobytes()
        return token

    def _logits(self, ctx: Any, idx: int) -> NDArray[np.float32]:
        """The row, in place. With the head on, it may be deferred."""
        llm = self._llm
        if idx == -1 and (row := llama_cpp.llama_get_logits_ith(ctx.ctx, idx)):
            return np.ctypeslib.as_array(row, (llm.n_vocab(),))
        # The context holds only its last batch, and a draft may span several.
        if llm._logits_all and -llm.n_tokens <= idx < 0:
            kept: NDArray[np.float32] = llm.scores[llm.n_tokens + idx]
            return kept
        raise kbt.BadArgument(f"idx: the Llama has no logits for position {llm.n_tokens + idx}")

    def _draw(self, logits: NDArray[np.float32]) -> int:
        allows = self._grammar.allows if self._grammar else None
        if _llama_head.is_on(self._llm):
            token = kbt._core.ggml_peek(self._sampler, logits, allows, self._llm.n_threads)
            self._sampler.push(token)
        else:
            token = self._sampler.sample(logits, allows=allows)
        if self._grammar:
            self._grammar.accept(token)
        log_forced_end(self._sampler)
        return token
