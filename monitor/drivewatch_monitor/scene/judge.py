"""From the encoder's scores to an alarm and its reasons, frame after frame."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivewatch.manifest import DETECTOR, Channel, Scene, Unit
from drivewatch.messages import Evidence
from drivewatch_monitor.scene.statistics import Cusum, log_mixture_martingale, surprise

UNKNOWN = "unknown"
SHARE_OF_STRONGEST = 0.4
EXP_UNDERFLOW = 700.0


def channel_surprises(units: Sequence[Unit], calibration: NDArray[Any], scores: Sequence[float]) -> dict[str, float]:
    """−log p per channel. One with k units takes k times their least p-value, which is a p-value again."""
    found: dict[str, list[float]] = {}
    for unit, sorted_scores, score in zip(units, calibration, scores, strict=True):
        found.setdefault(unit.channel, []).append(surprise(sorted_scores, score, unit.tail_scale))
    return {name: max(0.0, max(values) - math.log(len(values))) for name, values in found.items()}


class Accumulator:
    """The martingale and CUSUM of one channel."""

    def __init__(self, channel: Channel, window: int, holds: bool) -> None:
        self.channel, self.holds = channel, holds
        self.surprises: deque[float] = deque(maxlen=window)
        self.cusum = Cusum(channel.drift, channel.cap)
        self.fired = False

    @property
    def pushing(self) -> bool:
        """Whether a window full of frames like the latest would add evidence."""
        frames = len(self.surprises)
        return log_mixture_martingale(self.surprises[-1] * frames, frames) > self.channel.drift

    def update(self, frame_surprise: float) -> Evidence:
        self.surprises.append(min(frame_surprise, self.channel.max_surprise))
        log_martingale = log_mixture_martingale(sum(self.surprises), len(self.surprises))
        value = self.cusum.update(log_martingale)
        # Holding until S is back at zero keeps a borderline shift from flickering.
        self.fired = value > self.channel.threshold or (self.holds and self.fired and value > 0)
        p = math.exp(-min(frame_surprise, EXP_UNDERFLOW))
        return Evidence(p_value=p, log_martingale=log_martingale, cusum=value, threshold=self.channel.threshold)


class Judge:
    def __init__(self, scene: Scene, calibration: NDArray[Any]) -> None:
        self.scene, self.calibration = scene, calibration
        holds = scene.method == "default"
        self.channels = {name: Accumulator(channel, scene.window, holds) for name, channel in scene.channels.items()}
        self.recent: deque[Sequence[float]] = deque(maxlen=scene.window)
        self.reasons: list[str] = []
        """Empty unless there is an alarm."""

    @property
    def informed(self) -> bool:
        """Whether it has seen enough frames for the lack of an alarm to mean something."""
        return len(self.recent) == self.scene.window

    def update(self, scores: Sequence[float]) -> dict[str, Evidence]:
        self.recent.append(scores)
        surprises = channel_surprises(self.scene.units, self.calibration, scores)
        evidence = {name: channel.update(surprises[name]) for name, channel in self.channels.items()}
        fired = [name for name, channel in self.channels.items() if channel.fired]
        if not fired:
            self.reasons = []
        elif not self.reasons or any(self.channels[name].pushing for name in fired):
            # An alarm that is only draining keeps its reasons: the nominal frames of its last moments explain nothing.
            self.reasons = self._accounting([name for name in fired if name != DETECTOR]) or [UNKNOWN]
        return evidence

    def _accounting(self, factors: list[str]) -> list[str]:
        """The factors that account for the shift. A strong shift of one kind also stirs the units of the others."""
        strengths: dict[str, float] = {}
        for unit, value in zip(self.scene.units, np.mean(self.recent, axis=0), strict=True):
            if unit.is_strength:
                strengths[unit.channel] = max(strengths.get(unit.channel, 0.0), min(1.0, value))
        least = SHARE_OF_STRONGEST * max(strengths.values(), default=0.0)
        return [name for name in factors if strengths.get(name, least) >= least]
