"""The steering that the car comes to rest on when the steering network cannot be trusted."""

from collections import deque
from statistics import fmean

from drivewatch.messages import Steering

HELD_OVER_S = 1.0
KEPT_FRAMES = 240


class SteeringHold:
    """Keeps the recent steering values that can be trusted, for the car to come to rest on.

    A frame's steering is trusted only if that frame's own verdict allows it. Either may arrive first.
    """

    def __init__(self) -> None:
        self.steerings: deque[Steering] = deque(maxlen=KEPT_FRAMES)
        self.clear_frames: deque[int] = deque(maxlen=KEPT_FRAMES)
        self.trusted: deque[Steering] = deque(maxlen=KEPT_FRAMES)

    def note_steering(self, steering: Steering) -> None:
        """Stores a steering value, as trusted if its frame has already been judged `clear`."""
        if steering.frame in self.clear_frames:
            self.trusted.append(steering)
        else:
            self.steerings.append(steering)

    def note_judged(self, frame: int, clear: bool) -> None:
        """Notes that all verdicts up to this frame are in, and whether the latest are all `clear`."""
        while self.steerings and self.steerings[0].frame <= frame:
            steering = self.steerings.popleft()
            if clear and steering.frame == frame:
                self.trusted.append(steering)
        if clear:
            self.clear_frames.append(frame)

    def steering(self) -> float:
        """Returns the mean of the last second of trusted steering, or 0 if there is none.

        A road bends slowly, so this keeps the car in its lane while it brakes.
        """
        if not self.trusted:
            return 0.0
        return fmean(each.steering for each in self.trusted if each.time > self.trusted[-1].time - HELD_OVER_S)
