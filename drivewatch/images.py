"""Pictures are BGR arrays in memory, and JPEG on the bus and in recordings."""

import io
from typing import Any

import cv2
from numpy import frombuffer, uint8
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile

Image = NDArray[Any]
Size = tuple[int, int]
"""Width and height."""

ASPECT_TOLERANCE = 0.02
MOST_PIXELS = 3840 * 2160
_REDUCTIONS = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}

# Services share few cores, and OpenCV's pool costs more than it saves on pictures this small.
cv2.setNumThreads(1)


def encode(image: Image, quality: int = 95) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def decode(data: bytes, flags: int = cv2.IMREAD_COLOR) -> Image:
    """Raises ValueError for data that is empty, cut short, too large or no picture."""
    try:
        image = cv2.imdecode(frombuffer(data, uint8), flags)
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


def same_shape(size: Size, camera: Size) -> bool:
    return abs(size[0] * camera[1] / (size[1] * camera[0]) - 1) <= ASPECT_TOLERANCE


def check_shape(size: Size, camera: Size) -> None:
    """Raises ValueError unless the two differ in scale alone."""
    if not same_shape(size, camera):
        raise ValueError(
            f"the frame is {size[0]}x{size[1]}, another shape than the bundle's {camera[0]}x{camera[1]} camera; "
            "a bundle serves one shape of picture"
        )


def decode_as(data: bytes, camera: Size) -> Image:
    """The picture at the camera's size. Raises ValueError if it is unreadable or of another shape."""
    image = decode(data)
    check_shape(size_of(image), camera)
    return resize(image, camera)


def decode_small(data: bytes, camera: Size, size: Size) -> Image:
    """The picture at `size`. It raises as `decode_as` does, but decodes no more of a JPEG's detail than it needs."""
    try:
        width, height = JpegImageFile(io.BytesIO(data)).size
    except (SyntaxError, OSError, ValueError):  # not a JPEG
        return resize(decode_as(data, camera), size)
    if width * height > MOST_PIXELS:
        raise ValueError("the picture is larger than 3840x2160")
    check_shape((width, height), camera)
    reduction = min(width // size[0], height // size[1])
    flags = next((flags for factor, flags in _REDUCTIONS.items() if factor <= reduction), cv2.IMREAD_COLOR)
    image = decode(data, flags | cv2.IMREAD_IGNORE_ORIENTATION)
    while image.shape[0] >= 2 * size[1]:  # a tall picture, which `resize` would alias
        image = cv2.resize(image, (image.shape[1], image.shape[0] // 2))
    return resize(image, size)


def encode_for(image: Image, size: Size | None) -> bytes:
    """A JPEG for `decode_small` to read at `size`: a much larger picture is halved first. None keeps every pixel."""
    while size and image.shape[1] >= 4 * size[0] and image.shape[0] >= 4 * size[1]:
        image = resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return encode(image)
