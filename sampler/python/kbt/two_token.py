"""Sampling between two tokens: yes/no scores, logistic regression and calibration."""

from kbt._core import (
    LogisticFit,
    LogisticModel,
    Odds,
    PlattScaling,
    Quality,
    TemperatureCalibration,
    calibrate_log_odds,
    calibrate_temperature,
    fit_logistic,
    score_yes_no,
    sigmoid,
)

__all__ = [
    "LogisticFit",
    "LogisticModel",
    "Odds",
    "PlattScaling",
    "Quality",
    "TemperatureCalibration",
    "calibrate_log_odds",
    "calibrate_temperature",
    "fit_logistic",
    "score_yes_no",
    "sigmoid",
]
