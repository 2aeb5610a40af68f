"""Sorts the settings of a call by their owner, for the library to merge."""

import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import transformers

import kbt
from kbt._attaching import with_ids
from kbt._convert import secret

# What the text-generation pipeline puts in its config if nobody has chosen.
_PIPELINES_OWN = {"temperature": 0.7, "do_sample": True}


@dataclass(frozen=True, repr=False)
class Host:
    """What `attach` was given, and how often its seed has met each prompt."""

    seed: int | None = None
    kbt_options: Mapping[str, object] | None = None
    tokenizer: Any = None
    ranks: str | None = None
    head: bool = False
    starts: Counter[bytes] = field(default_factory=Counter)


class Owners:
    """The model's config gives the defaults, `attach` the host's options, and the call a request."""

    def __init__(self, models_config: Any, config: Any, kwargs: Mapping[str, Any], host: Host):
        self._named = {*kwargs, *_set_by_the_caller(config, models_config)}
        self.names_do_sample = "do_sample" in self._named
        self._asks_for_greedy = kwargs.get("do_sample") is False
        tokenizer = host.tokenizer if kwargs.get("tokenizer") is None else kwargs["tokenizer"]
        self._host = {**with_ids(own_options(models_config), tokenizer), **(host.kbt_options or {})}
        self._call = own_options(config)
        if self._call == own_options(models_config):  # A pipeline copies the model's config.
            self._call = {}
        self._call = with_ids(self._call | (kwargs.get("kbt_options") or {}), tokenizer)
        self.has_kbt_options = bool(self._host or self._call)
        for options, seed in ((self._host, host.seed), (self._call, kwargs.get("seed"))):
            if seed is not None:
                options["seed"] = seed
        if kwargs.get("seed") is None and getattr(config, "seed", None) is None:
            self._named.discard("seed")
        self.seed_is_attached = self._host.get("seed") is not None and not (
            "seed" in self._call or "seed" in self._named
        )
        # The call is the host's code too, so it may give the key, or repeat it, but not change it.
        asked, kept = self._call.get("watermark_key"), self._host.get("watermark_key")
        if kept is None or (asked is not None and secret(asked) == secret(kept)):
            self._host["watermark_key"] = self._call.pop("watermark_key", None)

    def sampler(self, config: Mapping[str, Any], off: Collection[str] = ()) -> kbt.Sampler:
        """From these keys of the generation config, with the options `off` left to other code."""
        request, defaults = self._split(config, off)
        return kbt.Sampler.from_request(request, "transformers", defaults=defaults)

    def warn_of_idle_options(self, config: Mapping[str, Any]) -> None:
        request, defaults = self._split(config, ())
        owners = ("kbt.",) if self._asks_for_greedy else ("kbt.", "defaults.kbt.")
        idle = kbt.read_request(request, "transformers", defaults=defaults).passed_over
        if names := sorted({key.rpartition(".")[2] for key in idle if key.startswith(owners)}):
            message = f"kbt_options: greedy decoding ignores {', '.join(names)}; set do_sample=True"
            warnings.warn(message, stacklevel=2)

    def _split(self, config: Mapping[str, Any], off: Collection[str]) -> tuple[Any, Any]:
        request = {key: value for key, value in config.items() if key in self._named}
        defaults = {key: value for key, value in config.items() if key not in self._named}
        if not defaults.get("do_sample"):
            defaults.pop("do_sample", None)  # Nobody has asked for greedy decoding.
        return request | {"kbt": self._call | dict.fromkeys(off)}, defaults | {"kbt": self._host}


def own_options(config: Any) -> dict[str, Any]:
    options = dict(getattr(config, "kbt_options", None) or {})
    if options.get("watermark_key") is not None:
        raise kbt.BadArgument(
            "watermark_key: save_pretrained writes a generation config to a file; give the key "
            "to kbt.transformers.attach, and take it out of the config"
        )
    return options


def _set_by_the_caller(config: Any, models_config: Any) -> set[str]:
    """The keys of a GenerationConfig that is passed to a call."""
    if config is None or config is models_config:
        return set()
    values = {key: value for key, value in vars(config).items() if value is not None}
    if "length_penalty" not in values:
        return set(values)
    # A pipeline fills in every key, as transformers 4 always does. So look for what is not stock.
    blank = transformers.GenerationConfig()
    stock = vars(blank) | getattr(blank, "_get_default_generation_params", dict)()
    stock |= {
        key: value for key, value in vars(models_config or blank).items() if value is not None
    }
    chosen = {k for k, v in values.items() if v != stock.get(k) and v != _PIPELINES_OWN.get(k)}
    return chosen if config.do_sample else chosen | {"do_sample"}
