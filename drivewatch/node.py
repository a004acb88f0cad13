"""A node is a step function: messages and the time in, messages out. It opens no socket and reads no clock."""

import math
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any

from drivewatch.messages import Alarm, Frame, Message, ObjectVerdict, State, Verdict


class Node(ABC):
    due: float = math.inf
    """When the node next needs a step, even if no message arrives."""
    finished: bool = False
    starting: bool = False
    dropped: int = 0
    """Frames whose picture it could not use."""
    problem: str = ""
    """Trouble that the node survives, for its heartbeat to report."""

    @abstractmethod
    def step(self, inbox: Sequence[Message], now: float) -> list[Message]: ...

    def published(self, message: Message) -> None:  # noqa: B027
        """Called with each of its messages, once that is stamped and sent."""

    def close(self) -> None:  # noqa: B027
        """Release what the node holds."""


class Sender:
    """Signs and numbers the messages of one life of a service."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.sent: Counter[type[Message]] = Counter()

    def sign(self, message: Message, latency_ms: float) -> None:
        message.sender, message.seq, message.latency_ms = self.name, self.sent[type(message)], round(latency_ms, 3)
        self.sent[type(message)] += 1


class Unanswered:
    """Frames that still await some service's answer.

    Waiting is counted from a frame, not from the last answer, so a slow or paused simulator makes nobody late.
    """

    def __init__(self, timeout_s: float, interval_s: float = 0.0) -> None:
        """`interval_s` is for a service with a rate of its own: after an answer, it owes none for that long."""
        self.timeout_s, self.interval_s = timeout_s, interval_s
        self.excused_until = -math.inf
        self.run_id = ""
        self.answered = ("", -1)
        self.waiting: deque[tuple[int, float, float]] = deque(maxlen=1000)

    def ask(self, frame: Frame, now: float) -> None:
        if frame.run_id != self.run_id:
            self.run_id = frame.run_id
            self.waiting.clear()
        # Frames and answers travel on different sockets, so an answer can overtake its frame.
        if not self._settled(frame.frame, frame.time):
            self.waiting.append((frame.frame, frame.time, now))

    def _settled(self, frame: int, time: float) -> bool:
        return self.answered[0] == self.run_id and (frame <= self.answered[1] or time < self.excused_until)

    def answer(self, message: Message) -> None:
        self.answered = (message.run_id, message.frame)
        self.excused_until = message.time + self.interval_s if self.interval_s else -math.inf
        while self.waiting and self._settled(*self.waiting[0][:2]):
            self.waiting.popleft()

    @property
    def due(self) -> float:
        return self.waiting[0][2] + self.timeout_s if self.waiting else math.inf

    def overdue(self, now: float) -> bool:
        return now > self.due


class SecondSourceCheck:
    """Notices two sources on one bus: frames of a run come back after another run has taken over."""

    PROBLEM = "two sources are publishing frames on this bus; stop one, or give it its own [bus] addresses"
    REMEMBERED_S = 3.0

    def __init__(self) -> None:
        self.runs: deque[str] = deque(maxlen=16)
        self.changed = self.conflicted = -math.inf

    def conflict(self, frame: Frame) -> bool:
        """Takes a frame, and says whether two sources have lately been heard in turn."""
        if not self.runs or frame.run_id != self.runs[-1]:
            if frame.run_id in self.runs and frame.captured >= self.changed:
                self.conflicted = frame.captured
            self.runs.append(frame.run_id)
            self.changed = frame.captured
        return 0 <= frame.captured - self.conflicted <= self.REMEMBERED_S


class Repeater:
    """Says when a state is to be published: on change, and each second for those who join late."""

    def __init__(self) -> None:
        self.said: object = None
        self.due = -math.inf

    def should_say(self, state: object, now: float) -> bool:
        if state == self.said and now < self.due:
            return False
        self.said, self.due = state, now + 1.0
        return True


class Announcer:
    """Turns a checker's latest verdict into its alarm topic, which is `unavailable` while no frames come."""

    def __init__(self, model: type[Alarm], quiet_s: float = 1.0) -> None:
        self.model, self.quiet_s = model, quiet_s
        self.heard = 0.0
        self.repeater = Repeater()
        self.since: tuple[str, State, int] = ("", "starting", -1)

    def step(self, latest: Verdict | ObjectVerdict, details: dict[str, Any], gist: object, now: float) -> list[Message]:
        """`gist` is the part of the details whose change is news."""
        state, problem = latest.state, latest.problem
        if latest.frame >= 0 and now - self.heard > self.quiet_s:
            state, problem, details = "unavailable", "no frames are arriving", {}
        if (latest.run_id, state) != self.since[:2]:
            self.since = (latest.run_id, state, latest.frame)
        if not self.repeater.should_say((state, problem, gist), now):
            return []
        return [self.model(**latest.origin(), **details, state=state, problem=problem, since_frame=self.since[2])]
