"""Turning a monitor's verdicts into its alarm topic, which speaks for a whole vehicle."""

import math
from collections.abc import Callable, Iterable

from drivewatch.messages import Alarm, Assessment, Frame, MonitorVerdict, State, Stream

REPEAT_S = 1.0
NO_FRAMES = "no frames are arriving"
WORST_FIRST: tuple[State, ...] = ("alarm", "unavailable", "starting", "clear")


class StateRepeater:
    """Decides when a state is published: on change, and each second for those who join late."""

    def __init__(self) -> None:
        self.published: object = None
        self.due = -math.inf

    def is_due(self, state: object, now: float) -> bool:
        """Says whether to publish the state now, and if so counts it as published."""
        if state == self.published and now < self.due:
            return False
        self.published, self.due = state, now + REPEAT_S
        return True


class AlarmPublisher:
    """Sums up the latest verdicts of one vehicle's cameras. The vehicle is `clear` only if all of them are."""

    def __init__(self, quiet_s: float) -> None:
        self.quiet_s = quiet_s
        self.latest: dict[str, Assessment] = {}
        self.heard: dict[str, float] = {}
        self.repeater = StateRepeater()
        self.since: tuple[str, State, int] = ("", "starting", -1)
        """The run, the state, and the frame where that state began."""

    def note(self, frame: Frame, verdict: MonitorVerdict | None, expected: Iterable[str], now: float) -> None:
        """Takes a frame, its verdict if it has one, and the cameras that its vehicle should be heard from."""
        for camera in expected:
            if camera not in self.heard:
                origin = frame.origin() | {"camera": camera}
                self.heard[camera], self.latest[camera] = now, _NO_FRAME_YET.model_copy(update=origin)
        self.heard[frame.camera] = now
        if verdict:
            self.latest[frame.camera] = verdict

    def step(self, new_alarm: Callable[[Stream], Alarm], now: float) -> Alarm | None:
        """Returns the alarm message if one is due. Its details are those of the camera that is worst off."""
        current = [self._current(camera, now) for camera in self.latest]
        worst = min(current, key=lambda each: (WORST_FIRST.index(each.state), -each.severity), default=_NO_FRAME_YET)
        cameras = [each.camera for each in current if each.state != "clear"]
        reasons = list(dict.fromkeys(reason for each in current for reason in each.reasons))
        if (worst.run_id, worst.state) != self.since[:2]:
            self.since = (worst.run_id, worst.state, worst.frame)
        if not self.repeater.is_due((worst.state, worst.problem, reasons, cameras), now):
            return None
        alarm = new_alarm(worst.stream)
        fields = worst.origin() | {
            "state": worst.state,
            "severity": worst.severity,
            "fired": list(dict.fromkeys(channel for each in current for channel in each.fired)),
            "reasons": reasons,
            "problem": worst.problem,
            "cameras": cameras,
            "since_frame": self.since[2],
        }
        # A monitor's own details, such as boxes, belong to its alarm alone.
        return alarm.model_copy(update=fields) if worst.alarm else type(alarm)(monitor=alarm.monitor, **fields)

    def _current(self, camera: str, now: float) -> Assessment:
        latest = self.latest[camera]
        if now - self.heard[camera] <= self.quiet_s:
            return latest
        return Assessment(**latest.origin(), monitor=latest.monitor, state="unavailable", problem=NO_FRAMES)


_NO_FRAME_YET = Assessment(monitor="none", state="starting")
