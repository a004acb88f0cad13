"""Keeping just what lies within some seconds of an alarm, for clips and for recordings."""

import math
from collections import deque
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")
MOST_AROUND_S = 60.0
MOST_WAITING = 100_000
"""A bound for a clock that stands still while items keep coming."""


class Kept(NamedTuple, Generic[T]):
    """Items to keep, and whether they begin a new stretch."""

    items: list[T]
    begins: bool


class AroundAlarms(Generic[T]):
    """Holds back the latest items, and releases those near an alarm. Alarms whose margins meet share one stretch."""

    def __init__(self, margin_s: float) -> None:
        self.margin_s = margin_s + 1e-6
        self.waiting: deque[tuple[float, T]] = deque(maxlen=MOST_WAITING)
        self.alarmed_s, self.dropped = -math.inf, True

    def push(self, item: T, time: float, in_alarm: bool) -> Kept[T]:
        """Takes the next item, on a clock that never runs backwards."""
        self.waiting.append((time, item))
        while time - self.waiting[0][0] > self.margin_s:
            self.waiting.popleft()
            self.dropped = True
        if in_alarm:
            self.alarmed_s = time
        if time - self.alarmed_s > self.margin_s:
            return Kept([], False)
        kept = Kept([each for _, each in self.waiting], self.dropped)
        self.waiting.clear()
        self.dropped = False
        return kept
