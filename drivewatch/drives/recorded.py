"""A drivewatch recording as a drive."""

from collections.abc import Iterator, Sequence

from drivewatch.drives.drive import Drive, Sample
from drivewatch.drives.paths import labels_path
from drivewatch.drives.recorded_gaps import FrameGaps
from drivewatch.errors import UserError
from drivewatch.messages import Frame, Message, Stream, Truth
from drivewatch.recording import Recording
from drivewatch.topics import FRAME, TRUTH

CUT_SHORT = "the recording was not closed: whatever followed its last complete chunk is lost"


class RecordedDrive(Drive):
    """Reads a recording's frames, labelled with the truth that was recorded with them."""

    def __init__(self, recording: Recording, streams: Sequence[Stream] | None = None) -> None:
        """Reads these streams of it, or else all."""
        self.recording, self.streams = recording, streams
        super().__init__(recording.path, recording.source)
        if (labels := labels_path(self.path)).is_file():
            self.remarks.append(f"{labels.name} is not taken for its labels, since a recording has its own")

    def count(self) -> int:
        counts = self.recording.frame_counts
        return sum(counts[stream] for stream in self.streams or counts)

    def only(self, camera: str) -> "RecordedDrive":
        """Returns the drive of one camera, of whichever vehicles have it."""
        streams = [stream for stream in self.recording.frame_counts if stream.camera == camera]
        if not streams:
            raise UserError(
                f"{self.path} has no camera '{camera}'; it has {' and '.join(self.cameras()) or 'no frames'}"
            )
        return RecordedDrive(self.recording, streams)

    def includes(self, message: Message) -> bool:
        """Says whether a message is about one of its streams."""
        return self.streams is None or message.stream in self.streams

    def cameras(self) -> list[str]:
        return list(dict.fromkeys(stream.camera for stream in self.streams or self.recording.frame_counts))

    def by_stream(self) -> list["RecordedDrive"]:
        """Returns a drive for each of its streams."""
        streams = self.streams or list(self.recording.frame_counts)
        return [RecordedDrive(self.recording, [stream]) for stream in streams] if len(streams) > 1 else [self]

    def samples(self) -> Iterator[Sample]:
        self.notes, gaps = [], FrameGaps(self.recording.is_excerpt)
        # The recorder keeps the order of publication, and the bridge publishes a frame's truth just before it.
        truth: Truth | None = None
        for message in self.recording.messages([FRAME, TRUTH]):
            if isinstance(message, Truth):
                truth = message
            elif isinstance(message, Frame):
                gaps.note(message)
                if not self.includes(message):
                    continue
                message.standing_alarms = []  # they are the opinion of that run's bundle
                origin = (message.stream, message.run_id, message.frame)
                if truth and (truth.stream, truth.run_id, truth.frame) == origin:
                    yield Sample(message, truth.steering, truth.factors, truth.shift, truth.boxes)
                else:
                    yield Sample(message)
        self.noted_streams = gaps.notes(self.streams)
        self.notes = [*self.noted_streams, *([CUT_SHORT] if self.recording.cut_short else [])]
