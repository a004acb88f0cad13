"""The cheap signs of error that the combined score weighs, as a row of numbers per proposal."""

from collections.abc import Collection

import numpy as np

from drivewatch.object_bundle import Task
from drivewatch_monitor.objects.boxes import Array, covered, iou, paired_iou, sides
from drivewatch_monitor.objects.look import Look, log_odds_against

ASSESSMENT = "assessment"
SAME_OBJECT_IOU = 0.5
EDGE_PX = 2


def _odds(chance: Array) -> Array:
    odds: Array = np.log(chance + 1e-4) - np.log(1 + 1e-4 - chance)
    return odds


def _misfit(overlap: Array) -> Array:
    """IoU on a scale that tells 0.9 from 0.95."""
    return np.asarray(np.log(1.03 - overlap))


def touches_edge(boxes: Array, size: tuple[int, int], margin: float = EDGE_PX) -> Array:
    return np.asarray(((boxes[:, :2] < margin) | (boxes[:, 2:] > np.subtract(size, margin))).any(1))


def parts(outputs: Collection[str]) -> tuple[str, ...]:
    """Which of a detector's outputs the signals read. An assessor tells more than the others, and for less."""
    return (ASSESSMENT,) if ASSESSMENT in outputs else ("logits_again", "boxes_again", "dropout")


def signals(look: Look, task: Task) -> Array:
    """The first three columns are log odds of an object: the head's own, and two second opinions."""
    rows, regions = look.subjects(task), look.regions(task)
    likeliest, overlaps = look["logits"][rows, 1:].argmax(1) + 1, iou(regions, look["boxes"])
    own = -log_odds_against(look["logits"][rows], likeliest).clip(-12, 12)
    objectness = _odds(look["objectness"][rows])
    neighbours = _odds(((overlaps > SAME_OBJECT_IOU) * look.confidence).max(1, initial=0))
    moved = _misfit(paired_iou(look["proposals"][rows], look["boxes"][rows]))
    if ASSESSMENT in look.parts:
        return np.column_stack([own, look[ASSESSMENT][rows], objectness, neighbours, moved]).astype(np.float32)

    # Without an assessor, the head's answers to its own refined boxes stand in for one.
    boxes, again = look["boxes"], look["boxes_again"]
    # The proposals that the head refined onto the same object: those that NMS suppressed, and those it discarded.
    votes = (iou(boxes[rows], boxes) > SAME_OBJECT_IOU) * (look.confidence + 0.01) + 1e-9
    shares = votes / votes.sum(1, keepdims=True)
    detections = look.detections
    rivals = overlaps[:, detections] * (rows[:, None] != detections)
    voted, extent = shares @ boxes, sides(regions)
    spread = np.sqrt(np.maximum(shares @ np.square(boxes, dtype=np.float64) - voted**2, 0)) / np.tile(extent, 2)
    columns = [
        own,
        -log_odds_against(look["logits_again"][rows], likeliest).clip(-12, 12),
        shares @ (look["logits_again"][:, 1:].max(1) - look["logits_again"][:, 0]).clip(-12, 12),
        objectness,
        _odds(((votes > 1e-3) * look["objectness"]).max(1, initial=0)),
        neighbours,
        np.log(extent[:, 1]),
        np.log(extent[:, 0] / extent[:, 1]),
        touches_edge(regions, look.size),
        moved,
        _misfit(paired_iou(regions, again[rows])),
        _misfit(paired_iou(regions, voted)),
        _misfit(paired_iou(regions, shares @ again)),
        _misfit((overlaps * shares).sum(1)),
        np.log(spread.max(1, initial=0) + 0.02),
        np.log(votes.sum(1) + 0.1),
        (rivals * look.confidence[detections]).max(1, initial=0),
        # A box around two cars, or around part of one, has confident neighbours that are not the same object.
        ((overlaps < SAME_OBJECT_IOU) * overlaps * look.confidence).max(1, initial=0),
        np.log1p(((overlaps > 0.1) * (overlaps < SAME_OBJECT_IOU) * look.confidence).sum(1)),
    ]
    if "dropout" in look.parts:
        samples = look["dropout"][rows]
        columns.append(np.log((samples[np.arange(len(rows)), :, likeliest] - samples[..., 0]).std(1) + 0.01))
    return np.column_stack(columns).astype(np.float32)


def undetected(look: Look) -> Array:
    """Which discarded proposals lie clear of every detection. The others would at most repeat one."""
    regions, found = look.regions("fn"), look.regions("fp")
    return np.asarray((covered(regions, found) < 0.5) & (iou(regions, found).max(1, initial=0) < 0.2))
