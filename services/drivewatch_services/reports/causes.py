"""What a verdict blames, in words and drawn on its picture."""

import cv2
import numpy as np

from drivewatch.images import Image, size_of
from drivewatch.messages import CheckedBox, MissedBox, ObjectVerdict, Verdict, name_suspects

FALSE_BGR, MISSED_BGR = (0, 150, 255), (60, 60, 255)
GRID_OPACITY = 0.45


def causes(verdict: Verdict | ObjectVerdict) -> list[str]:
    if isinstance(verdict, Verdict):
        return verdict.reasons
    return name_suspects([box for box in verdict.boxes if box.flagged], verdict.misses)


def shaded(picture: Image, grid: list[list[float]]) -> Image:
    """The picture with each cell of a verdict's grid tinted by how unfamiliar it is."""
    size = size_of(picture)
    cells = cv2.resize(np.clip(np.array(grid, np.float32), 0, 1), size, interpolation=cv2.INTER_NEAREST)
    opacity = GRID_OPACITY * cells
    return cv2.blendLinear(np.full_like(picture, MISSED_BGR), picture, opacity, 1 - opacity)


def outlined(picture: Image, boxes: list[CheckedBox], misses: list[MissedBox]) -> Image:
    for suspects, colour in (([box for box in boxes if box.flagged], FALSE_BGR), (misses, MISSED_BGR)):
        for box in suspects:
            edges = np.clip([box.left, box.top, box.right, box.bottom], 0, 2 * size_of(picture)).round().astype(int)
            cv2.rectangle(picture, edges[:2].tolist(), edges[2:].tolist(), colour, 2)
    return picture
