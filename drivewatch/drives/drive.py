"""What all kinds of drive have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from drivewatch.messages import Box, Frame

DEFAULT_FPS = 20.0


@dataclass(frozen=True)
class Sample:
    """A frame with whatever labels its drive has."""

    frame: Frame
    steering: float | None = None
    factors: dict[str, float] = field(default_factory=dict)
    shift: list[str] | None = None
    """The reasons that an alarm should give: empty for a nominal frame, None for an unlabelled one."""
    boxes: list[Box] | None = None


class Drive(ABC):
    def __init__(self, path: Path, source: str) -> None:
        self.path = path
        self.source = source
        self.notes: list[str] = []
        """What the latest pass over the samples found missing or had to skip."""

    @abstractmethod
    def count(self) -> int:
        """The number of frames, found without decoding them."""

    @abstractmethod
    def samples(self) -> Iterator[Sample]: ...
