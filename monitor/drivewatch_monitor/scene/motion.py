"""Comparing small grey copies of frames, to tell what has moved from what is only noise."""

import cv2
import numpy as np

from drivewatch.images import Image, resize

THUMBNAIL = (56, 32)
LEAST_CHANGE, MOST_NOISE = 3.0, 20.0
"""Bounds on the change that noise explains, in grey levels of a thumbnail."""
BLOCK = 8
MOST_GAIN = 1.3
NOISE_MEANS = 6.0
"""Noise hardly ever changes a pixel by this many times its mean change: nearly five deviations."""


def thumbnail(prepared: Image) -> Image:
    """Returns a small grey copy of the encoder's input."""
    return resize(cv2.cvtColor(prepared[..., :3], cv2.COLOR_BGR2GRAY), THUMBNAIL).astype(np.float32)


def change(first: Image, second: Image) -> Image:
    """Returns how far two thumbnails differ, apart from a change of exposure, as a row of pixels per block."""
    gain = (cv2.meanStdDev(first)[1].item() + 1) / (cv2.meanStdDev(second)[1].item() + 1)
    difference = first - min(MOST_GAIN, max(1 / MOST_GAIN, gain)) * second
    blocks = np.abs(difference - difference.mean()).reshape(len(first) // BLOCK, BLOCK, -1, BLOCK)
    return np.asarray(blocks.swapaxes(1, 2).reshape(-1, BLOCK**2))


def beyond_noise(changes: Image) -> Image:
    """Returns a mask of the changes that noise would not explain.

    Noise is measured in the quiet blocks, since elsewhere motion would be taken for noise.
    """
    quiet = np.sort(changes.mean(1))[len(changes) // 4]
    return np.asarray(changes > min(MOST_NOISE, max(LEAST_CHANGE, NOISE_MEANS * quiet)))
