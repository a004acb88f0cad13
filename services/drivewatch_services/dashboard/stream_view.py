"""What the dashboard remembers of one camera."""

from collections import deque

from drivewatch.images import decode, encode, resize
from drivewatch.manifest import OOD_DETECTOR
from drivewatch.messages import Alarm, Frame, Message, Verdict
from drivewatch_evaluation.reports.overlays import outline_suspects

PLOTTED_VERDICTS, KEPT_FRAMES = 400, 20
THUMBNAIL_WIDTH = 160


class StreamView:
    """Keeps a stream's recent frames and evidence."""

    def __init__(self) -> None:
        self.frames: deque[Frame] = deque(maxlen=KEPT_FRAMES)
        self.history: deque[tuple[float, dict[str, tuple[float, float]]]] = deque(maxlen=PLOTTED_VERDICTS)
        self.run_id = ""

    def note(self, message: Message) -> None:
        if isinstance(message, Frame):
            self.frames.append(message)
        elif isinstance(message, Verdict) and message.detector:
            if message.run_id != self.run_id:
                self.run_id = message.run_id
                self.history.clear()
            evidence = {OOD_DETECTOR: message.detector, **message.factors}
            points = {name: (round(each.log_martingale, 1), round(each.cusum, 1)) for name, each in evidence.items()}
            self.history.append((message.time, points))

    @property
    def newest_frame(self) -> Frame | None:
        return self.frames[-1] if self.frames else None

    def frame_of(self, message: Message) -> Frame | None:
        """Returns the frame that a message is about, if it is still kept."""
        return next((f for f in self.frames if (f.run_id, f.frame) == (message.run_id, message.frame)), None)

    def thumbnail_of(self, alarm: Alarm) -> bytes:
        """Returns a small JPEG of an alarm's frame; empty if there is no readable one."""
        frame = self.frame_of(alarm) or self.newest_frame
        try:
            image = outline_suspects(decode(frame.jpeg if frame else b""), alarm)
        except ValueError:
            return b""
        return encode(resize(image, (THUMBNAIL_WIDTH, THUMBNAIL_WIDTH * len(image) // image.shape[1] or 1)), 80)
