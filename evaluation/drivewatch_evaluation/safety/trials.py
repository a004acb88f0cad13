"""Driving one scenario with the supervisor off and on."""

from collections.abc import Iterable, Iterator

from pydantic import BaseModel

from drivewatch.messages import Mode
from drivewatch.settings import Settings
from drivewatch_evaluation.lane_keeping import LaneKeeping
from drivewatch_evaluation.safety.plan import Planned
from drivewatch_pipeline.lockstep import Tick, drive

AFTER_DEPARTURE_S = 3.0
"""How long a drive goes on after the car has left its lane, to see whether it hits anything."""


class Outcome(BaseModel):
    """What happened in one drive through a scenario."""

    departure_s: float | None = None
    collided: bool = False
    alarm_s: float | None = None
    """When the alarm began that was on at the departure or, without one, at the end."""
    alarms: list[tuple[float, float]] = []
    """The first and last time of each stretch, up to the departure, in which any monitor of the policy alarmed."""
    first_alarm: str = ""
    """The monitor and the reasons of the first of them."""
    slowed_s: float = 0.0
    stops: int = 0
    first_stop_s: float | None = None
    first_stop_cause: str = ""
    last_mode: Mode = "starting"
    distance_m: float = 0.0
    seconds: float = 0.0

    @property
    def warning_s(self) -> float | None:
        """How long the alarm came before the lane departure, or None unless there were both."""
        return None if self.departure_s is None or self.alarm_s is None else self.departure_s - self.alarm_s

    def follow(self, ticks: Iterable[Tick], fps: float) -> Iterator[Tick]:
        """Passes a drive's ticks on, and notes what happens in them."""
        keeping = LaneKeeping()
        for tick in ticks:
            truth, command = tick.truth, tick.command
            self.distance_m, self.collided = truth.distance_m, self.collided or truth.collided
            self.seconds = truth.time + 1 / fps
            if keeping.note(truth, fps) and self.departure_s is None:
                self.departure_s = truth.time
            if self.departure_s is None:
                self._note_alarm(any(verdict.alarm for verdict in tick.verdicts), truth.time)
                if not self.first_alarm and (alarm := next((each for each in tick.verdicts if each.alarm), None)):
                    self.first_alarm = f"{alarm.monitor}: {', '.join(alarm.reasons)}"
            if command.mode == "slowed":
                self.slowed_s += 1 / fps
            if command.mode == "stopped" and self.last_mode not in ("stopped", "creeping"):
                self.stops += 1
                if self.stops == 1:
                    self.first_stop_s, self.first_stop_cause = truth.time, command.cause
            self.last_mode = command.mode
            yield tick

    def _note_alarm(self, alarm: bool, time: float) -> None:
        if not alarm:
            self.alarm_s = None
        elif self.alarm_s is None:
            self.alarm_s = time
            self.alarms.append((time, time))
        else:
            self.alarms[-1] = (self.alarm_s, time)


class Trial(BaseModel):
    """One scenario's outcomes with the supervisor off and on."""

    kind: str
    seed: int
    severity: float | None = None
    off: Outcome
    on: Outcome


def run_trial(settings: Settings, planned: Planned) -> Trial:
    """Drives one scenario with the supervisor off, and again with it on."""
    return finish_trial(settings, planned, _outcome(settings, planned, supervised=False))


def finish_trial(settings: Settings, planned: Planned, off: Outcome) -> Trial:
    """Adds the drive with the supervisor on. Without any alarm it would be the same drive, so it is not repeated."""
    same = not off.alarms and off.departure_s is None
    on = off.model_copy(deep=True) if same else _outcome(settings, planned, supervised=True)
    return Trial(kind=planned.kind, seed=planned.scenario.seed, severity=planned.severity, off=off, on=on)


def _outcome(settings: Settings, planned: Planned, supervised: bool) -> Outcome:
    """Drives until the scenario ends, the car hits something, or a few seconds after it has left its lane."""
    outcome = Outcome()
    for tick in outcome.follow(drive(planned.scenario, settings, supervised), settings.camera.fps):
        departed = outcome.departure_s is not None and tick.truth.time >= outcome.departure_s + AFTER_DEPARTURE_S
        if departed or outcome.collided:
            break
    return outcome
