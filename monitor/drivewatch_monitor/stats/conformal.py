"""The conformal p-value, which both monitors rest on."""

from typing import Any, TypeVar

from drivewatch.arrays import Array

Scores = TypeVar("Scores", float, Array)


def p_value(calibration: Array, score: Scores) -> Scores:
    """Returns p = (calibration scores at or above this one + 1) / (N + 1), for sorted calibration scores."""
    p: Any = (len(calibration) + 1 - calibration.searchsorted(score)) / (len(calibration) + 1)
    return p  # type: ignore[no-any-return]
