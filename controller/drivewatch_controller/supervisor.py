"""The safety supervisor: it passes steering on, and decides how fast the car may go."""

from collections import deque
from collections.abc import Sequence
from statistics import fmean

from drivewatch.messages import Command, Frame, Message, Mode, Steering, Verdict
from drivewatch.node import Node, Unanswered
from drivewatch.settings import SupervisorSettings

BLINDING = {"occlusion", "frozen"}
"""Under these the camera no longer shows the road, so the car stops at once."""
HELD_OVER_S = 1.0
HELD_FOR_S = 2.0
"""Under settings that slow the car for longer, the road would bend away from a held steering."""


class Supervisor(Node):
    def __init__(self, settings: SupervisorSettings) -> None:
        self.settings = settings
        self.speed_shares = {"driving": 1.0, "slowed": settings.slow_share, "creeping": settings.creep_share}
        self._begin_run(Message())

    def _begin_run(self, first: Message) -> None:
        self.latest = first
        self.verdicts = Unanswered(self.settings.timeout_s)
        self.steerings = Unanswered(self.settings.timeout_s)
        self.verdict = Verdict(state="starting")
        self.steering = 0.0
        self.trusted: deque[tuple[float, float]] = deque(maxlen=240)
        """Times and steering values from while there was no alarm."""
        self.mode: Mode = "starting"
        self.cause = ""
        self.alarm_began: float | None = None
        self.troubled = first.time
        """Simulation time when it last had no reason to think all clear."""

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        steered: Steering | None = None
        for message in inbox:
            if message.run_id != self.latest.run_id:
                if message.captured < self.latest.captured:
                    continue  # a straggler from the run before
                self._begin_run(message)
            if message.frame >= self.latest.frame:
                self.latest = message
            if isinstance(message, Frame) and message.steerable:
                self.verdicts.ask(message, now)
                self.steerings.ask(message, now)
            elif isinstance(message, Verdict) and message.frame > self.verdict.frame:
                self.verdicts.answer(message)
                self.verdict = message
            elif isinstance(message, Steering) and message.frame > self.steerings.answered[1]:
                self.steerings.answer(message)
                self.steering, steered = message.steering, message
        before = self.mode
        self.mode, self.cause = self._decide(now)
        if steered and not self.verdict.alarm:
            self.trusted.append((steered.time, steered.steering))
        elif self._holds_steering and self.trusted:
            # A road bends slowly, so the recent mean keeps the lane for as long as braking takes.
            self.steering = fmean(value for time, value in self.trusted if time > self.trusted[-1][0] - HELD_OVER_S)
        # Without steering to pass on, the stop is still repeated for every frame.
        blind = self.steerings.overdue(now) and any(isinstance(message, Frame) for message in inbox)
        if not (steered or blind or self.mode != before):
            return []
        share = self.speed_shares.get(self.mode, 0.0)
        origin = (steered or self.latest).origin()
        return [Command(**origin, steering=self.steering, speed_share=share, mode=self.mode, cause=self.cause)]

    @property
    def _holds_steering(self) -> bool:
        """An alarm says that the steering network is out of its depth, so the car comes to rest without it."""
        if not self.verdict.alarm or self.alarm_began is None:
            return False
        return self.mode == "stopped" or (self.mode == "slowed" and self.latest.time - self.alarm_began < HELD_FOR_S)

    def _decide(self, now: float) -> tuple[Mode, str]:
        time, state = self.latest.time, self.verdict.state
        if missing := self._missing(now):
            self.troubled = time
            return "stopped", missing
        if state == "starting" or self.steerings.answered[1] < 0:
            self.troubled = time
            return "starting", ""
        if state == "alarm":
            self.troubled = time
            self.alarm_began = time if self.alarm_began is None else self.alarm_began
            return self._during_alarm(time - self.alarm_began), ", ".join(self.verdict.reasons)
        if self.mode not in ("starting", "driving") and time - self.troubled < self.settings.resume_after_s:
            return self.mode, self.cause
        self.alarm_began = None
        return "driving", ""

    def _missing(self, now: float) -> str:
        if self.steerings.overdue(now):
            return "no steering"
        if self.verdicts.overdue(now):
            return "no verdicts"
        return "verdicts unavailable" if self.verdict.state == "unavailable" else ""

    def _during_alarm(self, lasted_s: float) -> Mode:
        settings = self.settings
        if lasted_s < settings.stop_after_s:
            sees = BLINDING.isdisjoint(self.verdict.reasons)
            return "slowed" if self.mode in ("driving", "slowed") and sees else "stopped"
        # Weather and camera faults pass by themselves. A strange place does not, as long as the car stands in it.
        creeps, into_cycle_s = divmod(lasted_s - settings.stop_after_s, settings.creep_after_s + settings.creep_s)
        if self.verdict.reasons == ["unknown"] and creeps < settings.creeps and into_cycle_s >= settings.creep_after_s:
            return "creeping"
        return "stopped"
