"""`drivewatch objects fit`: from labelled images to a bundle's detector and scores."""

import math
import textwrap
from dataclasses import dataclass
from pathlib import Path

from drivewatch.bundle import OBJECTS
from drivewatch.errors import UserError
from drivewatch.labelled.image import Classes, LabelledImage, class_index, classes_in, parse_classes
from drivewatch.labelled.sets import read_labelled, split_blocks
from drivewatch.object_bundle import ObjectManifest, check_objects_destination, save_objects
from drivewatch_monitor.objects.scores import check_known
from drivewatch_monitor.objects.training import networks
from drivewatch_monitor.objects.training.detector import STEPS, adopt_detector, train_detector
from drivewatch_monitor.objects.training.fit import VIEWS, Plan, fit_scores
from drivewatch_services.outputs import refuse_input
from drivewatch_services.terminal import track, warn

LEAST_IMAGES = 24


@dataclass(frozen=True)
class Request:
    data: list[Path]
    out: Path
    train_only: list[Path]
    classes: str = ""
    model: str = networks.SMALL
    checkpoint: Path | None = None
    model_classes: str = ""
    scores: str = ""
    wrongly_flagged: float = 0.05
    steps: int | None = None
    views: int | None = None
    seed: int = 0
    replace: bool = False


def listed(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def read_images(paths: list[Path]) -> list[LabelledImage]:
    notes: list[str] = []
    images = read_labelled(paths, notes)
    warn(notes)
    return images


def fit(request: Request) -> ObjectManifest:
    trains = request.model not in networks.TORCHVISION
    if trains and (request.checkpoint or request.model_classes):
        raise UserError(f"a checkpoint needs --model to name its architecture: {', '.join(networks.TORCHVISION)}")
    if not trains and (request.steps or request.train_only):
        raise UserError(f"{request.model} comes trained, so it takes neither --steps nor --train-only")
    for name in listed(request.scores):
        check_known(name)
    refuse_input(request.out / OBJECTS, [request.checkpoint, *request.data, *request.train_only])
    check_objects_destination(request.out, request.replace)
    images = read_images(request.data)
    if len(images) < LEAST_IMAGES:
        raise UserError(f"there are {len(images)} labelled images, and fitting needs at least {LEAST_IMAGES}")
    classes = parse_classes(request.classes) or classes_in(images)
    training, blocks = split_blocks(images)
    _require_examples(classes, training if trains else images, classes_in(images))
    if trains:
        training += read_images(request.train_only)
        steps = request.steps or STEPS
        detector, model = train_detector(request.model, training, classes, steps, request.seed, track)
    else:
        detector, model = adopt_detector(request.model, request.checkpoint, listed(request.model_classes), classes)
    plan = Plan(training, blocks, listed(request.scores), request.views or VIEWS, request.wrongly_flagged, request.seed)
    objects = fit_scores(detector, model, plan, track)
    save_objects(objects, request.out, request.replace)
    return objects.manifest


def _require_examples(classes: Classes, images: list[LabelledImage], labelled: Classes) -> None:
    found = {class_index(classes, box.label) for image in images for box in image.boxes}
    if not classes:
        raise UserError("the labels hold no objects")
    if missing := [name for index, name in enumerate(classes) if index not in found]:
        raise UserError(
            f"the training images show no {', '.join(missing)}; choose --classes from {', '.join(labelled)}"
        )


def report(manifest: ObjectManifest) -> str:
    counts, rate = manifest.counts, manifest.wrongly_flagged
    lines = [
        f"A {manifest.detector.architecture} detector of {', '.join(manifest.detector.classes)}, with "
        f"{counts['training_images']} images to train on and {counts['held_out_images']} held out.",
        f"On those held out it gave {counts['held_out_tp']} right boxes and {counts['held_out_fp']} false ones, and "
        f"wrongly discarded {counts['held_out_fn']} proposals.",
        f"Scores: {', '.join(manifest.scores)}.",
        *(f"No {name}: {reason}." for name, reason in manifest.refused.items()),
        f"Thresholds are set to flag {rate:.3g} of right boxes, and a miss in {rate:.3g} of pictures that have none.",
    ]
    if min(counts["held_out_tp"], counts["held_out_images"]) < (needed := math.ceil(1 / rate) - 1):
        lines.append(
            f"That rate needs {needed} held-out right boxes, and as many images. With fewer, no box, or no miss, can "
            "be flagged: add images, or raise --wrongly-flagged."
        )
    return "\n".join(textwrap.fill(line, 110) for line in lines)
