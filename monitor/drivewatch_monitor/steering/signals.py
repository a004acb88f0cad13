"""The steering monitor's nonconformity scores, frame after frame. Fitting and running both take them from here."""

import math
from collections import deque
from dataclasses import dataclass
from statistics import fmean

from drivewatch.images import Image
from drivewatch.manifest import BLIND, DISAGREEMENT, FLIPPED, LAG, REVERSED, SteeringScales
from drivewatch.messages import Frame
from drivewatch_monitor.steering.motion import TurnHistory
from drivewatch_monitor.steering.opinion import Opinion

SIGHTED_RESPONSE = 0.4
"""The second opinion sees the lane while it has this share of its nominal response."""
AVERAGED_S = 0.19
"""A car follows the mean of its steering, so disagreement is averaged over this long."""
OPINION_KEPT_S = 0.3
"""Through a few lost frames, the last opinion that saw the lane stands."""
SHARP_STEERING, SHARP_SPREADS, AGREEMENT = 0.08, 2.0, 0.25
"""In its sharpest bends a network has no more steering to respond with. It sees one if it agrees with the driver."""


@dataclass(frozen=True)
class Signals:
    """What one frame says about the steering."""

    scores: dict[str, float]
    """By channel. One is left out if this frame is no evidence for it, either way."""
    steering: float | None
    """The second opinion's, if it sees the lane."""


class SignalTracker:
    """Turns one camera's frames, and the second opinion on each, into scores."""

    def __init__(self, scales: SteeringScales) -> None:
        self.scales, self.turns = scales, TurnHistory()
        self.differences: deque[tuple[float, float]] = deque()
        self.sighted_at, self.steering = -math.inf, 0.0

    def update(self, frame: Frame, grey: Image, opinion: Opinion) -> Signals:
        """Takes a frame that has the driver's steering. Where a score is a steering value, its unit is the spread."""
        assert frame.requested_steering is not None
        scales, time = self.scales, frame.time
        self.turns.update(grey, time, frame.speed_mps, frame.applied_steering)
        if frame.in_junction:
            return Signals({}, None)
        response = opinion.response / scales.response
        sharp = abs(opinion.steering) >= max(SHARP_STEERING, SHARP_SPREADS * scales.spread)
        if sharp and math.isclose(opinion.steering, frame.requested_steering, rel_tol=AGREEMENT):
            response = 1.0
        scores = {BLIND: 1 - response, FLIPPED: opinion.flipped}
        if response >= SIGHTED_RESPONSE:
            self.sighted_at, self.steering = time, opinion.steering
        sighted = 0 <= time - self.sighted_at <= OPINION_KEPT_S
        if sighted:
            self.differences.append((time, frame.requested_steering - self.steering))
            while not 0 <= time - self.differences[0][0] <= AVERAGED_S:
                self.differences.popleft()
            scores[DISAGREEMENT] = abs(fmean(difference for _, difference in self.differences)) / scales.spread
        if scales.pixels_per_turn and (mismatch := self.turns.mismatch(scales.pixels_per_turn)):
            scores |= {LAG: mismatch.lagging / scales.spread, REVERSED: mismatch.reversed / scales.spread}
        return Signals(scores, max(-1.0, min(1.0, self.steering)) if sighted else None)
