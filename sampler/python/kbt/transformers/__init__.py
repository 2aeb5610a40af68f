"""Has kbt choose the tokens of transformers' `generate`. See docs/python-engines.md."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar

import numpy as np

import kbt
from kbt._attaching import HostOptions, switch, with_ids
from kbt.transformers._attached import Attached, Attachment, attach_to, attachment_of, inner
from kbt.transformers._call import Call, refuse_several_streams
from kbt.transformers._host import Host, own_options
from kbt.transformers._scoring import Scoring

__all__ = ["attach", "generate", "score"]

_Model = TypeVar("_Model")
_Attached = Attachment  # Stored pickles look for it here.


def generate(
    model: Any,
    inputs: Any = None,
    generation_config: Any = None,
    *,
    seed: int | None = None,
    sequences: Iterable[int] | None = None,
    kbt_options: Mapping[str, object] | None = None,
    head: bool | None = None,
    inputs_tensor: Any = None,
    **kwargs: Any,
) -> Any:
    """Does what `model.generate(inputs, **kwargs)` does, with kbt choosing each token.

    With a `seed`, a prompt gives the same text alone or in any batch, given equal logits. Without
    one, the seed comes from torch's generator. `sequences` has a number for each row of the result,
    and rows with different numbers draw independently. `kbt_options` adds options that transformers
    lacks, whose words may be text if the call has a `tokenizer`. `head` skips most of the output layer, or warns why it cannot: see docs/head.md.

    On a model that is attached, what `attach` was given applies too.

    `output_scores` gives the logprobs that each token was drawn from; under greedy decoding, those
    of the edited logits. `assistant_model` and `prompt_lookup_num_tokens` change no token, given equal
    logits. Beam search raises `kbt.BadArgument`.

    Leave `inputs_tensor` out. transformers passes it when this function is its `custom_generate`.
    """
    kwargs["generation_config"] = generation_config
    ours = {"seed": seed, "sequences": sequences, "kbt_options": kbt_options, "head": head}
    if inputs_tensor is None:
        return _run(model, () if inputs is None else (inputs,), ours | kwargs)
    # transformers has prepared the call, and to prepare it again would run each stage twice.
    attachment = attachment_of(model)
    call = Call(model, (inputs_tensor,), ours | kwargs, attachment.host() if attachment else Host())
    return call.decode(model, inputs, inputs_tensor=inputs_tensor, **kwargs)


def score(
    model: Any,
    output: Any,
    inputs: Any = None,
    *,
    scale: str = "final",
    stepwise: bool | None = None,
    **kwargs: Any,
) -> kbt.BatchScores:
    """The logprobs of the new tokens in `output`, which `generate` returned for the other arguments.

    It applies the same settings, transformers' defaults and processors included. So on the "final"
    scale these are the logprobs that the tokens were drawn from. The others are "tempered" and
    "raw". `mask` is False at padding, and `drawn` is -1 unless the call has a `seed` of its own.

    A float32 model that reads only text takes one pass. In half precision a pass rounds far from
    what `generate` saw, so such a model runs a token at a time unless `stepwise` is False.
    """
    scoring = Scoring(getattr(output, "sequences", output), scale, stepwise)
    _run(model, () if inputs is None else (inputs,), kwargs | {"kbt_scoring": scoring})
    if stepwise is None and not scoring.stepwise and np.isneginf(scoring.result().logprobs).any():
        # Rounding may have moved a token over the edge of a truncation.
        return score(model, output, inputs, scale=scale, stepwise=True, **kwargs)
    return scoring.result()


def _run(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if isinstance(inner(model), Attached):
        return model.generate(*args, **kwargs)
    return Call(model, args, kwargs, Host()).run(model.generate)


def attach(
    model: _Model,
    *,
    seed: int | None = None,
    kbt_options: Mapping[str, object] | None = None,
    tokenizer: Any = None,
    ranks: Literal["alike", "independent"] | None = None,
    head: bool = False,
) -> _Model:
    """Makes this model's `generate` sample with kbt, for a pipeline or trainer, and returns the model.

    It then also takes `seed`, `sequences`, `kbt_options` and `head`. A call's settings replace those
    given here one by one, but cannot lift a limit or change the watermark's key. A `seed` given here
    fixes a stream of texts, in which equal prompts differ. With a `tokenizer`, words may be text.
    `del model.generate` undoes it.

    Among several ranks of torch.distributed, a seed needs `ranks`: "alike" for tensor parallelism,
    where all write one text, or "independent" for a trainer's rollouts.
    """
    if ranks not in ("alike", "independent", None):
        raise kbt.BadArgument(f'ranks must be "alike" or "independent"; got {ranks!r}')
    refuse_several_streams(inner(model))
    own_options(getattr(model, "generation_config", None))
    options = HostOptions(with_ids(kbt_options or {}, tokenizer))
    attach_to(
        model,
        seed=seed,
        kbt_options=options,
        tokenizer=tokenizer,
        ranks=ranks,
        head=switch("head", head),
    )
    return model
