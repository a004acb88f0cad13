"""The share of a detector's errors that get flagged at a stated rate of needless flags, beside the obvious rival.

The rival is the same detector with its confidence threshold moved: raised to drop false boxes, lowered to find more.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from drivewatch.arrays import Array
from drivewatch_evaluation.objects.estimates import Estimate, resample_weights
from drivewatch_monitor.objects.boxes import as_array, covered, iou, sides
from drivewatch_monitor.objects.image_check import Checked, ImageCheck
from drivewatch_monitor.training.objects.outcomes import IGNORED_SHARE, TOUCHING_IOU
from drivewatch_monitor.training.objects.truth import TrueBoxes

NEEDLESS_PER_IMAGE = 0.05
FOUND_IOU, ON_OBJECT_IOU = 0.5, 0.3
Kind = Literal["undetected", "on_no_object"]


class Suspects(NamedTuple):
    """Boxes, each with a number that is higher the sooner it would be flagged."""

    boxes: Array
    suspicion: Array


class Rated(NamedTuple):
    """One method's suspicion of an image's errors, and of what it would flag needlessly."""

    errors: Array
    needless: Array


@dataclass(frozen=True)
class CheckedImage:
    """An image's true boxes, and its detector's. Boxes under the least height count neither way."""

    truth: TrueBoxes
    boxes: Array
    least_height: float

    def _counts(self, boxes: Array) -> Array:
        ignored = covered(boxes, self.truth.ignored) > IGNORED_SHARE
        return np.asarray((sides(boxes)[:, 1] >= self.least_height) & ~ignored)

    def rate_false(self, suspicion: Array) -> Rated:
        on_object = iou(self.boxes, self.truth.boxes).max(1, initial=0) >= TOUCHING_IOU
        counts = self._counts(self.boxes)
        return Rated(suspicion[counts & ~on_object], suspicion[counts & on_object])

    def rate_misses(self, suspects: Suspects) -> Rated:
        objects = self.truth.boxes
        undetected = (iou(objects, self.boxes).max(1, initial=0) < FOUND_IOU) & self._counts(objects)
        lies_on = iou(objects[undetected], suspects.boxes) >= ON_OBJECT_IOU
        flagged_at = np.where(lies_on, suspects.suspicion, -np.inf).max(1, initial=-np.inf)
        on_small = (iou(objects[~self._counts(objects)], suspects.boxes) >= ON_OBJECT_IOU).any(0)
        return Rated(flagged_at, suspects.suspicion[self._counts(suspects.boxes) & ~lies_on.any(0) & ~on_small])

    def rate_second_opinion(self, checked: Checked) -> dict[Kind, Rated]:
        """Rates a second opinion on these boxes, by its support."""
        proposals = Suspects(as_array(checked.proposals), np.array([each.doubt for each in checked.proposals]))
        unsupported = np.array([1 - (box.support or 0.0) for box in checked.boxes])
        return {"undetected": self.rate_misses(proposals), "on_no_object": self.rate_false(unsupported)}


class FlagRate(BaseModel):
    """How many errors of one kind are flagged, at one needless flag of that kind in 20 images."""

    errors: int
    checker: Estimate
    rival: Estimate
    remaining_ratio: Estimate
    """The errors that the checker leaves, as a share of those that the rival leaves, on paired resamples."""
    threshold: float | None
    """The checker's suspicion above which that rate holds on these images."""
    flagged_as_set: float | None = None
    needless_as_set: float | None = None
    """The share of errors flagged, and the needless flags for each image, at the threshold in force."""


def _share_flagged(rated: list[Rated], weights: Array) -> tuple[Array, float]:
    """Returns the share for each resample, each at its own threshold, and the threshold of the first."""
    errors, needless = (np.concatenate(column) for column in zip(*rated, strict=True))
    error_weights, needless_weights = (
        np.repeat(weights, [len(each) for each in column], axis=1) for column in zip(*rated, strict=True)
    )
    order = np.argsort(-needless)
    allowed = (needless_weights[:, order].cumsum(1) <= NEEDLESS_PER_IMAGE * len(rated)).sum(1)
    thresholds = np.append(needless[order], -np.inf)[allowed]
    return (error_weights * (errors > thresholds[:, None])).sum(1) / error_weights.sum(1), float(thresholds[0])


def flag_rate(checker: list[Rated], rival: list[Rated], in_force: float | None = None) -> FlagRate:
    """Compares both methods, which have an entry for each image. `in_force` is the checker's threshold in a drive."""
    errors, needless = (np.concatenate(column) for column in zip(*checker, strict=True))
    weights = resample_weights(len(checker))
    with np.errstate(invalid="ignore", divide="ignore"):
        (ours, threshold), (theirs, _) = _share_flagged(checker, weights), _share_flagged(rival, weights)
        return FlagRate(
            errors=len(errors),
            checker=Estimate.of(ours),
            rival=Estimate.of(theirs),
            remaining_ratio=Estimate.of((1 - ours) / (1 - theirs)),
            threshold=threshold if np.isfinite(threshold) else None,
            flagged_as_set=None if in_force is None or not len(errors) else (errors > in_force).mean(),
            needless_as_set=None if in_force is None else (needless > in_force).sum() / len(checker),
        )


def flag_rates(images: list[dict[Kind, tuple[Rated, Rated]]], check: ImageCheck | None) -> dict[Kind, FlagRate]:
    """Takes the checker's and the rival's ratings of each image, by kind of error, and the second opinion if any."""
    in_force = (
        {"undetected": check.opinion.miss_confidence, "on_no_object": 1 - check.opinion.least_support} if check else {}
    )
    return {
        kind: flag_rate([each[kind][0] for each in images], [each[kind][1] for each in images], in_force.get(kind))
        for kind in images[0]
    }
