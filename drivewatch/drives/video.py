"""A video file as a drive."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av

from drivewatch.drives.drive import DEFAULT_FPS, Drive, Sample
from drivewatch.drives.gaps import VideoClock
from drivewatch.drives.labels import labelled, read_labels
from drivewatch.drives.paths import labels_path
from drivewatch.errors import UserError

TRANSPORT_PACKET_BYTES = (188, 192, 204)
DECLARING_LENGTH = ("matroska,webm", "flv", "asf")
"""Containers whose header has the length of the whole, and no count of frames."""
MISSING_END_FRAMES = 1.5


class VideoDrive(Drive):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "video")
        with self._open() as container:
            if not container.streams.video:
                raise UserError(f"{path} holds no video")
        self.rows = read_labels(labels_path(path), self)

    @contextmanager
    def _open(self) -> Iterator[av.container.InputContainer]:
        try:
            # An absolute path, so that FFmpeg does not take a name with a colon for a protocol.
            with av.open(str(self.path.resolve()), metadata_errors="replace") as container:
                yield container
        except av.FFmpegError as error:
            raise UserError(f"{self.path} is cut short, damaged or not a video: {error.strerror}") from error

    def count(self) -> int:
        with self._open() as container:
            return sum(packet.size > 0 for packet in container.demux(video=0))

    def samples(self) -> Iterator[Sample]:
        with self._open() as container:
            stream = container.streams.video[0]
            stream.codec_context.thread_count = 1  # with more, the decoder does not flag the frames that it mends
            fps = float(stream.average_rate or DEFAULT_FPS)
            clock, extent = VideoClock(fps), _Extent(stream)
            shown = index = damaged = 0
            last_damaged = False
            for packet in container.demux():
                extent.note(packet)
                if packet.stream is not stream:
                    continue
                shown += packet.size > 0 and not packet.is_discard  # an editor's trim keeps frames that it hides
                for picture in stream.decode(packet):
                    time = clock.tick(index / fps if picture.pts is None else picture.time)
                    yield labelled(picture.to_ndarray(format="bgr24"), index, time, self.rows)
                    index, damaged = index + 1, damaged + picture.is_corrupt
                    last_damaged = picture.is_corrupt
            if missing := extent.missing(container, fps) or ("its last frame is incomplete" if last_damaged else ""):
                raise UserError(f"{self.path} is cut short: {missing}")
            self.notes = clock.notes()
            if index < shown:
                lost = f"{shown - index} of its {shown} frames are damaged and gave no picture"
                self.notes.append(f"{lost}, so later ones count lower")
            if damaged:
                self.notes.append(f"{damaged} of its frames are damaged, and were judged as the decoder mended them")
            cover = av.stream.Disposition.attached_pic
            if (videos := sum(cover not in each.disposition for each in container.streams.video)) > 1:
                self.notes.append(f"it has {videos} video streams, and only the first was read")


class _Extent:
    """Measures how far a file's packets reach, to compare that with what the file declares."""

    def __init__(self, video: av.VideoStream) -> None:
        self.video, self.frames = video, 0
        self.end_s = 0.0
        """Of any stream, since a declared length includes the sound."""
        self.last_timestamp = 0

    def note(self, packet: "av.Packet[Any]") -> None:
        if packet.size and packet.pts is not None and packet.time_base:
            self.end_s = max(self.end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.size and packet.stream is self.video:
            self.frames, self.last_timestamp = self.frames + 1, packet.dts or 0

    def missing(self, container: av.container.InputContainer, fps: float) -> str:
        """What shows that the file is cut short; empty if nothing does."""
        kind, declared_s = container.format.name, (container.duration or 0) / av.time_base
        # An AVI counts the frames that its camera dropped, and numbers its packets to match.
        frames = self.last_timestamp + 1 if kind == "avi" else self.frames
        if frames < self.video.frames - (kind == "avi"):
            return f"it holds {frames} of its {self.video.frames} frames"
        if kind in DECLARING_LENGTH and declared_s - self.end_s > MISSING_END_FRAMES / fps:
            return f"it ends at {self.end_s:.2f} of its {declared_s:.2f} s"
        if kind == "mpegts" and all((container.size or 0) % size for size in TRANSPORT_PACKET_BYTES):
            return "it ends in the middle of a packet"
        return ""
