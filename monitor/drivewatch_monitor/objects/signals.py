"""The cheap signs of error that the combined score weighs, as a row of numbers per proposal."""

from collections.abc import Collection

import numpy as np

from drivewatch.arrays import Array
from drivewatch.object_bundle import Task
from drivewatch_monitor.objects.boxes import covered, iou, paired_iou, sides
from drivewatch_monitor.objects.detector_output import DetectorOutput, log_odds_against

ASSESSMENT = "assessment"
SAME_OBJECT_IOU = 0.5
EDGE_PX = 2


def _log_odds(probability: Array) -> Array:
    odds: Array = np.log(probability + 1e-4) - np.log(1 + 1e-4 - probability)
    return odds


def _log_iou_gap(overlap: Array) -> Array:
    """Returns IoU on a logarithmic scale that tells 0.9 from 0.95."""
    return np.asarray(np.log(1.03 - overlap))


def touches_edge(boxes: Array, size: tuple[int, int], margin: float = EDGE_PX) -> Array:
    return np.asarray(((boxes[:, :2] < margin) | (boxes[:, 2:] > np.subtract(size, margin))).any(1))


def parts(outputs: Collection[str]) -> tuple[str, ...]:
    """Returns which of a detector's outputs the signals read. An assessor is preferred: it is better and cheaper."""
    return (ASSESSMENT,) if ASSESSMENT in outputs else ("logits_again", "boxes_again", "dropout")


def signals(output: DetectorOutput, task: Task) -> Array:
    """Returns a row of signals for each proposal that the task judges.

    The first three columns are log odds of an object: the head's own, and two second opinions.
    """
    rows, regions = output.subjects(task), output.regions(task)
    likeliest, overlaps = output["logits"][rows, 1:].argmax(1) + 1, iou(regions, output["boxes"])
    own = -log_odds_against(output["logits"][rows], likeliest).clip(-12, 12)
    objectness = _log_odds(output["objectness"][rows])
    neighbours = _log_odds(((overlaps > SAME_OBJECT_IOU) * output.confidence).max(1, initial=0))
    moved = _log_iou_gap(paired_iou(output["proposals"][rows], output["boxes"][rows]))
    if ASSESSMENT in output.parts:
        return np.column_stack([own, output[ASSESSMENT][rows], objectness, neighbours, moved]).astype(np.float32)

    # Without an assessor, the head's answers to its own refined boxes stand in for one.
    boxes, again = output["boxes"], output["boxes_again"]
    # The proposals that the head refined onto the same object: those that NMS suppressed, and those it discarded.
    votes = (iou(boxes[rows], boxes) > SAME_OBJECT_IOU) * (output.confidence + 0.01) + 1e-9
    shares = votes / votes.sum(1, keepdims=True)
    detections = output.detections
    rivals = overlaps[:, detections] * (rows[:, None] != detections)
    voted, extent = shares @ boxes, sides(regions)
    spread = np.sqrt(np.maximum(shares @ np.square(boxes, dtype=np.float64) - voted**2, 0)) / np.tile(extent, 2)
    columns = [
        own,
        -log_odds_against(output["logits_again"][rows], likeliest).clip(-12, 12),
        shares @ (output["logits_again"][:, 1:].max(1) - output["logits_again"][:, 0]).clip(-12, 12),
        objectness,
        _log_odds(((votes > 1e-3) * output["objectness"]).max(1, initial=0)),
        neighbours,
        np.log(extent[:, 1]),
        np.log(extent[:, 0] / extent[:, 1]),
        touches_edge(regions, output.size),
        moved,
        _log_iou_gap(paired_iou(regions, again[rows])),
        _log_iou_gap(paired_iou(regions, voted)),
        _log_iou_gap(paired_iou(regions, shares @ again)),
        _log_iou_gap((overlaps * shares).sum(1)),
        np.log(spread.max(1, initial=0) + 0.02),
        np.log(votes.sum(1) + 0.1),
        (rivals * output.confidence[detections]).max(1, initial=0),
        # A box around two cars, or around part of one, has confident neighbours that are not the same object.
        ((overlaps < SAME_OBJECT_IOU) * overlaps * output.confidence).max(1, initial=0),
        np.log1p(((overlaps > 0.1) * (overlaps < SAME_OBJECT_IOU) * output.confidence).sum(1)),
    ]
    if "dropout" in output.parts:
        samples = output["dropout"][rows]
        columns.append(np.log((samples[np.arange(len(rows)), :, likeliest] - samples[..., 0]).std(1) + 0.01))
    return np.column_stack(columns).astype(np.float32)


def undetected(output: DetectorOutput) -> Array:
    """Returns which discarded proposals lie clear of every detection. The others would at most repeat one."""
    regions, found = output.regions("fn"), output.regions("fp")
    return np.asarray((covered(regions, found) < 0.5) & (iou(regions, found).max(1, initial=0) < 0.2))
