"""Fitting the object checker: from labelled images to a bundle's detector and scores. Needs the `train` extra."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

from drivewatch.errors import UserError
from drivewatch.manifest import OBJECTS
from drivewatch.object_bundle import ObjectManifest, check_objects_destination, save_objects
from drivewatch.progress import ProgressBar, no_progress
from drivewatch_monitor.objects.scores import check_known
from drivewatch_monitor.training.datasets.image import Classes, LabelledImage, class_index, classes_in, parse_classes
from drivewatch_monitor.training.datasets.sets import read_labelled, split_blocks
from drivewatch_monitor.training.objects import networks, verifier
from drivewatch_monitor.training.objects.detector import STEPS, adopt_detector, train_detector
from drivewatch_monitor.training.objects.fit import VIEWS, Plan, fit_scores
from drivewatch_pipeline.outputs import PathLike, as_paths, refuse_input

log = logging.getLogger(__name__)
LEAST_IMAGES = 24


def read_images(paths: Iterable[PathLike]) -> list[LabelledImage]:
    """Reads labelled images, and logs what was left out or assumed."""
    notes: list[str] = []
    images = read_labelled(as_paths(paths), notes)
    for note in notes:
        log.warning("%s", note)
    return images


def fit_objects(
    data: Iterable[PathLike],
    out: PathLike,
    *,
    classes: str = "",
    model: str = networks.SMALL,
    checkpoint: PathLike | None = None,
    model_classes: Sequence[str] = (),
    train_only: Iterable[PathLike] = (),
    scores: Sequence[str] = (),
    wrongly_flagged: float = 0.05,
    steps: int | None = None,
    views: int | None = None,
    verifier_steps: int | None = None,
    seed: int = 0,
    replace: bool = False,
    track: ProgressBar = no_progress,
) -> ObjectManifest:
    """Trains or adopts a Faster R-CNN, fits its scores and a verifier, and adds them to the bundle at `out`.

    The arguments are the options of `drivewatch objects fit`.
    """
    data, train_only, out = as_paths(data), as_paths(train_only), Path(out)
    weights, trains = Path(checkpoint) if checkpoint else None, model not in networks.TORCHVISION
    if trains and (weights or model_classes):
        raise UserError(f"a checkpoint needs --model to name its architecture: {', '.join(networks.TORCHVISION)}")
    if not trains and (steps or train_only):
        raise UserError(f"{model} comes trained, so it takes neither --steps nor --train-only")
    if verifier_steps and verifier_steps < verifier.LEAST_STEPS:
        raise UserError(f"--verifier-steps is 0 for no verifier, or at least {verifier.LEAST_STEPS}")
    for name in scores:
        check_known(name)
    refuse_input(out / OBJECTS, [weights, *as_paths([*data, *train_only])])
    check_objects_destination(out, replace)
    images = read_images(data)
    if len(images) < LEAST_IMAGES:
        raise UserError(f"there are {len(images)} labelled images, and fitting needs at least {LEAST_IMAGES}")
    chosen = parse_classes(classes) or classes_in(images)
    training, blocks = split_blocks(images)
    _require_examples(chosen, training if trains else images, classes_in(images))
    if trains:
        training += read_images(train_only)
        spec, network = train_detector(model, training, chosen, steps or STEPS, seed, track)
    else:
        spec, network = adopt_detector(model, weights, list(model_classes), chosen)
    used = {image.name for block in (training, *blocks) for image in block}
    unused = [image for image in images if image.name not in used]
    plan = Plan(training, blocks, list(scores), views or VIEWS, wrongly_flagged, seed, unused)
    objects = fit_scores(spec, network, plan, track)
    if verifier_steps is None:
        verifier_steps = max(verifier.LEAST_STEPS, verifier.STEPS * (steps or STEPS) // STEPS)
    if verifier_steps:
        objects = verifier.add_verifier(objects, plan, verifier_steps, track)
    save_objects(objects, out, replace)
    return objects.manifest


def _require_examples(classes: Classes, images: list[LabelledImage], labelled: Classes) -> None:
    """Raises unless there are classes, and the images show each of them."""
    found = {class_index(classes, box.label) for image in images for box in image.boxes}
    if not classes:
        raise UserError("the labels hold no objects")
    if missing := [name for index, name in enumerate(classes) if index not in found]:
        raise UserError(
            f"the training images show no {', '.join(missing)}; choose --classes from {', '.join(labelled)}"
        )
