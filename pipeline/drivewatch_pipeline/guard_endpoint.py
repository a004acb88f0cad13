"""The bridge of the external source: the socket that guards connect to."""

import math
from collections.abc import Iterator, Sequence

import zmq

from drivewatch.bus import bind, open_socket
from drivewatch.messages import Frame, Message
from drivewatch.node import Node
from drivewatch.settings import Settings
from drivewatch.streams import MOST_STREAMS
from drivewatch_sim.external import ExternalSource
from drivewatch_sim.guard_protocol import MOST_PART_BYTES

QUEUED_TICKS = 4
"""For each guard. A tick of six large cameras has tens of megabytes."""
RECEIVE_BUFFER_BYTES = 4 * 2**20


class GuardEndpoint(Node):
    """Passes requests from a socket to the external source, and its replies back."""

    starting = True

    def __init__(self, settings: Settings) -> None:
        self.source = ExternalSource(settings)
        self.address, self.seconds = settings.source.address, settings.source.seconds
        socket = open_socket(zmq.ROUTER, QUEUED_TICKS)
        socket.rcvbuf = RECEIVE_BUFFER_BYTES
        self.socket = bind(socket, self.address, MOST_PART_BYTES)
        self.wakes_on = (self.socket,)
        self.unpublished: Iterator[list[Message]] = iter(())
        self.first_time: float | None = None

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        self.source.answer(inbox)
        self._send_replies()
        outbox = next(self.unpublished, [])
        if not outbox:
            self.unpublished = self.source.take(self._receive(), now)
            self._send_replies()
            outbox = next(self.unpublished, [])
        self.due = now if outbox else math.inf
        for frame in outbox:
            if isinstance(frame, Frame):
                self.first_time = frame.time if self.first_time is None else self.first_time
                self.finished = 0 < self.seconds <= frame.time - self.first_time
        self.starting, self.dropped = self.first_time is None, self.source.refused
        self.problem = self.source.problem(now) or (f"waiting for an agent at {self.address}" if self.starting else "")
        return outbox

    def _receive(self) -> list[tuple[bytes, list[memoryview]]]:
        """Returns the waiting requests, up to a limit, so that a flood cannot keep the bridge from its heartbeat."""
        requests: list[tuple[bytes, list[memoryview]]] = []
        while len(requests) < QUEUED_TICKS * MOST_STREAMS and self.socket.poll(0):
            peer, *parts = self.socket.recv_multipart(copy=False)
            requests.append((peer.bytes, [part.buffer for part in parts]))
        return requests

    def _send_replies(self) -> None:
        """Sends the waiting replies. One to a guard that has gone, or does not read, is dropped."""
        for reply in self.source.replies:
            self.socket.send_multipart([reply.peer, reply.data])
        self.source.replies.clear()

    def close(self) -> None:
        self.socket.close()
