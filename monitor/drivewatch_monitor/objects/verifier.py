"""The verifier: two small networks that look at the picture, and need nothing of the detector that they check.

The proposer finds candidates all over the image. The classifier looks at one box, enlarged to a fixed size.
"""

from typing import NamedTuple

import cv2
import numpy as np

from drivewatch.arrays import Array
from drivewatch.images import Image
from drivewatch.manifest import Device
from drivewatch.models import IMAGE_INPUT, open_session
from drivewatch.object_bundle import DetectorSpec
from drivewatch_monitor.objects.boxes import iou, shares_inside, suppress
from drivewatch_monitor.objects.detector_output import scaled

GREY = (114, 114, 114)
CROP_SIDE, CROP_CONTEXT, CROP_MARGIN_PX = 128, 1.3, 6
STRIDE, COARSEST_STRIDE = 8, 16
LEAST_CANDIDATE, CANDIDATE_NMS, MOST_CANDIDATES = 0.01, 0.45, 40
SAME_OBJECT_IOU, PART_SHARE = 0.3, 0.7


class Candidates(NamedTuple):
    """The proposer's boxes in the image's own pixels, the surest first."""

    boxes: Array
    confidence: Array
    classes: Array

    def confidence_at(self, boxes: Array) -> Array:
        """Returns the highest confidence among the candidates that lie on each box, however loosely."""
        return np.asarray(((iou(boxes, self.boxes) >= SAME_OBJECT_IOU) * self.confidence).max(1, initial=0))

    def confidence_around(self, boxes: Array) -> Array:
        """As `confidence_at`, but a box that lies within a candidate counts too: it is on a part of that object."""
        within = shares_inside(boxes, self.boxes) > PART_SHARE
        return np.asarray(np.maximum(self.confidence_at(boxes), (within * self.confidence).max(1, initial=0)))


def crop(image: Image, box: Array, mirrored: bool = False) -> Image:
    """Returns a box with some of its surroundings, stretched to a square, so that its shape does not matter."""
    centre, extent = (box[:2] + box[2:]) / 2, np.maximum(box[2:] - box[:2], 4) * CROP_CONTEXT + CROP_MARGIN_PX
    while extent.min() > 2.5 * CROP_SIDE:
        image, centre, extent = cv2.pyrDown(image), centre / 2, extent / 2
    scale = CROP_SIDE / extent * (-1 if mirrored else 1, 1)
    matrix = np.column_stack([np.diag(scale), (CROP_SIDE - 1) / 2 - (centre - 0.5) * scale])
    return cv2.warpAffine(image, matrix, (CROP_SIDE, CROP_SIDE), borderValue=GREY)


def log_odds(probability: Array) -> Array:
    return np.asarray(np.log(probability + 1e-3) - np.log(1.001 - probability))


def _checked(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError("the verifier's outputs are not finite")
    return values


class Proposer:
    """Runs the verifier's first network, which gives a box and each class's confidence for every cell of a grid."""

    def __init__(self, spec: DetectorSpec, model: bytes, device: Device = "cpu") -> None:
        self.spec, self.session = spec, open_session(model, device)

    def __call__(self, image: Image) -> Candidates:
        image, scale = scaled(image, self.spec)
        below, beside = (-side % COARSEST_STRIDE for side in image.shape[:2])
        padded = cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=GREY)
        (logits,), (boxes,) = map(_checked, self.session.run(None, {IMAGE_INPUT: padded[None]}))
        confidence = 1 / (1 + np.exp(-logits.max(1).clip(-30, 30)))
        rows = np.flatnonzero(confidence > LEAST_CANDIDATE)
        rows = rows[suppress(boxes[rows], confidence[rows], np.zeros_like(rows), CANDIDATE_NMS)][:MOST_CANDIDATES]
        inside = boxes[rows].clip(0, np.tile(image.shape[1::-1], 2)) / np.tile(scale, 2)
        return Candidates(inside.astype(np.float32), confidence[rows], logits[rows].argmax(1))


class Classifier:
    """Runs the verifier's second network, which gives the log odds that a box lies on an object."""

    def __init__(self, model: bytes, device: Device = "cpu") -> None:
        self.session = open_session(model, device)

    def __call__(self, image: Image, boxes: Array) -> Array:
        # One crop at a time stays in the processor's cache, and is quicker than a batch.
        outputs = (self.session.run(None, {IMAGE_INPUT: crop(image, box)[None]})[0] for box in boxes)
        return _checked(np.array([each[0, 0] for each in outputs], np.float32))


def support_of(proposed: Array, classified: Array) -> Array:
    """Returns the support from the proposer's confidence and the classifier's log odds: the mean of their log odds."""
    return np.asarray(1 / (1 + np.exp(-(log_odds(proposed) + classified.clip(-20, 20)) / 2)))
