"""The thermodynamics of a row of logits, in which a token's energy is minus its logit."""

from kbt._core import (
    K_B,
    StateCounts,
    Thermodynamics,
    common_temperature,
    count_states,
    from_energies,
    measure,
    melting_point,
    sweep,
    temperature_for_entropy,
    temperature_for_mean_energy,
)

__all__ = [
    "K_B",
    "StateCounts",
    "Thermodynamics",
    "common_temperature",
    "count_states",
    "from_energies",
    "measure",
    "melting_point",
    "sweep",
    "temperature_for_entropy",
    "temperature_for_mean_energy",
]
