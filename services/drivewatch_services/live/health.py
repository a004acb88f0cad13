"""Turns heartbeats and latencies into `alarm.health`."""

import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing

from drivewatch.bus import Bus
from drivewatch.errors import UserError
from drivewatch.messages import Frame, HealthAlarm, Heartbeat, Message, State, Steering
from drivewatch.node import Node, Repeater, Unanswered
from drivewatch.settings import Settings
from drivewatch_services.live.processes import PROXY

CHECK_S = 3.0
DEAD_AFTER_S = 1.0
START_UP_S = 30.0
RECENT_ANSWERS = 40


class Health(Node):
    def __init__(
        self,
        services: dict[str, type[Message] | None],
        budgets_ms: dict[str, float],
        timeouts_s: dict[str, float],
        intervals_s: dict[str, float],
    ) -> None:
        """`services` gives, for each that should be alive, what it owes for each frame or interval."""
        self.services, self.budgets_ms = list(services), budgets_ms
        self.answerers = {model: name for name, model in services.items() if model}
        self.unanswered = {
            name: Unanswered(timeouts_s[name], intervals_s.get(name, 0)) for name in self.answerers.values()
        }
        self.late: dict[str, deque[bool]] = {name: deque(maxlen=RECENT_ANSWERS) for name in self.unanswered}
        # A service sends no heartbeat while it works on a frame.
        self.silence_s = {name: max(DEAD_AFTER_S, timeouts_s[name]) for name in services}
        self.heard: dict[str, float] = {}
        self.problems: dict[str, str] = {}
        self.starting_up: dict[str, bool] = {}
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
        starting = [name for name, waits in self.starting_up.items() if waits]
        troubled = dead or stale or over_budget or problems.keys() - starting
        state: State = "alarm" if troubled else "starting" if awaited or starting else "clear"
        if not self.repeater.should_say((state, dead, stale, over_budget, problems), now):
            return []
        origin = self.latest.origin()
        return [HealthAlarm(**origin, state=state, dead=dead, stale=stale, over_budget=over_budget, problems=problems)]

    def _note(self, message: Message, now: float) -> None:
        if isinstance(message, Heartbeat):
            self.heard[message.service] = now
            self.problems[message.service] = message.problem
            self.starting_up[message.service] = message.starting
        elif isinstance(message, Frame):
            self.latest = message
            for model, name in self.answerers.items():
                if message.steerable or not issubclass(model, Steering):
                    self.unanswered[name].ask(message, now)
                else:
                    self.unanswered[name].waiting.clear()
        elif type(message) in self.answerers:
            name = self.answerers[type(message)]
            self.unanswered[name].answer(message)
            self.late[name].append(message.latency_ms > self.budgets_ms[name])


def await_heartbeat(service: str, settings: Settings) -> None:
    """The proxy sends none, and shows that it is alive by carrying the handshake."""
    deadline = time.monotonic() + CHECK_S
    with closing(Bus(settings.bus, [Heartbeat], patience_s=CHECK_S)) as bus:
        while service != PROXY and not any(isinstance(m, Heartbeat) and m.service == service for m in bus.receive(0.1)):
            if time.monotonic() > deadline:
                raise UserError(f"no heartbeat from {service} within {CHECK_S:g} s")
