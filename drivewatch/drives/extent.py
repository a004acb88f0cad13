"""Finding out whether all of a video file has been read."""

import struct
from pathlib import Path
from typing import Any

import av

TRANSPORT_PACKET_BYTES = (188, 192, 204)
DECLARING_LENGTH = ("matroska,webm", "flv", "asf")
"""Containers whose header has the length of the whole, and no count of frames."""
MISSING_END_FRAMES = 1.5
MOST_TRAILING_BYTES = 64


class Extent:
    """Measures how far a file's packets reach, to compare that with what the file declares."""

    def __init__(self, video: av.VideoStream) -> None:
        self.video, self.frames = video, 0
        self.end_s = 0.0
        """The latest end of a packet of any stream, since a declared length includes the sound."""
        self.last_timestamp = self.end_byte = 0

    def note(self, packet: "av.Packet[Any]") -> None:
        """Updates the measurements with one demuxed packet."""
        if packet.size and packet.pts is not None and packet.time_base:
            self.end_s = max(self.end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        self.end_byte = max(self.end_byte, (packet.pos or 0) + packet.size)
        if packet.size and packet.stream is self.video:
            self.frames, self.last_timestamp = self.frames + 1, packet.dts or 0

    def missing(self, container: av.container.InputContainer, fps: float) -> str:
        """Returns the evidence that the file is cut short, or an empty string if there is none."""
        kind, declared_s = container.format.name, (container.duration or 0) / av.time_base
        # An AVI counts the frames that its camera dropped, and numbers its packets to match.
        frames = self.last_timestamp + 1 if kind == "avi" else self.frames
        tolerated = 1 if kind == "avi" else 0
        if frames < self.video.frames - tolerated:
            return f"it holds {frames} of its {self.video.frames} frames"
        if kind in DECLARING_LENGTH and declared_s - self.end_s > MISSING_END_FRAMES / fps:
            return f"it ends at {self.end_s:.2f} of its {declared_s:.2f} s"
        if kind == "mpegts" and all((container.size or 0) % size for size in TRANSPORT_PACKET_BYTES):
            return "it ends in the middle of a packet"
        return ""

    def unread(self, container: av.container.InputContainer, path: Path) -> str:
        """Returns a note on data that the demuxer passed over; empty if there is none."""
        kind, trailing = container.format.name, (container.size or 0) - self.end_byte
        if kind == "matroska,webm" and not container.duration and trailing > MOST_TRAILING_BYTES:
            return f"its last {trailing} bytes hold no whole frame, so it seems to be cut short"
        if "mp4" in kind and (parts := _top_level_boxes(path).count(b"ftyp")) > 1:
            return f"it is {parts} files joined end to end, and only the first can be read; join them with ffmpeg"
        return ""


def _top_level_boxes(path: Path) -> list[bytes]:
    """Returns the types of an MP4 file's outermost boxes."""
    kinds, start = [], 0
    with path.open("rb") as file:
        while len(header := file.read(16)) == 16:
            size, kind, long_size = struct.unpack(">I4sQ", header)
            size = long_size if size == 1 else size
            kinds.append(kind)
            if not 8 <= size < 2**62:
                break
            start = file.seek(start + size)
    return kinds
