"""Drawing on an image what an assessment found in it."""

import cv2
import numpy as np

from drivewatch.images import Image, size_of
from drivewatch.messages import Assessment, ObjectAlarm, ObjectVerdict

FALSE_BGR, MISSED_BGR = (0, 150, 255), (60, 60, 255)
GRID_OPACITY = 0.45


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
    for suspects, colour in ((false, FALSE_BGR), (missed, MISSED_BGR)):
        for box in suspects:
            edges = np.clip([box.left, box.top, box.right, box.bottom], 0, 2 * size_of(image)).round().astype(int)
            cv2.rectangle(image, edges[:2].tolist(), edges[2:].tolist(), colour, 2)
    return image
