"""The surprise of a score, the mixture martingale and CUSUM."""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from drivewatch_monitor.conformal import p_value

TAIL_SHARE = 0.1


def tail_start(calibration: NDArray[Any]) -> float:
    return float(calibration[int(len(calibration) * (1 - TAIL_SHARE))])


class SurpriseScale:
    """Maps a score to its surprise, −log p.

    With a tail, p(s) = p(u) exp(−(s − u) / scale) above u, the calibration's 90th percentile.
    Ranks alone stop at 1 / (N + 1), so they cannot tell a slightly odd street from a black frame.
    """

    def __init__(self, calibration: NDArray[Any], tail_scale: float | None) -> None:
        self.calibration, self.tail_scale = calibration, tail_scale
        self.start = tail_start(calibration)
        self.at_start = -math.log(p_value(calibration, self.start))

    def __call__(self, score: float) -> float:
        if self.tail_scale is None or score <= self.start:
            return -math.log(p_value(self.calibration, score))
        return self.at_start + (score - self.start) / self.tail_scale

    def score_at(self, surprise: float) -> float:
        """The score that has this surprise, in the tail."""
        return self.start + max(0.0, surprise - self.at_start) * (self.tail_scale or 0.0)


def log_mixture_martingale(total_surprise: float, n: int) -> float:
    """log M over n p-values, where M = ∫₀¹ ∏ ε pᵢ^(ε−1) dε and `total_surprise` is a = −Σ log pᵢ.

    M = Σₖ aᵏ n! / (n + 1 + k)!, which converges quickly for a < n + 1. For larger a the same sum is
    n! eᵃ / aⁿ⁺¹ · (1 − Q), where Q = e⁻ᵃ Σₖ₌₀ⁿ aᵏ / k! is at most about a half. Neither form overflows on its side.
    """
    a = total_surprise
    if a < n + 1:
        total, term, k = 1.0, 1.0, n + 2
        while term > 1e-17 * total:
            term *= a / k
            total, k = total + term, k + 1
        return math.log(total / (n + 1))
    log_a = math.log(a)
    q = sum(math.exp(k * log_a - a - math.lgamma(k + 1)) for k in range(n + 1))
    return math.lgamma(n + 1) + a - (n + 1) * log_a + math.log1p(-q)


@dataclass
class Cusum:
    """S ← min(cap, max(0, S + log M − ω)). Without the cap an alarm would outlast its cause by as long as it ran."""

    drift: float
    cap: float
    value: float = 0.0

    def update(self, log_martingale: float, weight: float = 1.0) -> float:
        self.value = min(self.cap, max(0.0, self.value + weight * (log_martingale - self.drift)))
        return self.value
