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


class Simulator(ABC):
    interval_s: float
    """Simulation time until the next frame."""

    @abstractmethod
    def tick(self, control: Control) -> Observation | None:
        """Advance to the next frame; None when there is none."""
