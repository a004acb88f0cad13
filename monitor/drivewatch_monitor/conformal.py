"""The conformal p-value, which both checkers rest on."""

from typing import Any, TypeVar

from numpy.typing import NDArray

Scores = TypeVar("Scores", float, NDArray[Any])


def p_value(calibration: NDArray[Any], score: Scores) -> Scores:
    """p = (calibration scores at or above this one + 1) / (N + 1), for sorted calibration scores."""
    p: Any = (len(calibration) + 1 - calibration.searchsorted(score)) / (len(calibration) + 1)
    return p  # type: ignore[no-any-return]
