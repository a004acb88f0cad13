"""The object checker: a verdict at its own rate, which is an alarm once a doubt has lasted."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from drivewatch.images import Size, decode, size_of
from drivewatch.manifest import Device
from drivewatch.messages import DEFAULT_CAMERA, Box, CheckedBox, Frame, MissedBox, ObjectAlarm, ObjectVerdict, State
from drivewatch.monitoring import StreamMonitor
from drivewatch.object_bundle import DETECTOR_MODEL, SCORE_ARRAYS, ObjectBundle, has_objects, load_objects
from drivewatch.settings import ObjectSettings, Settings
from drivewatch.topics import OBJECT_MONITOR
from drivewatch_monitor.objects.box_scorer import EDGES, BoxScorer
from drivewatch_monitor.objects.boxes import as_array, covered
from drivewatch_monitor.objects.detector import ObjectDetector, OnnxDetector
from drivewatch_monitor.objects.signals import touches_edge
from drivewatch_monitor.objects.tracks import Tracker

ESTABLISHED_S = 0.5
"""How long a box must have gone unflagged for its vanishing to mean anything. A false box that goes is no miss."""
MISSED_FOR_S = 3.0
EDGE_SHARE = 0.02
HIDDEN_SHARE = 0.3
PASSES_OF_GRACE = 2.5
LONGEST_INTERVAL_S = 1.1
"""The longest time between two passes of the detector over which boxes can be followed, so that a doubt can last."""
MOST_SEVERITY = 2.0
SLACK_S = 1e-3
B = TypeVar("B", bound=Box)


class ObjectChecker(StreamMonitor):
    """Flags an object detector's false and missed boxes in one camera's frames."""

    name = OBJECT_MONITOR

    def __init__(
        self, find: Callable[[], ObjectBundle | None], settings: ObjectSettings, device: Device = "cpu"
    ) -> None:
        """Loads the detector that `find` gives. The checker stays `starting` for as long as there is none."""
        super().__init__()
        self.find, self.settings, self.device = find, settings, device
        self.models: tuple[ObjectDetector, BoxScorer] | None = None
        self._load()
        self.begin_run(Frame(jpeg=b""))

    def _load(self) -> None:
        if objects := self.find():
            box_scorer = BoxScorer(objects, self.settings.score)
            detector = OnnxDetector(objects.manifest.detector, objects.files[DETECTOR_MODEL], self.device)
            self.models = detector, box_scorer

    def begin_run(self, first: Frame) -> None:
        self.followed: Tracker[CheckedBox] = Tracker(MISSED_FOR_S)
        self.false: Tracker[CheckedBox] = Tracker(PASSES_OF_GRACE / self.settings.rate_hz)
        self.missed: Tracker[MissedBox] = Tracker(PASSES_OF_GRACE / self.settings.rate_hz)
        self.began = self.next_pass = first.time
        self.latest = ObjectVerdict(time=first.time, state="starting")

    def new_alarm(self) -> ObjectAlarm:
        false, missed = self._lasting(self.false), self._lasting(self.missed)
        return ObjectAlarm(state="starting", false_boxes=false, missed_boxes=missed)

    def check(self, frame: Frame) -> ObjectVerdict | None:
        """Judges a frame, unless it falls between two passes of the detector."""
        if frame.time < self.latest.time:
            self.begin_run(frame)
        if frame.time < self.next_pass - SLACK_S:
            return None
        interval_s = 1 / self.settings.rate_hz
        self.next_pass = max(self.next_pass, frame.time - interval_s / 2) + interval_s
        if self.models is None:
            self._load()
            self.began = frame.time
        try:
            self.latest = self._check(frame)
        except ValueError as error:
            self.dropped += 1
            self.latest = ObjectVerdict(**frame.origin(), state="unavailable", problem=str(error))
        return self.latest

    def _check(self, frame: Frame) -> ObjectVerdict:
        if self.models is None:
            return ObjectVerdict(**frame.origin(), state="starting", problem="its detector has not been fitted yet")
        (detector, box_scorer), image = self.models, decode(frame.jpeg)
        output, size = detector.detect(image), size_of(image)
        boxes = box_scorer.boxes(output)
        # A slow detector or source makes for fewer passes than the settings ask.
        interval_s = max(1 / self.settings.rate_hz, frame.time - self.latest.time)
        self.false.memory_s = self.missed.memory_s = PASSES_OF_GRACE * interval_s
        self.followed.update(boxes, frame.time)
        vanished = self._vanished(boxes, frame.time, interval_s, size)
        proposed = box_scorer.misses(output)
        repeats = covered(as_array(proposed), as_array(vanished)) > HIDDEN_SHARE
        misses = vanished + [box for box, repeat in zip(proposed, repeats, strict=True) if not repeat]
        self.false.update([box for box in boxes if box.flagged and self._matters(box, size)], frame.time)
        self.missed.update([box for box in misses if self._matters(box, size)], frame.time)
        return self._sum_up(frame, interval_s).model_copy(update={"boxes": boxes, "misses": misses})

    def _sum_up(self, frame: Frame, interval_s: float) -> ObjectVerdict:
        """Returns the verdict's state and reasons, from how long each doubt has lasted."""
        doubts: dict[str, Sequence[Box]] = {"false": self._lasting(self.false), "missed": self._lasting(self.missed)}
        longest_s = max(self.false.longest_life_s, self.missed.longest_life_s)
        severity = min(MOST_SEVERITY, longest_s / max(SLACK_S, self.settings.persist_s))
        if fired := [f"{kind} box" for kind, boxes in doubts.items() if boxes]:
            reasons = {f"{kind} {box.label}" for kind, boxes in doubts.items() for box in boxes}
            return ObjectVerdict(
                **frame.origin(), state="alarm", severity=max(1.0, severity), fired=fired, reasons=sorted(reasons)
            )
        if interval_s > LONGEST_INTERVAL_S:
            self.began = frame.time
            problem = "its detector runs less than once a second, which is too seldom to follow boxes"
            return ObjectVerdict(**frame.origin(), state="unavailable", problem=problem)
        state: State = "clear" if frame.time - self.began >= self.settings.persist_s - SLACK_S else "starting"
        return ObjectVerdict(**frame.origin(), state=state, severity=severity)

    def _vanished(self, boxes: list[CheckedBox], time: float, interval_s: float, size: Size) -> list[MissedBox]:
        """Returns a missed box for each established track that ended in mid-image.

        Tracks that left the image, shrank away or passed behind something are dropped.
        """
        vanished, kept = [], []
        for track in self.followed.tracks:
            if track.seen == time:
                track.trusted_s += 0.0 if track.box.flagged else interval_s
            elif track.trusted_s > ESTABLISHED_S:
                edges = track.expected(time)
                place = dict(zip(EDGES, edges.round(1).tolist(), strict=True))
                box = MissedBox(label=track.box.label, **place, doubt=track.box.confidence, cause="vanished")
                if not self._matters(box, size) or covered(edges[None], as_array(boxes))[0] > HIDDEN_SHARE:
                    continue
                vanished.append(box)
            kept.append(track)
        self.followed.tracks = kept
        return vanished

    def _matters(self, box: Box, size: Size) -> bool:
        """Returns whether a box is tall enough, and far enough from the image's edge, to raise an alarm.

        A detector is always unsure of what is far away or half out of the image, and that deserves no alarm.
        """
        tall = box.bottom - box.top >= self.settings.least_height * size[1]
        return tall and not np.any(touches_edge(as_array([box]), size, EDGE_SHARE * size[0]))

    def _lasting(self, tracker: Tracker[B]) -> list[B]:
        return [track.box for track in tracker.tracks if track.lived_s >= self.settings.persist_s - SLACK_S]


def checker_for(settings: Settings, camera: str = DEFAULT_CAMERA) -> ObjectChecker:
    """Returns an object checker that loads its detector from the settings' bundle, once that has one."""

    def find() -> ObjectBundle | None:
        folder = settings.bundle_of(camera)
        return load_objects(folder, (DETECTOR_MODEL, SCORE_ARRAYS)) if has_objects(folder) else None

    return ObjectChecker(find, settings.objects, settings.device)
