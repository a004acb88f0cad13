"""Drawing operations that the synthetic shifts share."""

import functools

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from drivewatch.images import Image, Size, size_of

LEVELS = np.arange(256, dtype=np.float32)


def between(mild: float, severe: float, strength: float) -> float:
    """Interpolates geometrically, so that equal steps of strength look about equally large."""
    return float(mild * (severe / mild) ** strength)


def tone(image: Image, curve: Image, tint: ArrayLike = (1, 1, 1)) -> Image:
    """Maps each level through a curve of 256 values, times a gain per colour."""
    return cv2.LUT(image, np.clip(np.outer(curve, np.asarray(tint)) + 0.5, 0, 255).astype(np.uint8)[None])


def clouds(size: Size, cells: int, rng: Generator) -> Image:
    """Returns a smooth random field in about [0, 1], with this many cells across."""
    return cv2.resize(rng.random((max(2, cells // 2), cells), np.float32), size, interpolation=cv2.INTER_CUBIC)


def blend(image: Image, over: Image, opacity: Image) -> Image:
    """Lays `over` on the image, with an opacity per pixel."""
    opacity = np.clip(opacity, 0, 1, dtype=np.float32)
    return cv2.blendLinear(over, image, opacity, 1 - opacity)


def flat(like: Image, colour: ArrayLike) -> Image:
    """Returns an image of one colour, with the size of `like`."""
    return cv2.rectangle(np.empty_like(like), (0, 0), size_of(like), np.clip(colour, 0, 255).tolist(), cv2.FILLED)


def soften(image: Image, sigma: float) -> Image:
    """Applies a Gaussian blur, approximated by two box blurs for a large sigma."""
    if sigma < 2:
        return cv2.GaussianBlur(image, (0, 0), sigma)
    side = 2 * round(1.2 * sigma) + 1
    return cv2.blur(cv2.blur(image, (side, side)), (side, side))


def sky(image: Image, horizon: float) -> Image:
    """Returns a soft mask of the sky: what is smooth, and bright or blue, above `horizon`, a share of the height."""
    blue = cv2.extractChannel(image, 0)
    upper = blue[: max(1, len(blue) // 3)]
    bright = (blue.astype(np.float32) / (np.float32(np.quantile(upper[::4, ::4], 0.75)) + 1) - 0.6) * 5
    smooth = 1.3 - cv2.blur(np.abs(cv2.Laplacian(blue, cv2.CV_32F)), (3, 3)) / 30
    above = (np.float32(horizon) - np.linspace(0, 1, len(blue), dtype=np.float32)[:, None]) * 12
    return np.asarray(np.clip(bright, 0, 1) * np.clip(smooth, 0.8, 1) * np.clip(above, 0, 1))


def spot(size: Size, centre: tuple[float, float], radius: float) -> Image:
    """Returns a Gaussian patch; centre and radius are shares of the image."""
    across, down = (np.exp(-(((np.linspace(0, 1, n) - c) / radius) ** 2)) for n, c in zip(size, centre, strict=True))
    return np.outer(down.astype(np.float32), across.astype(np.float32))


@functools.cache
def _grain_sheet() -> Image:
    return np.random.default_rng(0).standard_normal((1024, 1024, 3), np.float32)


def grain(size: Size, rng: Generator) -> Image:
    """Returns standard normal noise. Cutting it from one sheet is many times quicker than drawing it."""
    width, height = min(size[0], 900), min(size[1], 900)
    left, top = rng.integers(1024 - width), rng.integers(1024 - height)
    return cv2.resize(_grain_sheet()[top : top + height, left : left + width], size)
