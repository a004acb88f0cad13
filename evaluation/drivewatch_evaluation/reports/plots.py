"""The geometry of a run's timeline and evidence curves, which the page draws as SVG."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from drivewatch.arrays import Array
from drivewatch.drives.gaps import GAP_STEPS
from drivewatch.topics import SCENE_MONITOR
from drivewatch_evaluation.reports.drive_report import Run
from drivewatch_evaluation.reports.evidence import Curve, Trace

LEFT, RIGHT, CURVE_HEIGHT = 110, 1085, 44
LEAST_BAR = 3


class Plot(NamedTuple):
    """One channel's curves as SVG paths, with the height of its threshold."""

    name: str
    martingale: str
    cusum: str
    threshold_y: int
    threshold: float
    highest: float


@dataclass(frozen=True)
class Axis:
    """Maps a run's times to the page."""

    start_s: float
    end_s: float

    def x(self, time: float | Array) -> Array:
        return np.asarray(LEFT + (RIGHT - LEFT) * (time - self.start_s) / max(1e-3, self.end_s - self.start_s)).round(1)

    def width(self, start_s: float, end_s: float) -> float:
        return max(LEAST_BAR, round(float(self.x(end_s) - self.x(start_s)), 1))

    def ticks(self) -> list[float]:
        """Returns round times, at most eleven."""
        rough = max(1e-3, self.end_s - self.start_s) / 10
        unit = 10 ** np.floor(np.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        return [round(float(n * step), 4) + 0 for n in np.arange(np.ceil(self.start_s / step), self.end_s // step + 1)]


def _path(xs: Array, ys: Array, breaks: Array) -> str:
    """Returns an SVG path that lifts the pen at each break, without the points inside a level stretch."""
    needed = breaks | np.roll(breaks, -1) | (ys != np.roll(ys, 1)) | (ys != np.roll(ys, -1))
    points = zip(xs[needed].tolist(), ys[needed].tolist(), breaks[needed].tolist(), strict=True)
    return "".join(f"{'M' if lifted else ' '}{x} {y}" for x, y, lifted in points)


def _plot(name: str, curve: Curve, xs: Array, breaks: Array) -> Plot:
    highest = max(2 * curve.threshold, *curve.cusum, *curve.log_martingale)
    lowest = -0.15 * highest

    def ys(values: Sequence[float]) -> Array:
        shares = (highest - np.maximum(values, lowest)) / (highest - lowest)
        return np.asarray((CURVE_HEIGHT * shares).round().astype(int))

    paths = (_path(xs, ys(values), breaks) for values in (curve.log_martingale, curve.cusum))
    return Plot(name, next(paths), next(paths), int(ys([curve.threshold])[0]), curve.threshold, highest)


def _plots(trace: Trace, names: Iterable[str], axis: Axis) -> list[Plot]:
    """Returns these channels' curves. No line is drawn across a gap, where there was no evidence."""
    times = np.array(trace.times)
    if len(times) < 2:
        return []
    steps = np.diff(times)
    breaks = np.concatenate([[True], (steps > GAP_STEPS * np.median(steps)) | (steps < 0)])
    return [_plot(name, trace.curves[name], axis.x(times).round().astype(int), breaks) for name in names]


def plots_of(run: Run, axis: Axis) -> list[Plot]:
    """Returns the curves of all the scene monitor's channels, and of the other monitors' that fired."""
    plots = []
    for monitor, trace in run.traces.items():
        plots += _plots(trace, [name for name in trace.curves if monitor == SCENE_MONITOR or name in trace.fired], axis)
    return plots
