"""A bundle's encoder: from a frame's JPEG to one nonconformity score per unit."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from drivewatch.arrays import Array
from drivewatch.bundle import Bundle
from drivewatch.images import Image, Size, decode_as, decode_small
from drivewatch.manifest import Device
from drivewatch.models import IMAGE_INPUT, Network, open_session
from drivewatch_monitor.scene.preprocessing import plain_input, read_size

TRUNK = Path(__file__).with_name("trunk.onnx")
INPUT_SIZE = (224, 128)
GRID = (7, 4)
"""Columns and rows."""


class Features(NamedTuple):
    """The trunk's statistics of an image. Each has a leading batch axis."""

    scene: Array
    """For each channel, shallowest first: its mean in the upper half, its mean in the lower half, its log deviation."""
    extremes: Array
    """Each channel's highest mean and lowest deviation over the grid's cells, which a small occlusion moves."""
    road: Array
    """Means and log deviations of the lower left, and of the lower right."""
    cells: Array
    """Means and log deviations of the shallow channels, for each cell of the grid."""


@dataclass(frozen=True)
class Encoding:
    """An encoder's output for one image, with a nonconformity score per unit."""

    scores: Array
    grid: Array | None = None
    """How unfamiliar each cell is, from 0 to 1."""
    embedding: Array | None = None
    """The scene features, whitened so that nominal frames lie about the origin."""


class Encoder(Protocol):
    """Turns frames into nonconformity scores."""

    read_size: Size | None
    """The size at which it reads frames; None if it needs every pixel."""

    def prepare(self, jpeg: bytes) -> Image:
        """Returns the network's input. Raises ValueError for an image that is unreadable or of another shape."""

    def __call__(self, prepared: Image) -> Encoding: ...


class Trunk:
    """Runs the frozen, pretrained layers of the default encoder."""

    def __init__(self, model: bytes, device: Device = "cpu") -> None:
        self.session = open_session(model, device)

    def __call__(self, prepared: Image) -> Features:
        return Features(*self.session.run(None, {IMAGE_INPUT: prepared[None]}))


class PretrainedEncoder:
    """The default encoder: the frozen trunk, then the head that `fit` trained on its features."""

    def __init__(self, bundle: Bundle, device: Device = "cpu") -> None:
        part, self.camera = bundle.scene, bundle.manifest.camera
        assert part.trunk
        self.input, self.size = part.input, read_size(self.camera, part.input.size)
        self.read_size: Size | None = self.size
        self.trunk, self.head = Trunk(part.trunk, device), open_session(part.model, device)

    def prepare(self, jpeg: bytes) -> Image:
        return self.input.prepare(decode_small(jpeg, self.camera, self.size))

    def __call__(self, prepared: Image) -> Encoding:
        scores, grid, embedding = self.head.run(None, self.trunk(prepared)._asdict())
        return Encoding(scores[0], grid[0], embedding[0])


class PlainEncoder:
    """One network from image to scores: the paper's encoder, and the default one of bundle format 1."""

    read_size: Size | None = None

    def __init__(self, bundle: Bundle, device: Device = "cpu") -> None:
        self.camera, self.method = bundle.manifest.camera, bundle.manifest.scene.method
        self.size, self.network = bundle.scene.input.size, Network(bundle.scene.model, device)

    def prepare(self, jpeg: bytes) -> Image:
        return plain_input(decode_as(jpeg, self.camera), self.size, self.method)

    def __call__(self, prepared: Image) -> Encoding:
        return Encoding(self.network(prepared))


def open_encoder(bundle: Bundle, device: Device = "cpu") -> Encoder:
    """Opens the kind of encoder that a bundle has."""
    return PretrainedEncoder(bundle, device) if bundle.scene.trunk else PlainEncoder(bundle, device)
