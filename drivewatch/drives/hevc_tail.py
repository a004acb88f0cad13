"""Telling whether the last frame of an HEVC stream is whole. Its decoder does not say when it runs out of data."""

from contextlib import suppress
from typing import Any

import av

MOST_KEPT_BYTES = 2**26
JUNK = b"\x5a\xc3" * 64


class HevcTail:
    """Keeps the packets since the keyframe before the last, since a frame may refer to one before its own keyframe."""

    def __init__(self, stream: av.VideoStream) -> None:
        self.parameters = stream.codec_context.extradata
        self.earlier: list[bytes] = []
        self.packets: list[bytes] = []
        self.kept_bytes = 0

    def note(self, packet: "av.Packet[Any]") -> None:
        if packet.is_keyframe:
            self.earlier, self.packets, self.kept_bytes = self.packets, [], 0
        self.kept_bytes += packet.size
        if self.kept_bytes <= MOST_KEPT_BYTES:
            self.packets.append(bytes(packet))

    def is_cut(self) -> bool:
        """Says whether the last packet gives no frame, or one that depends on the bytes that follow it."""
        if not self.packets or self.kept_bytes > MOST_KEPT_BYTES:
            return False
        packets = self.packets
        if (frame := self._last_frame(packets)) is None:
            frame = self._last_frame(packets := self.earlier + self.packets)
        return frame is None or frame != self._last_frame([*packets[:-1], packets[-1] + JUNK])

    def _last_frame(self, packets: list[bytes]) -> bytes | None:
        decoder = av.CodecContext.create("hevc", "r")
        decoder.extradata, decoder.thread_count = self.parameters, 1
        numbered = [av.Packet(data) for data in packets]
        for number, packet in enumerate(numbered):
            packet.pts = number
        with suppress(av.FFmpegError):
            for frame in (frame for packet in (*numbered, None) for frame in decoder.decode(packet)):
                if frame.pts == len(packets) - 1:
                    return frame.to_ndarray(format="gray").tobytes()
        return None
