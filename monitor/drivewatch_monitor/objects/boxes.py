"""Geometry of boxes, which are rows of left, top, right and bottom, in pixels."""

from collections.abc import Iterable

import cv2
import numpy as np

from drivewatch.arrays import Array
from drivewatch.messages import Box

EDGES = ("left", "top", "right", "bottom")


def as_array(boxes: Iterable[Box]) -> Array:
    return np.array([(box.left, box.top, box.right, box.bottom) for box in boxes], np.float32).reshape(-1, 4)


def named_edges(box: Array) -> dict[str, float]:
    """Returns one box as the fields of a `Box`, to a tenth of a pixel."""
    return {name: round(edge, 1) for name, edge in zip(EDGES, box.tolist(), strict=True)}


def are_shares(boxes: Array) -> bool:
    """Says whether boxes that should be in pixels all lie within the first one, as shares of the image would."""
    return bool(len(boxes) and boxes.max() <= 1.5 and boxes.any())


def outside_image(boxes: Array, size: tuple[int, int]) -> Array:
    """Returns a mask of the boxes that reach well past the image's edge, as those with mistaken columns do."""
    shares = boxes / np.tile(size, 2)
    return np.asarray(((shares < -0.1) | (shares > 1.1)).any(1))


def from_centres(rows: Array) -> Array:
    """Converts rows of a centre and a size."""
    return np.hstack([rows[:, :2] - rows[:, 2:] / 2, rows[:, :2] + rows[:, 2:] / 2])


def sides(boxes: Array) -> Array:
    """Returns each box's width and height, kept above zero."""
    return np.asarray(boxes[..., 2:] - boxes[..., :2]).clip(1e-3)


def _shared_area(first: Array, second: Array) -> Array:
    extent = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    return _area(np.maximum(extent, 0))


def _area(extent: Array) -> Array:
    area: Array = extent[..., 0] * extent[..., 1]
    return area


def paired_iou(first: Array, second: Array) -> Array:
    """Returns the IoU of each box in `first` with the matching box in `second`."""
    shared = _shared_area(first, second)
    ratio: Array = shared / (_area(sides(first)) + _area(sides(second)) - shared)
    return ratio


def iou(first: Array, second: Array) -> Array:
    """Returns the IoU matrix, with a row for each box in `first` and a column for each in `second`."""
    return paired_iou(first[:, None], second[None])


def shares_inside(boxes: Array, covers: Array) -> Array:
    """Returns the share of each box that lies inside each cover, with a row for each box."""
    shares: Array = _shared_area(boxes[:, None], covers[None]) / _area(sides(boxes))[:, None]
    return shares


def covered(boxes: Array, covers: Array) -> Array:
    """Returns, for each box, the largest share of it that lies inside one of the covers."""
    return np.asarray(shares_inside(boxes, covers).max(1, initial=0))


def suppress(boxes: Array, scores: Array, classes: Array, overlap: float) -> Array:
    """Returns the indices that survive per-class non-maximum suppression, best first. Scores must be positive."""
    if not len(boxes):
        return np.zeros(0, int)
    corner_and_size = np.hstack([boxes[:, :2], sides(boxes)]).tolist()
    return np.array(cv2.dnn.NMSBoxesBatched(corner_and_size, scores.tolist(), classes.tolist(), 0.0, overlap), int)
