"""The object checker as a node: a verdict at its own rate, and an alarm for doubts that persist."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from drivewatch.images import Size, decode, size_of
from drivewatch.messages import Box, CheckedBox, Frame, Message, MissedBox, ObjectAlarm, ObjectVerdict, State
from drivewatch.node import Announcer, Node, SecondSourceCheck
from drivewatch.object_bundle import DETECTOR_MODEL, SCORE_ARRAYS, ObjectBundle, has_objects, load_objects
from drivewatch.settings import ObjectSettings, Settings
from drivewatch_monitor.objects.boxes import as_array, covered
from drivewatch_monitor.objects.doubts import EDGES, Doubter, OnnxDetector
from drivewatch_monitor.objects.signals import touches_edge
from drivewatch_monitor.objects.tracks import Tracker

ESTABLISHED_S = 0.5
"""How long a box must have gone unflagged for its vanishing to mean anything. A false box that goes is no miss."""
MISSED_FOR_S = 3.0
EDGE_SHARE = 0.02
HIDDEN_SHARE = 0.3
LOOKS_OF_GRACE = 2.5
LONGEST_INTERVAL_S = 1.1
"""Between two looks. Over a longer one, boxes cannot be followed, so no doubt could be seen to last."""
SLACK_S = 1e-3
B = TypeVar("B", bound=Box)


class ObjectChecker(Node):
    def __init__(self, find: Callable[[], ObjectBundle | None], settings: ObjectSettings) -> None:
        """It stays `starting` for as long as `find` gives no detector."""
        self.find, self.settings = find, settings
        self.models: tuple[OnnxDetector, Doubter] | None = None
        self.announcer = Announcer(ObjectAlarm, quiet_s=1 + 1 / settings.rate_hz)
        self.sources = SecondSourceCheck()
        self._load()
        self._restart(Message())

    def _load(self) -> None:
        if objects := self.find():
            doubter = Doubter(objects, self.settings.score)
            self.models = OnnxDetector(objects.manifest.detector, objects.files[DETECTOR_MODEL]), doubter

    def _restart(self, first: Message) -> None:
        self.followed: Tracker[CheckedBox] = Tracker(MISSED_FOR_S)
        self.false: Tracker[CheckedBox] = Tracker(LOOKS_OF_GRACE / self.settings.rate_hz)
        self.missed: Tracker[MissedBox] = Tracker(LOOKS_OF_GRACE / self.settings.rate_hz)
        self.began = self.next_look = first.time
        self.latest = ObjectVerdict(run_id=first.run_id, time=first.time, state="starting")

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        outbox: list[Message] = []
        for frame in inbox:
            if isinstance(frame, Frame):
                self.announcer.heard = now
                if verdict := self.verdict(frame):
                    outbox.append(verdict)
        false, missed = (self._lasting(self.false), self._lasting(self.missed)) if self.latest.alarm else ([], [])
        details = {"false_boxes": false, "missed_boxes": missed}
        return outbox + self.announcer.step(self.latest, details, (bool(false), bool(missed)), now)

    def verdict(self, frame: Frame) -> ObjectVerdict | None:
        """None for a frame that falls between two looks."""
        conflict = self.sources.conflict(frame)
        if conflict or frame.run_id != self.latest.run_id or frame.time < self.latest.time:
            self._restart(frame)
        if conflict:
            self.latest = ObjectVerdict(**frame.origin(), state="unavailable", problem=SecondSourceCheck.PROBLEM)
            return self.latest
        if frame.time < self.next_look - SLACK_S:
            return None
        interval_s = 1 / self.settings.rate_hz
        self.next_look = max(self.next_look, frame.time - interval_s / 2) + interval_s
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
        (detector, doubter), picture = self.models, decode(frame.jpeg)
        look, size = detector.look(picture), size_of(picture)
        boxes = doubter.boxes(look)
        # A slow detector or source looks less often than the settings ask.
        interval_s = max(1 / self.settings.rate_hz, frame.time - self.latest.time)
        self.false.memory_s = self.missed.memory_s = LOOKS_OF_GRACE * interval_s
        self.followed.update(boxes, frame.time)
        vanished = self._vanished(boxes, frame.time, interval_s, size)
        proposed = doubter.misses(look)
        repeats = covered(as_array(proposed), as_array(vanished)) > HIDDEN_SHARE
        misses = vanished + [box for box, repeat in zip(proposed, repeats, strict=True) if not repeat]
        self.false.update([box for box in boxes if box.flagged and self._matters(box, size)], frame.time)
        self.missed.update([box for box in misses if self._matters(box, size)], frame.time)
        state: State = "clear" if frame.time - self.began >= self.settings.persist_s - SLACK_S else "starting"
        if [*self._lasting(self.false), *self._lasting(self.missed)]:
            state = "alarm"
        elif interval_s > LONGEST_INTERVAL_S:
            self.began, problem = frame.time, "it looks less than once a second, which is too seldom to follow boxes"
            return ObjectVerdict(**frame.origin(), state="unavailable", boxes=boxes, misses=misses, problem=problem)
        return ObjectVerdict(**frame.origin(), state=state, boxes=boxes, misses=misses)

    def _vanished(self, boxes: list[CheckedBox], time: float, interval_s: float, size: Size) -> list[MissedBox]:
        """Tracks that ended mid-image. The others left the picture, shrank away or passed behind something."""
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
        """A detector is always unsure of what is far away or half out of the picture, and that deserves no alarm."""
        tall = box.bottom - box.top >= self.settings.least_height * size[1]
        return tall and not np.any(touches_edge(as_array([box]), size, EDGE_SHARE * size[0]))

    def _lasting(self, tracker: Tracker[B]) -> list[B]:
        return [track.box for track in tracker.tracks if track.lived_s >= self.settings.persist_s - SLACK_S]


def checker_for(settings: Settings) -> ObjectChecker:
    def find() -> ObjectBundle | None:
        folder = settings.bundle_path
        return load_objects(folder, (DETECTOR_MODEL, SCORE_ARRAYS)) if has_objects(folder) else None

    return ObjectChecker(find, settings.objects)
