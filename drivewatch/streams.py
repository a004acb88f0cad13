"""Keeping state apart by stream, and noticing two sources that publish under one name."""

import math
from collections import deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from drivewatch.messages import Frame

MOST_STREAMS = 64
TWO_SOURCES = "two sources are publishing frames on this bus; stop one, or give it its own [bus] addresses"
TWO_SOURCES_REMEMBERED_S = 3.0

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class PerStream(Generic[Key, Value]):
    """Makes one object for each stream or vehicle, when that is first seen.

    The first object is made at once, so that an unusable bundle is noticed before any frame arrives.
    """

    def __init__(self, make: Callable[[], Value]) -> None:
        self.make, self.first = make, make()
        self.known: dict[Key, Value] = {}

    def get(self, key: Key) -> Value | None:
        """Returns the key's object, or None for a new key beyond `MOST_STREAMS`."""
        if key not in self.known and len(self.known) < MOST_STREAMS:
            self.known[key] = self.make() if self.known else self.first
        return self.known.get(key)


class SecondSourceCheck:
    """Notices two sources of one stream: frames of a run come back after another run has taken over."""

    def __init__(self) -> None:
        self.runs: deque[str] = deque(maxlen=16)
        self.changed = self.conflicted = -math.inf

    def conflict(self, frame: Frame) -> bool:
        """Notes a frame, and says whether frames of two sources have recently alternated."""
        if not self.runs or frame.run_id != self.runs[-1]:
            if frame.run_id in self.runs and frame.captured >= self.changed:
                self.conflicted = frame.captured
            self.runs.append(frame.run_id)
            self.changed = frame.captured
        return 0 <= frame.captured - self.conflicted <= TWO_SOURCES_REMEMBERED_S
