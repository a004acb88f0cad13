"""The interface that every source of frames has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from drivewatch.messages import Frame, Truth


@dataclass(frozen=True)
class Control:
    """The steering and speed that a simulator applies for one tick."""

    steering: float | None = None
    """A share of full lock, positive to the right. None leaves it to the simulator's autopilot."""
    speed_share: float = 1.0
    """A share of the cruising speed. The simulator holds that speed, and the headway, from its own truth."""


@dataclass(frozen=True)
class Observation:
    """The result of one tick: a frame, with its ground truth if the source has any."""

    frame: Frame
    truth: Truth | None = None
    others: Sequence["Observation"] = ()
    """Those of the other cameras."""

    def messages(self) -> list[Frame | Truth]:
        """Returns the messages to publish. Truth goes first, so that a reader has a frame's labels before the frame."""
        own: list[Frame | Truth] = [self.truth, self.frame] if self.truth else [self.frame]
        return own + [message for other in self.others for message in other.messages()]


class NoFrame(Exception):
    """There is no frame now, but there may be later."""

    def __init__(self, why: str = "", retry_s: float = 0.5) -> None:
        super().__init__(why)
        self.why, self.retry_s = why, retry_s


class Simulator(ABC):
    """A source of frames, which advances by one frame at each tick."""

    name: str
    """The source that its recordings note."""
    interval_s: float
    """Simulation time until the next frame."""
    full_lock_rad: float
    awaits_commands = False
    """It does not move on until its frame has been answered, or the answer is overdue."""
    problem = ""

    @abstractmethod
    def tick(self, control: Control) -> Observation | None:
        """Advances to the next frame, or returns None if there are no more.

        Raises `NoFrame` if the caller must wait.
        """

    def close(self) -> None:  # noqa: B027
        """Leaves the simulator as it was found."""
