"""The figures of an object evaluation, with 95% intervals from resampling whole images."""

import warnings

import numpy as np
from pydantic import BaseModel

from drivewatch.arrays import Array
from drivewatch.object_bundle import TASKS, ObjectManifest, Task
from drivewatch_evaluation.objects.estimates import Estimate, resample_weights
from drivewatch_evaluation.objects.flag_rates import FlagRate, Kind, flag_rates
from drivewatch_evaluation.objects.scoring import Scored, Scorer
from drivewatch_evaluation.objects.timing import Timing
from drivewatch_monitor.objects import metrics
from drivewatch_monitor.objects.scores import COMBINED, SOFTMAX
from drivewatch_monitor.stats.conformal import p_value
from drivewatch_monitor.training.objects.outcomes import KINDS, RIGHT_IOU
from drivewatch_monitor.training.objects.tables import Table

LEAST_ERRORS = 30
AP_IOUS = (0.5, 0.7)
HEADLINE: dict[Task, str] = {"fp": "auroc", "fn": "aupr_out"}


class TaskFigures(BaseModel):
    """How well the scores find one kind of error: false positives, or false negatives."""

    errors: int
    right: int
    conclusive: bool
    scores: dict[str, dict[str, Estimate]]
    error_cut: Estimate | None
    """The share by which the combined score lessens softmax's error, 1 - AUROC or 1 - AUPR-out, on paired resamples."""
    intervals_overlap: bool | None
    wrongly_flagged: Estimate | None
    """Under the combined score's threshold: the share of right boxes, or of images, with a needless flag."""
    errors_flagged: Estimate | None


class ObjectEvaluation(BaseModel):
    """All figures of one object evaluation, as written to `figures.json`."""

    images: int
    flagged: dict[Kind, FlagRate]
    objects: int
    objects_missed: int
    objects_never_proposed: int
    objects_never_closely_proposed: int
    detector_ap: dict[str, Estimate]
    false_positive_kinds: dict[str, int]
    stated_rate: float
    tasks: dict[Task, TaskFigures]
    tuned: dict[str, dict[Task, dict[str, float]]]
    refused: dict[str, str]
    timings: dict[str, Timing]


def column(tables: list[Table], name: str) -> Array:
    """Returns one column of all the tables, concatenated."""
    return np.concatenate([table[name] for table in tables])


def image_indices(tables: list[Table]) -> Array:
    """Returns, for each row of the concatenated tables, the index of its image."""
    return np.repeat(np.arange(len(tables)), [len(next(iter(table.values()))) for table in tables])


def total(
    scored: list[Scored], scorer: Scorer, manifest: ObjectManifest, timings: dict[str, Timing]
) -> ObjectEvaluation:
    """Computes the evaluation's figures from the scored images."""
    count = len(scored)
    weights = resample_weights(count)
    objects, detections = [each.objects for each in scored], [each.tasks["fp"] for each in scored]
    tasks = {
        task: _task_figures(task, [each.tasks[task] for each in scored], weights, scorer, manifest) for task in TASKS
    }
    for name, figures in tasks["fp"].scores.items():
        figures |= _average_precisions(detections, name, objects, weights)
    kinds = column(detections, "kind")[column(detections, "wrong") & column(detections, "counted")]
    return ObjectEvaluation(
        images=count,
        flagged=flag_rates([each.ratings for each in scored], scorer.check),
        objects=len(column(objects, "class")),
        objects_missed=(~column(objects, "found")).sum(),
        objects_never_proposed=(~column(objects, "proposed")).sum(),
        objects_never_closely_proposed=(column(objects, "best_proposal") < RIGHT_IOU).sum(),
        detector_ap=_average_precisions([each.candidates for each in scored], "novelty", objects, weights),
        false_positive_kinds={kind: (kinds == kind).sum() for kind in KINDS},
        stated_rate=manifest.wrongly_flagged,
        tasks=tasks,
        tuned={name: manifest.scores[name] for name in scorer.names},
        refused=manifest.refused,
        timings=timings,
    )


def _task_figures(
    task: Task, tables: list[Table], weights: Array, scorer: Scorer, manifest: ObjectManifest
) -> TaskFigures:
    """Computes one task's figures. Each row of `weights` says how often each image occurs in one resample."""
    kept = column(tables, "sampled")
    wrong, row_weights = column(tables, "wrong")[kept], weights[:, image_indices(tables)[kept]]
    values = {name: metrics.separation(column(tables, name)[kept], wrong, row_weights) for name in scorer.names}
    scores = {name: {metric: Estimate.of(each) for metric, each in found.items()} for name, found in values.items()}
    counted, wrong_rows = column(tables, "counted"), column(tables, "wrong")
    calibration = scorer.fitted[task, COMBINED]["calibration"]
    flagged = p_value(calibration, column(tables, COMBINED)) <= manifest.wrongly_flagged

    def per_image(rows: Array) -> Array:
        return np.bincount(image_indices(tables), rows & counted, len(tables))

    if task == "fp":
        needless, chances = per_image(flagged & ~wrong_rows), per_image(~wrong_rows)
    else:
        needless = per_image(flagged & column(tables, "undetected") & column(tables, "off_object")).clip(0, 1)
        chances, wrong_rows = np.ones(len(tables)), wrong_rows & column(tables, "undetected")
    with np.errstate(invalid="ignore", divide="ignore"):
        return TaskFigures(
            errors=wrong.sum(),
            right=(~wrong).sum(),
            conclusive=wrong.sum() >= LEAST_ERRORS,
            scores=scores,
            error_cut=Estimate.of(1 - (1 - values[COMBINED][HEADLINE[task]]) / (1 - values[SOFTMAX][HEADLINE[task]])),
            intervals_overlap=_intervals_overlap(scores[COMBINED][HEADLINE[task]], scores[SOFTMAX][HEADLINE[task]]),
            wrongly_flagged=Estimate.of(weights @ needless / (weights @ chances)),
            errors_flagged=Estimate.of(weights @ per_image(flagged & wrong_rows) / (weights @ per_image(wrong_rows))),
        )


def _intervals_overlap(first: Estimate, second: Estimate) -> bool | None:
    if first.low is None or first.high is None or second.low is None or second.high is None:
        return None
    return first.low <= second.high and second.low <= first.high


def _average_precisions(tables: list[Table], ranking: str, objects: list[Table], weights: Array) -> dict[str, Estimate]:
    """Returns the 11-point AP at each IoU threshold, averaged over the classes that occur."""
    estimates = {}
    for least_iou in AP_IOUS:
        found = np.concatenate([metrics.match(table["overlaps"], table[ranking], least_iou) for table in tables])
        per_class = [np.full(len(weights), np.nan)]
        for index in np.unique(column(objects, "class")):
            rows = (column(tables, "class") == index) & (found | ~column(tables, "ignored"))
            count = weights @ [(table["class"] == index).sum() for table in objects]
            row_weights = weights[:, image_indices(tables)[rows]]
            per_class.append(metrics.average_precision(column(tables, ranking)[rows], found[rows], row_weights, count))
        with warnings.catch_warnings(action="ignore"):
            estimates[f"ap_{least_iou}"] = Estimate.of(np.nanmean(per_class, axis=0))
    return estimates
