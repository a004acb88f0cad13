"""Running a bundle's detector and scores over labelled images."""

from dataclasses import dataclass

import numpy as np
import safetensors.torch

from drivewatch.labelled.image import LabelledImage
from drivewatch.object_bundle import DETECTOR_WEIGHTS, TASKS, ObjectBundle, Task
from drivewatch_monitor.objects import protocol
from drivewatch_monitor.objects.boxes import Array, covered, iou
from drivewatch_monitor.objects.doubts import read_arrays
from drivewatch_monitor.objects.look import Look
from drivewatch_monitor.objects.scores import SCORES, fitted_part
from drivewatch_monitor.objects.signals import undetected
from drivewatch_monitor.objects.training.detector import device
from drivewatch_monitor.objects.training.networks import restore
from drivewatch_monitor.objects.training.perturbation import perturbed_novelty
from drivewatch_monitor.objects.training.probe import Probe
from drivewatch_monitor.objects.training.sightings import OFF_OBJECT_IOU, Table, View, view_of

LEAST_CONFIDENCE = 0.05
FOUND_IOU = 0.5


@dataclass(frozen=True)
class Scored:
    """One image. A task's table has a row per subject: its outcome, its box in the image's pixels, and each score."""

    image: LabelledImage
    tasks: dict[Task, Table]
    candidates: Table
    """All boxes down to a low confidence, from which a detector's own AP is customarily computed."""
    objects: Table


class Scorer:
    def __init__(self, objects: ObjectBundle, names: list[str]) -> None:
        detector, arrays = objects.manifest.detector, read_arrays(objects)
        model = restore(detector.architecture, safetensors.torch.load(objects.files[DETECTOR_WEIGHTS]))
        self.probe, self.names = Probe(detector, model.to(device())), names
        self.fitted = {(task, name): fitted_part(arrays, task, name) for task in TASKS for name in names}
        self.fitted_on = set(arrays["fitted_on"].tolist())

    def novelty(self, view: View, look: Look, task: Task, name: str) -> Array:
        score, fitted = SCORES[name], self.fitted[task, name]
        if score.perturbs:
            return next(
                perturbed_novelty(self.probe, view.picture, look, task, score, fitted, [float(fitted["epsilon"])])
            )
        return score(look, task, fitted)

    def __call__(self, image: LabelledImage) -> Scored:
        view = view_of(self.probe, image, 0)
        look, truth, rng = self.probe.look(view.picture), view.truth, np.random.default_rng(image.digest())
        tasks: dict[Task, Table] = {}
        for task in TASKS:
            tasks[task] = vars(protocol.outcomes(look, task, truth, rng)) | {
                "box": look.regions(task) / np.tile(view.scale, 2)
            }
            tasks[task] |= {name: self.novelty(view, look, task, name) for name in self.names}
        tasks["fp"] |= _matching(look, look.detections, view) | {"kind": protocol.false_positive_kinds(look, truth)}
        tasks["fn"]["undetected"] = undetected(look)
        tasks["fn"]["off_object"] = tasks["fn"]["overlap"] < OFF_OBJECT_IOU
        candidates = look.best(look.confidence >= LEAST_CONFIDENCE)
        objects = {
            "class": truth.classes,
            "best_proposal": iou(truth.boxes, look["proposals"]).max(1, initial=0),
            "found": tasks["fp"]["overlaps"].max(0, initial=0) >= FOUND_IOU,
        }
        return Scored(
            image, tasks, _matching(look, candidates, view) | {"novelty": -look.confidence[candidates]}, objects
        )


def _matching(look: Look, indices: Array, view: View) -> Table:
    boxes, classes = look["boxes"][indices], look.classes[indices]
    ignored = covered(boxes, view.truth.ignored) > protocol.IGNORED_SHARE
    return {"class": classes, "overlaps": protocol.class_overlaps(boxes, classes, view.truth), "ignored": ignored}
