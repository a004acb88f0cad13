"""Turns heartbeats and latencies into `alarm.health`."""

from collections import deque
from collections.abc import Sequence

from drivewatch.messages import Frame, HealthAlarm, Heartbeat, Message, State
from drivewatch.node import Node, Repeater, Unanswered

DEAD_AFTER_S = 1.0
START_UP_S = 30.0
RECENT_ANSWERS = 40


class Health(Node):
    def __init__(
        self, services: dict[str, type[Message] | None], budgets_ms: dict[str, float], timeouts_s: dict[str, float]
    ) -> None:
        """`services` gives, for each that should be alive, what it owes for every frame."""
        self.services, self.budgets_ms = list(services), budgets_ms
        self.answerers = {model: name for name, model in services.items() if model}
        self.unanswered = {name: Unanswered(timeouts_s[name]) for name in self.answerers.values()}
        self.late: dict[str, deque[bool]] = {name: deque(maxlen=RECENT_ANSWERS) for name in self.unanswered}
        # A service sends no heartbeat while it works on a frame.
        self.silence_s = {name: max(DEAD_AFTER_S, timeouts_s[name]) for name in services}
        self.heard: dict[str, float] = {}
        self.problems: dict[str, str] = {}
        self.latest = Message()
        self.started: float | None = None
        self.repeater = Repeater()

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        self.started = now if self.started is None else self.started
        for message in inbox:
            self._note(message, now)
        awaited = [name for name in self.services if name not in self.heard and now - self.started < START_UP_S]
        dead = [
            n for n in self.services if n not in awaited and now - self.heard.get(n, self.started) > self.silence_s[n]
        ]
        stale = [name for name, frames in self.unanswered.items() if frames.overdue(now) and name not in dead]
        over_budget = [name for name, late in self.late.items() if sum(late) > RECENT_ANSWERS / 2 and name not in dead]
        problems = {name: problem for name, problem in self.problems.items() if problem}
        state: State = "alarm" if dead or stale or over_budget or problems else "starting" if awaited else "clear"
        if not self.repeater.should_say((state, dead, stale, over_budget, problems), now):
            return []
        origin = self.latest.origin()
        return [HealthAlarm(**origin, state=state, dead=dead, stale=stale, over_budget=over_budget, problems=problems)]

    def _note(self, message: Message, now: float) -> None:
        if isinstance(message, Heartbeat):
            self.heard[message.service] = now
            self.problems[message.service] = message.problem
        elif isinstance(message, Frame):
            self.latest = message
            for frames in self.unanswered.values():
                frames.ask(message, now)
        elif name := self.answerers.get(type(message)):
            self.unanswered[name].answer(message)
            self.late[name].append(message.latency_ms > self.budgets_ms[name])
