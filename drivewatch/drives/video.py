"""A video file as a drive."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av

from drivewatch.drives.drive import DEFAULT_FPS, Drive, Sample
from drivewatch.drives.labels import labelled, read_labels
from drivewatch.errors import UserError


class VideoDrive(Drive):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "video")
        with self._open() as container:
            if not container.streams.video:
                raise UserError(f"{path} holds no video")
        self.rows = read_labels(path.with_suffix(".csv"), self)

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
            fps = float(stream.average_rate or DEFAULT_FPS)
            packets, shown, index, start = 0, 0, 0, None
            for packet in container.demux(stream):
                packets += packet.size > 0
                shown += packet.size > 0 and not packet.is_discard  # an editor's trim keeps frames that it hides
                for picture in packet.decode():
                    time = index / fps if picture.pts is None else picture.time
                    start = time if start is None else start
                    yield labelled(picture.to_ndarray(format="bgr24"), index, time - start, self.rows)
                    index += 1
            if packets < stream.frames:
                raise UserError(f"{self.path} is cut short: it holds {packets} of its {stream.frames} frames")
            lost = f"{shown - index} of its {shown} frames are damaged and gave no picture, so later ones count lower"
            self.notes = [lost] * (index < shown)
