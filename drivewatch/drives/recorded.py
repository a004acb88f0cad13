"""A drivewatch recording as a drive."""

from collections.abc import Iterator
from pathlib import Path

from drivewatch.drives.drive import Drive, Sample
from drivewatch.messages import Frame, Stream, Truth
from drivewatch.recording import Recording
from drivewatch.topics import FRAME, TRUTH

CUT_SHORT = "the recording was not closed: whatever followed its last complete chunk is lost"


def missing(kind: str, first: int, last: int) -> str:
    """Returns a note that the items numbered from `first` to `last` are missing."""
    return f"gap: {kind} {first} is missing" if first == last else f"gap: {kind}s {first} to {last} are missing"


class RecordedDrive(Drive):
    """Reads a recording's frames, labelled with the truth that was recorded with them."""

    def __init__(self, path: Path) -> None:
        self.recording = Recording(path)
        super().__init__(path, self.recording.source)

    def count(self) -> int:
        return sum(1 for _ in self.recording.payloads([FRAME]))

    def samples(self) -> Iterator[Sample]:
        self.notes = []
        latest: dict[Stream, Frame] = {}
        # The recorder keeps the order of publication, and the bridge publishes a frame's truth just before it.
        truth: Truth | None = None
        for message in self.recording.messages([FRAME, TRUTH]):
            if isinstance(message, Truth):
                truth = message
            elif isinstance(message, Frame):
                previous = latest.get(message.stream)
                expected = previous.frame + 1 if previous and previous.run_id == message.run_id else 0
                if message.frame > expected:
                    self.notes.append(missing("frame", expected, message.frame - 1))
                latest[message.stream] = message
                message.standing_alarms = []  # they are the opinion of that run's bundle
                if truth and (truth.run_id, truth.frame) == (message.run_id, message.frame):
                    yield Sample(message, truth.steering, truth.factors, truth.shift, truth.boxes)
                else:
                    yield Sample(message)
        if self.recording.cut_short:
            self.notes.append(CUT_SHORT)
