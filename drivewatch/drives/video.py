"""A video file as a drive."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av

from drivewatch.drives.drive import DEFAULT_FPS, Drive, Sample
from drivewatch.drives.extent import Extent
from drivewatch.drives.gaps import VideoClock
from drivewatch.drives.labels import labelled, read_labels
from drivewatch.drives.paths import labels_path
from drivewatch.errors import UserError


class VideoDrive(Drive):
    """Reads a video's first video stream, with the labels beside it."""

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
            clock, extent = VideoClock(fps), Extent(stream)
            shown = index = damaged = 0
            last_damaged = False
            # An AVI has no times for showing frames, only the order of their packets.
            packet_times: deque[float] = deque()
            for packet in container.demux():
                extent.note(packet)
                if packet.stream is not stream:
                    continue
                if packet.size > 0 and not packet.is_discard:  # an editor's trim keeps frames that it hides
                    shown += 1
                if container.format.name == "avi" and packet.dts is not None and packet.time_base:
                    packet_times.append(float(packet.dts * packet.time_base))
                for decoded in stream.decode(packet):
                    stamp = index / fps if decoded.pts is None else decoded.time
                    time = clock.tick(packet_times.popleft() if packet_times else stamp)
                    yield labelled(decoded.to_ndarray(format="bgr24"), index, time, self.rows)
                    index += 1
                    if decoded.is_corrupt:
                        damaged += 1
                    last_damaged = decoded.is_corrupt
            if missing := extent.missing(container, fps) or ("its last frame is incomplete" if last_damaged else ""):
                raise UserError(f"{self.path} is cut short: {missing}")
            self.notes = clock.notes()
            if unread := extent.unread(container, self.path):
                self.notes.append(unread)
            if index < shown:
                lost = f"{shown - index} of its {shown} frames are damaged and gave no image"
                self.notes.append(f"{lost}, so later ones count lower")
            if damaged:
                self.notes.append(f"{damaged} of its frames are damaged, and were judged as the decoder mended them")
            cover = av.stream.Disposition.attached_pic
            if (videos := sum(cover not in each.disposition for each in container.streams.video)) > 1:
                self.notes.append(f"it has {videos} video streams, and only the first was read")
