"""The requests that `drivewatch_guard` sends. Each is a msgpack header, and then one part for each image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgpack
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from drivewatch.errors import explain
from drivewatch.images import CHANNEL_DEPTHS, LONGEST_SIDE, MOST_PIXELS, Channels, Image, check_size, to_bgr
from drivewatch.messages import MOST_DETECTIONS, NAME_PATTERN, Detection, StandingAlarm
from drivewatch.settings import MOST_CAMERAS
from drivewatch.wire import MAX_MESSAGE_BYTES

PROTOCOL_VERSION = 1
MOST_HEADER_BYTES = 1024 * 1024
MOST_PART_BYTES = 4 * MOST_PIXELS
MOST_JPEG_BYTES = MAX_MESSAGE_BYTES // 2
ASKS_FOR_CAMERAS = -1
"""The tick of a request that has no images, and asks which cameras are expected."""
Buffer = bytes | memoryview
Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Side = Annotated[int, Field(ge=1, le=LONGEST_SIDE)]


class Envelope(BaseModel):
    """What a request needs for even a refusal to be sent back to it."""

    model_config = ConfigDict(allow_inf_nan=False)
    version: int
    run: str = Field(pattern=r"^[0-9a-f]{8,32}$")
    tick: int = Field(ge=ASKS_FOR_CAMERAS, lt=2**53)


class ImageHeader(BaseModel):
    """Describes one image part. Without a size, that part is a JPEG."""

    camera: Name
    size: tuple[Side, Side] | None
    detections: list[Detection] | None = Field(None, max_length=MOST_DETECTIONS)


class Header(Envelope):
    """The fields of one tick."""

    vehicle: Name
    time: float = Field(0.0, gt=-1e9, lt=1e10)
    steering: float = Field(0.0, ge=-1, le=1)
    speed_mps: float | None = Field(None, ge=-1000, le=1000)
    channels: Channels = "bgr"
    images: list[ImageHeader] = Field([], max_length=MOST_CAMERAS)
    watch: bool = False
    unanswered: bool = False
    standing_alarms: list[StandingAlarm] = Field([], max_length=4 * MOST_CAMERAS)


class Refusal(ValueError):
    """A request that cannot be served. With an envelope, its sender can be told why."""

    def __init__(self, why: str, envelope: Envelope | None = None) -> None:
        super().__init__(why)
        self.envelope = envelope


@dataclass(frozen=True)
class Request:
    """A valid request. Its images are still as they came."""

    header: Header
    parts: Sequence[Buffer]

    def image(self, index: int) -> Image | bytes:
        """Returns one of its images: a BGR array, or the JPEG that was sent."""
        size, part = self.header.images[index].size, self.parts[index]
        if size is None:
            return bytes(part)
        pixels = np.frombuffer(part, np.uint8).reshape(size[1], size[0], *CHANNEL_DEPTHS[self.header.channels])
        return to_bgr(pixels, self.header.channels)


def parse_request(parts: Sequence[Buffer]) -> Request:
    """Validates a request. Raises `Refusal` for anything else."""
    try:
        if not parts or len(parts[0]) > MOST_HEADER_BYTES:
            raise ValueError("it has no header of a possible size")
        fields: Any = msgpack.unpackb(parts[0], max_array_len=256, max_map_len=64)
        envelope = Envelope.model_validate(fields)
    except ValueError as error:
        raise Refusal("something that is not a guard has sent a message") from error
    if envelope.version != PROTOCOL_VERSION:
        raise Refusal(f"this drivewatch speaks version {PROTOCOL_VERSION} of the guard's protocol", envelope)
    try:
        header = Header.model_validate(fields)
        _check_images(header, parts[1:])
    except ValueError as error:
        raise Refusal(explain(error)[:300] if isinstance(error, ValidationError) else str(error), envelope) from error
    return Request(header, parts[1:])


def _check_images(header: Header, parts: Sequence[Buffer]) -> None:
    cameras = {image.camera for image in header.images}
    if not len(cameras) == len(header.images) == len(parts) or bool(parts) == (header.tick == ASKS_FOR_CAMERAS):
        raise ValueError("a tick needs one part for each of its cameras")
    for image, part in zip(header.images, parts, strict=True):
        if image.size is None:
            if len(part) > MOST_JPEG_BYTES or bytes(part[:2]) != b"\xff\xd8":
                raise ValueError(f"camera '{image.camera}': bytes must be a JPEG of at most {MOST_JPEG_BYTES >> 20} MB")
            continue
        check_size(image.size)
        if len(part) != np.prod([*image.size, *CHANNEL_DEPTHS[header.channels]]):
            raise ValueError(f"camera '{image.camera}': its bytes do not match its size")
