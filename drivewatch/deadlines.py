"""Tracking which frames still wait for a node's answer."""

import math
from collections import deque
from typing import NamedTuple

from drivewatch.messages import Frame, Message, Stream
from drivewatch.node import NodeSpec
from drivewatch.streams import MOST_STREAMS


class _WaitingFrame(NamedTuple):
    frame: int
    time: float
    asked_at: float


class DeadlineTracker:
    """Tracks the frames of one stream that still wait for an answer.

    Waiting is counted from a frame, not from the last answer, so a slow or paused simulator makes nobody late.
    """

    def __init__(self, timeout_s: float, interval_s: float = 0.0) -> None:
        """Creates a tracker that allows `timeout_s` for each answer.

        `interval_s` is for a node with a rate of its own: after an answer, it owes none for that long.
        """
        self.timeout_s, self.interval_s = timeout_s, interval_s
        self.excused_until = -math.inf
        self.run_id = ""
        self.answered = ("", -1)
        self.waiting: deque[_WaitingFrame] = deque(maxlen=1000)

    def ask(self, frame: Frame, now: float) -> None:
        """Starts the clock for a frame."""
        if frame.run_id != self.run_id:
            self.run_id = frame.run_id
            self.waiting.clear()
        # Frames and answers travel on different sockets, so an answer can overtake its frame.
        if not self._is_settled(frame.frame, frame.time):
            self.waiting.append(_WaitingFrame(frame.frame, frame.time, now))

    def needs_no_answer(self, message: Message) -> bool:
        """Says whether the frame that a message is about has been answered, or falls between two answers."""
        return self.answered[0] == message.run_id and self._is_covered(message.frame, message.time)

    def _is_covered(self, frame: int, time: float) -> bool:
        return frame <= self.answered[1] or time < self.excused_until

    def _is_settled(self, frame: int, time: float) -> bool:
        return self.answered[0] == self.run_id and self._is_covered(frame, time)

    def answer(self, message: Message) -> None:
        """Stops the clock for the frame that a message is about, and for all before it."""
        self.answered = (message.run_id, message.frame)
        self.excused_until = message.time + self.interval_s if self.interval_s else -math.inf
        while self.waiting and self._is_settled(self.waiting[0].frame, self.waiting[0].time):
            self.waiting.popleft()

    def give_up(self) -> None:
        """Makes the waiting frames overdue at once, when it is known that no answer will come."""
        if self.waiting:
            self.waiting[0] = self.waiting[0]._replace(asked_at=-math.inf)

    @property
    def due(self) -> float:
        """Returns the deadline of the oldest waiting frame, or infinity if none is waiting."""
        return self.waiting[0].asked_at + self.timeout_s if self.waiting else math.inf

    def overdue(self, now: float) -> bool:
        return now > self.due


class NodeDeadlines:
    """Tracks the answers that one node owes: a monitor for each camera, and any other node for each vehicle."""

    def __init__(self, spec: NodeSpec) -> None:
        self.spec = spec
        self.trackers: dict[Stream, DeadlineTracker] = {}

    def note(self, message: Message, now: float) -> None:
        """Starts the clock for a frame, or stops it for this node's answer. Other messages are ignored."""
        if not (isinstance(message, Frame) or self.spec.is_answered_by(message)):
            return
        if not self.spec.judges(message.camera):
            return
        stream = message.stream if self.spec.monitor else Stream(message.vehicle, "")
        if stream not in self.trackers:
            if len(self.trackers) == MOST_STREAMS:
                return
            self.trackers[stream] = DeadlineTracker(self.spec.timeout_s, self.spec.interval_s)
        tracker = self.trackers[stream]
        if not isinstance(message, Frame):
            tracker.answer(message)
        elif message.steerable or self.spec.monitor:
            tracker.ask(message, now)
        else:
            tracker.waiting.clear()

    def overdue(self, now: float) -> bool:
        return any(tracker.overdue(now) for tracker in self.trackers.values())
