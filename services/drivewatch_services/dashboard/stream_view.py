"""What the dashboard remembers of one camera."""

import base64
from collections import defaultdict, deque

from drivewatch.images import decode, encode
from drivewatch.manifest import FROZEN
from drivewatch.messages import Assessment, Frame, Message, SteeringVerdict, Verdict
from drivewatch_evaluation.reports.evidence import channels_of
from drivewatch_evaluation.reports.overlays import (
    FIRST_CAPTION,
    GRID_CAPTION,
    INTO_ALARM_S,
    JPEG_QUALITY,
    LATER_CAPTION,
    at_width,
    outline_suspects,
    shade_unfamiliar,
)
from drivewatch_services.dashboard.entries import Entry, Point

PLOTTED_VERDICTS, KEPT_FRAMES = 400, 30
PICTURE_WIDTH = 640
EVIDENCE_AROUND_S = 5.0


class StreamView:
    """Keeps a stream's recent frames and evidence."""

    def __init__(self) -> None:
        self.frames: deque[Frame] = deque(maxlen=KEPT_FRAMES)
        self.history: dict[str, deque[Point]] = defaultdict(lambda: deque(maxlen=PLOTTED_VERDICTS))
        self.thresholds: dict[str, dict[str, float]] = {}
        """Both are by monitor."""
        self.grid: list[list[float]] = []
        self.run_id = ""

    def note(self, message: Message) -> None:
        if isinstance(message, Frame):
            self.frames.append(message)
        elif isinstance(message, Verdict | SteeringVerdict):
            if message.run_id != self.run_id:
                self.run_id = message.run_id
                self.history.clear()
            self._note_evidence(message)

    def _note_evidence(self, verdict: Verdict | SteeringVerdict) -> None:
        if isinstance(verdict, Verdict):
            self.grid = verdict.grid
        if channels := channels_of(verdict):
            points = {name: (round(each.log_martingale, 1), round(each.cusum, 1)) for name, each in channels.items()}
            if isinstance(verdict, Verdict):
                points[FROZEN] = (verdict.unchanged_m, verdict.unchanged_m)
            self.history[verdict.monitor].append((verdict.time, points))
            self.thresholds[verdict.monitor] = {name: each.threshold for name, each in channels.items()}

    @property
    def newest_frame(self) -> Frame | None:
        return self.frames[-1] if self.frames else None

    def frame_of(self, message: Message) -> Frame | None:
        """Returns the frame that a message is about, if it is still kept."""
        return next((f for f in self.frames if (f.run_id, f.frame) == (message.run_id, message.frame)), None)

    def add_evidence(self, entry: Entry, assessment: Assessment) -> None:
        """Adds to an alarm's evidence: when it is listed, and then once a second for its first few."""
        evidence, since_s = entry.evidence, assessment.time - entry.start_s
        if entry.version and not entry.version * INTO_ALARM_S <= since_s <= EVIDENCE_AROUND_S + INTO_ALARM_S:
            return
        entry.version += 1
        history = self.history.get(entry.monitor, ())
        known_s = evidence.history[-1][0] if evidence.history else entry.start_s - EVIDENCE_AROUND_S
        evidence.history += [point for point in history if point[0] > known_s]
        evidence.thresholds = self.thresholds.get(entry.monitor, {})
        evidence.fired = list(dict.fromkeys([*evidence.fired, *assessment.fired]))
        first_caption = FIRST_CAPTION if since_s < INTO_ALARM_S else f"{since_s:.0f} s into it"
        caption = LATER_CAPTION if evidence.pictures else first_caption
        if caption not in evidence.pictures:
            self._add_pictures(evidence.pictures, caption, assessment)

    def _add_pictures(self, pictures: dict[str, str], caption: str, assessment: Assessment) -> None:
        frame = self.frame_of(assessment) or self.newest_frame
        try:
            image = outline_suspects(decode(frame.jpeg if frame else b""), assessment)
        except ValueError:
            return
        images = {caption: at_width(image, PICTURE_WIDTH)}
        if isinstance(assessment, Verdict) and self.grid:
            images[GRID_CAPTION] = shade_unfamiliar(images[caption], self.grid)
        pictures |= {name: base64.b64encode(encode(each, JPEG_QUALITY)).decode() for name, each in images.items()}
