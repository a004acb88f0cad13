"""Checking plain boxes by a second opinion on the picture: the bundle's verifier, or else its detector."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from drivewatch.arrays import Array
from drivewatch.images import Image
from drivewatch.manifest import Device
from drivewatch.messages import Box, Detection, MissedBox
from drivewatch.object_bundle import CLASSIFIER_MODEL, PROPOSER_MODEL, UNSCORED, ObjectBundle
from drivewatch.settings import ObjectSettings
from drivewatch_monitor.objects.boxes import as_array, covered, iou, named_edges, sides
from drivewatch_monitor.objects.detector import ObjectDetector
from drivewatch_monitor.objects.verifier import SAME_OBJECT_IOU, Classifier, Proposer, log_odds, support_of

MOST_CHECKED_BOXES, MOST_CHECKED_CANDIDATES = 12, 6
"""The classifier's looks in one pass, which bound its time."""
LEAST_CHECKED_CANDIDATE = 0.15
INSIDE_SHARE, DETECTORS_INSIDE_SHARE = 0.85, 0.6
DETECTORS_THRESHOLDS = (0.031, 0.5)
LEAST_OPINION = 0.05
"""A detector overlooks some objects, so as a second opinion its silence weighs no more than this confidence."""


class Opinion(NamedTuple):
    """The support for each given box, and the places where an object may lack one, each with its support as `doubt`."""

    supports: list[float]
    proposals: list[MissedBox]


class SecondOpinion(Protocol):
    least_support: float
    miss_confidence: float

    def __call__(
        self, image: Image, boxes: Sequence[Detection], others: Sequence[Box], hints: Sequence[MissedBox]
    ) -> Opinion:
        """Judges `boxes`. `others` are of classes that it does not know, and `hints` are places worth a look."""
        ...


def _thresholds(settings: ObjectSettings, least_support: float, miss_confidence: float) -> tuple[float, float]:
    """Returns these two thresholds, or in the place of either the one that the settings state."""
    return (
        least_support if settings.least_support is None else settings.least_support,
        miss_confidence if settings.miss_confidence is None else settings.miss_confidence,
    )


def _lacking(places: Array, given: Sequence[Box], covers: Array, inside_share: float) -> Array:
    """Returns which places have no box on them, of whatever class, and are no part of one of the `covers`."""
    apart = iou(places, as_array(given)).max(1, initial=0) < SAME_OBJECT_IOU
    return np.asarray(apart & (covered(places, covers) < inside_share))


def _proposals(labels: Sequence[str], places: Array, supports: Array) -> list[MissedBox]:
    return [
        MissedBox(label=label, doubt=support, cause="proposal", **named_edges(place))
        for label, place, support in zip(labels, places, supports.tolist(), strict=True)
    ]


class Verifier:
    """The second opinion of a bundle's verifier. It gives no weight to the checked detector's own confidence."""

    def __init__(self, objects: ObjectBundle, settings: ObjectSettings, device: Device = "cpu") -> None:
        spec, fitted = objects.manifest.detector, objects.manifest.verifier
        assert fitted
        self.least_support, self.miss_confidence = _thresholds(settings, fitted.least_support, fitted.miss_confidence)
        self.names, self.least_height = list(spec.classes), settings.least_height
        self.scored = np.array([bool(names) for names in spec.classes.values()])
        self.proposer = Proposer(spec, objects.files[PROPOSER_MODEL], device)
        self.classifier = Classifier(objects.files[CLASSIFIER_MODEL], device)

    def __call__(
        self, image: Image, boxes: Sequence[Detection], others: Sequence[Box], hints: Sequence[MissedBox]
    ) -> Opinion:
        candidates, edges, least_px = self.proposer(image), as_array(boxes), self.least_height * len(image)
        proposed = candidates.confidence_around(edges)
        # The boxes that the proposer doubts most get a close look. For the rest, its opinion stands alone.
        order = np.argsort(proposed, kind="stable")
        checked = order[sides(edges[order])[:, 1] >= least_px][:MOST_CHECKED_BOXES]
        classified = log_odds(proposed)
        classified[checked] = self.classifier(image, edges[checked])

        worthy = (candidates.confidence >= LEAST_CHECKED_CANDIDATE) & self.scored[candidates.classes]
        places, labels = candidates.boxes[worthy], [self.names[index] for index in candidates.classes[worthy]]
        new = iou(as_array(hints), places).max(1, initial=0) < SAME_OBJECT_IOU
        places = np.vstack([places, as_array(hints)[new]])
        labels += [hint.label for hint, is_new in zip(hints, new, strict=True) if is_new]
        box_supports = support_of(proposed, classified)
        lacking = _lacking(places, [*boxes, *others], edges[box_supports >= self.least_support], INSIDE_SHARE)
        rows = np.flatnonzero(lacking & (sides(places)[:, 1] >= least_px))[:MOST_CHECKED_CANDIDATES]
        supports = support_of(candidates.confidence_at(places[rows]), self.classifier(image, places[rows]))
        return Opinion(box_supports.tolist(), _proposals([labels[row] for row in rows], places[rows], supports))


class DetectorsOpinion:
    """The second opinion of a bundle without a verifier. Support is the product of both detectors' confidence."""

    def __init__(self, detector: ObjectDetector, settings: ObjectSettings) -> None:
        self.detector = detector
        self.least_support, self.miss_confidence = _thresholds(settings, *DETECTORS_THRESHOLDS)

    def __call__(
        self, image: Image, boxes: Sequence[Detection], others: Sequence[Box], hints: Sequence[MissedBox]
    ) -> Opinion:
        output = self.detector.detect(image)
        found, names = output["boxes"] / np.tile(output.scale, 2), list(output.detector.classes)
        scored = output.confidence * (output.classes != UNSCORED)
        opinions = ((iou(as_array(boxes), found) >= SAME_OBJECT_IOU) * scored).max(1, initial=LEAST_OPINION).tolist()
        rows = output.best(output.confidence >= LEAST_OPINION)
        rows = rows[_lacking(found[rows], [*boxes, *others], as_array(boxes), DETECTORS_INSIDE_SHARE)]
        return Opinion(
            [box.confidence * opinion for box, opinion in zip(boxes, opinions, strict=True)],
            _proposals([names[index] for index in output.classes[rows]], found[rows], output.confidence[rows]),
        )
