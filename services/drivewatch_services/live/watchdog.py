"""Ends a service that hangs. Compose, like most process managers, restarts only what has exited."""

import os
import sys
import threading
import traceback

LOOK_S = 0.5


class Watchdog:
    """It counts its own looks and reads no clock, so a process that was paused as a whole is not taken for hung."""

    def __init__(self, name: str, limit_s: float) -> None:
        self.name, self.limit_s, self.unfed_s = name, limit_s, 0.0
        self.watched, self.closed = threading.get_ident(), threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def feed(self) -> None:
        self.unfed_s = 0.0

    def _watch(self) -> None:
        while not self.closed.wait(LOOK_S):
            self.unfed_s += LOOK_S
            if self.unfed_s > self.limit_s:
                (place,) = traceback.extract_stack(sys._current_frames()[self.watched], limit=1)
                where = f"{place.name} ({place.filename}:{place.lineno})"
                print(f"drivewatch: {self.name} hung for {self.limit_s:.0f} s in {where}", file=sys.stderr, flush=True)
                os._exit(1)

    def close(self) -> None:
        self.closed.set()
