"""Comparing small grey copies of frames, to tell what has moved from what is only noise."""

import cv2
import numpy as np

from drivewatch.images import Image, resize

THUMBNAIL = (56, 32)
LEAST_CHANGE, MOST_NOISE = 3.0, 20.0
"""In grey levels of a thumbnail."""
NOISE_MEDIANS = 6.0
"""Noise hardly ever changes a pixel by this many times its median change: about four deviations."""


def thumbnail(view: Image) -> Image:
    return resize(cv2.cvtColor(view[..., :3], cv2.COLOR_BGR2GRAY), THUMBNAIL).astype(np.float32)


def changed_pixels(first: Image, second: Image) -> Image:
    """Where two thumbnails differ by more than noise, or than a change of exposure, would explain."""
    difference = first - second
    change = np.abs(difference - difference.mean())
    median = np.partition(change, change.size // 2, axis=None)[change.size // 2]
    return np.asarray(change > min(MOST_NOISE, max(LEAST_CHANGE, NOISE_MEDIANS * median)))
