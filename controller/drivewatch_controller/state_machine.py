"""The state machine that turns the policy's decisions into a driving mode. It knows nothing of messages or monitors."""

from drivewatch.messages import Mode
from drivewatch.settings import SupervisorSettings
from drivewatch_controller.policy import Action, Decision

SLOWED_HOLD_S = 2.0
"""The longest that a slowed car holds its steering. Over a longer time, the road would bend away from it."""


class DrivingStateMachine:
    """Slows, stops, creeps and resumes one vehicle. All its times are the simulation's."""

    def __init__(self, settings: SupervisorSettings) -> None:
        self.settings = settings
        self.mode: Mode = "starting"
        self.cause = ""
        self.alarm_began: float | None = None
        self.last_trouble: float | None = None
        """The latest time that was not known to be clear; None if there has been none."""

    @property
    def speed_share(self) -> float:
        """Returns the share of the cruising speed that the present mode allows."""
        shares = {"driving": 1.0, "slowed": self.settings.slow_share, "creeping": self.settings.creep_share}
        return shares.get(self.mode, 0.0)

    def note_trouble(self, time: float) -> None:
        """Notes a time that was not known to be clear. The wait before driving on counts from the latest such time."""
        self.last_trouble = time if self.last_trouble is None else max(self.last_trouble, time)

    def note_earlier_alarm(self, began: float) -> None:
        """Adopts the start time of an alarm that began before this state machine was created."""
        if self.mode != "driving":
            self.alarm_began = began if self.alarm_began is None else min(self.alarm_began, began)

    def update(self, decision: Decision, time: float, judged_until: float | None) -> None:
        """Moves to the next mode. `judged_until` is the time of the oldest verdict, or None if any is not fresh."""
        if decision.action == Action.DRIVE:
            if self.mode == "driving" or self._clear_has_lasted(judged_until):
                self.mode, self.cause, self.alarm_began = "driving", "", None
            return
        if decision.action != Action.DO_NOT_START or self.mode != "starting" or self.last_trouble is not None:
            self.note_trouble(time)  # all but the first start of a run
        if decision.alarm:
            self.alarm_began = time if self.alarm_began is None else self.alarm_began
            self.mode = self._mode_in_alarm(decision, time - self.alarm_began)
        else:
            self.mode = "starting" if decision.action == Action.DO_NOT_START else "stopped"
        self.cause = decision.cause

    def _clear_has_lasted(self, judged_until: float | None) -> bool:
        if judged_until is None:
            return False
        return self.last_trouble is None or judged_until - self.last_trouble >= self.settings.resume_after_s

    def _mode_in_alarm(self, decision: Decision, lasted_s: float) -> Mode:
        settings = self.settings
        if lasted_s < settings.stop_after_s:
            return "slowed" if decision.action == Action.SLOW and self.mode in ("driving", "slowed") else "stopped"
        creeps, into_cycle_s = divmod(lasted_s - settings.stop_after_s, settings.creep_after_s + settings.creep_s)
        if decision.may_creep and creeps < settings.creeps and into_cycle_s >= settings.creep_after_s:
            return "creeping"
        return "stopped"

    def is_coming_to_rest(self, time: float) -> bool:
        """Says whether an alarm is bringing the car to rest, which it does without the steering network."""
        if self.alarm_began is None or self.mode == "creeping":
            return False
        return self.mode != "slowed" or time - self.alarm_began < SLOWED_HOLD_S
