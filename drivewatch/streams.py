"""The limit on streams, and noticing two sources that publish under one name."""

import math
from collections import deque

from drivewatch.messages import Frame

MOST_STREAMS = 64
TWO_SOURCES = "two sources are publishing frames as one vehicle; stop one, or give it its own name or [bus] addresses"
TWO_SOURCES_REMEMBERED_S = 3.0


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
