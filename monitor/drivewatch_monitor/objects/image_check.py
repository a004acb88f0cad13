"""Checking the boxes of one image, from the bundle's detector or from any other."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from drivewatch.images import Image
from drivewatch.manifest import Device
from drivewatch.messages import CheckedBox, Detection, MissedBox
from drivewatch.object_bundle import DETECTOR_MODEL, ObjectBundle
from drivewatch.settings import ObjectSettings
from drivewatch_monitor.objects.box_scorer import BoxScorer
from drivewatch_monitor.objects.boxes import are_shares, as_array
from drivewatch_monitor.objects.detector import OnnxDetector
from drivewatch_monitor.objects.detector_output import DetectorOutput
from drivewatch_monitor.objects.second_opinion import DetectorsOpinion, SecondOpinion, Verifier

log = logging.getLogger(__name__)
FARTHEST_PX, MOST_NAMED_LABELS = 1e6, 10


class Checked(NamedTuple):
    """An image's boxes and suspected misses."""

    boxes: list[CheckedBox]
    misses: list[MissedBox]
    proposals: list[MissedBox]
    """All places that were looked at for a miss, including those under the threshold."""


class ImageCheck:
    """Holds a bundle's models, and judges single images with them."""

    def __init__(self, objects: ObjectBundle, settings: ObjectSettings, device: Device = "cpu") -> None:
        spec, self.settings = objects.manifest.detector, settings
        self.box_scorer = BoxScorer(objects, settings.score)
        self.detector = OnnxDetector(spec, objects.files[DETECTOR_MODEL], device)
        self.has_verifier = objects.manifest.verifier is not None
        self.opinion: SecondOpinion = (
            Verifier(objects, settings, device) if self.has_verifier else DetectorsOpinion(self.detector, settings)
        )
        self.names, self.unjudged = list(spec.classes), set[str]()
        self.known = {
            alias.lower()
            for name, names in spec.classes.items()
            for alias in (*names, *(settings.aliases.get(name, ()) if names else ()))
        }

    def knows(self, label: str) -> bool:
        """Says whether a label stands for one of the bundle's classes."""
        return label.lower() in self.known

    def of_own(self, image: Image, output: DetectorOutput | None = None) -> Checked:
        """Checks the bundle's own detector, which is run unless its `output` for the image is given."""
        output = output or self.detector.detect(image)
        boxes, suspects = self.box_scorer.boxes(output), self.box_scorer.misses(output)
        if not self.has_verifier:
            return Checked([box.model_copy(update={"no_object": box.flagged}) for box in boxes], suspects, suspects)
        return self._verified(image, boxes, [], suspects)

    def of_given(self, image: Image, given: Sequence[Detection]) -> Checked:
        """Checks another detector's boxes. Those of classes that the bundle does not know are left out."""
        if any(abs(edge) > FARTHEST_PX for box in given for edge in (box.left, box.top, box.right, box.bottom)):
            raise ValueError("one of the detector's boxes reaches more than a million pixels from the image")
        for label in {box.label for box in given if not self.knows(box.label)} - self.unjudged:
            if len(self.unjudged) < MOST_NAMED_LABELS:
                self.unjudged.add(label)
                log.warning(
                    "Boxes of '%.40s' are not judged; objects.aliases can join it to the bundle's classes.", label
                )
        if are_shares(as_array(given)):
            raise ValueError("the detector's boxes must be in pixels, and these are shares of the image")
        known = [CheckedBox(**box.model_dump(), doubt=0, flagged=False) for box in given if self.knows(box.label)]
        checked = self._verified(image, known, [box for box in given if not self.knows(box.label)], [])
        for box in checked.boxes:
            box.doubt = 1 - (box.support or 0.0)
        return checked

    def _verified(
        self, image: Image, boxes: list[CheckedBox], others: list[Detection], hints: list[MissedBox]
    ) -> Checked:
        supports, proposals = self.opinion(image, boxes, others, hints)
        for box, support in zip(boxes, supports, strict=True):
            box.support = support
            is_tall = box.bottom - box.top >= self.settings.least_height * len(image)
            box.no_object = is_tall and support < self.opinion.least_support
            box.flagged |= box.no_object
        misses = [each for each in proposals if each.doubt >= self.opinion.miss_confidence]
        return Checked(boxes, misses, proposals)
