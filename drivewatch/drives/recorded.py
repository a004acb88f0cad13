"""A drivewatch recording as a drive."""

from collections.abc import Iterator, Mapping, Sequence

from drivewatch.drives.drive import Drive, Sample
from drivewatch.errors import UserError
from drivewatch.messages import Frame, Stream, Truth
from drivewatch.recording import Recording
from drivewatch.topics import FRAME, TRUTH

SILENT_S = 1.0
CUT_SHORT = "the recording was not closed: whatever followed its last complete chunk is lost"


def missing(kind: str, first: int, last: int) -> str:
    """Returns a note that the items numbered from `first` to `last` are missing."""
    return f"gap: {kind} {first} is missing" if first == last else f"gap: {kind}s {first} to {last} are missing"


def silent_cameras(last_frames: Mapping[Stream, Frame]) -> list[str]:
    """Returns a note on each camera whose frames end well before those of its vehicle's other cameras."""
    notes = {}
    for frame in last_frames.values():
        for camera in frame.cameras:
            last = last_frames.get(stream := Stream(frame.vehicle, camera))
            if last is None or last.run_id != frame.run_id or last.time < frame.time - SILENT_S:
                since = f" after {last.time:.2f} s" if last else ""
                notes[stream] = f"gap: the camera {camera} of {frame.vehicle} has no frames{since}"
    return list(notes.values())


class RecordedDrive(Drive):
    """Reads a recording's frames, labelled with the truth that was recorded with them."""

    def __init__(self, recording: Recording, streams: Sequence[Stream] | None = None) -> None:
        """Reads these streams of it, or else all."""
        self.recording, self.streams = recording, streams
        super().__init__(recording.path, recording.source)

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

    def cameras(self) -> list[str]:
        return list(dict.fromkeys(stream.camera for stream in self.streams or self.recording.frame_counts))

    def by_stream(self) -> list["RecordedDrive"]:
        """Returns a drive for each of its streams."""
        streams = self.streams or list(self.recording.frame_counts)
        return [RecordedDrive(self.recording, [stream]) for stream in streams] if len(streams) > 1 else [self]

    def samples(self) -> Iterator[Sample]:
        self.notes = []
        latest: dict[Stream, Frame] = {}
        # The recorder keeps the order of publication, and the bridge publishes a frame's truth just before it.
        truth: Truth | None = None
        for message in self.recording.messages([FRAME, TRUTH], self.streams):
            if isinstance(message, Truth):
                truth = message
            elif isinstance(message, Frame):
                previous = latest.get(message.stream)
                expected = previous.frame + 1 if previous and previous.run_id == message.run_id else 0
                if message.frame > expected:
                    self.notes.append(missing("frame", expected, message.frame - 1))
                latest[message.stream] = message
                message.standing_alarms = []  # they are the opinion of that run's bundle
                if truth and (truth.stream, truth.run_id, truth.frame) == (
                    message.stream,
                    message.run_id,
                    message.frame,
                ):
                    yield Sample(message, truth.steering, truth.factors, truth.shift, truth.boxes)
                else:
                    yield Sample(message)
        if self.streams is None:
            self.notes += silent_cameras(latest)
        if self.recording.cut_short:
            self.notes.append(CUT_SHORT)
