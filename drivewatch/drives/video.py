"""A video file as a drive."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av

from drivewatch.drives.display import Display
from drivewatch.drives.drive import DEFAULT_FPS, Drive, Sample
from drivewatch.drives.extent import Extent
from drivewatch.drives.gaps import Clock, assumed_rate
from drivewatch.drives.labels import labelled, read_labels
from drivewatch.drives.paths import TEXT_FORMATS, labels_path
from drivewatch.errors import UserError

RAW_STREAMS = ("h264", "hevc", "m4v", "mjpeg", "mpjpeg", "jpeg_pipe", "mpegvideo", "obu", "av1")
"""Formats without timestamps. Some codecs state a frame rate in the stream itself."""


class VideoDrive(Drive):
    """Reads a video's first video stream as a player shows it, with the labels beside it."""

    def __init__(self, path: Path, fps: float = DEFAULT_FPS) -> None:
        super().__init__(path, "video")
        with self._open() as container:
            videos = _videos_in(container)
            if not videos or container.format.name in TEXT_FORMATS:
                raise UserError(f"{path} holds no video")
            if videos[0].codec_context is None:
                raise UserError(f"{path} is damaged, or its video is in a codec that FFmpeg cannot decode")
            self.is_raw = container.format.name in RAW_STREAMS
            declared = videos[0].codec_context.framerate if self.is_raw else videos[0].average_rate
            if videos[0].codec_context.name == "mjpeg" and self.is_raw:
                declared = None  # FFmpeg makes one up
        self.fps = float(declared or fps)
        if self.is_raw and not declared:
            self.remarks.append(assumed_rate(fps))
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
            return sum(map(_is_shown, container.demux(_videos_in(container)[0])))

    def samples(self) -> Iterator[Sample]:
        with self._open() as container:
            stream, *other_videos = _videos_in(container)
            stream.codec_context.thread_count = 1  # with more, the decoder does not flag the frames that it mends
            clock, extent, display = Clock(self.fps), Extent(self.path, container, stream), None
            shown = index = damaged = 0
            last_damaged = False
            # An AVI has no times for showing frames, only the order of their packets.
            packet_times: deque[float] = deque()
            for packet in container.demux():
                extent.note(packet)
                if packet.stream is not stream:
                    continue
                shown += _is_shown(packet)
                if packet.size:  # the last packet's frame comes out now or later, and need not be the last one shown
                    last_damaged = False
                if container.format.name == "avi" and packet.dts is not None and packet.time_base:
                    packet_times.append(float(packet.dts * packet.time_base))
                for decoded in stream.decode(packet):
                    stamp = index / self.fps if self.is_raw or decoded.pts is None else decoded.time
                    time = clock.tick(packet_times.popleft() if packet_times else stamp)
                    display = display or Display.of(stream, decoded)
                    try:
                        image = display(decoded.to_ndarray(format="bgr24"))
                    except ValueError as error:
                        raise UserError(f"{self.path}: {error}") from error
                    yield labelled(image, index, time, self.rows.get(index))
                    index += 1
                    damaged += decoded.is_corrupt
                    last_damaged |= decoded.is_corrupt
            if missing := extent.missing(self.fps, last_damaged):
                raise UserError(f"{self.path} is cut short: {missing}")
            self.notes = clock.notes()
            if unread := extent.unread():
                self.notes.append(unread)
            if index < shown:
                lost = f"{shown - index} of its {shown} frames are damaged and gave no image"
                self.notes.append(f"{lost}, so later ones count lower")
            if damaged:
                self.notes.append(f"{damaged} of its frames are damaged, and were judged as the decoder mended them")
            if other_videos:
                self.notes.append(f"it has {1 + len(other_videos)} video streams, and only the first was read")


def _videos_in(container: av.container.InputContainer) -> list[av.VideoStream]:
    """Returns the video streams, without any cover image."""
    return [each for each in container.streams.video if av.stream.Disposition.attached_pic not in each.disposition]


def _is_shown(packet: "av.Packet[Any]") -> bool:
    """Says whether a packet is a frame that players show. An editor's trim keeps frames that it hides."""
    return packet.size > 0 and not packet.is_discard
