"""The CUSUM test."""

from dataclasses import dataclass


@dataclass
class Cusum:
    """A capped cumulative sum: S ← min(cap, max(0, S + log M − ω)).

    Without the cap, an alarm would outlast its cause by as long as the cause ran.
    """

    drift: float
    cap: float
    value: float = 0.0

    def update(self, log_martingale: float, weight: float = 1.0) -> float:
        self.value = min(self.cap, max(0.0, self.value + weight * (log_martingale - self.drift)))
        return self.value
