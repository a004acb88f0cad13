"""The surprise of a score: −log of its conformal p-value, with an exponential tail."""

import math
from collections.abc import Sequence

from drivewatch.arrays import Array
from drivewatch_monitor.stats.conformal import p_value

TAIL_SHARE = 0.1
EXP_UNDERFLOW = 700.0


def p_value_of(surprise: float) -> float:
    """Returns the p-value of a surprise, which never rounds to 0."""
    return math.exp(-min(surprise, EXP_UNDERFLOW))


def tail_start(calibration: Array) -> float:
    """Returns the 90th percentile of sorted calibration scores, where the exponential tail starts."""
    return float(calibration[int(len(calibration) * (1 - TAIL_SHARE))])


class SurpriseScale:
    """Maps a score to its surprise, −log p.

    With a tail, p(s) = p(u) exp(−(s − u) / scale) above u, the calibration's 90th percentile.
    Ranks alone stop at 1 / (N + 1), so they cannot tell a slightly odd street from a black frame.
    """

    def __init__(self, calibration: Array, tail_scale: float | None) -> None:
        self.calibration, self.tail_scale = calibration, tail_scale
        self.start = tail_start(calibration)
        self.at_start = -math.log(p_value(calibration, self.start))

    def __call__(self, score: float) -> float:
        if self.tail_scale is None or score <= self.start:
            return -math.log(p_value(self.calibration, score))
        return self.at_start + (score - self.start) / self.tail_scale

    def score_at(self, surprise: float) -> float:
        """Returns the score in the tail that has this surprise."""
        return self.start + max(0.0, surprise - self.at_start) * (self.tail_scale or 0.0)


def combined_surprise(surprises: Sequence[float]) -> float:
    """Returns −log p of k p-values together: k times the least of them, which is a p-value again."""
    return max(0.0, max(surprises) - math.log(len(surprises)))
