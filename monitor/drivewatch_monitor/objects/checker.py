"""The object checker: a verdict at its own rate, which is an alarm once a doubt has lasted."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from drivewatch.errors import UserError
from drivewatch.images import Size, decode, size_of
from drivewatch.manifest import FROZEN, Device
from drivewatch.messages import (
    DEFAULT_CAMERA,
    Box,
    CheckedBox,
    Frame,
    MissedBox,
    MonitorVerdict,
    ObjectAlarm,
    ObjectVerdict,
    State,
)
from drivewatch.monitoring import StreamMonitor
from drivewatch.object_bundle import DETECTOR_MODEL, SCORE_ARRAYS, ObjectBundle, has_objects, load_objects
from drivewatch.settings import ObjectSettings, Settings
from drivewatch.topics import OBJECT_MONITOR
from drivewatch_monitor.objects.box_scorer import BoxScorer
from drivewatch_monitor.objects.boxes import as_array, covered
from drivewatch_monitor.objects.detector import ObjectDetector, OnnxDetector
from drivewatch_monitor.objects.lost import HIDDEN_SHARE, LostObject, LostObjects
from drivewatch_monitor.objects.second_opinion import SecondOpinion
from drivewatch_monitor.objects.signals import touches_edge
from drivewatch_monitor.objects.tracks import Tracker
from drivewatch_monitor.objects.user_detector import UserDetector

ESTABLISHED_S = 0.5
"""How long a box must have gone unflagged for its vanishing to mean anything. A false box that goes is no miss."""
FOLLOWED_S = 3.0
SEEN_TO_WORK_S = 0.5
HIDING = (FROZEN, "occlusion")
"""Scene alarms that hide objects from a detector, however well it does on the others."""
EDGE_SHARE = 0.02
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
        self.scene_reasons: list[str] = []
        """Those of the scene monitor's latest verdict that was past `starting`."""
        self.models: tuple[ObjectDetector, BoxScorer] | None = None
        self.users_detector = UserDetector(settings, device) if settings.model else None
        self._load()
        self.begin_run(Frame(jpeg=b""))

    def _load(self) -> None:
        if objects := self.find():
            box_scorer = BoxScorer(objects, self.settings.score)
            detector = OnnxDetector(objects.manifest.detector, objects.files[DETECTOR_MODEL], self.device)
            self.models = detector, box_scorer
            self.second_opinion = SecondOpinion(objects.manifest.detector, self.settings)
            if self.users_detector and not any(map(self.second_opinion.knows, self.settings.names)):
                classes = ", ".join(self.second_opinion.names)
                raise UserError(
                    f"none of objects.names is a class of the bundle ({classes}); join them in objects.aliases"
                )

    def begin_run(self, first: Frame) -> None:
        self.followed: Tracker[CheckedBox] = Tracker(FOLLOWED_S)
        self.lost, self.passed_at, self.worked_at = LostObjects(), -math.inf, -math.inf
        self.false: Tracker[CheckedBox] = Tracker(PASSES_OF_GRACE / self.settings.rate_hz)
        self.missed: Tracker[MissedBox] = Tracker(PASSES_OF_GRACE / self.settings.rate_hz)
        self.boxes_came_at: float | None = None
        self.began = self.next_pass = first.time
        self.latest = ObjectVerdict(time=first.time, state="starting")

    def hear(self, verdict: MonitorVerdict) -> None:
        if verdict.state in ("alarm", "clear"):
            self.scene_reasons = verdict.reasons

    def new_alarm(self) -> ObjectAlarm:
        false, missed = self._lasting(self.false), self._lasting(self.missed)
        return ObjectAlarm(state="starting", false_boxes=false, missed_boxes=missed)

    def check(self, frame: Frame) -> ObjectVerdict | None:
        """Judges a frame, unless it falls between two passes of the detector."""
        first_boxes = frame.detections is not None and self.boxes_came_at is None
        if frame.time < self.latest.time or first_boxes:  # any tracks so far are of another detector
            self.begin_run(frame)
        if frame.time < self.next_pass - SLACK_S:
            return None
        if frame.detections is None and self.boxes_came_at is not None:  # the agent's detector may be slower
            if frame.time - self.boxes_came_at <= LONGEST_INTERVAL_S:
                return None
            return ObjectVerdict(**frame.origin(), state="unavailable", problem="the agent has stopped sending boxes")
        if frame.detections is not None:
            self.boxes_came_at = frame.time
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
            return ObjectVerdict(
                **frame.origin(), state="starting", problem="the bundle's detector has not been fitted yet"
            )
        (detector, box_scorer), image = self.models, decode(frame.jpeg)
        output, size, given = detector.detect(image), size_of(image), frame.detections
        if given is None and self.users_detector:
            given = [box for box in self.users_detector(image) if box.confidence >= self.settings.confidence]
        if given is not None:
            boxes, proposed = self.second_opinion.boxes(given, output), self.second_opinion.misses(given, output)
        else:
            boxes, proposed = box_scorer.boxes(output), box_scorer.misses(output)
        # A slow detector or source makes for fewer passes than the settings ask.
        interval_s = max(1 / self.settings.rate_hz, frame.time - self.latest.time)
        self.false.memory_s = self.missed.memory_s = PASSES_OF_GRACE * interval_s
        self.followed.update(boxes, frame.time)
        vanished = self._vanished(frame, interval_s, size)
        repeats = covered(as_array(proposed), as_array(vanished)) > HIDDEN_SHARE
        misses = vanished + [box for box, repeat in zip(proposed, repeats, strict=True) if not repeat]
        self.false.update([box for box in boxes if box.flagged and matters(box, size, self.settings)], frame.time)
        self.missed.update([box for box in misses if matters(box, size, self.settings)], frame.time)
        return self._sum_up(frame, interval_s).model_copy(update={"boxes": boxes, "misses": misses})

    def _sum_up(self, frame: Frame, interval_s: float) -> ObjectVerdict:
        """Returns the verdict's state and reasons, from how long each doubt has lasted."""
        if problem := self._why_blind(frame.time):
            return ObjectVerdict(**frame.origin(), state="unavailable", problem=problem)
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

    def _vanished(self, frame: Frame, interval_s: float, size: Size) -> list[MissedBox]:
        """Returns a missed box for each established track that ended in mid-image, and has not left since."""
        ego_mps, present = frame.speed_mps or 0.0, []
        for track in self.followed.tracks:
            if track.seen == frame.time:
                present.append(track)
                if not track.box.flagged:
                    track.trusted_s += interval_s
                if track.trusted_s > ESTABLISHED_S and not track.box.flagged:
                    self.worked_at, self.lost.given_up = frame.time, ""
            elif track.trusted_s > ESTABLISHED_S and track.seen == self.passed_at:
                self.lost.objects.append(LostObject.of(track, ego_mps, size))
        self.passed_at = frame.time
        return self.lost.update(present, frame.time, interval_s, ego_mps, lambda box: matters(box, size, self.settings))

    def _why_blind(self, time: float) -> str:
        """Returns why the detector cannot be trusted to find what is there, or nothing if it can."""
        unproven = time - self.worked_at > SEEN_TO_WORK_S
        if self.scene_reasons and (unproven or set(self.scene_reasons) & set(HIDING)):
            return f"its detector is not seen to work in this scene alarm: {', '.join(self.scene_reasons)}"
        if self.lost.given_up:
            return f"its detector has found nothing since it lost a {self.lost.given_up}"
        return ""

    def _lasting(self, tracker: Tracker[B]) -> list[B]:
        return [track.box for track in tracker.tracks if track.lived_s >= self.settings.persist_s - SLACK_S]


def matters(box: Box, size: Size, settings: ObjectSettings) -> bool:
    """Returns whether a box is tall enough, and far enough from the image's edge, to raise an alarm.

    A detector is always unsure of what is far away or half out of the image, and that deserves no alarm.
    """
    tall = box.bottom - box.top >= settings.least_height * size[1]
    return tall and not np.any(touches_edge(as_array([box]), size, EDGE_SHARE * size[0]))


def checker_for(settings: Settings, camera: str = DEFAULT_CAMERA) -> ObjectChecker:
    """Returns an object checker that loads its detector from the settings' bundle, once that has one."""

    def find() -> ObjectBundle | None:
        folder = settings.bundle_of(camera)
        return load_objects(folder, (DETECTOR_MODEL, SCORE_ARRAYS)) if has_objects(folder) else None

    return ObjectChecker(find, settings.objects, settings.device)
