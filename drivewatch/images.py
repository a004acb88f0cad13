"""Images are BGR arrays in memory, and JPEG on the bus and in recordings."""

import io
import struct
from typing import Any, Literal

import cv2
from numpy import frombuffer, uint8
from numpy.typing import NDArray
from PIL import BmpImagePlugin, JpegImagePlugin, PngImagePlugin, PpmImagePlugin, TiffImagePlugin, WebPImagePlugin

Image = NDArray[Any]
Size = tuple[int, int]
"""Width and height."""

ASPECT_TOLERANCE = 0.02
MOST_PIXELS = 3840 * 2160
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""Of RGB from 0 to 1, by which networks that were trained on ImageNet standardise it."""
LONGEST_SIDE = 65_500
"""Of a JPEG."""
Channels = Literal["bgr", "rgb", "bgra", "rgba", "grey"]
CHANNEL_DEPTHS: dict[str, tuple[int, ...]] = {"bgr": (3,), "rgb": (3,), "bgra": (4,), "rgba": (4,), "grey": ()}
"""The end of an array's shape, after its rows and columns."""
_TO_BGR = {"rgb": cv2.COLOR_RGB2BGR, "bgra": cv2.COLOR_BGRA2BGR, "rgba": cv2.COLOR_RGBA2BGR, "grey": cv2.COLOR_GRAY2BGR}
_REDUCTIONS = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
_HEADER_READERS = (
    JpegImagePlugin.JpegImageFile,
    PngImagePlugin.PngImageFile,
    BmpImagePlugin.BmpImageFile,
    PpmImagePlugin.PpmImageFile,
    TiffImagePlugin.TiffImageFile,
    WebPImagePlugin.WebPImageFile,
)


def encode(image: Image, quality: int = 95) -> bytes:
    """Encodes a BGR image as a JPEG."""
    _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return jpeg.tobytes()


def check_size(size: Size) -> None:
    """Raises ValueError if an image of this size has more than `MOST_PIXELS` pixels."""
    if size[0] * size[1] > MOST_PIXELS:
        raise ValueError(f"the image is {size[0]}x{size[1]}, which is larger than 3840x2160")


def _read_header(data: bytes) -> tuple[str | None, Size]:
    """Returns the format and size that an image file declares.

    The size is checked before decoding, since a tiny file can declare an image that would fill the memory.
    """
    for reader in _HEADER_READERS:
        try:
            header = reader(io.BytesIO(data))
        except (SyntaxError, OSError, ValueError, struct.error):
            continue
        check_size(header.size)
        return header.format, header.size
    raise ValueError("the image cannot be decoded" if data else "the image is empty")


def _decode_pixels(data: bytes, flags: int) -> Image:
    try:
        image = cv2.imdecode(frombuffer(data, uint8), flags)
    except cv2.error:
        image = None
    if image is None:
        raise ValueError("the image cannot be decoded")
    return image


def decode(data: bytes) -> Image:
    """Decodes an image file to BGR. Raises ValueError if it is empty, cut short, too large or not an image."""
    _read_header(data)
    return _decode_pixels(data, cv2.IMREAD_COLOR)


def to_bgr(image: Image, channels: Channels) -> Image:
    """Converts an image from its colour order."""
    return image if channels == "bgr" else cv2.cvtColor(image, _TO_BGR[channels])


def size_of(image: Image) -> Size:
    """Returns an image's width and height."""
    return image.shape[1], image.shape[0]


def resize(image: Image, size: Size) -> Image:
    """Scales an image without aliasing.

    OpenCV averages areas quickly only when it halves, so the image is halved for as long as that is possible.
    """
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return image if size_of(image) == size else cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def same_shape(size: Size, camera: Size) -> bool:
    """Says whether two sizes have the same aspect ratio, within `ASPECT_TOLERANCE`."""
    return abs(size[0] * camera[1] / (size[1] * camera[0]) - 1) <= ASPECT_TOLERANCE


def check_shape(size: Size, camera: Size) -> None:
    """Raises ValueError unless the two sizes have the same aspect ratio."""
    if not same_shape(size, camera):
        raise ValueError(
            f"the frame is {size[0]}x{size[1]}, another shape than the bundle's {camera[0]}x{camera[1]} camera; "
            "a bundle serves one shape of image"
        )


def decode_as(data: bytes, camera: Size) -> Image:
    """Decodes an image at the camera's size. Raises ValueError if it is unreadable or has another aspect ratio."""
    image = decode(data)
    check_shape(size_of(image), camera)
    return resize(image, camera)


def decode_small(data: bytes, camera: Size, size: Size) -> Image:
    """Decodes an image at `size`, reading no more of a JPEG's detail than that needs. It raises as `decode_as` does."""
    kind, (width, height) = _read_header(data)
    if kind != "JPEG":
        return resize(decode_as(data, camera), size)
    check_shape((width, height), camera)
    reduction = min(width // size[0], height // size[1])
    flags = next((flags for factor, flags in _REDUCTIONS.items() if factor <= reduction), cv2.IMREAD_COLOR)
    image = _decode_pixels(data, flags | cv2.IMREAD_IGNORE_ORIENTATION)
    while image.shape[0] >= 2 * size[1]:  # a tall image, which `resize` would alias
        image = cv2.resize(image, (image.shape[1], image.shape[0] // 2))
    return resize(image, size)


def encode_for(image: Image, size: Size | None) -> bytes:
    """Encodes a JPEG for `decode_small` to read at `size`.

    A much larger image is halved first. A size of None keeps every pixel.
    """
    while size and image.shape[1] >= 4 * size[0] and image.shape[0] >= 4 * size[1]:
        image = resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return encode(image)
