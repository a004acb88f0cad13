"""CARLA 0.9.16's wire protocol, from the server's side: msgpack RPC on one port and binary streams on another."""

import socket
import struct
import threading
from collections import defaultdict
from contextlib import suppress

import msgpack

COLLISION, RGB, INSTANCES, EPISODE = 0, 13, 15, 17
VOID = object()


class Refusal(Exception):
    pass


def accept_for_ever(listener, serve):
    def accept():
        while True:
            connection, _ = listener.accept()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=serve, args=(connection,), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def serve_calls(connection, call):
    unpacker = msgpack.Unpacker()
    with connection, suppress(OSError):
        while data := connection.recv(2**16):
            unpacker.feed(data)
            for _, number, name, ((no_wait,), *arguments) in unpacker:
                error = result = None
                try:
                    value = call(name, arguments)
                    result = [[False]] if value is VOID else value if name == "apply_batch" else [[1, value]]
                except Refusal as refusal:
                    result = [[0, [str(refusal)]]]
                except NotImplementedError:
                    error = f"no such function: {name}"
                if not no_wait:
                    connection.sendall(msgpack.packb([1, number, error, result], use_single_float=True))


class Streams:
    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.subscribers = defaultdict(list)
        self.sending = threading.Lock()
        accept_for_ever(self.listener, self._subscribe)

    def _subscribe(self, connection):
        if len(number := connection.recv(4, socket.MSG_WAITALL)) == 4:
            connection.settimeout(5)
            self.subscribers[struct.unpack("<I", number)[0]].append(connection)

    def token(self, stream):
        return struct.pack("<IHBB16s", stream, self.listener.getsockname()[1], 1, 0, b"")

    def send(self, stream, kind, frame, seconds, payload, place=(0, 0, 0)):
        message = struct.pack("<IQQd6f", 48 + len(payload), kind, frame, seconds, *place, 0, 0, 0) + payload
        with self.sending:
            for connection in list(self.subscribers[stream]):
                try:
                    connection.sendall(message)
                except OSError:
                    self.subscribers[stream].remove(connection)
                    connection.close()


def episode_state(episode, seconds, step, map_changed, records):
    return struct.pack("<Qdf3iI", episode, seconds, step, 0, 0, 0, map_changed) + b"".join(records)


def light_record(number, signal, state):
    light = struct.pack("<32s4fI?B", signal.encode(), 10, 3, 2, 0, 0, False, state)
    return struct.pack("<IB15f54s", number, 1, *[0] * 15, light)


def actor_record(number, x, y, yaw, velocity, control, light, limit_kmh):
    felt = (2, False) if light is None else (light, True)
    vehicle = struct.pack("<3f3?ifB?IB", *control[:3], 0, 0, 0, 1, limit_kmh, *felt, 0, 0)
    return struct.pack("<IB6f9f54s", number, 1, x, y, 0, 0, yaw, 0, *velocity, *[0] * 7, vehicle)


def image_payload(bgra):
    return struct.pack("<IIf", bgra.shape[1], bgra.shape[0], 90) + bgra.tobytes()
