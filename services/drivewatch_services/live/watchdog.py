"""Ends a service that hangs. Compose, like most process managers, restarts only what has exited."""

import logging
import os
import sys
import threading
import traceback

from drivewatch_services.live.starvation import StarvationClock

log = logging.getLogger(__name__)
CHECK_S = 0.5


class Watchdog:
    """Ends the process unless it is fed.

    It counts its own checks, so a pause is not taken for a hang. Nor is a wait for a core.
    """

    def __init__(self, limit_s: float) -> None:
        self.limit_s, self.unfed_s = limit_s, 0.0
        self.watched, self.closed = threading.get_ident(), threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def feed(self) -> None:
        """Restarts the countdown."""
        self.unfed_s = 0.0

    def _watch(self) -> None:
        starvation = StarvationClock(os.getpid())
        while not self.closed.wait(CHECK_S):
            self.unfed_s += max(0.0, CHECK_S - starvation.lap_s())
            if self.unfed_s > self.limit_s:
                (place,) = traceback.extract_stack(sys._current_frames()[self.watched], limit=1)
                log.critical("hung for %.0f s in %s (%s:%s)", self.limit_s, place.name, place.filename, place.lineno)
                os._exit(1)

    def close(self) -> None:
        self.closed.set()
