"""The XSUB/XPUB proxy through which all services exchange messages. Users never connect to it."""

import threading
from collections.abc import Callable
from contextlib import suppress

import zmq

from drivewatch.bus import MAX_SUBSCRIPTION_BYTES, bind, open_socket
from drivewatch.settings import BusSettings
from drivewatch.wire import MAX_MESSAGE_BYTES

QUEUE_MESSAGES = 200
"""Per reader: a few seconds of all topics, and about 3 MB at the default camera size."""


def run_proxy(settings: BusSettings, stop: threading.Event, ready: Callable[[], None]) -> None:
    """Binds both sockets, calls `ready`, and relays messages until `stop` is set."""
    inlet = bind(open_socket(zmq.XSUB, QUEUE_MESSAGES), settings.publish, MAX_MESSAGE_BYTES)
    outlet = bind(open_socket(zmq.XPUB, QUEUE_MESSAGES), settings.subscribe, MAX_SUBSCRIPTION_BYTES)

    def relay() -> None:
        with inlet, outlet, suppress(zmq.ContextTerminated):
            zmq.proxy(inlet, outlet)

    # In a thread of its own, since signals are handled only while the main thread runs Python.
    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    ready()
    while thread.is_alive() and not stop.is_set():
        thread.join(0.05)
    inlet.context.term()
