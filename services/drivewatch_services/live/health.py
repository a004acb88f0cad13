"""Turns heartbeats and latencies into `alarm.health`."""

import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing

from drivewatch.bus import Bus
from drivewatch.errors import UserError
from drivewatch.messages import Command, Frame, HealthAlarm, Heartbeat, Message, State, Steering
from drivewatch.node import Node, Repeater, Unanswered
from drivewatch.settings import Settings
from drivewatch_services.live.processes import PROXY

CHECK_S = 3.0
DEAD_AFTER_S, SURELY_DEAD_AFTER_S = 1.0, 4.0
USUAL_GAPS, RECENT_BEATS = 3.0, 150
"""On a loaded machine, a service may be silent for this many times the longest gap between its recent heartbeats."""
BUS_STALL_S = 0.5
"""Health hears its own heartbeat. If it hears nothing for this long, the silence is its own or the proxy's."""
START_UP_S = 30.0
RECENT_ANSWERS = 40
LATE_FOR_S = 5.0
"""A service that is late for the second time in this long stays listed until it has been on time for as long."""


class Liveness:
    """Tells from one service's heartbeats whether it is alive."""

    def __init__(self, least_silence_s: float) -> None:
        self.least_silence_s = least_silence_s
        self.beat: Heartbeat | None = None
        self.heard = 0.0
        self.gaps_s: deque[float] = deque(maxlen=RECENT_BEATS)

    def note(self, beat: Heartbeat, now: float) -> None:
        if self.beat and self.beat.sender == beat.sender:
            self.gaps_s.append(now - self.heard)
        self.beat, self.heard = beat, now

    def is_dead(self, now: float) -> bool:
        if self.beat is None:
            return now - self.heard >= START_UP_S
        usual_s = min(SURELY_DEAD_AFTER_S, USUAL_GAPS * max(self.gaps_s, default=0.0))
        return not self.beat.finished and now - self.heard > max(self.least_silence_s, usual_s)


class Debouncer:
    """Passes a fault on at once, and holds it if it keeps coming back, so that it is one alarm and not many."""

    def __init__(self) -> None:
        self.faulty = self.recurring = False
        self.last_faulty = -math.inf

    def update(self, faulty: bool, now: float) -> bool:
        recent = now - self.last_faulty < LATE_FOR_S
        self.recurring = recent and (self.recurring or (faulty and not self.faulty))
        self.faulty, self.last_faulty = faulty, now if faulty else self.last_faulty
        return faulty or self.recurring


class Health(Node):
    def __init__(
        self,
        services: dict[str, type[Message] | None],
        budgets_ms: dict[str, float],
        timeouts_s: dict[str, float],
        intervals_s: dict[str, float],
    ) -> None:
        """`services` gives, for each that should be alive, what it owes for each frame or interval."""
        self.budgets_ms = budgets_ms
        self.answerers = {model: name for name, model in services.items() if model}
        self.unanswered = {
            name: Unanswered(timeouts_s[name], intervals_s.get(name, 0)) for name in self.answerers.values()
        }
        self.late: dict[str, deque[bool]] = {name: deque(maxlen=RECENT_ANSWERS) for name in self.unanswered}
        self.stale = {name: Debouncer() for name in self.unanswered}
        self.over_budget = {name: Debouncer() for name in self.unanswered}
        # A service sends no heartbeat while it works on a frame. One with a rate of its own may work for long, and is
        # listed as stale meanwhile.
        self.liveness = {
            name: Liveness(max(SURELY_DEAD_AFTER_S if name in intervals_s else DEAD_AFTER_S, timeouts_s[name]))
            for name in services
        }
        self.latest = Message()
        self.bus_heard: float | None = None
        self.repeater = Repeater()

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        if self.bus_heard is None:
            self.bus_heard = now
            for each in self.liveness.values():
                each.heard = now
        if inbox:
            if now - self.bus_heard > BUS_STALL_S:
                for each in self.liveness.values():
                    each.heard += now - self.bus_heard
            self.bus_heard = now
        for message in inbox:
            self._note(message, now)
        if now - self.bus_heard > BUS_STALL_S:
            return []  # it knows nothing now, and subscribers take its silence for that
        beats = {name: each.beat for name, each in self.liveness.items() if each.beat}
        dead = [name for name, each in self.liveness.items() if each.is_dead(now)]
        stale = [name for name, frames in self.unanswered.items() if self.stale[name].update(frames.overdue(now), now)]
        over_budget = [
            name
            for name, late in self.late.items()
            if self.over_budget[name].update(sum(late) > RECENT_ANSWERS / 2, now)
        ]
        stale, over_budget = ([name for name in names if name not in dead] for names in (stale, over_budget))
        problems = {name: beat.problem for name, beat in beats.items() if beat.problem}
        starting = [name for name in self.liveness if name not in beats or beats[name].starting]
        troubled = dead or stale or over_budget or problems.keys() - starting
        state: State = "alarm" if troubled else "starting" if starting else "clear"
        if not self.repeater.should_say((state, dead, stale, over_budget, problems), now):
            return []
        origin = self.latest.origin()
        return [HealthAlarm(**origin, state=state, dead=dead, stale=stale, over_budget=over_budget, problems=problems)]

    def _note(self, message: Message, now: float) -> None:
        if isinstance(message, Heartbeat):
            if message.service in self.liveness:
                self.liveness[message.service].note(message, now)
        elif isinstance(message, Frame):
            self.latest = message
            for model, name in self.answerers.items():
                if message.steerable or not issubclass(model, Steering):
                    self.unanswered[name].ask(message, now)
                else:
                    self.unanswered[name].waiting.clear()
        elif type(message) in self.answerers and not (isinstance(message, Command) and message.dead_man):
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
