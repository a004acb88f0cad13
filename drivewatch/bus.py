"""A service's connection to the proxy."""

import logging
import math
import secrets
import time
from collections.abc import Collection
from socket import AF_UNIX
from socket import socket as os_socket

import zmq

from drivewatch.errors import UserError
from drivewatch.messages import Frame, Message
from drivewatch.settings import BusSettings
from drivewatch.topics import FRAME, TRUTH
from drivewatch.wire import MAX_MESSAGE_BYTES, pack, unpack

log = logging.getLogger(__name__)
Socket = zmq.Socket[bytes]
QUEUE_MESSAGES = 50
KERNEL_BUFFER_BYTES = 128 * 1024
LINGER_MS = 200
HANDSHAKE_S = 30.0
REMEMBERED_SENDERS = 256
MAX_SUBSCRIPTION_BYTES = 256
"""One very long subscription can crash libzmq."""


def open_socket(kind: int, queue: int = QUEUE_MESSAGES) -> Socket:
    """Opens a ZMQ socket with short queues.

    A reader that stalls then costs little memory, and finds few old messages when it resumes.
    """
    socket: Socket = zmq.Context.instance().socket(kind)
    socket.linger = LINGER_MS
    socket.sndhwm = socket.rcvhwm = queue
    socket.sndbuf = socket.rcvbuf = KERNEL_BUFFER_BYTES
    return socket


def bind(socket: Socket, address: str, max_message_bytes: int) -> Socket:
    """Binds a socket to an address. Raises UserError if the address is in use or cannot be bound."""
    socket.maxmsgsize = max_message_bytes
    try:
        if address.startswith("ipc://"):  # libzmq would take the path away from whoever listens on it
            with os_socket(AF_UNIX) as probe:
                if probe.connect_ex(address.removeprefix("ipc://")) == 0:
                    raise zmq.ZMQError(zmq.EADDRINUSE)
        socket.bind(address)
    except zmq.ZMQError as error:
        reason = zmq.strerror(error.errno or 0)
        if error.errno == zmq.EADDRINUSE:
            reason += ". Is another drivewatch running? A second one needs its own [bus] addresses"
        raise UserError(f"cannot listen on {address}: {reason}") from error
    return socket


class Bus:
    """Publishes and receives one service's messages through the proxy."""

    def __init__(
        self,
        settings: BusSettings,
        topics: Collection[str],
        every_message: bool = False,
        patience_s: float = HANDSHAKE_S,
    ) -> None:
        """Connects to the proxy, and returns once messages flow both ways.

        Frames have a socket of their own, where a backlog cannot crowd out alarms, and only each stream's newest is
        handed over. With `every_message` all messages share one deep queue instead, and keep their order.
        """
        self.topics, self.every_message = set(topics), every_message
        self.dropped = 0
        self.last_seq: dict[tuple[str, str], int] = {}
        self.publisher = open_socket(zmq.PUB)
        self.publisher.immediate = 1  # else what is sent while the proxy is down arrives late
        self.publisher.connect(settings.publish)
        self.received_early: list[list[bytes]] = []
        self.poller = zmq.Poller()
        self.subscribers: list[Socket] = []
        groups = [self.topics] if every_message else [self.topics & {FRAME, TRUTH}, self.topics - {FRAME, TRUTH}]
        for group in [group for group in groups if group] or [set()]:
            socket = open_socket(zmq.SUB, 2000 if every_message else QUEUE_MESSAGES)
            for topic in group:
                socket.subscribe(topic)
            socket.connect(settings.subscribe)
            self.subscribers.append(socket)
            self.poller.register(socket, zmq.POLLIN)
            self._handshake(socket, settings, patience_s)

    def _handshake(self, socket: Socket, settings: BusSettings, patience_s: float) -> None:
        """Waits until the socket's subscriptions have taken effect.

        Subscriptions take effect in order, so the echo of a private topic proves those made before it.
        """
        topic = f"sync.{secrets.token_hex(8)}".encode()
        socket.subscribe(topic)
        deadline = time.monotonic() + patience_s
        while time.monotonic() < deadline:
            self.publisher.send_multipart([topic, b""])
            while socket.poll(10):
                parts = socket.recv_multipart()
                if parts[0] == topic:
                    socket.unsubscribe(topic)
                    return
                self.received_early.append(parts)
        self.close()
        raise UserError(f"no proxy answers at {settings.publish} and {settings.subscribe}; is drivewatch running?")

    def also_wake_on(self, socket: Socket) -> None:
        """Makes `receive` return as soon as this other socket can be read."""
        self.poller.register(socket, zmq.POLLIN)

    def publish(self, message: Message) -> None:
        """Sends a message, or counts it as dropped if it is too large."""
        parts = pack(message)
        if len(parts[1]) > MAX_MESSAGE_BYTES:  # the proxy would hang up, and what follows would be lost too
            self.dropped += 1
        else:
            self.publisher.send_multipart(parts)

    def receive(self, timeout_s: float) -> list[Message]:
        """Returns the messages that have arrived, after waiting up to `timeout_s` for the first."""
        arrived, self.received_early = self.received_early, []
        for socket, _ in self.poller.poll(0 if arrived else math.ceil(max(0.0, timeout_s) * 1000)):
            if socket not in self.subscribers:
                continue
            # Bounded, so that a flood cannot keep the service from its heartbeat.
            for _ in range(10 * QUEUE_MESSAGES):
                if not socket.events & zmq.POLLIN:
                    break
                arrived.append(socket.recv_multipart())
        messages = []
        for parts in arrived:
            if parts[0].startswith(b"sync."):
                continue
            try:
                message = self._check_order(unpack(parts))
            except ValueError as error:
                self.dropped += 1
                log.debug("dropped a message: %.200s", error)
                continue
            if message.topic in self.topics:  # a subscription is only a prefix
                messages.append(message)
        if self.every_message:
            return messages
        # Keep the newest frame of each stream and run, so that a second source cannot hide behind the first.
        newest = {(frame.stream, frame.run_id): frame for frame in messages if isinstance(frame, Frame)}
        return [m for m in messages if not isinstance(m, Frame) or m is newest[m.stream, m.run_id]]

    def _check_order(self, message: Message) -> Message:
        """Returns the message, and remembers its sequence number.

        Raises ValueError for a repeated or late message, or for a timestamp in the future, which would never expire.
        """
        key = (message.sender, message.topic)
        if message.seq <= self.last_seq.get(key, -1) or message.captured > time.monotonic():
            raise ValueError("out of order")
        self.last_seq.pop(key, None)
        self.last_seq[key] = message.seq
        if len(self.last_seq) > REMEMBERED_SENDERS:
            del self.last_seq[next(iter(self.last_seq))]
        return message

    def close(self) -> None:
        for socket in (self.publisher, *self.subscribers):
            socket.close()
