"""Records every topic of a live run."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from drivewatch.messages import Frame, Message, Truth
from drivewatch.node import Node
from drivewatch.recording import SCHEMA_BYTES, RecordingWriter

FLUSH_S = 0.5


class Recorder(Node):
    """Writes every message to an MCAP file, up to a size cap.

    It begins the file with the first frame, so a run that fails to start leaves none.
    """

    def __init__(self, path: Path, max_mb: float) -> None:
        # After a restart the earlier file is still there: it stays as it is, and counts towards the cap.
        names = (path.with_stem(f"{path.stem}-{part}") if part > 1 else path for part in count(1))
        self.room_bytes = max_mb * 1e6
        while (name := next(names)).exists():
            self.room_bytes -= name.stat().st_size
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
        self.path = name
        self.cap_message = f"the recording ended at its cap of {max_mb:g} MB"
        self.problem = self.cap_message if self.room_bytes < SCHEMA_BYTES else ""
        self.writer: RecordingWriter | None = None
        self.flushed = 0.0
        self.early_truth: Sequence[Message] = []

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        if not self.problem:
            try:
                self._record(inbox, now)
            except OSError as error:
                self.problem = f"the recording ended: {error.strerror}"
                with suppress(OSError):
                    self.close()
        return []

    def _record(self, inbox: Sequence[Message], now: float) -> None:
        if self.writer is None:
            first = next((message for message in inbox if isinstance(message, Frame)), None)
            if first is None:
                self.early_truth = [message for message in (*self.early_truth, *inbox) if isinstance(message, Truth)][
                    -1:
                ]
                return
            self.writer, inbox = RecordingWriter(self.path, first.source, self.room_bytes), [*self.early_truth, *inbox]
        if not all(map(self.writer.write, inbox)):
            self.problem = self.cap_message
            self.close()
        elif now - self.flushed >= FLUSH_S:
            self.writer.flush()
            self.flushed = now

    def close(self) -> None:
        writer, self.writer = self.writer, None
        if writer:
            writer.close()
