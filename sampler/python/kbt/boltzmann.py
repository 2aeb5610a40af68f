"""The thermodynamics of a row of logits, in which a token's energy is minus its logit."""

from kbt._core import (
    StateCounts,
    Thermodynamics,
    common_temperature,
    count_states,
    measure,
    melting_point,
    sweep,
    temperature_for_entropy,
    temperature_for_mean_energy,
)

__all__ = [
    "StateCounts",
    "Thermodynamics",
    "common_temperature",
    "count_states",
    "measure",
    "melting_point",
    "sweep",
    "temperature_for_entropy",
    "temperature_for_mean_energy",
]
