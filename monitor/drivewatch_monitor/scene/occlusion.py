"""Confirming that a suspected occlusion keeps its place on the lens, which no single frame can show."""

from collections import deque

import cv2
import numpy as np

from drivewatch.images import Image
from drivewatch_monitor.scene.motion import THUMBNAIL

OCCLUSION = "occlusion"
WATCHED_S, LEAST_FRAMES, MOST_FRAMES = 1.0, 3, 64
LEAST_MOTION = 6.0
"""The range of grey levels that shows a moving scene."""
MOVING_SHARE = 0.03
STILL_LEVELS, STILL_SHARE, STILL_SHARE_OF_MOTION = 2.0, 0.1, 0.15
NOISY_STILLNESS = 1.8
LEAST_UNFAMILIARITY, FAMILIAR, FAMILIAR_CELLS = 0.35, 0.05, 0.35
MOSTLY_COVERED = 0.5
LEAST_AREA, STILL_PART = 0.02, 0.3
"""The patch's least share of the image, and of all that is unfamiliar in it."""
LEAST_METRES = 1.0
LEAST_OUTLINE, OUTLINED_SHARE, OUTLINE_S = 6.0, 0.7, 0.2


class OcclusionCheck:
    """Looks for an unfamiliar patch that keeps its appearance and outline while the image, or the car, moves."""

    def __init__(self) -> None:
        self.frames: deque[tuple[float, Image]] = deque(maxlen=MOST_FRAMES)
        self.confirmed: bool | None = None
        """None until it can tell."""

    def reset(self) -> None:
        self.frames.clear()
        self.confirmed = None

    def update(self, thumbnail: Image, grid: Image, time: float, speed_mps: float | None, others: list[str]) -> None:
        """Takes a frame that looks occluded, and the other factors that it shows.

        While nothing moves, the last finding stands.
        """
        self.frames.append((time, thumbnail))
        while len(self.frames) > LEAST_FRAMES and not 0 <= time - self.frames[0][0] <= WATCHED_S:
            self.frames.popleft()
        if len(self.frames) < LEAST_FRAMES:
            return
        stack, watched_s = np.array([frame for _, frame in self.frames]), time - self.frames[0][0]
        ranges = np.ptp(stack, axis=0)
        motion = float(np.quantile(ranges, 1 - MOVING_SHARE))
        if motion < LEAST_MOTION and abs(speed_mps or 0.0) * watched_s < LEAST_METRES:
            return
        if "noise" in others:
            still = cv2.blur(ranges, (3, 3)) <= NOISY_STILLNESS * np.quantile(ranges, 0.1)
        else:  # dark scenery changes by few levels as it passes, so there the tolerance is small
            still = ranges <= STILL_LEVELS + np.minimum(STILL_SHARE * thumbnail, STILL_SHARE_OF_MOTION * motion)
        unfamiliar = cv2.resize(grid, THUMBNAIL) >= LEAST_UNFAMILIARITY
        patches = cv2.morphologyEx(still.astype(np.uint8), cv2.MORPH_OPEN, _square(5)) > 0
        covered = (patches & unfamiliar).mean()
        if covered >= MOSTLY_COVERED or (grid <= FAMILIAR).mean() >= FAMILIAR_CELLS:
            self.confirmed = bool(covered >= max(LEAST_AREA, STILL_PART * unfamiliar.mean()))
        elif watched_s >= (OUTLINE_S if others else WATCHED_S / 2):
            # An image that is unfamiliar all over may be of another place, so it takes longer to tell, and an outline.
            self.confirmed = _has_outlined_patch(patches & unfamiliar, stack)
        else:
            self.confirmed = None


def _square(side: int) -> Image:
    return np.ones((side, side), np.uint8)


def _has_outlined_patch(still: Image, stack: Image) -> bool:
    """Returns whether a large, even and still patch stands out from most of what surrounds it, in every frame.

    A dark hillside or a plain wall also has still parts, but they are surrounded by more of the same.
    """
    mean = stack.mean(0)
    even = cv2.morphologyEx(mean, cv2.MORPH_GRADIENT, _square(3)) <= LEAST_OUTLINE + STILL_SHARE * mean
    count, labels, statistics, _ = cv2.connectedComponentsWithStats((still & even).astype(np.uint8), connectivity=4)
    for label in range(1, count):
        if statistics[label, cv2.CC_STAT_AREA] >= LEAST_AREA * still.size:
            patch = (labels == label).astype(np.uint8)
            ring = cv2.dilate(patch, _square(9)) > cv2.dilate(patch, _square(5))
            contrast = np.abs(stack[:, ring] - np.median(mean[labels == label])).min(0)
            if ring.any() and (contrast >= LEAST_OUTLINE).mean() >= OUTLINED_SHARE:
                return True
    return False
