"""The second opinion: a small network that steers by a degraded picture, and shows when it has lost the lane."""

from typing import NamedTuple

from drivewatch.images import Image
from drivewatch.manifest import Device
from drivewatch.models import InputSpec, Network

READ_SIZE = (160, 90)
OPINION_INPUT = InputSpec((138, 48), rows=(0.3, 1.0))
"""It is prepared from a grey image of `READ_SIZE`."""
PROBE_PIXELS = 5
"""How far the probe shifts the input to each side."""


class Opinion(NamedTuple):
    """What the second opinion makes of one image."""

    steering: float
    response: float
    """How far its steering follows a sideways shift of the image. A network that has lost the lane does not follow."""
    flipped: float
    """The logit that the image is mirrored or upside down."""


class SecondOpinion:
    """Runs the second opinion's ONNX model."""

    def __init__(self, model: bytes, device: Device = "cpu") -> None:
        self.network = Network(model, device)

    def __call__(self, grey: Image) -> Opinion:
        return Opinion(*self.network(OPINION_INPUT.prepare(grey)).tolist())
