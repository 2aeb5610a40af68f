"""What a server needs to sample with kbt: the operator's options, each request's text, and a step."""

import atexit
import copy
import functools
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kbt

VARIABLE = "KBT_OPTIONS"
OVERRULED = "the engine went on with another token than kbt drew"
# Settings that both engines have under one name, each with the value that turns it off.
OFF = {
    "top_p": 1.0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    "logit_bias": None,
}
_SUMMARY_SECONDS = 60


def log(message: str) -> None:
    print(f"kbt: {message}", file=sys.stderr, flush=True)


def for_client(why: object) -> str:
    return "kbt: " + str(why).removeprefix("kbt: ")  # An error in the object "kbt" names that.


def plug_in(engine: str, install: Callable[[], None]) -> None:
    """Exits on an error, since an engine may log a plug-in's exception and serve without it."""
    if not os.environ.get(VARIABLE):
        return
    try:
        _operators_options()
        install()
    except kbt.Error as error:
        sys.exit(f"kbt: {error}")
    except (ImportError, AttributeError) as error:
        sys.exit(f"kbt: this release of {engine} does not fit kbt {kbt.__version__}: {error}")


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Puts a function in a method's place. It gets that method, and then the call's arguments."""

    def replace(function: Callable[..., Any]) -> None:
        method = getattr(owner, name)

        @functools.wraps(method)
        def call(*args: Any, **keywords: Any) -> Any:
            return function(method, *args, **keywords)

        setattr(owner, name, call)

    return replace


def copy_with(params: Any, settings: Mapping[str, object]) -> Any:
    """A copy, since the choices of a request may share their parameters."""
    params = copy.copy(params)
    for key, value in settings.items():
        setattr(params, key, value)
    return params


def refuse(unserved: Mapping[str, object]) -> None:
    """Each key names a setting of the engine's, and its value says whether that is on."""
    if names := [name for name, is_on in unserved.items() if is_on]:
        raise kbt.BadArgument(f"kbt cannot serve {' or '.join(names)}; unset it, or {VARIABLE}")


def _own_options(given: object, owner: str) -> dict[str, Any]:
    try:
        options = json.loads(given) if isinstance(given, str | bytes) else given
    except (ValueError, RecursionError) as error:
        raise kbt.BadArgument(f"{owner} is not JSON: {error}") from None
    if not isinstance(options, dict):
        raise kbt.BadArgument(f"{owner} must be a JSON object of kbt's options")
    if options.get("seed") is not None:
        raise kbt.BadArgument(
            f"{owner}: a seed here would make a request's choices equal; use the request's own seed"
        )
    return options


@functools.cache
def _operators_options() -> dict[str, Any]:
    given = os.environ[VARIABLE]
    try:
        return _own_options(given if "{" in given else Path(given).read_bytes(), VARIABLE)
    except OSError as error:  # Its own message quotes the value, which may be a mistyped key.
        raise kbt.BadArgument(
            f"{VARIABLE} is neither a JSON object nor a file: {error.strerror}"
        ) from None


class Text:
    """One request's sampler. It outlives a preemption, so that its seed and adaptive state do."""

    def __init__(self, sampler: kbt.Sampler) -> None:
        self.sampler = sampler
        self.logprobs: kbt.LogprobRequest | None = None
        self.prompt: list[int] = []
        self.output: list[int] = []
        self.loops_broken = 0

    def resume(self, prompt: list[int], output: Sequence[int]) -> None:
        """Goes to where the engine is, which may have dropped the last tokens or made some."""
        if prompt != self.prompt:
            self.sampler.reset(prompt)
            self.prompt, self.output = prompt, []
        pairs = enumerate(zip(self.output, output, strict=False))
        kept = next((i for i, (a, b) in pairs if a != b), min(len(self.output), len(output)))
        self.take_back(len(self.output) - kept)
        self.sampler.push(list(output[kept:]))
        self.output += output[kept:]

    def take_back(self, count: int) -> None:
        if count:
            self.sampler.rewind(count)
            del self.output[-count:]


class Host:
    """One process's kbt, for a model with `size` logits and the end tokens `ends`.

    `own` has defaults for kbt's options, such as the model's reasoning tags.
    """

    def __init__(
        self, dialect: str, tokenizer: Any, size: int, ends: Iterable[int | None], **own: object
    ) -> None:
        if hasattr(tokenizer, "backend_tokenizer"):
            self._vocabulary = kbt.Vocabulary.from_tokenizer(tokenizer)
        else:  # Then kbt's own options take only ids.
            encode = tokenizer and functools.partial(tokenizer.encode, add_special_tokens=False)
            self._vocabulary = kbt.Vocabulary(tokenize=encode)
        ids = sorted(i for i in {*ends, getattr(tokenizer, "eos_token_id", None)} if i is not None)
        self._vocabulary.end_of_generation = ids
        self._stand_in = next((i for i in ids if 0 <= i < size), 0)
        self._dialect = dialect
        try:
            self.options = self._vocabulary.resolve(_operators_options())
            defaults = {"kbt": own | {"vocab_size": size}, "kbt_overrides": self.options}
            self._defaults = json.dumps(defaults)
            self.sampler({}).peek(np.zeros(size, np.float32))
        except kbt.NoCandidate:
            raise kbt.BadArgument(f"{VARIABLE} leaves no first token") from None
        except kbt.Error as error:
            raise kbt.BadArgument(f"{VARIABLE}: {error}") from None
        self._is_marked = self.options.get("watermark_key") is not None
        self._tokens = self._marked = self._loops = self._failed = 0
        self._seconds = 0.0
        self._summarised = time.perf_counter()

    def sampler(self, request: dict[str, Any], own: object = None) -> kbt.Sampler:
        """`request` has the engine's keys, and `own` the client's options of kbt's, or their JSON."""
        if own is not None:
            request = request | {"kbt": _own_options(own, '"kbt"')}
        return kbt.Sampler.from_request(
            request, self._dialect, self._vocabulary, defaults=self._defaults
        )

    def announce(self, route: str) -> None:
        names = ", ".join(_operators_options()) or "no options"
        log(f"{kbt.__version__} is on, and {route}; {VARIABLE} sets {names}")
        atexit.register(self._summarise)

    def fail(self, request: str, why: object) -> str:
        """Returns the message for the client."""
        self._failed += 1
        log(f"request {request!r} failed: {why}")
        return for_client(why)

    def draw(self, texts: Sequence[Text | None], logits: Any) -> kbt.Batch:
        """A row that is skipped or fails gets a token too, since the engine embeds it."""
        start = time.perf_counter()
        if self._is_marked:
            self._marked += sum(text.sampler.marks for text in texts if text)
        asked = [text.logprobs if text else None for text in texts]
        samplers = [text.sampler if text else None for text in texts]
        batch = kbt.sample_batch(samplers, logits, logprobs=asked if any(asked) else None)
        for row, (text, token) in enumerate(zip(texts, batch.tokens.tolist(), strict=True)):
            if text and token >= 0:
                text.output.append(token)
                self._tokens += 1
                if text.sampler.loops_broken:
                    self._note_loops(text)
            else:
                batch.tokens[row] = self._stand_in
        now = time.perf_counter()
        self._seconds += now - start
        if now - self._summarised > _SUMMARY_SECONDS:
            self._summarise()
        return batch

    def _note_loops(self, text: Text) -> None:
        self._loops += max(0, text.sampler.loops_broken - text.loops_broken)
        text.loops_broken = max(text.loops_broken, text.sampler.loops_broken)
        if text.sampler.ended_turn:
            log(f"ended a turn that kept looping, after {len(text.output)} tokens")

    def _summarise(self) -> None:
        self._summarised = time.perf_counter()
        log(
            f"so far: {self._tokens} tokens drawn, {self._seconds / (self._tokens or 1) * 1e6:.1f} "
            f"us a draw, {self._marked} marked, {self._loops} loops broken; "
            f"requests: {self._failed} failed"
        )


def best_logprobs(batch: kbt.Batch) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """The top ids and logprobs. Engines want real, distinct ids even where too few tokens live."""
    ids, values = batch.top_ids, batch.top_logprobs
    assert ids is not None and values is not None
    width = ids.shape[1]
    for row in np.flatnonzero(ids[:, -1:] < 0).tolist():
        listed = ids[row][ids[row] >= 0].tolist()
        unused = sorted({*range(width + 1)} - {*listed, batch.tokens[row]})
        ids[row] = (listed + unused)[:width]
    return ids, values
