"""Listening to a running drivewatch through its gateway."""

import math
import threading
import time
from collections.abc import Iterator

import zmq

from drivewatch.bus import Socket, open_socket
from drivewatch.errors import UserError
from drivewatch.messages import Alarm, HealthAlarm, SceneAlarm
from drivewatch.wire import unpack

SILENCE_S = 1.35
"""Alarm states repeat each second, so a longer silence means that something is down."""
POLL_MS = 50
AnyAlarm = Alarm | HealthAlarm


class _Mailbox:
    """Holds the newest state of each topic that has not been taken yet. A thread fills it while the consumer works."""

    def __init__(self) -> None:
        self.changed, self.closed = threading.Condition(), False
        self.waiting: dict[tuple[str, str], AnyAlarm] = {}
        self.heard: dict[tuple[str, str], tuple[float, AnyAlarm]] = {}
        """By topic and vehicle: when it was last heard, and the message to give if it falls silent."""
        # Not every run has other monitors, so their silence counts once they have been heard.
        for expected in (SceneAlarm(state="unavailable"), HealthAlarm(state="unavailable")):
            self.heard[expected.topic, ""] = time.monotonic(), expected

    def fill(self, socket: Socket) -> None:
        """Receives messages from the socket until the mailbox is closed."""
        with socket:
            while not self.closed:
                began = time.monotonic()
                arrived: list[list[bytes]] = []
                while socket.poll(0 if arrived else POLL_MS):
                    arrived.append(socket.recv_multipart())
                if time.monotonic() - began < SILENCE_S:  # else this process was paused, and their age is unknown
                    self._post(arrived)

    def _post(self, arrived: list[list[bytes]]) -> None:
        with self.changed:
            for parts in arrived:
                try:
                    message = unpack(parts)
                except ValueError:
                    continue  # such as a topic that a later release adds
                if isinstance(message, AnyAlarm):
                    self._note(message)
            self.changed.notify()

    def _note(self, message: AnyAlarm) -> None:
        key = (message.topic, "")
        silence: AnyAlarm = HealthAlarm(state="unavailable")
        if isinstance(message, Alarm):
            silence = type(message)(monitor=message.monitor, vehicle=message.vehicle, state="unavailable")
            if message.frame >= 0:  # before its first frame, a monitor knows of no vehicle
                self.heard.pop(key, None)
                self.waiting.pop(key, None)
                key = (message.topic, message.vehicle)
        self.waiting[key], self.heard[key] = message, (time.monotonic(), silence)

    def take(self, deadline: float) -> AnyAlarm | None:
        """Waits for a state until the deadline. Topics take turns, so that a busy one hides no other."""
        with self.changed:
            while time.monotonic() < deadline:
                for key, (when, silence) in self.heard.items():
                    if time.monotonic() - when > SILENCE_S:
                        self.waiting[key], self.heard[key] = silence.model_copy(), (time.monotonic(), silence)
                if self.waiting:
                    return self.waiting.pop(next(iter(self.waiting)))
                self.changed.wait(POLL_MS / 1000)
        return None


def alarms(address: str = "tcp://127.0.0.1:5556", timeout_s: float | None = None) -> Iterator[AnyAlarm]:
    """Yields the states of the `alarm.` topics, for `timeout_s` or else for ever.

    Silence on a topic is given as the state `unavailable`. A consumer that is slower than the messages gets
    each topic's newest state, and misses those before it.
    """
    socket, mailbox = open_socket(zmq.SUB, queue=0), _Mailbox()
    socket.subscribe("alarm.")
    try:
        socket.connect(address)
    except zmq.ZMQError as error:
        socket.close()
        raise UserError(f"'{address}' is not an address like tcp://127.0.0.1:5556") from error
    threading.Thread(target=mailbox.fill, args=(socket,), daemon=True).start()
    deadline = math.inf if timeout_s is None else time.monotonic() + timeout_s
    try:
        while alarm := mailbox.take(deadline):
            yield alarm
    finally:
        mailbox.closed = True
