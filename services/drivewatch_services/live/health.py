"""Turns heartbeats and latencies into `alarm.health`."""

import math
from collections import deque
from collections.abc import Sequence

from drivewatch.alarm_publisher import StateRepeater
from drivewatch.deadlines import NodeDeadlines
from drivewatch.messages import Frame, HealthAlarm, Heartbeat, Message, State
from drivewatch.node import Node, NodeSpec
from drivewatch_services.live.preparation import PREPARE

DEAD_AFTER_S, SURELY_DEAD_AFTER_S = 1.0, 4.0
USUAL_GAPS, RECENT_BEATS = 3.0, 150
"""On a loaded machine, a service may be silent for this many times the longest gap between its recent heartbeats."""
BUS_STALL_S = 0.5
"""Health hears its own heartbeat. If it hears nothing for this long, the silence is its own or the proxy's."""
START_UP_S = 30.0
RECENT_ANSWERS = 40
LATE_FOR_S, LATE_AGAIN_FOR_S = 1.0, 5.0
"""How long a service stays listed after it was late, and after it was late for a second time within the longer span."""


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
        """Returns whether the service has been silent for too long without having finished."""
        if self.beat is None:
            return now - self.heard >= START_UP_S
        usual_s = min(SURELY_DEAD_AFTER_S, USUAL_GAPS * max(self.gaps_s, default=0.0))
        return not self.beat.finished and now - self.heard > max(self.least_silence_s, usual_s)


class Debouncer:
    """Passes a fault on at once, and holds it, so that one which comes and goes is one alarm and not many."""

    def __init__(self) -> None:
        self.faulty = self.recurring = False
        self.last_faulty = -math.inf

    def update(self, faulty: bool, now: float) -> bool:
        """Takes whether the fault is present now, and returns whether to report it."""
        recent = now - self.last_faulty < LATE_AGAIN_FOR_S
        self.recurring = recent and (self.recurring or (faulty and not self.faulty))
        self.faulty = faulty
        if faulty:
            self.last_faulty = now
        return self.recurring or now - self.last_faulty < LATE_FOR_S


class Timeliness:
    """Tells from one node's answers whether it is stale, and whether it is over its budget."""

    def __init__(self, spec: NodeSpec) -> None:
        self.spec, self.deadlines = spec, NodeDeadlines(spec)
        self.late: deque[bool] = deque(maxlen=RECENT_ANSWERS)
        self.stale, self.over_budget = Debouncer(), Debouncer()

    def note(self, message: Message, now: float) -> None:
        self.deadlines.note(message, now)
        if self.spec.is_answered_by(message):
            self.late.append(message.latency_ms > self.spec.budget_ms)

    def is_stale(self, now: float) -> bool:
        """Returns whether an answer is overdue, debounced."""
        return self.stale.update(self.deadlines.overdue(now), now)

    def is_over_budget(self, now: float) -> bool:
        """Returns whether most of the recent answers exceeded the budget, debounced."""
        return self.over_budget.update(sum(self.late) > RECENT_ANSWERS / 2, now)


class Health(Node):
    """Watches the services that should be alive."""

    def __init__(self, services: Sequence[NodeSpec]) -> None:
        self.timeliness = {spec.name: Timeliness(spec) for spec in services if spec.answer}
        # A service sends no heartbeat while it works on a frame. One with a rate of its own may work for long, and is
        # listed as stale meanwhile.
        self.liveness = {
            spec.name: Liveness(max(SURELY_DEAD_AFTER_S if spec.interval_s else DEAD_AFTER_S, spec.timeout_s))
            for spec in services
        }
        self.preparation = Liveness(START_UP_S)
        self.latest = Message()
        self.bus_heard: float | None = None
        self.repeater = StateRepeater()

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
        stale = [name for name, each in self.timeliness.items() if each.is_stale(now) and name not in dead]
        over_budget = [name for name, each in self.timeliness.items() if each.is_over_budget(now) and name not in dead]
        problems = {name: beat.problem for name, beat in beats.items() if beat.problem}
        starting = [name for name in self.liveness if name not in beats or beats[name].starting]
        awaited = self.preparation.beat
        if awaited and not awaited.finished and len(beats) < len(self.liveness):
            problems[PREPARE] = awaited.problem
            if self.preparation.is_dead(now):
                dead.append(PREPARE)
            elif awaited.starting:
                starting.append(PREPARE)
        troubled = dead or stale or over_budget or problems.keys() - starting
        state: State = "alarm" if troubled else "starting" if starting else "clear"
        if not self.repeater.is_due((state, dead, stale, over_budget, problems), now):
            return []
        origin = self.latest.origin()
        return [HealthAlarm(**origin, state=state, dead=dead, stale=stale, over_budget=over_budget, problems=problems)]

    def _note(self, message: Message, now: float) -> None:
        if isinstance(message, Heartbeat):
            if message.service in self.liveness:
                self.liveness[message.service].note(message, now)
            elif message.service == PREPARE:
                self.preparation.note(message, now)
                for service in self.liveness.values():
                    if service.beat is None:  # its time to start runs from the end of `prepare`
                        service.heard = now
            return
        if isinstance(message, Frame):
            self.latest = message
        for each in self.timeliness.values():
            each.note(message, now)
