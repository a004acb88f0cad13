"""What all kinds of drive have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from drivewatch.images import Image, Size, encode, encode_for
from drivewatch.messages import Box, Frame, Stream

DEFAULT_FPS = 20.0


@dataclass(frozen=True)
class Sample:
    """A frame with whatever labels its drive has."""

    header: Frame
    """The frame as it was read. Where there is an `image`, its `jpeg` is still empty."""
    steering: float | None = None
    factors: dict[str, float] = field(default_factory=dict)
    shift: list[str] | None = None
    """The reasons that an alarm should give: empty for a nominal frame, None for an unlabelled one."""
    boxes: list[Box] | None = None
    image: Image | None = None
    """The pixels of a drive that stores no JPEG of ours. They are encoded only when someone asks for the frame."""

    @cached_property
    def frame(self) -> Frame:
        """Returns the frame as the bridge would publish it."""
        return self.header if self.image is None else self.header.model_copy(update={"jpeg": encode(self.image)})

    def frame_for(self, size: Size | None) -> Frame:
        """Returns the frame for a reader that shrinks its image to `size`.

        For a large image this is quicker than `frame`, since fewer pixels are encoded.
        """
        if self.image is None or size is None or len(self.image) < 4 * size[1]:
            return self.frame
        return self.header.model_copy(update={"jpeg": encode_for(self.image, size)})


class Drive(ABC):
    """Footage on disk that can be read as a sequence of frames."""

    def __init__(self, path: Path, source: str) -> None:
        self.path = path
        self.source = source
        self.notes: list[str] = []
        """What the latest pass over the samples found missing or had to skip."""
        self.remarks: list[str] = []
        """What was chosen or assumed in opening it. Unlike a note, a remark does not keep a drive from being clear."""
        self.noted_streams: dict[str, Stream] = {}
        """For each note that is about one stream, that stream."""

    @abstractmethod
    def count(self) -> int:
        """Returns the number of frames, without decoding them."""

    @abstractmethod
    def samples(self) -> Iterator[Sample]:
        """Yields the frames in order, with their labels."""
