"""Records every topic of a live run: all of it, or just the seconds round each alarm."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from drivewatch.around_alarms import AroundAlarms
from drivewatch.messages import Frame, Message, MonitorVerdict, Stream, Truth
from drivewatch.node import Node
from drivewatch.recording import SCHEMA_BYTES, RecordingWriter

FLUSH_S = 0.5
LONGEST_STEP_S = 1.0


class ElapsedTime:
    """Counts simulation seconds from the frames of any streams, through restarts and jumps of their clocks."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.streams: dict[Stream, tuple[float, float]] = {}
        """Each stream's latest time, and the count that it had reached by then."""

    def note(self, frame: Frame) -> None:
        time, reached = self.streams.get(frame.stream, (frame.time, self.seconds))
        reached = max(reached + min(max(0.0, frame.time - time), LONGEST_STEP_S), self.seconds - LONGEST_STEP_S)
        self.streams[frame.stream], self.seconds = (frame.time, reached), max(self.seconds, reached)


class Recorder(Node):
    """Writes messages to MCAP files, up to a size cap for them all.

    It begins a file with the first frame, so a run that fails to start leaves none.
    """

    def __init__(self, path: Path, max_mb: float, around_s: float = 0.0) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
        self.first_path, self.max_bytes = path, max_mb * 1e6
        self.cap_message = f"the recording ended at its cap of {max_mb:g} MB"
        self._next_file()
        self.around, self.elapsed = AroundAlarms[Message](around_s) if around_s else None, ElapsedTime()
        self.flushed = 0.0
        self.standing: dict[tuple[Stream, str], str] = {}
        """The run of each alarm that no `clear` has ended, by stream and monitor."""

    def _next_file(self) -> None:
        """Chooses the first name that is free. Earlier files stay as they are, and count towards the cap."""
        path, self.room_bytes = self.first_path, self.max_bytes
        names = (path.with_stem(f"{path.stem}-{part}") if part > 1 else path for part in count(1))
        while (name := next(names)).exists():
            self.room_bytes -= name.stat().st_size
        self.path = name
        self.problem = self.cap_message if self.room_bytes < SCHEMA_BYTES else ""
        self.writer: RecordingWriter | None = None
        self.early_truth: list[Message] = []

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        try:
            for message in inbox:
                if not self.problem:
                    self._take(message)
            if self.writer and now - self.flushed >= FLUSH_S:
                self.writer.flush()
                self.flushed = now
        except OSError as error:
            self.problem = f"the recording ended: {error.strerror}"
            with suppress(OSError):
                self.close()
        return []

    def _take(self, message: Message) -> None:
        if self.around is None:
            self._write(message)
            return
        if isinstance(message, Frame):
            self.elapsed.note(message)
            self.standing = {
                key: run for key, run in self.standing.items() if key[0] != message.stream or run == message.run_id
            }
        elif isinstance(message, MonitorVerdict) and message.alarm:
            self.standing[message.stream, message.monitor] = message.run_id
        elif isinstance(message, MonitorVerdict) and message.state == "clear":
            self.standing.pop((message.stream, message.monitor), None)
        kept = self.around.push(message, self.elapsed.seconds, bool(self.standing))
        if self.writer and (self.around.dropped or kept.begins):
            self.close()
            self._next_file()
        for each in kept.items:
            if not self.problem:
                self._write(each)

    def _write(self, message: Message) -> None:
        if self.writer is None and not isinstance(message, Frame):
            self.early_truth = [message] if isinstance(message, Truth) else self.early_truth
            return
        if self.writer is None:
            assert isinstance(message, Frame)
            self.writer = RecordingWriter(self.path, message.source, self.room_bytes, excerpt=self.around is not None)
        waiting, self.early_truth = [*self.early_truth, message], []
        if not all(map(self.writer.write, waiting)):
            self.problem = self.cap_message
            self.close()

    def close(self) -> None:
        writer, self.writer = self.writer, None
        if writer:
            writer.close()
