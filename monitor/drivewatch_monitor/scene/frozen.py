"""Noticing a camera that repeats one picture while the car moves."""

import cv2

from drivewatch.images import Image

FROZEN = "frozen"
SAME_WITHIN_LEVELS = 2
LEAST_SECONDS = 0.18
LEAST_METRES = 1.0
LEAST_REPEATS = 3


class FrozenCamera:
    def __init__(self) -> None:
        self.picture: Image | None = None
        self.time = self.seconds = self.metres = 0.0
        self.repeats = 0

    def update(self, picture: Image, time: float, speed_mps: float | None) -> bool:
        """Stays true until the picture changes: the car that the alarm stopped must not drive off blind."""
        elapsed, self.time = time - self.time, time
        if self.picture is None or cv2.norm(picture, self.picture, cv2.NORM_INF) > SAME_WITHIN_LEVELS:
            self.picture, self.seconds, self.metres, self.repeats = picture, 0.0, 0.0, 0
        elif speed_mps is not None and abs(speed_mps) > 0.5:
            self.seconds += elapsed
            self.metres += elapsed * abs(speed_mps)
            self.repeats += 1
        return self.seconds >= LEAST_SECONDS and self.metres >= LEAST_METRES and self.repeats >= LEAST_REPEATS
