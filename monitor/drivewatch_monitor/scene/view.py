"""From a camera picture to the encoder's input."""

import cv2
import numpy as np

from drivewatch.images import Image, Size, resize, size_of
from drivewatch.manifest import Method

CANVAS_WIDTH = 320
DETAIL_GAIN = 250
_LOG_DETAIL = np.round(46 * np.log1p(np.arange(256))).astype(np.uint8)


def canvas(picture: Image) -> Image:
    """The picture at the resolution where detail is measured, and where fitting draws its synthetic shifts."""
    width, height = size_of(picture)
    return picture if width <= CANVAS_WIDTH else resize(picture, (CANVAS_WIDTH, round(height * CANVAS_WIDTH / width)))


def view(picture: Image, size: Size, method: Method) -> Image:
    """Small BGR. Shrinking hides noise, blur and rain streaks, so the default method adds two planes of fine detail.

    They are the logs of the second derivatives across and down, at even exposure so that they read alike in the dark.
    """
    if method == "paper":
        return resize(picture, size)
    picture = canvas(picture)
    grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    gain = DETAIL_GAIN / (cv2.mean(grey)[0] + 8)
    curvatures = (cv2.Sobel(grey, cv2.CV_16S, *order, ksize=1) for order in ((2, 0), (0, 2)))
    details = [cv2.LUT(resize(cv2.convertScaleAbs(each, alpha=gain), size), _LOG_DETAIL) for each in curvatures]
    return cv2.merge([resize(picture, size), *details])
