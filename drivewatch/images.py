"""Pictures are BGR arrays in memory, and JPEG on the bus and in recordings."""

from typing import Any

import cv2
from numpy import frombuffer, uint8
from numpy.typing import NDArray

Image = NDArray[Any]
Size = tuple[int, int]
"""Width and height."""

ASPECT_TOLERANCE = 0.02

# Services share few cores, and OpenCV's pool costs more than it saves on pictures this small.
cv2.setNumThreads(1)


def encode(image: Image, quality: int = 95) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def decode(data: bytes) -> Image:
    """Raises ValueError for data that is empty, cut short, too large or no picture."""
    try:
        image = cv2.imdecode(frombuffer(data, uint8), cv2.IMREAD_COLOR)
    except cv2.error as error:
        raise ValueError("the picture is empty, or larger than 3840x2160") from error
    if image is None:
        raise ValueError("the picture cannot be decoded")
    return image


def size_of(image: Image) -> Size:
    return image.shape[1], image.shape[0]


def resize(image: Image, size: Size) -> Image:
    """Scale without aliasing. OpenCV averages areas quickly only when it halves, so halve while that is possible."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return image if size_of(image) == size else cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def check_shape(size: Size, camera: Size) -> None:
    """Raises ValueError unless the two differ in scale alone."""
    if abs(size[0] * camera[1] / (size[1] * camera[0]) - 1) > ASPECT_TOLERANCE:
        raise ValueError(
            f"the frame is {size[0]}x{size[1]}, another shape than the bundle's {camera[0]}x{camera[1]} camera; "
            "a bundle serves one shape of picture"
        )


def decode_as(data: bytes, camera: Size) -> Image:
    """The picture at the camera's size. Raises ValueError if it is unreadable or of another shape."""
    image = decode(data)
    check_shape(size_of(image), camera)
    return resize(image, camera)
