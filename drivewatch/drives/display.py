"""Turning, mirroring and stretching a video's frames, as a player shows them."""

from dataclasses import dataclass

import av
import cv2
import numpy as np

from drivewatch.images import Image, check_size, size_of


@dataclass(frozen=True)
class Display:
    """How a video's stored pixels are to be shown. A display matrix is taken to the nearest quarter turn."""

    pixel_aspect: float
    transposed: bool
    mirrored: bool
    upside_down: bool

    @classmethod
    def of(cls, stream: av.VideoStream, first: av.VideoFrame) -> "Display":
        matrix = first.side_data.get("DISPLAYMATRIX")
        # A stored point (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        transposed = abs(b) > abs(a)
        across, down = (c, b) if transposed else (a, d)
        return cls(float(stream.sample_aspect_ratio or 1), transposed, across < 0, down < 0)

    def __call__(self, image: Image) -> Image:
        """Returns the image as it is shown. Raises ValueError if that is too large."""
        width, height = size_of(image)
        shown = (max(1, round(width * self.pixel_aspect)), height)
        check_size(shown)
        if shown[0] != width:
            image = cv2.resize(image, shown, interpolation=cv2.INTER_LINEAR if shown[0] > width else cv2.INTER_AREA)
        if self.transposed:
            image = cv2.transpose(image)
        if self.mirrored:
            image = cv2.flip(image, 1)
        return cv2.flip(image, 0) if self.upside_down else image
