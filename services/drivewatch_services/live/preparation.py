"""`drivewatch prepare` on the bus: it says what is awaited, and the services that wait for it end if it fails."""

import logging
import math
import secrets
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

from drivewatch.bus import Bus
from drivewatch.errors import UserError
from drivewatch.messages import Heartbeat
from drivewatch.node import HEARTBEAT_S, Sender
from drivewatch.progress import ProgressBar
from drivewatch.settings import Settings
from drivewatch.topics import HEARTBEAT

log = logging.getLogger(__name__)
PREPARE = "prepare"
LAST_WORD_S = 2.0
"""How long a failure is repeated, so that it reaches a listener that is still starting."""
T = TypeVar("T")


class Announcer(logging.Handler):
    """Publishes a heartbeat for `prepare` from a thread, with its latest log line or its progress as the problem."""

    def __init__(self, settings: Settings, track: ProgressBar) -> None:
        super().__init__(logging.INFO)
        self.settings, self.shown_track = settings, track
        self.beat = Heartbeat(service=PREPARE, starting=True, problem="it is starting")
        self.done = threading.Event()
        self.thread = threading.Thread(target=self._publish, daemon=True)

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.INFO:
            self.beat.problem = record.getMessage().partition("\n")[0]

    def track(self, items: Iterable[T], label: str, total: int) -> Iterator[T]:
        """Shows progress as before, and announces it too."""
        for done, item in enumerate(self.shown_track(items, label, total)):
            self.beat.problem = f"{label}, {math.floor(10 * done / max(1, total)) / 10:.0%} done"
            yield item

    def _publish(self) -> None:
        sender = Sender(f"{PREPARE}/{secrets.token_hex(4)}")
        with suppress(UserError), closing(Bus(self.settings.bus, [])) as bus:  # it may be run without the services
            while True:
                last = self.done.wait(HEARTBEAT_S)
                sender.sign(beat := self.beat.model_copy(), 0.0)
                bus.publish(beat)
                if last:
                    return


@contextmanager
def announced(settings: Settings, track: ProgressBar) -> Iterator[ProgressBar]:
    """Reports on the bus while its block runs, if services await it. Gives the progress bar to use in the block."""
    if not settings.prepare.awaited_s:
        yield track
        return
    announcer = Announcer(settings, track)
    logging.getLogger("drivewatch_pipeline").addHandler(announcer)
    announcer.thread.start()
    try:
        yield announcer.track
        announcer.beat = Heartbeat(service=PREPARE, finished=True)
    except Exception as error:
        announcer.beat = Heartbeat(service=PREPARE, problem=f"it failed: {error}")
        time.sleep(LAST_WORD_S)
        raise
    except BaseException:
        announcer.beat = Heartbeat(service=PREPARE, problem="it was interrupted, and resumes when it is run again")
        raise
    finally:
        announcer.done.set()
        announcer.thread.join(LAST_WORD_S)


def end_unless_prepared(settings: Settings, prepared: Collection[str], stop: threading.Event) -> None:
    """Sets `stop` if `prepare` falls silent without having finished. It returns once there is no more to wait for.

    A heartbeat of one of the `prepared` services, which start only afterwards, shows that it has finished.
    """
    deadline = time.monotonic() + settings.prepare.awaited_s
    with suppress(UserError), closing(Bus(settings.bus, [HEARTBEAT])) as bus:  # the service reports a lacking proxy
        while not stop.is_set():
            for beat in bus.receive(HEARTBEAT_S):
                assert isinstance(beat, Heartbeat)
                if beat.service in prepared or (beat.service == PREPARE and beat.finished):
                    return
                if beat.service == PREPARE:
                    deadline = time.monotonic() + settings.prepare.awaited_s
            if time.monotonic() > deadline:
                log.error("`prepare` has not finished and is silent, so this service ends. Its log says why.")
                stop.set()
