"""Nodes, which are step functions that open no socket and read no clock, and their entries in the node table."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from drivewatch.messages import Command, Message

HEARTBEAT_S = 0.2
"""How often the live runner sends a heartbeat for a node."""


class Node(ABC):
    """The logic of one service. The live runner and the lock-step runner both call `step`."""

    due: float = math.inf
    """When the node next needs a step, even if no message arrives."""
    finished: bool = False
    starting: bool = False
    dropped: int = 0
    """How many frames had an image that it could not use."""
    problem: str = ""
    """Trouble that the node survives, for its heartbeat to report."""
    read_size: tuple[int, int] | None = None
    """The size to which it shrinks every image; None if it needs every pixel."""
    wakes_on: Sequence[Any] = ()
    """Sockets of its own. The live runner steps it when one of them can be read."""

    @abstractmethod
    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        """Takes the messages that have arrived and the time, and returns the messages to publish."""

    def published(self, message: Message) -> None:  # noqa: B027
        """Tells the node that one of its messages has been stamped and sent."""

    def close(self) -> None:  # noqa: B027
        """Releases what the node holds."""


def every_camera(camera: str) -> bool:
    return True


@dataclass(frozen=True)
class NodeSpec:
    """One entry of the node table.

    It holds all that the runners, the health service, the gateway, the recorder and the dashboard know of a node.
    """

    name: str
    build: Callable[[], Node]
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    enabled: bool = True
    monitor: str = ""
    """The name of the monitor that it runs, if it is one."""
    judges: Callable[[str], bool] = every_camera
    """Says whether the monitor judges the camera of this name."""
    answer: str = ""
    """The topic on which it owes an answer to each frame. Only a monitor owes one where nothing can be steered."""
    interval_s: float = 0.0
    """For a node with a rate of its own: after an answer, it owes none for this much simulation time."""
    budget_ms: float = math.inf
    """How soon after a frame's publication the answer should follow."""
    timeout_s: float = 0.0
    """How long it may spend on one frame, during which it sends no heartbeat."""
    priority: Literal["verdict", "command", "background"] = "command"
    """What depends on its output. On few cores, each priority yields to those listed before it."""
    stage: int = 1
    """A stage starts when those before it are ready, so that the first frame finds everyone listening."""
    every_message: bool = False
    """It gets all messages in order, where other nodes get only the newest frame and nothing outdated."""

    def is_answered_by(self, message: Message) -> bool:
        """Says whether a message is this node's answer to a frame."""
        return message.topic == self.answer and not (isinstance(message, Command) and message.dead_man)


class Sender:
    """Signs and numbers the messages of one life of a service."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.sent: Counter[str] = Counter()

    def sign(self, message: Message, latency_ms: float) -> None:
        """Sets a message's sender, sequence number and latency."""
        message.sender, message.seq, message.latency_ms = self.name, self.sent[message.topic], round(latency_ms, 3)
        self.sent[message.topic] += 1
