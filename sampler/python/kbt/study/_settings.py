"""The settings that a study tries."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import kbt
from kbt._convert import to_json

_SPREAD = [
    {"temperature": 0},
    {"temperature": 0.7, "top_p": 0.9},
    {"temperature": 1},
    {"temperature": 1, "min_p": 0.05},
    {"temperature": 1.5, "top_p": 0.95},
    {"temperature": 1.5, "min_p": 0.1},
]


@dataclass(frozen=True)
class Setting:
    name: str
    dialect: str
    options: dict[str, Any]
    request: dict[str, Any] = field(default_factory=dict)  # Its keys that had an effect.
    key: str | None = field(default=None, repr=False)


def _name(request: Mapping[str, Any]) -> str:
    shown = [f"{key} {json.dumps(value)}" for key, value in request.items()]
    return ", ".join(shown) or "no settings"


def _in_any_dialect(request: dict[str, Any], vocabulary: kbt.Vocabulary) -> Setting:
    """kbt's own, or else that of the engines that use every key, if they agree on its meaning."""
    try:
        return Setting(_name(request), "kbt", kbt.read_request(request).options)
    except kbt.BadArgument as error:
        refusal = error
    fits: dict[str, kbt.Reading] = {}
    for dialect in kbt.dialects():
        with contextlib.suppress(kbt.BadArgument):
            fits[dialect] = kbt.read_request(request, dialect, vocabulary)
    fits = {name: reading for name, reading in fits.items() if not reading.passed_over}
    if not fits:
        raise refusal
    for rarer in ("llama-cpp-python", "sglang"):  # They share the keys of llama.cpp and vLLM.
        if len(fits) > 1:
            fits.pop(rarer, None)
    dialect, first = next(iter(fits.items()))
    if any(reading.options != first.options for reading in fits.values()):
        raise kbt.BadArgument(f'{" and ".join(fits)} read this differently; add a key "dialect"')
    return Setting(f"{_name(request)} ({dialect})", dialect, first.options, request)


def read_setting(given: Any, dialect: str | None, vocabulary: kbt.Vocabulary) -> Setting:
    """From a dict or JSON, whose key "dialect" comes before the argument."""
    try:
        request = json.loads(to_json(given))
    except ValueError:
        request = None
    if not isinstance(request, dict):
        raise kbt.BadArgument("""a setting must be a JSON object, such as '{"temperature": 0.8}'""")
    dialect = request.pop("dialect", dialect)
    key = request.pop("watermark_key", None)
    if dialect == "transformers":  # Whoever studies a temperature means to sample.
        is_greedy = request.get("temperature") == 0
        request = {"do_sample": not is_greedy} | request
    # An error names the setting by its keys alone, since any value could be a misplaced secret.
    try:
        if dialect is None:
            return replace(_in_any_dialect(request, vocabulary), key=key)
        reading = kbt.read_request(request, str(dialect), vocabulary)
    except kbt.BadArgument as error:
        raise kbt.BadArgument(f"the setting with {', '.join(request)[:80]}: {error}") from None
    used = {name: value for name, value in request.items() if name not in reading.passed_over}
    idle = f"; passed over: {', '.join(reading.passed_over)}" if reading.passed_over else ""
    return Setting(f"{_name(used)} ({dialect}{idle})", dialect, reading.options, used, key)


def usual_spread(defaults: Mapping[str, Any], vocabulary: kbt.Vocabulary) -> list[Setting]:
    """The model's own settings come first, unless kbt cannot honour them, as with beams."""
    spread = [read_setting(each, None, vocabulary) for each in _SPREAD]
    try:
        options = kbt.read_request(defaults, "transformers", vocabulary).options
    except kbt.BadArgument:
        return spread
    plain = {k: v for k, v in options.items() if isinstance(v, int | float) and type(v) is not bool}
    if plain.get("temperature") == 0:
        plain.pop("top_k", None)
    own = Setting(_name(plain), "transformers", options)
    others = [
        each for each in spread if each.name != own.name.replace("temperature 0.0", "temperature 0")
    ]
    return [replace(own, name=f"the model's defaults: {own.name}"), *others]
