"""Listening to a running drivewatch through its gateway."""

import time
from collections.abc import Iterator

import zmq

from drivewatch.bus import open_socket
from drivewatch.errors import UserError
from drivewatch.messages import HealthAlarm, ObjectAlarm, SceneAlarm
from drivewatch.wire import unpack

SILENCE_S = 1.35
"""Alarm states repeat each second, so a longer silence means that something is down."""


def alarms(address: str = "tcp://127.0.0.1:5556") -> Iterator[SceneAlarm | ObjectAlarm | HealthAlarm]:
    """Messages of the `alarm.` topics, for ever. Silence on a topic is given as the state `unavailable`."""
    with open_socket(zmq.SUB) as socket:
        socket.subscribe("alarm.")
        try:
            socket.connect(address)
        except zmq.ZMQError as error:
            raise UserError(f"'{address}' is not an address like tcp://127.0.0.1:5556") from error
        # Not every run has an object checker, so its silence counts once it has been heard.
        heard: dict[type[SceneAlarm | ObjectAlarm | HealthAlarm], float] = {}
        heard[SceneAlarm] = heard[HealthAlarm] = time.monotonic()
        while True:
            if socket.poll(50):
                try:
                    message = unpack(socket.recv_multipart())
                except ValueError:
                    continue  # such as a topic that a later release adds
                if isinstance(message, SceneAlarm | ObjectAlarm | HealthAlarm):
                    heard[type(message)] = time.monotonic()
                    yield message
                if socket.poll(0):
                    continue
            for model, when in heard.items():
                if time.monotonic() - when > SILENCE_S:
                    heard[model] = time.monotonic()
                    yield model(state="unavailable")
