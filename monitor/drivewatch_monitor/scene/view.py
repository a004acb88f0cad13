"""From a camera picture to an encoder's input."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from drivewatch.images import Image, Size, resize, size_of
from drivewatch.manifest import Method, Region

DETAIL_WIDTH = 320
DETAIL_GAIN = 250
_LOG_DETAIL = np.round(46 * np.log1p(np.arange(256))).astype(np.uint8)


def canvas_size(camera: Size, view: Size) -> Size:
    """The size at which frames are read, and at which fitting draws its synthetic shifts: no larger than the view."""
    return min(camera[0], view[0]), min(camera[1], view[1])


def trunk_view(canvas: Image, size: Size, masks: Sequence[Region]) -> Image:
    """The trunk's input. Masked regions take the mean colour of the rest, so they follow the light and show nothing."""
    view = resize(canvas, size)
    if not masks:
        return view
    width, height = size
    shown = np.ones((height, width), np.uint8)
    for left, top, right, bottom in masks:
        # One pixel more on each side, for what shrinking has smeared over the edge.
        rows = slice(max(0, int(top * height) - 1), math.ceil(bottom * height) + 1)
        shown[rows, max(0, int(left * width) - 1) : math.ceil(right * width) + 1] = 0
    painted = cv2.rectangle(np.empty_like(view), (0, 0), size, cv2.mean(view, shown), cv2.FILLED)
    return cv2.copyTo(view, shown, painted)


def plain_view(picture: Image, size: Size, method: Method) -> Image:
    """Small BGR. The default method of bundle format 1 adds two planes of fine detail.

    They are the logs of the second derivatives across and down, at even exposure so that they read alike in the dark.
    """
    if method == "paper":
        return resize(picture, size)
    width, height = size_of(picture)
    if width > DETAIL_WIDTH:
        picture = resize(picture, (DETAIL_WIDTH, round(height * DETAIL_WIDTH / width)))
    grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
    gain = DETAIL_GAIN / (cv2.mean(grey)[0] + 8)
    curvatures = (cv2.Sobel(grey, cv2.CV_16S, *order, ksize=1) for order in ((2, 0), (0, 2)))
    details = [cv2.LUT(resize(cv2.convertScaleAbs(each, alpha=gain), size), _LOG_DETAIL) for each in curvatures]
    return cv2.merge([resize(picture, size), *details])
