"""The steering that the car comes to rest on when the steering network cannot be trusted."""

from collections import deque
from statistics import fmean

from drivewatch.messages import Steering

HELD_OVER_S = 1.0
KEPT_FRAMES = 240


class SteeringHold:
    """Trusts the steering of a frame only if that frame's own verdict is `clear`. Either may arrive first."""

    def __init__(self) -> None:
        self.steerings: deque[Steering] = deque(maxlen=KEPT_FRAMES)
        self.clear_frames: deque[int] = deque(maxlen=KEPT_FRAMES)
        self.trusted: deque[Steering] = deque(maxlen=KEPT_FRAMES)

    def note_steering(self, steering: Steering) -> None:
        (self.trusted if steering.frame in self.clear_frames else self.steerings).append(steering)

    def note_judged(self, frame: int, clear: bool) -> None:
        """Notes that all verdicts up to this frame are in, and whether the latest are all `clear`."""
        while self.steerings and self.steerings[0].frame <= frame:
            steering = self.steerings.popleft()
            if clear and steering.frame == frame:
                self.trusted.append(steering)
        if clear:
            self.clear_frames.append(frame)

    def steering(self) -> float:
        """The mean of the last trusted second: a road bends slowly, so it keeps the lane while the car brakes."""
        if not self.trusted:
            return 0.0
        return fmean(each.steering for each in self.trusted if each.time > self.trusted[-1].time - HELD_OVER_S)
