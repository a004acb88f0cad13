"""Finding the frames that a recording lacks."""

from collections.abc import Collection

from drivewatch.messages import Frame, Stream

SILENT_S = 1.0


def missing(kind: str, first: int, last: int) -> str:
    """Returns a note that the items numbered from `first` to `last` are missing."""
    return f"gap: {kind} {first} is missing" if first == last else f"gap: {kind}s {first} to {last} are missing"


class FrameGaps:
    """Is shown every frame of a recording, and notes skipped frames and cameras that fall silent."""

    def __init__(self, is_excerpt: bool = False) -> None:
        self.is_excerpt = is_excerpt
        self.latest: dict[Stream, Frame] = {}
        self.found: dict[str, Stream] = {}

    def note(self, frame: Frame) -> None:
        previous = self.latest.get(frame.stream)
        expected = previous.frame + 1 if previous and previous.run_id == frame.run_id else 0
        if frame.frame > expected and (previous or not self.is_excerpt):
            where = "" if frame.stream == Stream() else f" from {frame.vehicle}/{frame.camera}"
            self.found[missing("frame", expected, frame.frame - 1) + where] = frame.stream
        self.latest[frame.stream] = frame

    def notes(self, streams: Collection[Stream] | None) -> dict[str, Stream]:
        """Returns the notes on these streams' cameras, or else on all, each with the stream that it is about."""
        notes = dict(self.found)
        for frame in self.latest.values():
            for camera in frame.cameras:
                last = self.latest.get(stream := Stream(frame.vehicle, camera))
                if last is None or last.run_id != frame.run_id or last.time < frame.time - SILENT_S:
                    since = f" after {last.time:.2f} s" if last else ""
                    notes[f"gap: the camera {camera} of {frame.vehicle} has no frames{since}"] = stream
        if streams is None:
            return notes
        # A stream without any frame is no drive of its own, so it goes with the same camera of other vehicles.
        cameras = {stream.camera for stream in streams}
        return {
            note: stream
            for note, stream in notes.items()
            if stream in streams or (stream not in self.latest and stream.camera in cameras)
        }
