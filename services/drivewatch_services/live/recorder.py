"""Records every topic of a live run."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from drivewatch.messages import Message
from drivewatch.node import Node
from drivewatch.recording import RecordingWriter

FLUSH_S = 0.5
ROOM_BYTES = 2**21
"""Kept free under the cap, for the chunk that is still in memory and for the index."""


class Recorder(Node):
    def __init__(self, path: Path, max_mb: float, source: str) -> None:
        # After a restart the first file is still there, and stays as it is.
        names = (path.with_stem(f"{path.stem}-{part}") if part > 1 else path for part in count(1))
        self.room_bytes = max_mb * 1e6
        while (name := next(names)).exists():
            self.room_bytes -= name.stat().st_size
        self.writer: RecordingWriter | None = RecordingWriter(name, source)
        self.max_mb, self.flushed = max_mb, 0.0

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        try:
            for message in inbox:
                if self.writer and self.writer.size_bytes + ROOM_BYTES > self.room_bytes:
                    self.problem = f"the recording ended at its cap of {self.max_mb:g} MB"
                    self.close()
                if self.writer:
                    self.writer.write(message)
            if self.writer and now - self.flushed >= FLUSH_S:
                self.writer.flush()
                self.flushed = now
        except OSError as error:
            self.problem = f"the recording ended: {error.strerror}"
            with suppress(OSError):
                self.close()
        return []

    def close(self) -> None:
        writer, self.writer = self.writer, None
        if writer:
            writer.close()
