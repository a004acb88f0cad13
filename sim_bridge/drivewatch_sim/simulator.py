"""The interface that every source of frames has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from drivewatch.messages import Frame, Truth


@dataclass(frozen=True)
class Control:
    steering: float | None = None
    """A share of full lock, positive to the right. None leaves it to the simulator's autopilot."""
    speed_share: float = 1.0
    """Of the cruising speed. The simulator holds that speed, and the headway, from its own truth."""


@dataclass(frozen=True)
class Observation:
    frame: Frame
    truth: Truth | None = None

    def messages(self) -> list[Frame | Truth]:
        """Truth goes first, so that a reader has a frame's labels when it meets the frame."""
        return [self.truth, self.frame] if self.truth else [self.frame]


class NoFrame(Exception):
    """There is no frame now, but there may be later."""

    def __init__(self, why: str = "", retry_s: float = 0.5) -> None:
        super().__init__(why)
        self.why, self.retry_s = why, retry_s


class Simulator(ABC):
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
        """Advance to the next frame; None when there are no more. Raises `NoFrame` for a wait."""

    def close(self) -> None:  # noqa: B027
        """Leave the simulator as it was found."""
