"""Extrapolating from held-out scores to the level that keeps a false-alarm budget."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from drivewatch.arrays import Array
from drivewatch_monitor.stats.sequential import LONGEST_FRAME_S, TICK_S
from drivewatch_monitor.stats.surprise import TAIL_SHARE, tail_start

LEAST_TAIL_SCALE = 0.034
"""Where nominal scores hardly vary, a fitted tail would make a trifle look impossible."""
EPISODE_S = 2.0
"""Odd frames closer together than this count as one episode."""
LEAST_SURPRISE = 3.0
PEAK_SHARE = 0.4
"""The share of a test's budget for lasting peaks. The rest is for windows where only the mean passes the level."""
ODD_EXCESS = 3.0
"""A peak counts for at most this many times the median excess."""


@dataclass(frozen=True)
class Series:
    """The scores of one unbroken stretch of driving."""

    scores: Array
    """A row for each frame. It has NaN for a unit that was trained on the frame."""
    interval_s: float

    @classmethod
    def of(cls, scores: Array, times: Array) -> "Series":
        """Returns a series whose interval is the mean step between these times, leaving out gaps."""
        steps = np.diff(times)
        steps = steps[(steps > 0) & (steps <= LONGEST_FRAME_S)]
        return cls(scores.astype(np.float64), float(steps.mean()) if len(steps) else TICK_S)

    @property
    def hours(self) -> float:
        return len(self.scores) * self.interval_s / 3600


def tail_scale(table: Array) -> float:
    """Returns the scale of the exponential tail through the scores' 90th and 98th percentiles.

    The top 2% are not used, so a few outliers do no harm.
    """
    spread = float(np.quantile(table, 1 - TAIL_SHARE / 5)) - tail_start(table)
    return max(LEAST_TAIL_SCALE, spread / math.log(5))


def lasting_peaks(stretches: Iterable[Series], seconds: float, quantile: float) -> Array:
    """Returns the highest lasting score of each episode.

    A lasting score is a quantile over a window of `seconds`, and of at least three frames.
    """
    peaks: list[float] = []
    for stretch in stretches:
        frames = min(len(stretch.scores), max(3, round(seconds / stretch.interval_s)))
        lasting = np.quantile(sliding_window_view(stretch.scores, frames), quantile, axis=1)
        episodes = min(len(lasting), math.ceil(len(lasting) * stretch.interval_s / EPISODE_S))
        peaks += [part.max() for part in np.array_split(lasting, episodes)]
    return np.array(peaks)


def extrapolate(peaks: Array, allowed: float) -> float:
    """Returns the score that episodes exceed `allowed` times, on average, in as much footage as gave these peaks.

    Peaks over threshold, measured from the median peak: the squares of the k highest exceed that of the next, u, by an
    exponential amount of mean σ, so the score is √(u² + σ log(k / allowed)). Squares give a Gaussian tail. The
    excesses are clipped against a few odd episodes.
    """
    ranked, median = np.sort(peaks)[::-1], float(np.median(peaks))
    k = min(len(ranked) - 1, max(int(np.clip(len(ranked) // 10, 4, 20)), math.ceil(4 * allowed)))
    if k < 1:
        return float(ranked[0])
    squares = (ranked[: k + 1] - median).clip(0) ** 2
    excess = squares[:k] - squares[k]
    scale = float(np.minimum(excess, ODD_EXCESS * np.median(excess)).mean())
    return median + math.sqrt(max(0.0, squares[k] + scale * math.log(k / allowed)))
