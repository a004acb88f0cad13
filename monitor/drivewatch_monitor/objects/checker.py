"""The object checker: a verdict at its own rate, which is an alarm once a doubt has lasted."""

from collections.abc import Callable, Sequence
from typing import TypeVar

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
from drivewatch.object_bundle import RUNNING_FILES, ObjectBundle, has_objects, load_objects
from drivewatch.settings import ObjectSettings, Settings
from drivewatch.topics import OBJECT_MONITOR
from drivewatch_monitor.objects.following import Follower, Pass
from drivewatch_monitor.objects.image_check import Checked, ImageCheck
from drivewatch_monitor.objects.tracks import Track, Tracker
from drivewatch_monitor.objects.user_detector import UserDetector

SEEN_TO_WORK_S = 0.5
HIDING = (FROZEN, "occlusion")
"""Scene alarms that hide objects from a detector, however well it does on the others."""
PASSES_OF_GRACE = 2.5
LONGEST_INTERVAL_S = 1.1
"""The longest time between two passes of the detector over which boxes can be followed, so that a doubt can last."""
LEAST_SIDE_PX, LEAST_CONTRAST = 32, 1.0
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
        self.models: ImageCheck | None = None
        self.users_detector = UserDetector(settings, device) if settings.model else None
        self._load()
        self.begin_run(Frame(jpeg=b""))

    def _load(self) -> None:
        if objects := self.find():
            self.models = ImageCheck(objects, self.settings, self.device)
            if self.users_detector and not any(map(self.models.knows, self.settings.names)):
                classes = ", ".join(self.models.names)
                raise UserError(
                    f"none of objects.names is a class of the bundle ({classes}); join them in objects.aliases"
                )

    def begin_run(self, first: Frame) -> None:
        self.follower = Follower(self.settings)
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

    def is_between_passes(self, time: float) -> bool:
        """Says whether a frame of the present run, at this time, is skipped without a look at its image."""
        return self.run_id is not None and self.latest.time <= time < self.next_pass - SLACK_S

    def check(self, frame: Frame) -> ObjectVerdict | None:
        """Judges a frame, unless it falls between two passes of the detector."""
        first_boxes = frame.detections is not None and self.boxes_came_at is None
        if frame.time < self.latest.time or first_boxes:  # any tracks so far are of another detector
            self.begin_run(frame)
        if self.is_between_passes(frame.time):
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
        image, given = decode(frame.jpeg), frame.detections
        if min(size_of(image)) < LEAST_SIDE_PX or image[::8, ::8].std((0, 1)).max() < LEAST_CONTRAST:
            return ObjectVerdict(**frame.origin(), state="unavailable", problem="the image is blank, or tiny")
        if given is None and self.users_detector:
            given = [box for box in self.users_detector(image) if box.confidence >= self.settings.confidence]
        checked = self.models.of_own(image) if given is None else self.models.of_given(image, given)
        return self.verdict_on(frame, checked, size_of(image))

    def verdict_on(self, frame: Frame, checked: Checked, size: Size) -> ObjectVerdict:
        """Returns the verdict on a frame whose image has been checked."""
        # A slow detector or source makes for fewer passes than the settings ask.
        interval_s = max(1 / self.settings.rate_hz, frame.time - self.latest.time)
        now = Pass(frame.time, interval_s, size, frame.speed_mps or 0.0)
        doubts = self.follower.follow(checked, now, scored=bool(self.models and self.models.has_verifier))
        self.false.memory_s = self.missed.memory_s = PASSES_OF_GRACE * interval_s
        self.false.update(doubts.false, frame.time)
        self.missed.update(doubts.missed, frame.time)
        return self._sum_up(frame, interval_s).model_copy(update={"boxes": checked.boxes, "misses": doubts.misses})

    def _sum_up(self, frame: Frame, interval_s: float) -> ObjectVerdict:
        """Returns the verdict's state and reasons, from how long each doubt has lasted."""
        if problem := self._why_blind(frame.time):
            return ObjectVerdict(**frame.origin(), state="unavailable", problem=problem)
        if not self.latest.alarm:  # the grace for a flicker holds an alarm, and must not begin one after blindness
            self._forget_ended(self.false, frame.time)
            self._forget_ended(self.missed, frame.time)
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

    def _why_blind(self, time: float) -> str:
        """Returns why the detector cannot be trusted to find what is there, or nothing if it can."""
        unproven = time - self.follower.worked_at > SEEN_TO_WORK_S
        if self.scene_reasons and (unproven or set(self.scene_reasons) & set(HIDING)):
            return f"its detector is not seen to work in this scene alarm: {', '.join(self.scene_reasons)}"
        if label := self.follower.lost.given_up:
            return f"its detector has found nothing since it lost a {label}"
        return ""

    def _has_lasted(self, track: Track[B]) -> bool:
        return track.lived_s >= self.settings.persist_s - SLACK_S

    def _lasting(self, tracker: Tracker[B]) -> list[B]:
        return [track.box for track in tracker.tracks if self._has_lasted(track)]

    def _forget_ended(self, tracker: Tracker[B], time: float) -> None:
        """Drops the doubts that have lasted, and that this pass no longer has."""
        tracker.tracks = [track for track in tracker.tracks if track.seen == time or not self._has_lasted(track)]


def checker_for(settings: Settings, camera: str = DEFAULT_CAMERA) -> ObjectChecker:
    """Returns an object checker that loads its detector from the settings' bundle, once that has one."""

    def find() -> ObjectBundle | None:
        folder = settings.bundle_of(camera)
        return load_objects(folder, RUNNING_FILES) if has_objects(folder) else None

    return ObjectChecker(find, settings.objects, settings.device)
