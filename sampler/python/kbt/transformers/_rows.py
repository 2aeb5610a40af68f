"""Gives each row of a batch its history and its noise."""

import copy
import hashlib
import operator
import threading
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

import kbt

_COUNTING = threading.Lock()


def without_padding(input_ids: torch.Tensor, mask: torch.Tensor | None) -> list[torch.Tensor]:
    if mask is None or input_ids.shape[1] == 0:
        return list(input_ids.cpu())
    present = mask[:, -input_ids.shape[1] :].bool().cpu()
    return [ids[keep] for ids, keep in zip(input_ids.cpu(), present, strict=True)]


def hidden_input(
    model: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    decoder: Any,
    inputs_tensor: torch.Tensor,
) -> Iterable[torch.Tensor] | None:
    """The rows of an input that is no part of the history: embeddings, or what an encoder reads.

    `model.generate` was given `args` and `kwargs`, and gave `inputs_tensor` to `decoder`, which is
    the model or a part of it.
    """
    given = [kwargs.get("inputs_embeds")]
    if decoder.config.is_encoder_decoder:
        if decoder is model and inputs_tensor.is_floating_point():
            given.append(inputs_tensor)  # For Whisper, the segment and not the whole recording.
        given += [
            *args[:1],
            kwargs.get(decoder.main_input_name),
            kwargs.get(getattr(model, "main_input_name", "inputs")),
            (kwargs.get("encoder_outputs") or [None])[0],
        ]
    source: torch.Tensor | None = next((tensor for tensor in given if tensor is not None), None)
    mask = kwargs.get("attention_mask")
    if source is None or mask is None or mask.shape[1:] != source.shape[1:2]:
        return source
    # Either may already have been repeated for num_return_sequences.
    return (row[mask[i * len(mask) // len(source)].bool()] for i, row in enumerate(source))


def is_random(sampler: kbt.Sampler) -> bool:
    options = sampler.options
    return options.get("temperature") != 0 or bool(
        {"dynatemp_range", "xtc_probability"} & {*options}
    )


class Noise:
    """Makes the samplers of one call of `generate`, which may decode more than once."""

    def __init__(
        self,
        sequences: Iterable[int] | None,
        stream: Counter[bytes] | None,
        ranks: str | None = None,
    ) -> None:
        """`stream` is given if the seed is an attached one. It lasts from call to call."""
        self._ranks = ranks
        self._sequences = None if sequences is None else [operator.index(s) for s in sequences]
        self._is_stream = stream is not None
        self._attempts = Counter[bytes]() if stream is None else stream

    def samplers(
        self,
        parent: kbt.Sampler,
        prompts: list[torch.Tensor],
        source: Iterable[torch.Tensor] | None,
        copies: int,
    ) -> list[kbt.Sampler]:
        """One for each prompt. `source` is the hidden input, and each input has `copies` rows."""
        count = len(prompts)
        if self._sequences is not None and len(self._sequences) != count:
            raise kbt.BadArgument(f"sequences: got {len(self._sequences)}, for {count} rows")
        options = parent.options
        if options.get("seed") is None:
            parent.update_options(seed=int(torch.randint(2**62, ())))
            sequences = self._sequences or list(range(count))
        else:
            # A row's place in the batch must not matter, so only its input and its copy do.
            digests = [0] if source is None else [_digest(row) for row in source]
            sequences = [
                digests[i * len(digests) // count] + sequence
                for i, sequence in enumerate(self._sequences or [i % copies for i in range(count)])
            ]

        starts = [_name(s, prompt) for s, prompt in zip(sequences, prompts, strict=True)]
        rank = self._rank() if self._is_stream and is_random(parent) else 0
        if (
            self._sequences is None
            and not self._is_stream
            and is_random(parent)
            and len(set(starts)) < count
        ):
            warnings.warn(
                "rows with the same prompt and seed draw with the same noise, so equal inputs give "
                f"equal texts; for independent ones, pass sequences=range({count})",
                stacklevel=1,
            )

        samplers = []
        for sequence, attempt, prompt in zip(sequences, self._count(starts), prompts, strict=True):
            sampler = copy.copy(parent)
            sampler.update_options(sequence=(options.get("sequence", 0) + sequence) % 2**64)
            sampler.reset(prompt)
            if rank > 0:
                sampler = sampler.branch(0).branch(rank)  # No attempt is numbered 0.
            # Whisper retries a text that it rejects, and the same noise would bias the retry.
            samplers.append(sampler.branch(attempt) if attempt else sampler)
        return samplers

    def _rank(self) -> int:
        """0, unless this process is to draw apart from the others."""
        dist = torch.distributed
        if not (dist.is_available() and dist.is_initialized()) or dist.get_world_size() == 1:
            return 0
        if self._ranks is None:
            raise kbt.BadArgument(
                'seed: there are several ranks, so give attach ranks="independent" for texts that '
                'differ, as a trainer needs, or ranks="alike" for tensor parallelism'
            )
        return dist.get_rank() if self._ranks == "independent" else 0

    def _count(self, starts: list[bytes]) -> list[int]:
        """How often each has been met before: in a stream by any row, or else by any decoding."""
        with _COUNTING:
            attempts = []
            for start in starts:
                attempts.append(self._attempts[start])
                self._attempts[start] += self._is_stream
            if not self._is_stream:
                self._attempts.update(set(starts))
            return attempts


def _name(sequence: int, prompt: torch.Tensor) -> bytes:
    data = f"{sequence} ".encode() + prompt.numpy().tobytes()
    return hashlib.blake2b(data, digest_size=16).digest()


def _digest(row: torch.Tensor) -> int:
    data = row.detach().cpu().float().numpy().tobytes()
    return int.from_bytes(hashlib.blake2b(data, digest_size=7).digest(), "little")
