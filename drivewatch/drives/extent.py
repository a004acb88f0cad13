"""Finding out whether a video file is whole. Where its container states its own size, that decides."""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import av

from drivewatch.drives.hevc_tail import HevcTail

TRANSPORT_PACKET_BYTES = (188, 192, 204)
DECLARING_LENGTH = ("matroska,webm", "flv", "asf")
"""Containers whose header has the length of the whole in seconds."""
MISSING_END_FRAMES = 1.5
MOST_TRAILING_BYTES = 64
MEDIA_BOXES = (b"mdat", b"moof", b"moov")
"""Cameras append data of their own to an MP4 file, so only these boxes have to be whole."""
MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
PACK_START, SEARCHED_BYTES = b"\0\0\1\xba", 2**17
HEADER_BYTES = 9
UNKNOWN_RIFF_SIZES = (0, 0xFFFFFFFF)


class Extent:
    """Measures how far a file's packets reach, to compare that with what the file declares."""

    def __init__(self, path: Path, container: av.container.InputContainer, video: av.VideoStream) -> None:
        self.path, self.container, self.video = path, container, video
        self.kind, self.size = container.format.name, path.stat().st_size
        self.end_s = 0.0
        """The latest end of a packet of any stream, since a declared length includes the sound."""
        self.frames = self.end_byte = 0
        self.last_packet_cut = False
        has_no_sizes = self.kind in ("hevc", "mpegts")
        self.tail = HevcTail(video) if has_no_sizes and video.codec_context.name == "hevc" else None

    def note(self, packet: "av.Packet[Any]") -> None:
        """Updates the measurements with one demuxed packet."""
        if not packet.size:
            return
        if packet.pts is not None and packet.time_base:
            self.end_s = max(self.end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        self.end_byte = max(self.end_byte, (packet.pos or 0) + packet.size)
        self.last_packet_cut = packet.is_corrupt
        if packet.stream is self.video:
            self.frames += 1
            if self.tail:
                self.tail.note(packet)
            if self.kind == "gif":
                self.last_packet_cut = not bytes(packet).endswith(b";")
            elif self.kind in ("mjpeg", "jpeg_pipe", "mpjpeg"):
                self.last_packet_cut = b"\xff\xd9" not in bytes(packet)[-MOST_TRAILING_BYTES:]

    def declared_bytes(self) -> int | None:
        """Returns how long the container says that the file is at least, or None if it does not say."""
        with self.path.open("rb") as file:
            if "mp4" in self.kind:
                return max((end for kind, end in _mp4_boxes(file) if kind in MEDIA_BOXES), default=None)
            if self.kind == "avi":
                return _riff_end(file)
            if self.kind == "asf":
                return _asf_end(file)
            if self.kind == "mpeg":
                return _program_stream_end(file, self.size)
            return _matroska_end(file) if self.kind == "matroska,webm" else None

    def missing(self, fps: float, last_frame_damaged: bool) -> str:
        """Returns the evidence that the file is cut short, or an empty string if there is none."""
        declared, declared_s = self.declared_bytes(), (self.container.duration or 0) / av.time_base
        if declared is not None and declared > self.size:
            return f"it has {self.size} of its {declared} bytes"
        if "mp4" in self.kind and any(each.pos + each.size > self.size for each in self.video.index_entries[-1:]):
            return f"it holds {self.frames} of its {self.video.frames} frames"
        if declared is not None:
            return ""
        if self.kind in DECLARING_LENGTH and declared_s - self.end_s > MISSING_END_FRAMES / fps:
            return f"it ends at {self.end_s:.2f} of its {declared_s:.2f} s"
        if self.kind == "mpegts" and all(self.size % size for size in TRANSPORT_PACKET_BYTES):
            return "it ends in the middle of a packet"
        if self.kind in ("matroska,webm", "yuv4mpegpipe") and self.size - self.end_byte > MOST_TRAILING_BYTES:
            return (
                "" if self.container.duration and self.kind != "yuv4mpegpipe" else "its last bytes hold no whole frame"
            )
        is_cut = last_frame_damaged or self.last_packet_cut or (self.tail and self.tail.is_cut())
        return "its last frame is incomplete" if is_cut else ""

    def unread(self) -> str:
        """Returns a note on data that the demuxer passed over; empty if there is none."""
        with self.path.open("rb") as file:
            if "mp4" in self.kind:
                parts = sum(kind == b"ftyp" for kind, _ in _mp4_boxes(file))
            elif self.kind in ("flv", "asf"):
                header, _ = file.read(HEADER_BYTES), file.seek(max(HEADER_BYTES, self.end_byte))
                parts = 1 + file.read(SEARCHED_BYTES).count(header)
            else:
                parts = 1
        joined = (
            f"it is at least {parts} files joined end to end, and only the first can be read; join them with ffmpeg"
        )
        return joined if parts > 1 else ""


def _mp4_boxes(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yields the type of each outermost box, and the place where it says that it ends."""
    start = 0
    while len(header := file.read(16)) >= 8:
        size, kind, long_size = struct.unpack(">I4sQ", header.ljust(16, b"\xff"))
        size = long_size if size == 1 else size
        if size < 8:  # it goes on to the end of the file
            return
        yield kind, start + size
        start = file.seek(min(start + size, 2**40))


def _riff_end(file: BinaryIO) -> int | None:
    """Returns where an AVI's last part says that it ends. One that was written to a pipe does not say."""
    end = None
    while len(header := file.read(8)) == 8 and header.startswith(b"RIFF"):
        if (size := int.from_bytes(header[4:], "little")) in UNKNOWN_RIFF_SIZES:
            return None
        end = file.seek(size, 1)
    return end


def _matroska_end(file: BinaryIO) -> int | None:
    """Returns where a Matroska file's last segment says that it ends. One that was written live does not say."""
    end, start = None, 0
    while (place := (head := file.read(256)).find(MATROSKA_SEGMENT)) >= 0 and len(head) > place + 12:
        # The first bit that is set tells how many bytes the size has. All others set means unknown.
        length = 9 - head[place + 4].bit_length()
        unknown = 2 ** (7 * length) - 1
        if (size := int.from_bytes(head[place + 4 : place + 4 + length]) & unknown) == unknown:
            return None
        end = start + place + 4 + length + size
        start = file.seek(min(end, 2**40))
    return end


def _asf_end(file: BinaryIO) -> int | None:
    """Returns the size in an ASF file's header. One that was written live has none."""
    _, _, properties = file.read(SEARCHED_BYTES).partition(ASF_FILE_PROPERTIES)
    return int.from_bytes(properties[24:32], "little") or None


def _program_stream_end(file: BinaryIO, size: int) -> int | None:
    """Returns where the last packet of an MPEG program stream says that it ends."""
    start, tail = file.seek(max(0, size - SEARCHED_BYTES)), file.read()
    end, place = None, max(0, tail.rfind(PACK_START))
    while found := re.compile(rb"\0\0\x01[\xbb-\xff](..)", re.DOTALL).search(tail, place):
        place = found.end() + int.from_bytes(found[1])
        end = start + place
    return end
