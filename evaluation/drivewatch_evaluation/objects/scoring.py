"""Running a bundle's detector and scores over labelled images."""

from dataclasses import dataclass, replace

import numpy as np
import safetensors.torch

from drivewatch.arrays import Array, arrays_from_bytes
from drivewatch.object_bundle import DETECTOR_MODEL, DETECTOR_WEIGHTS, SCORE_ARRAYS, TASKS, ObjectBundle, Task
from drivewatch.settings import ObjectSettings
from drivewatch_evaluation.objects.flag_rates import FOUND_IOU, CheckedImage, Kind, Rated, Suspects
from drivewatch_monitor.objects.boxes import covered, iou, suppress
from drivewatch_monitor.objects.detector import OnnxDetector
from drivewatch_monitor.objects.detector_output import FINAL_NMS, DetectorOutput
from drivewatch_monitor.objects.image_check import ImageCheck
from drivewatch_monitor.objects.scores import COMBINED, SCORES, fitted_part
from drivewatch_monitor.objects.signals import undetected
from drivewatch_monitor.training.datasets.image import LabelledImage
from drivewatch_monitor.training.objects.instrumented import InstrumentedDetector
from drivewatch_monitor.training.objects.networks import restore
from drivewatch_monitor.training.objects.optimise import device
from drivewatch_monitor.training.objects.outcomes import IGNORED_SHARE, class_overlaps, false_positive_kinds, outcomes
from drivewatch_monitor.training.objects.perturbation import perturbed_novelty
from drivewatch_monitor.training.objects.tables import OFF_OBJECT_IOU, Table, View, view_of

LEAST_CONFIDENCE = 0.05
RIVAL_CONFIDENCE = 0.001


@dataclass(frozen=True)
class Scored:
    """The detector's outcomes and the scores on one labelled image.

    A task's table has a row per subject: its outcome, its box in the image's pixels, and each score.
    """

    image: LabelledImage
    tasks: dict[Task, Table]
    candidates: Table
    """All boxes down to a low confidence, from which a detector's own AP is customarily computed."""
    objects: Table
    ratings: dict[Kind, tuple[Rated, Rated]]
    """The verifier's, or without one the combined score's; and those of the detector's confidence."""


class Scorer:
    """Runs a bundle's detector and the named scores on labelled images."""

    def __init__(self, objects: ObjectBundle, names: list[str], settings: ObjectSettings) -> None:
        detector, arrays = objects.manifest.detector, arrays_from_bytes(objects.files[SCORE_ARRAYS])
        model = restore(detector.architecture, safetensors.torch.load(objects.files[DETECTOR_WEIGHTS]))
        self.instrumented, self.names = InstrumentedDetector(detector, model.to(device())), names
        self.check = ImageCheck(objects, settings) if objects.manifest.verifier else None
        self.detector = self.check.detector if self.check else OnnxDetector(detector, objects.files[DETECTOR_MODEL])
        """The model that runs in a drive. Its torch twin gives only the gradients that two scores need."""
        self.fitted = {(task, name): fitted_part(arrays, task, name) for task in TASKS for name in names}
        self.least_height = settings.least_height

    def novelty(self, view: View, output: DetectorOutput, task: Task, name: str) -> Array:
        """Returns the named score for each of a task's subjects in the detector's output."""
        score, fitted = SCORES[name], self.fitted[task, name]
        if score.perturbs:
            return next(
                perturbed_novelty(
                    self.instrumented, view.image, output, task, score, fitted, [float(fitted["epsilon"])]
                )
            )
        return score(output, task, fitted)

    def __call__(self, image: LabelledImage) -> Scored:
        view = view_of(self.instrumented, image, 0)
        output, truth, rng = self.detector.detect(view.image), view.truth, np.random.default_rng(image.digest())
        tasks: dict[Task, Table] = {}
        for task in TASKS:
            tasks[task] = vars(outcomes(output, task, truth, rng)) | {
                "box": output.regions(task) / np.tile(view.scale, 2)
            }
            tasks[task] |= {name: self.novelty(view, output, task, name) for name in self.names}
        tasks["fp"] |= _match_columns(output, output.detections, view) | {"kind": false_positive_kinds(output, truth)}
        tasks["fp"]["confidence"] = output.confidence[output.detections]
        tasks["fn"]["undetected"] = undetected(output)
        tasks["fn"]["off_object"] = tasks["fn"]["overlap"] < OFF_OBJECT_IOU
        candidates = output.best(output.confidence >= LEAST_CONFIDENCE)
        objects = {
            "class": truth.classes,
            "box": truth.boxes / np.tile(view.scale, 2),
            "best_proposal": iou(truth.boxes, output["proposals"]).max(1, initial=0),
            "best_detection": tasks["fp"]["overlaps"].max(0, initial=0),
        }
        objects |= {"proposed": objects["best_proposal"] >= FOUND_IOU, "found": objects["best_detection"] >= FOUND_IOU}
        return Scored(
            image,
            tasks,
            _match_columns(output, candidates, view) | {"novelty": -output.confidence[candidates]},
            objects,
            self._ratings(image, view, output, tasks),
        )

    def _ratings(
        self, labelled: LabelledImage, view: View, output: DetectorOutput, tasks: dict[Task, Table]
    ) -> dict[Kind, tuple[Rated, Rated]]:
        """Rates the checker and the rival, in the image's own pixels."""
        pixels, scale = labelled.load(), np.tile(view.scale, 2)
        truth = view.truth.moved(1 / view.scale, np.zeros(2))
        image = CheckedImage(truth, tasks["fp"]["box"], self.least_height * len(pixels))
        if self.check:
            ours = image.rate_second_opinion(self.check.of_own(pixels, replace(output, scale=view.scale)))
        else:
            rows = np.flatnonzero(tasks["fn"]["undetected"])
            regions, novelty = tasks["fn"]["box"][rows], tasks["fn"][COMBINED][rows]
            kept = suppress(regions, novelty.argsort().argsort() + 1.0, np.zeros_like(rows), FINAL_NMS)
            ours = {
                "undetected": image.rate_misses(Suspects(regions[kept], novelty[kept])),
                "on_no_object": image.rate_false(tasks["fp"][COMBINED]),
            }
        faint = np.setdiff1d(output.best(output.confidence >= RIVAL_CONFIDENCE), output.detections)
        lowered = image.rate_misses(Suspects(output["boxes"][faint] / scale, output.confidence[faint]))
        return {
            "undetected": (ours["undetected"], lowered),
            "on_no_object": (ours["on_no_object"], image.rate_false(-tasks["fp"]["confidence"])),
        }


def _match_columns(output: DetectorOutput, indices: Array, view: View) -> Table:
    """Returns the columns that AP needs to match these boxes with the ground truth."""
    boxes, classes = output["boxes"][indices], output.classes[indices]
    ignored = covered(boxes, view.truth.ignored) > IGNORED_SHARE
    return {"class": classes, "overlaps": class_overlaps(boxes, classes, view.truth), "ignored": ignored}
