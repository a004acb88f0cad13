"""The controller as a node: a steering value for each frame of the main camera."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

from drivewatch.bundle import Bundle
from drivewatch.errors import UserError
from drivewatch.images import Image, Size, decode_as
from drivewatch.manifest import Device
from drivewatch.messages import DEFAULT_CAMERA, Frame, Message, Steering
from drivewatch.models import ModelPart, Network
from drivewatch.node import Node


class Controller(Protocol):
    """Anything that steers by camera images."""

    def steer(self, image: Image) -> float:
        """Returns the share of full lock for a BGR image, positive to the right."""


class OnnxController:
    """A steering network in ONNX, such as DAVE-II."""

    def __init__(self, part: ModelPart, device: Device = "cpu") -> None:
        self.input, self.network = part.input, Network(part.model, device)

    def steer(self, image: Image) -> float:
        return float(self.network(self.input.prepare(image))[0])


def require_controller(bundle: Bundle) -> None:
    """Raises unless the bundle has a steering network."""
    if bundle.controller is None:
        raise UserError(
            "the bundle has no steering network; fit it with --controller, or name your own in [controller]"
        )


class SteeringNode(Node):
    """Answers frames with a controller's steering. Without a controller it answers none."""

    def __init__(
        self,
        controller: Controller | None,
        size: Size,
        camera: str = DEFAULT_CAMERA,
        damage: Callable[[Frame, float], float] | None = None,
    ) -> None:
        """`damage` changes each steering value, for a scenario that scripts a faulty controller."""
        self.controller, self.size, self.camera, self.damage = controller, size, camera, damage

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        """Steers each frame. One that it cannot read gets no answer, so the supervisor stops the car."""
        outbox: list[Message] = []
        for frame in inbox:
            if isinstance(frame, Frame) and frame.steerable and frame.camera == self.camera and self.controller:
                try:
                    steering = self.controller.steer(decode_as(frame.jpeg, self.size))
                except ValueError as error:
                    self.problem, self.dropped = str(error), self.dropped + 1
                    continue
                self.problem = "" if math.isfinite(steering) else "the steering network's output is not finite"
                if not self.problem:
                    steering = self.damage(frame, steering) if self.damage else steering
                    outbox.append(Steering(**frame.origin(), steering=max(-1.0, min(1.0, steering))))
        return outbox
