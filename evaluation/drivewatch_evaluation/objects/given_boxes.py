"""Evaluating the second opinion on the plain boxes of the user's own detector."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from drivewatch.errors import UserError
from drivewatch.images import Image, size_of
from drivewatch.messages import CheckedBox, Detection
from drivewatch.object_bundle import ObjectBundle
from drivewatch.progress import ProgressBar
from drivewatch.settings import Settings
from drivewatch_evaluation.objects.box_files import SavedBoxes
from drivewatch_evaluation.objects.error_list import ErrorRow
from drivewatch_evaluation.objects.flag_rates import (
    FOUND_IOU,
    ON_OBJECT_IOU,
    CheckedImage,
    FlagRate,
    Kind,
    Rated,
    Suspects,
    flag_rates,
)
from drivewatch_monitor.objects.boxes import as_array, covered, iou, outside_image
from drivewatch_monitor.objects.image_check import ImageCheck
from drivewatch_monitor.objects.user_detector import UserDetector
from drivewatch_monitor.training.datasets.image import LabelledImage
from drivewatch_monitor.training.objects.outcomes import BACKGROUND, IGNORED_SHARE, NEAR_MISS, TOUCHING_IOU
from drivewatch_monitor.training.objects.truth import TrueBoxes

MOST_OUTSIDE = 0.1
BoxSource = Callable[[LabelledImage, Image], list[Detection]]


class BoxEvaluation(BaseModel):
    """The figures for the user's own detector, as written to `figures.json`."""

    images: int
    images_with_boxes: int
    boxes: int
    """Those that count: of the bundle's classes, and sure enough."""
    objects: int
    objects_found: int
    flagged: dict[Kind, FlagRate]


def box_source(settings: Settings, saved: Path | None, data: Sequence[Path], images: list[LabelledImage]) -> BoxSource:
    """Returns what gives an image's boxes: the saved ones, or else the settings' model."""
    if saved is None:
        detector = UserDetector(settings.objects, settings.device)
        return lambda _, pixels: detector(pixels)
    boxes = SavedBoxes(saved, settings.objects.names, data)
    boxes.check_against([Path(image.name) for image in images])
    return lambda image, pixels: boxes.of(Path(image.name), size_of(pixels))


def evaluate_given(
    images: list[LabelledImage], source: BoxSource, objects: ObjectBundle, settings: Settings, track: ProgressBar
) -> tuple[BoxEvaluation, list[ErrorRow]]:
    """Returns the figures, and the detector's errors."""
    spec, wanted = objects.manifest.detector, settings.objects
    check = ImageCheck(objects, wanted, settings.device)
    ratings: list[dict[Kind, tuple[Rated, Rated]]] = []
    errors: list[ErrorRow] = []
    with_boxes = known = judged = outside = objects_seen = 0
    for image in track(images, "Checking boxes", len(images)):
        pixels, truth = image.load(), TrueBoxes.of(image.boxes, spec.classes)
        every = source(image, pixels)
        try:
            opinion = check.of_given(pixels, [box for box in every if box.confidence >= wanted.confidence])
        except ValueError as error:
            raise UserError(f"{image.name}: {error}") from error
        boxes = opinion.boxes
        checked = CheckedImage(truth, as_array(boxes), wanted.least_height * len(pixels))
        # A faint box on an object that is detected already would be no new find.
        faint = [box for box in every if box.confidence < wanted.confidence and check.knows(box.label)]
        faint = [box for box in faint if iou(as_array([box]), checked.boxes).max(initial=0) < ON_OBJECT_IOU]
        ours = checked.rate_second_opinion(opinion)
        lowered = checked.rate_misses(Suspects(as_array(faint), np.array([box.confidence for box in faint])))
        raised = checked.rate_false(np.array([-box.confidence for box in boxes]))
        ratings.append({"undetected": (ours["undetected"], lowered), "on_no_object": (ours["on_no_object"], raised)})
        with_boxes += bool(every)
        known += sum(check.knows(box.label) for box in every)
        judged += len(boxes)
        objects_seen += len(truth.boxes)
        outside += int(outside_image(checked.boxes, size_of(pixels)).sum())
        errors += _errors(image.name, boxes, truth, check.names)
    if outside > MOST_OUTSIDE * judged:
        raise UserError(
            f"{outside} of {judged} boxes reach well past their image. A COCO bbox is left, top, width and height, "
            "and a YOLO row is a class, a centre, a size and then the confidence"
        )
    if not with_boxes:
        raise UserError("the detector has no box on any of these images")
    if not known:
        raise UserError(f"no box is of the bundle's classes ({', '.join(check.names)}); see objects.aliases")
    if not judged:
        raise UserError(f"no box is as sure as objects.confidence asks, which is {wanted.confidence:g}")
    figures = BoxEvaluation(
        images=len(images),
        images_with_boxes=with_boxes,
        boxes=judged,
        objects=objects_seen,
        objects_found=objects_seen - sum(row.error == "missed" for row in errors),
        flagged=flag_rates(ratings, check),
    )
    return figures, errors


def _errors(image: str, boxes: Sequence[CheckedBox], truth: TrueBoxes, names: list[str]) -> list[ErrorRow]:
    edges, rows = as_array(boxes), []
    overlaps, ignored = iou(edges, truth.boxes), covered(edges, truth.ignored) > IGNORED_SHARE
    for box, place, overlap, skip in zip(boxes, edges, overlaps.max(1, initial=0), ignored, strict=True):
        if overlap < FOUND_IOU and not skip:
            kind = BACKGROUND if overlap < TOUCHING_IOU else NEAR_MISS
            rows.append(ErrorRow.of(image, "false", kind, box.label, *place, overlap, box.confidence, box.doubt))
    for place, index, overlap in zip(truth.boxes, truth.classes, overlaps.max(0, initial=0), strict=True):
        if overlap < FOUND_IOU:
            rows.append(ErrorRow.of(image, "missed", "undetected", names[index], *place, overlap))
    return rows
