"""A private system under measurement, with a subscriber where a user's would be."""

import random
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import zmq

from drivewatch.bus import open_socket
from drivewatch.errors import UserError
from drivewatch.messages import Frame, Message
from drivewatch.settings import Settings
from drivewatch.topics import COMMAND, FRAME, STEERING, TRUTH
from drivewatch.wire import unpack
from drivewatch_evaluation.latency import Percentiles
from drivewatch_services.live.system import System

PRIVATE_PORTS = range(10_000, 32_000)
Received = list[tuple[float, Message]]


def measured(values_ms: Sequence[float]) -> Percentiles:
    """Returns the percentiles of some latencies, and raises if there are too few."""
    if (percentiles := Percentiles.of(values_ms)) is None:
        raise UserError("too few answers arrived to measure; give more --seconds")
    return percentiles


def free_ports(count: int) -> list[int]:
    """Returns some free ports on the loopback address.

    They lie below the ephemeral range, where an outgoing connection could take one before it is bound.
    """
    ports = []
    for port in random.SystemRandom().sample(PRIVATE_PORTS, 50 * count):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise UserError("there are no free ports on the loopback address")


def private(settings: Settings) -> Settings:
    """Returns a copy of the settings with loopback ports of its own, so that it never mixes with another run."""
    settings = settings.model_copy(deep=True)
    *ports, page_port, guard_port = free_ports(5)
    settings.source.address = f"tcp://127.0.0.1:{guard_port}"
    settings.bus.publish, settings.bus.subscribe, settings.bus.gateway = (f"tcp://127.0.0.1:{port}" for port in ports)
    settings.dashboard.host, settings.dashboard.port = "127.0.0.1", page_port
    return settings


class Harness:
    """Collects a running system's messages, both on the bus and at the gateway."""

    def __init__(self, system: System) -> None:
        self.system, self.ended = system, threading.Event()
        self.arrived: list[tuple[float, list[bytes]]] = []

    def subscribe(self) -> None:
        """Receives from the gateway until `ended` is set.

        It runs in a thread of its own, which does nothing but note the time of receipt.
        """
        with open_socket(zmq.SUB, 0) as subscriber:
            subscriber.subscribe("")
            subscriber.connect(self.system.settings.bus.gateway)
            while not self.ended.is_set():
                if subscriber.poll(100):
                    self.arrived.append((time.monotonic(), subscriber.recv_multipart()))

    def watch(
        self, seconds: float, until: Callable[[Message], bool] = lambda message: False
    ) -> tuple[Received, Received]:
        """Runs the system for `seconds`, or until a message on the bus satisfies `until`.

        Returns the messages from the bus and those from the gateway, each with its time of receipt.
        """
        on_bus: Received = []
        deadline, done = time.monotonic() + seconds, False
        while not done and time.monotonic() < deadline:
            for message in self.system.poll():
                received = time.monotonic()
                kept = message.model_copy(update={"jpeg": b""}) if isinstance(message, Frame) else message
                on_bus.append((received, kept))
                done |= until(message)
        arrived = self.arrived[:]
        del self.arrived[: len(arrived)]
        return on_bus, [(when, unpack(parts)) for when, parts in arrived]


@contextmanager
def bench_harness(settings: Settings, inputs: Sequence[str] = (FRAME, TRUTH, STEERING, COMMAND)) -> Iterator[Harness]:
    """Starts a system on private ports, yields its harness, and stops it afterwards."""
    with closing(System(private(settings), threading.Event())) as system:
        harness = Harness(system)
        listener = threading.Thread(target=harness.subscribe)
        listener.start()
        try:
            system.start(list(inputs))
            yield harness
        finally:
            harness.ended.set()
            listener.join()
