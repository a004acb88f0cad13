"""Which service goes first, where cores are few."""

import os

BACKGROUND_NICENESS = 10
PRESSED_SHARE = 2 / 3
"""Of a service's budget."""
RELEASED_S = 2.0


class CpuAffinity:
    """Keeps this service off one core, so that the verdict's way to its subscribers is always clear.

    Every service wakes on the same frame, and niceness alone does not stop them from taking turns with the monitor.
    """

    def __init__(self, background: bool, budget_ms: float) -> None:
        """Make it before any thread starts: threads inherit both niceness and cores."""
        self.budget_ms, self.released_until = budget_ms, 0.0
        self.all_cores = os.sched_getaffinity(0)
        self.other_cores = self.all_cores - {max(self.all_cores)} or self.all_cores
        os.nice(BACKGROUND_NICENESS * background)
        os.sched_setaffinity(0, self.other_cores)

    def answered(self, latency_ms: float, now: float) -> None:
        """Its own budget matters more than the verdict's last milliseconds, so it takes the core back when pressed."""
        if latency_ms > PRESSED_SHARE * self.budget_ms:
            self.released_until = now + RELEASED_S
            os.sched_setaffinity(0, self.all_cores)
        elif 0 < self.released_until < now:
            self.released_until = 0.0
            os.sched_setaffinity(0, self.other_cores)
