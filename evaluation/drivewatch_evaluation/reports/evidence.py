"""The evidence of a monitor's channels over a run, thinned for plotting."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field

from drivewatch.manifest import OOD_DETECTOR
from drivewatch.messages import Evidence, MonitorVerdict, SteeringVerdict, Verdict

PLOT_POINTS = 600


def channels_of(verdict: MonitorVerdict) -> dict[str, Evidence]:
    """Returns a verdict's evidence by channel; nothing if it has none."""
    if isinstance(verdict, Verdict) and verdict.detector:
        return {OOD_DETECTOR: verdict.detector, **verdict.factors}
    return verdict.channels if isinstance(verdict, SteeringVerdict) else {}


@dataclass
class Curve:
    """The evidence of one channel."""

    threshold: float
    log_martingale: array[float] = field(default_factory=lambda: array("f"))
    cusum: array[float] = field(default_factory=lambda: array("f"))


@dataclass
class Trace:
    """One monitor's curves. A point holds the highest of `stride` verdicts, so no alarm is thinned away."""

    times: array[float] = field(default_factory=lambda: array("d"))
    curves: dict[str, Curve] = field(default_factory=dict)
    fired: set[str] = field(default_factory=set)
    """The channels that have held an alarm."""
    stride: int = 1
    verdicts: int = 0

    def add(self, verdict: MonitorVerdict) -> None:
        if not (channels := channels_of(verdict)):
            return
        new_point = self.verdicts % self.stride == 0
        self.verdicts += 1
        self.fired.update(verdict.fired)
        if new_point:
            self.times.append(verdict.time)
        for name, evidence in channels.items():
            if (curve := self.curves.get(name)) is None:
                curve = self.curves[name] = Curve(evidence.threshold)
            for values, value in ((curve.log_martingale, evidence.log_martingale), (curve.cusum, evidence.cusum)):
                values.append(value if new_point else max(values.pop(), value))
        if self.verdicts == PLOT_POINTS * self.stride:
            self.stride, self.times = 2 * self.stride, self.times[::2]
            for curve in self.curves.values():
                for values in (curve.log_martingale, curve.cusum):
                    values[:] = array("f", map(max, values[::2], values[1::2]))
