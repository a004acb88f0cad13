"""What a verdict blames, in words and drawn on its picture."""

import cv2
import numpy as np

from drivewatch.images import Image, size_of
from drivewatch.messages import CheckedBox, MissedBox, ObjectVerdict, Verdict, name_suspects

FALSE_BGR, MISSED_BGR = (0, 150, 255), (60, 60, 255)


def causes(verdict: Verdict | ObjectVerdict) -> list[str]:
    if isinstance(verdict, Verdict):
        return verdict.reasons
    return name_suspects([box for box in verdict.boxes if box.flagged], verdict.misses)


def outlined(picture: Image, boxes: list[CheckedBox], misses: list[MissedBox]) -> Image:
    for suspects, colour in (([box for box in boxes if box.flagged], FALSE_BGR), (misses, MISSED_BGR)):
        for box in suspects:
            edges = np.clip([box.left, box.top, box.right, box.bottom], 0, 2 * size_of(picture)).round().astype(int)
            cv2.rectangle(picture, edges[:2].tolist(), edges[2:].tolist(), colour, 2)
    return picture
