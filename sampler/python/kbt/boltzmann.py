"""A row of logits as a canonical ensemble: energy is minus the logit, and T is k_B T."""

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
