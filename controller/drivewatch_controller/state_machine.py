"""The state machine that turns the policy's decisions into a driving mode. It knows nothing of messages or monitors."""

from drivewatch.messages import Mode
from drivewatch.settings import SupervisorSettings
from drivewatch_controller.policy import Action, Decision

SLOWED_HOLD_S = 2.0
"""The longest that a slowed car holds its steering. Over a longer time, the road would bend away from it."""
VOUCHED_SHARE, UNVOUCHED_SHARE, STOP_AFTER_S = 0.6, 0.25, 1.5
"""What stands for `slow_share` and `stop_after_s` where the settings have none."""


class DrivingStateMachine:
    """Slows, stops, creeps and resumes one vehicle. All its times are the simulation's."""

    def __init__(self, settings: SupervisorSettings) -> None:
        self.settings = settings
        self.stop_after_s = STOP_AFTER_S if settings.stop_after_s is None else settings.stop_after_s
        self.mode: Mode = "starting"
        self.cause, self.has_moved = "", False
        self.stop_began: float | None = None
        """When the alarm began that is bringing the car to rest, or keeps it there."""
        self.last_trouble: dict[Action, float] = {}
        """For driving and for driving slowly: the latest time that was not known to allow it."""

    @property
    def speed_share(self) -> float:
        """Returns the share of the cruising speed that the present mode allows."""
        if self.mode not in ("slowed", "released"):
            return {"driving": 1.0, "creeping": self.settings.creep_share}.get(self.mode, 0.0)
        if self.settings.slow_share is not None:
            return self.settings.slow_share
        return VOUCHED_SHARE if self.mode == "slowed" and self.stop_began is None else UNVOUCHED_SHARE

    def note_trouble(self, time: float, action: Action = Action.STOP) -> None:
        """Notes a time that called for this action. The wait before any milder one counts from the latest such time."""
        for milder in (Action.DRIVE, Action.SLOW):
            if milder < action:
                self.last_trouble[milder] = max(time, self.last_trouble.get(milder, time))

    def note_earlier_alarm(self, began: float) -> None:
        """Adopts the start time of an alarm that began before this state machine was created."""
        if not self.has_moved:
            self.stop_began = began if self.stop_began is None else min(self.stop_began, began)

    def update(self, decision: Decision, time: float, judged_until: float | None) -> None:
        """Moves to the next mode. `judged_until` is the time of the oldest verdict, or None if any is not fresh."""
        action = decision.action
        if action != Action.DO_NOT_START or self.mode != "starting" or self.last_trouble:
            self.note_trouble(time, action)  # all but the first start of a run
        if action == Action.DRIVE:
            if self.mode == "driving" or self._has_lasted(action, judged_until):
                self._move("driving", "")
        elif action == Action.RELEASE:
            self._move("released", decision.cause)
        elif action == Action.SLOW:
            rolling = self.mode in ("driving", "slowed", "released") and self.stop_began is None
            if rolling or self._has_lasted(action, judged_until):
                self._move("slowed", decision.cause)
        elif decision.alarm:
            self.stop_began = time if self.stop_began is None else self.stop_began
            self.mode, self.cause = self._mode_in_alarm(decision, time - self.stop_began), decision.cause
        else:
            self.mode, self.cause = "starting" if action == Action.DO_NOT_START else "stopped", decision.cause

    def _move(self, mode: Mode, cause: str) -> None:
        self.mode, self.cause, self.stop_began, self.has_moved = mode, cause, None, True

    def _has_lasted(self, action: Action, judged_until: float | None) -> bool:
        """Says whether the verdicts have allowed this action for long enough."""
        if judged_until is None:
            return False
        return (
            action not in self.last_trouble or judged_until - self.last_trouble[action] >= self.settings.resume_after_s
        )

    def _mode_in_alarm(self, decision: Decision, lasted_s: float) -> Mode:
        settings = self.settings
        if lasted_s < self.stop_after_s:
            return "slowed" if decision.action != Action.STOP and self.mode in ("driving", "slowed") else "stopped"
        creeps, into_cycle_s = divmod(lasted_s - self.stop_after_s, settings.creep_after_s + settings.creep_s)
        if decision.may_creep and creeps < settings.creeps and into_cycle_s >= settings.creep_after_s:
            return "creeping"
        return "stopped"

    def is_coming_to_rest(self, time: float) -> bool:
        """Says whether an alarm is bringing the car to rest, which it does without the steering network."""
        if self.stop_began is None or self.mode == "creeping":
            return False
        return self.mode != "slowed" or time - self.stop_began < SLOWED_HOLD_S
