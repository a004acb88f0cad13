"""The thesis's labelling: which detections are false, and which discarded proposals were objects."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from drivewatch.arrays import Array
from drivewatch.object_bundle import Task
from drivewatch_monitor.objects.boxes import covered, iou
from drivewatch_monitor.objects.detector_output import DetectorOutput
from drivewatch_monitor.training.objects.truth import TrueBoxes

RIGHT_IOU = 0.7
TRUE_NEGATIVES_KEPT = 0.05
IGNORED_SHARE = 0.5
TOUCHING_IOU = 0.1
NEAR_MISS, LOOK_ALIKE, BACKGROUND = KINDS = ("near miss", "look-alike", "background")


@dataclass(frozen=True)
class Outcomes:
    """The true labels of one image's proposals, with a row for each that a task judges."""

    overlap: Array
    """IoU with the nearest true box: of its own class for a detection, of any for a discarded proposal."""
    wrong: Array
    counted: Array
    """False inside a DontCare region."""
    sampled: Array
    """As `counted`, but with only 5% of the true negatives."""


def class_overlaps(boxes: Array, classes: Array, truth: TrueBoxes) -> Array:
    """Returns the IoU of each box with each true box, or zero where their classes differ."""
    overlaps: Array = iou(boxes, truth.boxes) * (classes[:, None] == truth.classes)
    return overlaps


def outcomes(output: DetectorOutput, task: Task, truth: TrueBoxes, rng: Generator) -> Outcomes:
    """Labels each proposal that the task judges as right or wrong. `truth` is in the output's pixels."""
    regions = output.regions(task)
    overlaps = (
        class_overlaps(regions, output.classes[output.detections], truth) if task == "fp" else iou(regions, truth.boxes)
    )
    overlap = overlaps.max(1, initial=0)
    on_object = overlap >= RIGHT_IOU
    counted = on_object | (covered(regions, truth.ignored) <= IGNORED_SHARE)
    if task == "fp":
        return Outcomes(overlap, ~on_object, counted, counted)
    return Outcomes(
        overlap, on_object, counted, counted & (on_object | (rng.random(len(regions)) < TRUE_NEGATIVES_KEPT))
    )


def false_positive_kinds(output: DetectorOutput, truth: TrueBoxes) -> Array:
    """Returns what each detection lies on: an object of its class, an object of another, or neither."""
    boxes = output.regions("fp")
    own = class_overlaps(boxes, output.classes[output.detections], truth).max(1, initial=0)
    any_class = iou(boxes, np.vstack([truth.boxes, truth.others])).max(1, initial=0)
    return np.where(any_class < TOUCHING_IOU, BACKGROUND, np.where(own < any_class, LOOK_ALIKE, NEAR_MISS))
