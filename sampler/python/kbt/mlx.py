"""Sampling for mlx-lm: `generate(model, tokenizer, prompt, sampler=make_sampler(top_p=0.9))`.

mlx-lm shows a `sampler=` only logprobs, and not which text they continue. That is enough for
temperature and the cuts, which `make_sampler` offers. `sampling` adds a logits processor, which sees
the tokens and the logits, and so offers every option. Written against mlx-lm 0.32.
"""

from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx
import numpy as np
from numpy.typing import ArrayLike, NDArray

import kbt
from kbt._attaching import log_forced_end, with_ids

__all__ = ["make_sampler", "sampling"]

# Each reads the history, or a logit's own value, which normalising shifts.
_NEED_MORE_THAN_LOGPROBS = frozenset(
    {
        "adaptive_target",
        "banned_first_token_ids",
        "banned_sequences",
        "break_loops",
        "dry_multiplier",
        "frequency_penalty",
        "host_policy",
        "mask_floor",
        "min_length",
        "min_new_tokens",
        "mirostat",
        "no_repeat_ngram_size",
        "presence_penalty",
        "reasoning_budget",
        "repetition_penalty",
        "sequence_bias",
        "watermark_fingerprint",
    }
)


# Each reads the prompt.
_READ_THE_PROMPT = (
    "banned_sequences",
    "break_loops",
    "dry_multiplier",
    "frequency_sees_prompt",
    "host_policy",
    "min_length",
    "no_repeat_ngram_size",
    "presence_sees_prompt",
    "reasoning_budget",
    "repetition_penalty",
    "sequence_bias",
)


def make_sampler(*, tokenizer: Any = None, **options: Any) -> Callable[[mx.array], mx.array]:
    """A `sampler=` for any of mlx-lm's calls, from the keywords of `kbt.Sampler`.

    It is one stream of draws, as a random generator is: the rows of a batch, a draft model's tokens
    and a second call all get fresh noise. A new one with the same seed repeats the stream. Options
    that need the history or the raw logits raise `kbt.BadArgument`; `sampling` has them.
    """
    sampler = kbt.Sampler(**with_ids(options, tokenizer))
    if refused := sorted(sampler.options.keys() & _NEED_MORE_THAN_LOGPROBS):
        raise kbt.BadArgument(
            f"{refused[0].replace('fingerprint', 'key')}: mlx-lm shows a sampler neither the tokens nor the raw logits; "
            "pass **kbt.mlx.sampling(...) in place of sampler="
        )

    def sample(logprobs: mx.array) -> mx.array:
        tokens = [sampler.sample(row) for row in _rows(logprobs)]
        return mx.array(tokens, mx.uint32).reshape(logprobs.shape[:-1])

    return sample


def sampling(
    *,
    prompt: ArrayLike | None = None,
    tokenizer: Any = None,
    logits_processors: Sequence[Callable[[mx.array, mx.array], mx.array]] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The `sampler` and `logits_processors` of one call: `generate(..., **sampling(seed=1))`.

    It takes every keyword of `kbt.Sampler`, and draws the tokens that kbt draws in any engine for
    that seed, prompt and logits. Your own `logits_processors` run before kbt. With a `tokenizer`,
    words may be text.

    `prompt` is the ids of the whole prompt. mlx-lm shows only the last token under a `draft_model`,
    and only what is not cached under a `prompt_cache`. So give it with those, and with any option that
    reads the prompt, such as a penalty, which raises `kbt.BadArgument` without it.

    A second call, or a batch, raises `kbt.BadArgument`: make one for each text.
    """
    sampler = kbt.Sampler(**with_ids(options, tokenizer))
    if prompt is None and (
        readers := [name for name in _READ_THE_PROMPT if name in sampler.options]
    ):
        raise kbt.BadArgument(
            f"prompt: {readers[0]} reads it, and mlx-lm may show only a part of it; "
            "pass all its ids, as kbt.mlx.sampling(prompt=ids)"
        )
    text = _Text(sampler, prompt)
    return {"sampler": text.draw, "logits_processors": [*(logits_processors or ()), text.watch]}


def _rows(values: mx.array) -> NDArray[np.float32]:
    """NumPy has no bfloat16, and float32 holds it exactly."""
    return np.asarray(values.astype(mx.float32)).reshape(-1, values.shape[-1])


class _Text:
    """Keeps a sampler's history equal to mlx-lm's, which runs ahead of what its caller has seen."""

    def __init__(self, sampler: kbt.Sampler, prompt: ArrayLike | None) -> None:
        self._sampler = sampler
        self._has_prompt = prompt is not None
        if prompt is not None:
            sampler.reset(prompt)
        self._shown = 0  # How many of the prompt's tokens mlx-lm shows.
        self._tokens = np.empty(0, np.int64)  # Those, and then every token drawn.
        self._checkpoints: list[kbt.Checkpoint] = []  # From before each token that was drawn.
        self._has_restarted = False
        self._logits: mx.array | None = None

    def watch(self, tokens: mx.array, logits: mx.array) -> mx.array:
        """The last logits processor, which changes nothing."""
        if self._logits is not None:
            raise kbt.BadArgument(
                "kbt.mlx.sampling() serves one text, with its own sampler; for a batch, give "
                "BatchGenerator.insert one for each prompt, or use kbt.mlx.make_sampler"
            )
        context = np.array(tokens, np.int64)
        if self._shown:
            self._follow(context)
        else:
            self._start(context)
        self._tokens, self._logits = context, logits
        return logits

    def draw(self, logprobs: mx.array) -> mx.array:
        """The sampler. It draws from the logits, since the repetition penalty reads their sign."""
        logits, self._logits = self._logits, None
        if logits is None or logits.shape != logprobs.shape:
            raise kbt.BadArgument(
                "logits_processors: the sampler of kbt.mlx.sampling() needs those that came with "
                "it, and a prompt of token ids"
            )
        checkpoint = self._sampler.checkpoint()
        token = self._sampler.sample(_rows(logits)[0])
        log_forced_end(self._sampler)
        self._checkpoints.append(checkpoint)
        self._tokens = np.append(self._tokens, token)
        return mx.array([token], mx.uint32)

    def _start(self, context: NDArray[np.int64]) -> None:
        if self._has_prompt:
            if self._sampler.prompt[-len(context) :] != context.tolist():
                raise kbt.BadArgument("prompt: it does not end in the tokens that mlx-lm was given")
        elif len(context) == 1:
            raise kbt.BadArgument(
                "prompt: mlx-lm showed one token of it, as it does with a draft_model; "
                "pass all its ids, as kbt.mlx.sampling(prompt=ids)"
            )
        else:
            self._sampler.reset(context)
        self._shown = len(context)

    def _follow(self, context: NDArray[np.int64]) -> None:
        """Takes back what a draft model drew, and what the model drew after a wrong guess."""
        # Speculation shows one token of the prompt, and returns to it once, to check its first draft.
        restarts = len(context) == self._shown
        may_rewind = self._shown == 1 and not (restarts and self._has_restarted)
        known = self._tokens[: len(context)] if may_rewind else self._tokens
        if not np.array_equal(context, known):
            raise kbt.BadArgument(
                "the text went on with other tokens than kbt drew; kbt.mlx.sampling() serves one "
                "call, so make another for this one"
            )
        self._has_restarted |= restarts
        if (kept := len(context) - self._shown) < len(self._checkpoints):
            self._sampler.restore(self._checkpoints[kept])
            del self._checkpoints[kept:]
