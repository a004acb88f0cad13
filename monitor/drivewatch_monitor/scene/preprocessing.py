"""From a camera image to an encoder's input."""

import cv2
import numpy as np

from drivewatch.images import Image, Size, resize, size_of
from drivewatch.manifest import Method

DETAIL_WIDTH = 320
DETAIL_GAIN = 250
_LOG_DETAIL = np.round(46 * np.log1p(np.arange(256))).astype(np.uint8)


def read_size(camera: Size, input_size: Size) -> Size:
    """Returns the size at which frames are read and synthetic shifts are drawn: no larger than the input."""
    return min(camera[0], input_size[0]), min(camera[1], input_size[1])


def plain_input(image: Image, size: Size, method: Method) -> Image:
    """Returns the input of a `PlainEncoder`: a small BGR image.

    The default method of bundle format 1 adds two planes of fine detail.

    They are the logs of the second derivatives across and down, at even exposure so that they read alike in the dark.
    """
    if method == "paper":
        return resize(image, size)
    width, height = size_of(image)
    if width > DETAIL_WIDTH:
        image = resize(image, (DETAIL_WIDTH, round(height * DETAIL_WIDTH / width)))
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    gain = DETAIL_GAIN / (cv2.mean(grey)[0] + 8)
    curvatures = (cv2.Sobel(grey, cv2.CV_16S, *order, ksize=1) for order in ((2, 0), (0, 2)))
    details = [cv2.LUT(resize(cv2.convertScaleAbs(each, alpha=gain), size), _LOG_DETAIL) for each in curvatures]
    return cv2.merge([resize(image, size), *details])
