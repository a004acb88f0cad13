"""A bundle's contact sheet of small nominal images, which reports show beside the image of an alarm."""

import cv2
import numpy as np

from drivewatch.images import Image, Size, decode, encode, resize, size_of

FRAMES = 64
WIDTH = 192


def thumbnail_size(camera: Size) -> Size:
    """Returns the size of a thumbnail for this camera.

    It is a whole number of JPEG blocks, so that neighbours on the sheet do not bleed into each other.
    """
    return WIDTH, 16 * int(np.clip(round(WIDTH * camera[1] / camera[0] / 16), 1, 24))


def make_sheet(thumbnails: list[Image]) -> bytes:
    """Stacks thumbnails vertically into one JPEG."""
    return encode(np.vstack(thumbnails), 80)


def _layout(image: Image) -> Image:
    """Returns a coarse grey descriptor of an image's layout, normalized for brightness and contrast."""
    grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), (24, 14), interpolation=cv2.INTER_AREA).ravel()
    return np.asarray((grey - grey.mean()) / (grey.std() + 1))


class NominalSheet:
    """Finds the thumbnail on a contact sheet that is most like an image."""

    def __init__(self, sheet: bytes, camera: Size) -> None:
        whole = decode(sheet)
        _, thumbnail_height = thumbnail_size(camera)
        self.thumbnails = np.split(whole, len(whole) // thumbnail_height)
        self.layouts = np.array([_layout(each) for each in self.thumbnails])

    def nearest(self, image: Image) -> Image:
        """Returns the thumbnail whose layout correlates best with the image's, at the image's aspect ratio."""
        width, height = size_of(image)
        found = self.thumbnails[int((self.layouts @ _layout(image)).argmax())]
        return resize(found, (WIDTH, max(1, round(WIDTH * height / width))))
