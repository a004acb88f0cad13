"""Tells a process that waits for a core from one that hangs."""

import time

import psutil

LEAST_LAP_S = 0.1
"""The kernel counts CPU time in hundredths of a second, which a shorter lap could not resolve."""


class StarvationClock:
    """Measures how long a process is ready to run and gets no core, by sampling its main thread's state.

    That time is no sign of a hang, and a restart would only add to the load. A process that sleeps, is stopped or
    spins is charged for its time as usual.
    """

    def __init__(self, pid: int) -> None:
        self.process = psutil.Process(pid)
        self.read_at, self.cpu_s = time.monotonic(), self._cpu_s()

    def _cpu_s(self) -> float:
        times = self.process.cpu_times()
        return float(times.user + times.system)

    def lap_s(self) -> float:
        """Returns the time spent waiting for a core since the last call."""
        if time.monotonic() - self.read_at < LEAST_LAP_S:
            return 0.0
        try:
            with self.process.oneshot():
                runnable, cpu_s = self.process.status() == psutil.STATUS_RUNNING, self._cpu_s()
        except psutil.NoSuchProcess:
            return 0.0
        now = time.monotonic()
        off_core_s = (now - self.read_at) - (cpu_s - self.cpu_s)
        self.read_at, self.cpu_s = now, cpu_s
        return max(0.0, off_core_s) if runnable else 0.0
