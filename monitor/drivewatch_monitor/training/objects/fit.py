"""From a detector and labelled images to the `objects` part of a bundle."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.torch
from torchvision.models.detection import FasterRCNN

from drivewatch.arrays import Array, arrays_to_bytes
from drivewatch.errors import UserError
from drivewatch.object_bundle import (
    DETECTOR_MODEL,
    DETECTOR_WEIGHTS,
    SCORE_ARRAYS,
    TASKS,
    DetectorSpec,
    ObjectBundle,
    ObjectManifest,
    Task,
)
from drivewatch.progress import ProgressBar
from drivewatch_monitor.objects.scores import COMBINED, SCORES, SOFTMAX, Fitted
from drivewatch_monitor.training.datasets.image import LabelledImage
from drivewatch_monitor.training.objects import baseline_scores
from drivewatch_monitor.training.objects.combined import fit_combined, out_of_fold
from drivewatch_monitor.training.objects.half_precision import halved, halved_onnx
from drivewatch_monitor.training.objects.instrumented import PLAIN, InstrumentedDetector
from drivewatch_monitor.training.objects.tables import Table, join, select, tabulate, view_of

VIEWS = 1500
MOST_TRAINING_IMAGES, MOST_RIGHT_ROWS, LEAST_RIGHT_ROWS = 500, 2000, 5
TUNING_IMAGES = 12
NO_DROPOUT = "its head has no dropout layers to sample"


@dataclass(frozen=True)
class Plan:
    """The images and options with which scores are fitted."""

    training: list[LabelledImage]
    blocks: list[list[LabelledImage]]
    scores: list[str]
    """The scores asked for. An empty list asks for all that the detector supports."""
    views: int
    wrongly_flagged: float
    seed: int
    unused: Sequence[LabelledImage] = ()
    """The images in the gaps between blocks. They are near copies of their neighbours, so they count as fitted on."""


def fit_scores(detector: DetectorSpec, model: FasterRCNN, plan: Plan, track: ProgressBar) -> ObjectBundle:
    """Fits and calibrates the novelty scores of a detector, and returns the bundle's `objects` part."""
    instrumented, rng = InstrumentedDetector(detector, model), np.random.default_rng(plan.seed)
    refused = {
        name: NO_DROPOUT for name, s in SCORES.items() if s.part == "dropout" and s.part not in instrumented.outputs
    }
    _check_supported(plan, refused)
    names = [name for name in SCORES if name in (SOFTMAX, COMBINED, *(plan.scores or SCORES)) and name not in refused]
    wanted = {SCORES[name].part for name in names}
    parts = ["signals", *(part for part in instrumented.outputs if part.rstrip("0123456789") in wanted)]
    held_out = [(image, block) for block, images in enumerate(plan.blocks) for image in images]

    views = (view_of(instrumented, image, number, block) for number, (image, block) in enumerate(held_out))
    plain = tabulate(instrumented, track(views, "Held-out images", len(held_out)), parts, rng, "counted")
    numbers = rng.permutation(len(held_out))[np.arange(plan.views) % len(held_out)].tolist()
    views = (view_of(instrumented, held_out[number][0], number, held_out[number][1], rng) for number in numbers)
    varied = tabulate(instrumented, track(views, "Other views of them", len(numbers)), ["signals"], rng, "counted")
    right = {}
    if modelled := [name for name in names if SCORES[name].part not in ("signals", "logits", "dropout")]:
        right = _right_answers(instrumented, plan, parts, track)
        if min(len(table["class"]) for table in right.values()) < LEAST_RIGHT_ROWS:
            refused |= dict.fromkeys(modelled, "it gave too few right answers on the training images to model them")
            _check_supported(plan, refused)
    names = [name for name in names if name not in refused]

    fitted: dict[tuple[Task, str], Fitted] = {}
    for task, name in track([(task, name) for name in names for task in TASKS], "Tuning the scores", 2 * len(names)):
        score, table = SCORES[name], plain[task]
        arrays: dict[str, Array] = {}
        if name == COMBINED:
            fitting = join([varied[task], table])
            arrays = fit_combined(fitting, task, plan.seed)
            arrays["calibration"] = _calibration(out_of_fold(fitting, table, task, plan.seed), table, task, held_out)
        elif score.part == "features":
            arrays = baseline_scores.fit_mahalanobis(right[task]["features"], right[task]["class"])
        elif name in modelled:
            arrays = baseline_scores.tune_svm(score, right[task], table)
        if score.perturbs:
            errors = np.bincount(table["image"], table["wrong"], len(held_out))
            tuning = (
                view_of(instrumented, held_out[n][0], n) for n in np.argsort(-errors, kind="stable")[:TUNING_IMAGES]
            )
            arrays["epsilon"] = np.array(baseline_scores.tune_epsilon(instrumented, tuning, task, score, arrays))
        elif name != COMBINED:
            novelty = score.formula(table[score.source(arrays)], arrays)
            arrays["calibration"] = _calibration(novelty, table, task, held_out)
        fitted[task, name] = arrays
    counts = {"training_images": len(plan.training), "held_out_images": len(held_out)}
    counts |= {f"held_out_{task}": int(plain[task]["wrong"].sum()) for task in TASKS}
    counts["held_out_tp"] = int(plain["fp"]["should_pass"].sum())
    manifest = ObjectManifest(
        detector=detector,
        seed=plan.seed,
        wrongly_flagged=plan.wrongly_flagged,
        scores={name: {task: _tuned(fitted[task, name]) for task in TASKS} for name in names},
        refused=refused,
        counts=counts,
    )
    fitted_on = [*plan.training, *(image for image, _ in held_out), *plan.unused]
    return ObjectBundle(manifest, _files(instrumented, fitted, fitted_on))


def _check_supported(plan: Plan, refused: dict[str, str]) -> None:
    for name in plan.scores:
        if name in refused:
            raise UserError(f"this detector cannot give the score '{name}': {refused[name]}")


def _right_answers(
    instrumented: InstrumentedDetector, plan: Plan, parts: list[str], track: ProgressBar
) -> dict[Task, Table]:
    """Returns tables of the training images' true positives, and of 5% of their true negatives."""
    rng = np.random.default_rng(plan.seed)
    chosen = rng.permutation(len(plan.training))[:MOST_TRAINING_IMAGES].tolist()
    views = track(
        (view_of(instrumented, plan.training[number], number) for number in chosen), "Training images", len(chosen)
    )
    tables = tabulate(instrumented, views, parts, rng, "sampled")
    return {task: select(table, np.flatnonzero(~table["wrong"])[:MOST_RIGHT_ROWS]) for task, table in tables.items()}


def _calibration(novelty: Array, table: Table, task: Task, held_out: list[tuple[LabelledImage, int]]) -> Array:
    """Returns the sorted scores of what should pass: each right box, or each image's most novel background patch.

    Every image has dozens of discarded proposals, so a rate per proposal would flag some in every frame.
    """
    should_pass = table["should_pass"]
    if task == "fp":
        return np.sort(novelty[should_pass])
    highest = np.full(len(held_out), -np.inf)
    np.maximum.at(highest, table["image"][should_pass], novelty[should_pass])
    return np.sort(highest)


def _tuned(arrays: Fitted) -> dict[str, float]:
    return {name: round(float(arrays[name]), 6) for name in ("epsilon", "nu", "layer") if name in arrays}


def _files(
    instrumented: InstrumentedDetector, fitted: dict[tuple[Task, str], Fitted], images: list[LabelledImage]
) -> dict[str, bytes]:
    arrays = {f"{task}.{name}.{key}": each[key] for (task, name), each in fitted.items() for key in each}
    arrays["fitted_on"] = np.array([image.digest() for image in images])
    needed = {
        part for (_, name), each in fitted.items() for part in SCORES[name].parts(each, instrumented.outputs)
    } - set(PLAIN)
    model = instrumented.model.cpu()
    return {
        DETECTOR_MODEL: halved_onnx(
            InstrumentedDetector(instrumented.detector, model, needed).to_onnx(images[0].load())
        ),
        DETECTOR_WEIGHTS: safetensors.torch.save(
            {key: halved(value).contiguous() for key, value in model.state_dict().items()}
        ),
        SCORE_ARRAYS: arrays_to_bytes(arrays),
    }
