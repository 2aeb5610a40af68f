"""Which temperature and cut suit a model? `study` writes under several settings and compares them.

`python -m kbt.study --help` is the command, and docs/boltzmann.md the manual. It needs the
extra `transformers`.
"""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import kbt
from kbt import _core
from kbt.study._advice import in_words, recommend
from kbt.study._result import Study
from kbt.study._settings import read_setting, usual_spread

__all__ = ["Study", "study"]


def study(
    model: Any,
    prompts: str | Sequence[str],
    settings: Sequence[Mapping[str, Any] | str] | None = None,
    *,
    tokenizer: Any = None,
    dialect: str | None = None,
    seed: int = 0,
    max_new_tokens: int = 100,
    page: bool = True,
    progress: bool = True,
) -> Study:
    """Continues each prompt under each setting, with one seed. The result shows itself in a notebook.

    `model` is a Hugging Face name or folder, which runs on the CPU, or a loaded model with its
    `tokenizer`. Prompts go through the chat template, if there is one. A setting is a dict or JSON, in
    `dialect` or else in the one that its keys belong to. Without any, a usual spread is tried.
    `page=False` is faster, and gives only the table and the texts.
    """
    asked = [prompts] if isinstance(prompts, str) else list(prompts)
    if not asked or not all(isinstance(prompt, str) and prompt.strip() for prompt in asked):
        raise kbt.BadArgument(
            "a prompt is empty or missing; give some text for the model to answer"
        )
    if max_new_tokens < 1:
        raise kbt.BadArgument(f"max_new_tokens must be at least 1; got {max_new_tokens}")
    asked = [prompt.encode(errors="replace").decode() for prompt in asked]
    given = [settings] if isinstance(settings, str | Mapping) else list(settings or ())
    try:
        from kbt.study._model import Model
    except ModuleNotFoundError as error:
        raise kbt.BadArgument(
            f"a study needs {error.name}; install it with: pip install 'kbt[transformers]'"
        ) from None

    writer = Model(os.fspath(model) if isinstance(model, os.PathLike) else model, tokenizer)
    tried = [read_setting(each, dialect, writer.vocabulary) for each in given]
    tried = tried or usual_spread(writer.defaults, writer.vocabulary)
    samplers = [
        kbt.Sampler(**each.options | {"seed": seed}, watermark_key=each.key) for each in tried
    ]
    record = _core.StudyRecord([each.name for each in tried], asked, page)
    record.check_steps(len(tried) * len(asked) * max_new_tokens)
    writer.write(asked, samplers, max_new_tokens, record, progress)

    report = {"model": writer.name, "seed": seed} | json.loads(record.report())
    for entry, each in zip(report["settings"], tried, strict=True):
        entry.update(dialect=each.dialect, options=each.options)
    report["use"] = recommend(tried, report["settings"], dialect, writer.vocabulary)
    advice = "\n".join(in_words(report["use"]))
    return Study(report, record.page(writer.name, advice, writer.texts) if page else None)
