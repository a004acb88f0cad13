"""The users' side of the bus. It only ever sends: no frames leave, and nothing comes in."""

from collections.abc import Sequence

import zmq

from drivewatch.bus import MAX_SUBSCRIPTION_BYTES, bind, open_socket
from drivewatch.messages import Message, Status
from drivewatch.node import Node
from drivewatch.topics import is_public
from drivewatch.wire import pack

CLEAR_FOR_S = 0.5


def _is_outdated_clear(message: Message, now: float) -> bool:
    """Returns whether a message is a `clear` status that is too old to pass on.

    After a stall of the gateway or the proxy, what was `clear` when it was published may no longer be.
    """
    clear = isinstance(message, Status) and message.state == "clear"
    return clear and message.published is not None and now - message.published > CLEAR_FOR_S


class Gateway(Node):
    """Republishes the bus's public topics on a PUB socket for users."""

    def __init__(self, address: str) -> None:
        self.socket = bind(open_socket(zmq.PUB, 1000), address, MAX_SUBSCRIPTION_BYTES)

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        for message in inbox:
            if is_public(message.topic) and not _is_outdated_clear(message, now):
                self.socket.send_multipart(pack(message))
        return []

    def close(self) -> None:
        self.socket.close()
