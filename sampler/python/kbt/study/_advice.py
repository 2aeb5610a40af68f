"""The setting that a study recommends, as each engine's arguments."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import kbt
from kbt.study._settings import Setting

_CALLS = {
    "transformers": "transformers' generate",
    "llama.cpp": "a request to llama-server",
    "llama-cpp-python": "llama-cpp-python's create_completion",
    "vllm": "vLLM's SamplingParams",
    "sglang": "SGLang's SamplingParams",
    "openai": "an OpenAI request",
    "kbt": "kbt.Sampler",
}
# These are always spelt out, since a model's own defaults would fill them in.
_OFF = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "repetition_penalty": 1.0}
_IMMATERIAL = {"order", "seed", "top_k_keeps_ties", "eos_token_ids", "skips_absent_ids"}
_IMMATERIAL |= {"penalties_before_biases"}  # Only a setting's own dialect gets a second edit.
# Options that start so do nothing without their switch.
_SWITCHES = {
    "repetition_": "repetition_penalty",
    "frequency_": "frequency_penalty",
    "presence_": "presence_penalty",
    "dry_": "dry_multiplier",
    "banned_sequences_": "banned_sequences",
}


def _stages(options: Mapping[str, Any]) -> list[str]:
    sampler = kbt.Sampler(**{key: options[key] for key in options.keys() & {*_OFF, "order"}})
    return [cut.stage for cut in sampler.explain([1.0, 0.0]).cuts]


def _effect(options: Mapping[str, Any]) -> object:
    """Equal for options that draw from one distribution, ties apart."""
    idle = [prefix for prefix, switch in _SWITCHES.items() if switch not in options]
    kept = {
        key: value
        for key, value in options.items()
        if key not in _IMMATERIAL and not key.startswith(tuple(idle))
    }
    if kept.get("temperature") == 0:
        return {key: kept[key] for key in kept.keys() - {"top_k", "top_p", "min_p"}}
    return kept, _stages(options)


def _spelt_out(setting: Setting, dialect: str) -> dict[str, Any]:
    if dialect == "kbt":
        return {"temperature": 1} | setting.options
    request = dict(setting.request) if setting.dialect == dialect else {}
    request |= {key: setting.options.get(key, off) for key, off in _OFF.items()}
    if dialect == "transformers":
        request["do_sample"] = request["temperature"] > 0
        if not request["do_sample"]:  # It warns of settings that greedy decoding passes over.
            return {key: request[key] for key in request if key not in _OFF or "penalty" in key}
    if dialect == "sglang":
        request["top_k"] = request["top_k"] or -1
    if dialect.startswith("llama"):
        request["repeat_penalty"] = request.pop("repetition_penalty")
    if dialect == "llama.cpp" and setting.dialect != dialect:
        stages = _stages(setting.options)
        request["samplers"] = ["penalties", *stages] + ["temperature"] * (
            "temperature" not in stages
        )
    if dialect == "openai":
        return {
            key: request[key]
            for key in request
            if key not in _OFF or key in ("temperature", "top_p")
        }
    return request


def _arguments(setting: Setting, dialect: str, vocabulary: kbt.Vocabulary) -> dict[str, Any] | None:
    """None unless the engine's own reading of them is the setting that was studied."""
    request = _spelt_out(setting, dialect)
    try:
        options = kbt.read_request(request, dialect, vocabulary).options
    except kbt.BadArgument:
        return None
    return request if _effect(options) == _effect(setting.options) else None


def recommend(
    tried: Sequence[Setting],
    results: Sequence[Mapping[str, Any]],
    dialect: str | None,
    vocabulary: kbt.Vocabulary,
) -> dict[str, Any] | None:
    """The safe setting with the most choices, for the engine of `dialect` or else for the usual ones."""
    safe = [at for at, result in enumerate(results) if result["verdict"] == "safe"]
    if not safe:
        return None
    best = max(safe, key=lambda at: results[at]["choices"])
    engines = [dialect] if dialect else ["transformers", "llama.cpp", "vllm", "kbt"]
    arguments = {engine: _arguments(tried[best], engine, vocabulary) for engine in engines}
    return {"setting": best + 1, "name": tried[best].name, "arguments": arguments}


def in_words(advice: Mapping[str, Any] | None) -> list[str]:
    if advice is None:
        return [
            "Use none of these. Try a lower temperature against noise, or a higher one with min_p against loops."
        ]
    lines = [
        f"Use setting {advice['setting']}, the most varied of the safe ones: {advice['name']}."
    ]
    for engine, arguments in advice["arguments"].items():
        if arguments is None:
            text = f"it has no equal; study with --dialect {engine}"
        elif engine in ("llama.cpp", "openai"):
            text = json.dumps(arguments)
        else:
            text = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
        lines.append(f"  For {_CALLS[engine]}: {text}")
    return lines
