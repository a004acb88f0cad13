"""Delaying a stream of values, as a queue that has fallen behind does."""

from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")


class Lag(Generic[T]):
    """Gives out one value for each that it takes. While the lag grows it repeats a value, and never goes back."""

    def __init__(self, fps: float) -> None:
        self.fps = fps
        self.queue: deque[T] = deque()

    def delayed(self, value: T, lag_s: float) -> T:
        """Takes the newest value, and returns the one from `lag_s` ago."""
        self.queue.append(value)
        while len(self.queue) > 1 + round(lag_s * self.fps):
            self.queue.popleft()
        return self.queue[0]
