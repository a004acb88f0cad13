"""DAVE-II as a node: a steering value for each frame."""

import math
from collections.abc import Sequence

import cv2

from drivewatch.bundle import CONTROLLER_MODEL, Bundle
from drivewatch.errors import UserError
from drivewatch.images import Image, decode_as, resize
from drivewatch.inference import Network
from drivewatch.messages import Frame, Message, Steering
from drivewatch.node import Node

VIEW = (200, 66)
ROAD_ROWS = (0.38, 0.92)


def road_view(picture: Image) -> Image:
    """NVIDIA's input: the road without the sky, 200×66, in YUV."""
    top, bottom = (round(share * len(picture)) for share in ROAD_ROWS)
    return cv2.cvtColor(resize(picture[top:bottom], VIEW), cv2.COLOR_BGR2YUV)


def require_controller(bundle: Bundle) -> None:
    if bundle.manifest.controller is None:
        raise UserError("the bundle has no steering network; fit it with --controller")


class SteeringController(Node):
    def __init__(self, bundle: Bundle) -> None:
        self.camera = bundle.manifest.camera
        self.network = Network(bundle.files[CONTROLLER_MODEL]) if bundle.manifest.controller else None

    def step(self, inbox: Sequence[Message], now: float) -> list[Message]:
        """A frame that it cannot read gets no answer, and the supervisor stops the car for want of one."""
        outbox: list[Message] = []
        for frame in inbox:
            if isinstance(frame, Frame) and frame.steerable and self.network:
                try:
                    steering = float(self.network(road_view(decode_as(frame.jpeg, self.camera)))[0])
                except ValueError as error:
                    self.problem, self.dropped = str(error), self.dropped + 1
                    continue
                self.problem = "" if math.isfinite(steering) else "the steering network's output is not finite"
                if not self.problem:
                    outbox.append(Steering(**frame.origin(), steering=max(-1.0, min(1.0, steering))))
        return outbox
