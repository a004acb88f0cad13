"""The pictures of an alarm, in reports and on the dashboard: their captions, and what is drawn on them."""

from collections.abc import Sequence

import cv2
import numpy as np

from drivewatch.images import Image, resize, size_of
from drivewatch.messages import Assessment, Box, ObjectAlarm, ObjectVerdict

FALSE_BGR, MISSED_BGR, FOUND_BGR = (0, 150, 255), (60, 60, 255), (80, 200, 60)
PART_SHARE = 0.75
GRID_OPACITY = 0.45
INTO_ALARM_S = 1.0
FIRST_CAPTION, LATER_CAPTION, GRID_CAPTION = "when it began", "a second later", "where it is unfamiliar"
JPEG_QUALITY = 80


def at_width(image: Image, width: int) -> Image:
    """Scales an image to a width, and keeps its shape."""
    return resize(image, (width, width * len(image) // image.shape[1] or 1))


def shade_unfamiliar(image: Image, grid: list[list[float]]) -> Image:
    """Returns the image with each cell of a verdict's grid tinted by how unfamiliar it is."""
    size = size_of(image)
    cells = cv2.resize(np.clip(np.array(grid, np.float32), 0, 1), size, interpolation=cv2.INTER_NEAREST)
    opacity = GRID_OPACITY * cells
    return cv2.blendLinear(np.full_like(image, MISSED_BGR), image, opacity, 1 - opacity)


def outline_suspects(image: Image, assessment: Assessment) -> Image:
    """Draws the suspected false and missed boxes on the image, if the assessment is of a kind that has boxes."""
    if isinstance(assessment, ObjectVerdict):
        false, missed = [box for box in assessment.boxes if box.flagged], assessment.misses
    elif isinstance(assessment, ObjectAlarm):
        false, missed = assessment.false_boxes, assessment.missed_boxes
    else:
        return image
    return outline(outline(image, false, FALSE_BGR), missed, MISSED_BGR)


def outline(image: Image, boxes: Sequence[Box], colour: tuple[int, int, int]) -> Image:
    """Draws boxes on the image."""
    for box in boxes:
        edges = np.clip([box.left, box.top, box.right, box.bottom], 0, 2 * size_of(image)).round().astype(int)
        cv2.rectangle(image, edges[:2].tolist(), edges[2:].tolist(), colour, max(2, image.shape[1] // 320))
    return image


def unfamiliar_part(grid: list[list[float]]) -> str:
    """Names the half of the picture that holds most of what is unfamiliar in a verdict's grid; empty if none does."""
    cells = np.array(grid)
    rows, columns = (side // 2 for side in cells.shape)
    halves = {"top": cells[:rows], "bottom": cells[-rows:], "left": cells[:, :columns], "right": cells[:, -columns:]}
    return " ".join(name for name, half in halves.items() if half.sum() > PART_SHARE * cells.sum())
