"""Checking plain boxes from any detector, by the second opinion of the bundle's own detector."""

from collections.abc import Sequence

import numpy as np

from drivewatch.messages import CheckedBox, Detection, MissedBox
from drivewatch.object_bundle import UNSCORED, DetectorSpec
from drivewatch.settings import ObjectSettings
from drivewatch_monitor.objects.boxes import are_shares, as_array, covered, iou, named_edges
from drivewatch_monitor.objects.detector_output import DetectorOutput

SAME_OBJECT_IOU, INSIDE_SHARE = 0.3, 0.6
LEAST_OPINION = 0.05
"""A verifier overlooks some objects, so its silence weighs no more than this confidence."""


class SecondOpinion:
    """Scores given boxes, and proposes those that they lack. It needs nothing of their detector's internals."""

    def __init__(self, verifier: DetectorSpec, settings: ObjectSettings) -> None:
        self.settings, self.names = settings, list(verifier.classes)
        self.known = {
            alias.lower()
            for name, names in verifier.classes.items()
            for alias in (*names, *(settings.aliases.get(name, ()) if names else ()))
        }

    def knows(self, label: str) -> bool:
        """Says whether a label stands for a class that the verifier was trained on."""
        return label.lower() in self.known

    def boxes(self, given: Sequence[Detection], output: DetectorOutput) -> list[CheckedBox]:
        """Returns the given boxes of known classes, each flagged if it seems to lie on no object.

        A box's support is the product of both detectors' confidence. Any overlapping box of the verifier's counts, so
        a loose box on a real object is not flagged.
        """
        if are_shares(as_array(given)):
            raise ValueError("the detector's boxes must be in pixels, and these are shares of the image")
        known = [box for box in given if self.knows(box.label)]
        overlaps = iou(as_array(known), output["boxes"] / np.tile(output.scale, 2))
        scored = output.confidence * (output.classes != UNSCORED)
        opinions = ((overlaps >= SAME_OBJECT_IOU) * scored).max(1, initial=LEAST_OPINION).tolist()
        supports = [box.confidence * opinion for box, opinion in zip(known, opinions, strict=True)]
        return [
            CheckedBox(**box.model_dump(), doubt=1 - support, flagged=support < self.settings.least_support)
            for box, support in zip(known, supports, strict=True)
        ]

    def misses(self, given: Sequence[Detection], output: DetectorOutput) -> list[MissedBox]:
        """Returns the verifier's sure boxes on which no given box lies. One of any class counts as having found it."""
        rows = output.best(output.confidence >= self.settings.miss_confidence)
        found, theirs = output["boxes"][rows] / np.tile(output.scale, 2), as_array(given)
        known = as_array(box for box in given if self.knows(box.label))
        lacking = (iou(found, theirs).max(1, initial=0) < SAME_OBJECT_IOU) & (covered(found, known) < INSIDE_SHARE)
        return [
            MissedBox(
                label=self.names[output.classes[row]],
                doubt=output.confidence[row],
                cause="proposal",
                **named_edges(box),
            )
            for row, box in zip(rows[lacking], found[lacking], strict=True)
        ]
