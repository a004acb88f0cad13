"""The safety supervisor: it passes steering on, and decides how fast the car may go."""

from collections.abc import Sequence

from drivewatch.manifest import REPEATED_PICTURE, ROAD, SCENE, STALE_PICTURE
from drivewatch.messages import NO_COMMANDS, Command, Frame, Message, Mode, Steering, Verdict
from drivewatch.node import Node, Unanswered
from drivewatch.settings import SupervisorSettings
from drivewatch_controller.steering_hold import SteeringHold

BLINDING = {"occlusion", REPEATED_PICTURE, STALE_PICTURE}
"""When these channels fire the camera may no longer show the road, so the car stops at once."""
STRANGE_PLACE = {SCENE, ROAD}
"""The car creeps only if no other channel has fired in the alarm: any other can mean a fault of the camera."""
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
        self.steering = Steering(steering=0.0)
        self.hold = SteeringHold()
        self.mode: Mode = "starting"
        self.cause = ""
        self.owed: Message | None = None
        """The frame whose command has not been sent yet."""
        self.dead_man = False
        self.alarm_began: float | None = None
        self.fired: set[str] = set()
        """Every channel that has fired since the alarm began."""
        self.troubled: float | None = first.time if first.frame > 0 else None
        """Simulation time when it last had no reason to think all clear. That includes all that it did not see."""

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        for message in inbox:
            self._take(message, now)
        before = self.mode
        self.mode, self.cause = self._decide(now)
        # Without steering to pass on, the stop is still repeated for every frame.
        blind = (self.steerings.overdue(now) or self.dead_man) and any(isinstance(each, Frame) for each in inbox)
        if self.owed is None and (blind or self.mode != before):
            self.owed = self.latest
        share = self.speed_shares.get(self.mode, 0.0)
        if self.owed is None or (share and not self._is_fresh(self.verdict, now)):
            return []
        steering = self.hold.steering() if self._holds_steering else self.steering.steering
        origin, self.owed = self.owed.origin(), None
        return [Command(**origin, steering=steering, speed_share=share, mode=self.mode, cause=self.cause)]

    def _take(self, message: Message, now: float) -> None:
        if message.run_id != self.latest.run_id or self.latest.frame < 0:
            if message.captured < self.latest.captured:
                return  # a straggler from the run before
            self._begin_run(message)
        if message.frame >= self.latest.frame:
            self.latest = message
        if isinstance(message, Frame) and message.steerable:
            self.verdicts.ask(message, now)
            self.steerings.ask(message, now)
            self.dead_man = message.dead_man
            if (standing := message.standing_alarm) and self.mode != "driving":
                if self.alarm_began is None or standing.since_s < self.alarm_began:
                    self.alarm_began = standing.since_s
                self.fired.update(standing.fired)
        elif isinstance(message, Verdict) and message.frame > self.verdict.frame:
            unseen = message.frame > self.verdict.frame + 1 and self.verdict.frame >= 0
            if unseen and message.time - self.verdict.time > self.settings.timeout_s:
                self.troubled = message.time
            if message.alarm:  # also if a later verdict of this batch is clear
                self.troubled = message.time
                self.fired.update(message.fired)
            self.verdicts.answer(message)
            self.hold.note_verdict(message)
            self.verdict = message
        elif isinstance(message, Steering) and message.frame > self.steering.frame:
            self.steerings.answer(message)
            self.hold.note_steering(message)
            self.steering = self.owed = message

    def _is_fresh(self, verdict: Verdict, now: float) -> bool:
        """Whether the car may move on this verdict. If not, the command waits for the next one, or for the timeout."""
        timeout_s = self.settings.timeout_s
        return now - verdict.captured <= timeout_s and self.latest.time - verdict.time <= timeout_s

    @property
    def _holds_steering(self) -> bool:
        """An alarm says that the steering network is out of its depth, so the car comes to rest without it."""
        if self.verdict.state == "unavailable":
            return True
        if self.verdict.state == "clear" or self.alarm_began is None:
            return False
        if self.mode == "slowed":
            return self.latest.time - self.alarm_began < HELD_FOR_S
        return self.mode != "creeping"

    def _decide(self, now: float) -> tuple[Mode, str]:
        time, state = self.latest.time, self.verdict.state
        if missing := self._missing(now):
            self.troubled = time
            return "stopped", missing
        if state == "starting" or self.steering.frame < 0:
            if self.mode != "starting" or self.troubled is not None:
                self.troubled = time
            return "starting", ""
        if state == "alarm":
            self.troubled = time
            self.alarm_began = time if self.alarm_began is None else self.alarm_began
            return self._during_alarm(time - self.alarm_began), ", ".join(self.verdict.reasons)
        lasted = self.troubled is None or self.verdict.time - self.troubled >= self.settings.resume_after_s
        if self.mode != "driving" and not (lasted and self._is_fresh(self.verdict, now)):
            return self.mode, self.cause
        self.alarm_began = None
        self.fired.clear()
        return "driving", ""

    def _missing(self, now: float) -> str:
        if self.steerings.overdue(now):
            return "no steering"
        if self.verdicts.overdue(now):
            return "no verdicts"
        if self.verdict.state == "unavailable":
            return "verdicts unavailable"
        if self.dead_man:  # the bridge's timeout can end just before this one, so a known cause is kept
            return self.cause if self.mode == "stopped" else NO_COMMANDS
        return ""

    def _during_alarm(self, lasted_s: float) -> Mode:
        settings = self.settings
        if lasted_s < settings.stop_after_s:
            sees = BLINDING.isdisjoint(self.fired)
            return "slowed" if self.mode in ("driving", "slowed") and sees else "stopped"
        # Weather and camera faults pass by themselves. A strange place does not, as long as the car stands in it.
        strange_place = bool(self.fired) and self.fired <= STRANGE_PLACE
        creeps, into_cycle_s = divmod(lasted_s - settings.stop_after_s, settings.creep_after_s + settings.creep_s)
        if strange_place and creeps < settings.creeps and into_cycle_s >= settings.creep_after_s:
            return "creeping"
        return "stopped"
