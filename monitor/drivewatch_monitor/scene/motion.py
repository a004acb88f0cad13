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
LEAST_PATCHY_LEVELS, PATCHY_CORRELATION = 1.0, 0.4


def thumbnail(prepared: Image) -> Image:
    """Returns a small grey copy of the encoder's input."""
    return resize(cv2.cvtColor(prepared[..., :3], cv2.COLOR_BGR2GRAY), THUMBNAIL).astype(np.float32)


def _difference(first: Image, second: Image) -> Image:
    """Returns the difference of two thumbnails, apart from a change of exposure."""
    gain = (cv2.meanStdDev(first)[1].item() + 1) / (cv2.meanStdDev(second)[1].item() + 1)
    difference = first - min(MOST_GAIN, max(1 / MOST_GAIN, gain)) * second
    return np.asarray(difference - difference.mean())


def change(first: Image, second: Image) -> Image:
    """Returns how far two thumbnails differ, as a row of pixels per block."""
    blocks = np.abs(_difference(first, second)).reshape(len(first) // BLOCK, BLOCK, -1, BLOCK)
    return np.asarray(blocks.swapaxes(1, 2).reshape(-1, BLOCK**2))


def beyond_noise(changes: Image) -> Image:
    """Returns a mask of the changes that noise would not explain.

    Noise is measured in the quiet blocks, since elsewhere motion would be taken for noise.
    """
    quiet = np.sort(changes.mean(1))[len(changes) // 4]
    return np.asarray(changes > min(MOST_NOISE, max(LEAST_CHANGE, NOISE_MEANS * quiet)))


def differs_in_patches(first: Image, second: Image) -> bool:
    """Says whether two thumbnails differ widely, and alike in neighbouring pixels, which sensor noise does not.

    In open country that is all the change there is: faint, and in every block, so that `beyond_noise` finds none.
    """
    difference = _difference(first, second).clip(-LEAST_CHANGE, LEAST_CHANGE)
    if np.median(np.abs(difference)) < LEAST_PATCHY_LEVELS:
        return False
    return bool((difference[:, 1:] * difference[:, :-1]).mean() > PATCHY_CORRELATION * (difference**2).mean())
