"""A bundle's encoder: from a frame's JPEG to one nonconformity score per unit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from drivewatch.bundle import SCENE_MODEL, SCENE_TRUNK, Bundle
from drivewatch.images import Image, Size, decode_as, decode_small
from drivewatch.inference import Network, open_session
from drivewatch_monitor.scene.view import canvas_size, plain_view, trunk_view

TRUNK = Path(__file__).with_name("trunk.onnx")
VIEW = (224, 128)
GRID = (7, 4)
"""Columns and rows."""

Array = NDArray[Any]


class Features(NamedTuple):
    """The trunk's statistics of a picture. Each has a leading batch axis."""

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
    scores: Array
    grid: Array | None = None
    """How unfamiliar each cell is, from 0 to 1."""
    embedding: Array | None = None
    """The scene features, whitened so that nominal frames lie about the origin."""


class Encoder(Protocol):
    canvas: Size | None
    """The size at which it reads frames; None if it needs every pixel."""

    def view(self, jpeg: bytes) -> Image:
        """The network's input. Raises ValueError for a picture that is unreadable or of another shape."""

    def __call__(self, view: Image) -> Encoding: ...


class Trunk:
    def __init__(self, model: bytes) -> None:
        self.session = open_session(model)

    def __call__(self, view: Image) -> Features:
        return Features(*self.session.run(None, {"picture": view[None]}))


class PretrainedEncoder:
    """The default encoder: the frozen trunk, then the head that `fit` trained on its features."""

    def __init__(self, bundle: Bundle) -> None:
        self.camera, self.scene = bundle.manifest.camera, bundle.manifest.scene
        self.size = canvas_size(self.camera, self.scene.view)
        self.canvas: Size | None = self.size
        self.trunk, self.head = Trunk(bundle.files[SCENE_TRUNK]), open_session(bundle.files[SCENE_MODEL])

    def view(self, jpeg: bytes) -> Image:
        return trunk_view(decode_small(jpeg, self.camera, self.size), self.scene.view, self.scene.masks)

    def __call__(self, view: Image) -> Encoding:
        scores, grid, embedding = self.head.run(None, self.trunk(view)._asdict())
        return Encoding(scores[0], grid[0], embedding[0])


class PlainEncoder:
    """One network from picture to scores: the paper's encoder, and the default one of bundle format 1."""

    canvas: Size | None = None

    def __init__(self, bundle: Bundle) -> None:
        self.camera, self.scene = bundle.manifest.camera, bundle.manifest.scene
        self.network = Network(bundle.files[SCENE_MODEL])

    def view(self, jpeg: bytes) -> Image:
        return plain_view(decode_as(jpeg, self.camera), self.scene.view, self.scene.method)

    def __call__(self, view: Image) -> Encoding:
        return Encoding(self.network(view))


def open_encoder(bundle: Bundle) -> Encoder:
    return PretrainedEncoder(bundle) if bundle.manifest.scene.pretrained else PlainEncoder(bundle)
