"""What a label file says of one image, whatever its format."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from drivewatch.images import Size
from drivewatch.messages import DONT_CARE, Box


@dataclass(frozen=True)
class Labels:
    """The labels of one image."""

    file: Path
    images: list[str]
    """The names, without folder or extension, that its image may have; the likeliest first."""
    boxes: list[Box]
    size: Size | None = None
    folder: str = ""
    suffix: str = ""
    """The image's folder and extension, where the file names them."""
    yolo_rows: dict[int, list[float]] = field(default_factory=dict)
    """By line. What their columns mean depends on the data set's description, so they are not boxes yet."""


def box_around(label: str, points: Iterable[Sequence[object]], ignored: bool = False) -> Box:
    """Returns the upright box that encloses some points, each of which is an x and a y."""
    try:
        xs, ys = ([float(str(value)) for value in axis] for axis in zip(*points, strict=True))
    except ValueError as error:
        raise ValueError(f"a coordinate of a '{label}' is missing, or is no number") from error
    if not all(map(math.isfinite, xs + ys)):
        raise ValueError(f"a coordinate of a '{label}' is not finite")
    label = DONT_CARE if ignored or label.lower() == DONT_CARE.lower() else label
    return Box(label=label, left=min(xs), top=min(ys), right=max(xs), bottom=max(ys))


def turned_corners(x: float, y: float, width: float, height: float, angle_rad: float) -> list[tuple[float, float]]:
    """Returns the corners of a rectangle that is turned about its centre."""
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    halves = [(across * width / 2, down * height / 2) for across in (-1, 1) for down in (-1, 1)]
    return [(x + across * cos - down * sin, y + across * sin + down * cos) for across, down in halves]


def declared_size(width: float | str | None, height: float | str | None) -> Size | None:
    size = round(float(width or 0)), round(float(height or 0))
    return size if all(size) else None
