"""CPU affinity and niceness, which decide which service runs first where cores are few."""

import os

BACKGROUND_NICENESS = 10
NEAR_BUDGET_SHARE = 2 / 3
"""A latency above this share of a service's budget gives it all cores, for `ALL_CORES_S`."""
ALL_CORES_S = 2.0


class CpuAffinity:
    """Keeps this service off one core, so that a core is always free for making and delivering the verdict.

    Every service wakes on the same frame, and niceness alone does not stop them from taking turns with the monitor.
    """

    def __init__(self, background: bool, budget_ms: float) -> None:
        """Sets this process's niceness and cores. Call it before any thread starts: threads inherit both."""
        self.budget_ms, self.all_cores_until = budget_ms, 0.0
        self.all_cores = os.sched_getaffinity(0)
        self.other_cores = self.all_cores - {max(self.all_cores)} or self.all_cores
        if background:
            os.nice(BACKGROUND_NICENESS)
        os.sched_setaffinity(0, self.other_cores)

    def answered(self, latency_ms: float, now: float) -> None:
        """Takes the latency of an answer, and uses all cores for a while if it came near the budget.

        The service's own budget matters more than the verdict's last milliseconds.
        """
        if latency_ms > NEAR_BUDGET_SHARE * self.budget_ms:
            self.all_cores_until = now + ALL_CORES_S
            os.sched_setaffinity(0, self.all_cores)
        elif 0 < self.all_cores_until < now:
            self.all_cores_until = 0.0
            os.sched_setaffinity(0, self.other_cores)
