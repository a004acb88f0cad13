"""Formatting an object evaluation as text and tables, beside the thesis's own figures."""

from typing import NamedTuple

from rich.table import Table

from drivewatch.object_bundle import TASKS, Task
from drivewatch_evaluation.objects.estimates import Estimate
from drivewatch_evaluation.objects.figures import LEAST_ERRORS, ObjectEvaluation, TaskFigures
from drivewatch_evaluation.objects.flag_rates import FlagRate, Kind
from drivewatch_evaluation.objects.given_boxes import BoxEvaluation
from drivewatch_evaluation.text import formatted, table
from drivewatch_monitor.objects.scores import SCORES

LEAST_FOUND, LEAST_TUNING_IMAGES = 0.25, 100
HEADINGS = {
    "auroc": "AUROC",
    "fpr_at_95_tpr": "FPR at 95% TPR",
    "detection_error": "detection error",
    "aupr_in": "AUPR in",
    "aupr_out": "AUPR out",
}


class ThesisFigures(NamedTuple):
    """The thesis's figures for one score with its VGG16. Each metric reads "KITTI / IDD"."""

    fp_auroc: str
    fn_auroc: str
    fn_aupr_out: str
    ap_at_half_iou: str
    seconds_per_image: float


THESIS = {
    "softmax": ThesisFigures(".863 / .827", ".832 / .958", ".090 / .223", ".705 / .224", 0.126),
    "odin": ThesisFigures(".862 / .826", ".846 / .975", ".070 / .369", ".705 / .224", 0.342),
    "mahalanobis": ThesisFigures(".744 / .776", ".912 / .973", ".043 / .280", ".688 / .221", 0.136),
    "mahalanobis-perturbed": ThesisFigures(".745 / .775", ".909 / .972", ".042 / .328", ".689 / .221", 0.328),
    "svm-fc": ThesisFigures(".556 / .599", ".222 / .396", ".003 / .009", ".635 / .190", 0.128),
    "svm-conv": ThesisFigures(".650 / .655", ".343 / .317", ".004 / .012", ".669 / .204", 0.127),
    "svm-early": ThesisFigures(".682 / .475", ".417 / .689", ".004 / .022", ".659 / .169", 12.3),
    "entropy": ThesisFigures(".863 / .828", ".848 / .977", ".074 / .360", ".706 / .224", 0.356),
    "mutual-information": ThesisFigures(".838 / .812", ".846 / .973", ".076 / .372", ".701 / .222", 0.357),
}


def _with_interval(estimate: Estimate | None, form: str = ".3f") -> str:
    if estimate is None or estimate.value is None:
        return "-"
    return f"{formatted(estimate.value, form)} [{formatted(estimate.low, form)}, {formatted(estimate.high, form)}]"


def describe_flag_rates(flagged: dict[Kind, FlagRate]) -> list[str | Table]:
    """Returns the shares of the detector's errors that are flagged, beside the rival's."""
    titles = {"undetected": "Undetected objects", "on_no_object": "Boxes on no object"}
    rows: list[list[object]] = [
        [
            titles[kind],
            rate.errors,
            _with_interval(rate.checker, ".0%"),
            _with_interval(rate.rival, ".0%"),
            _with_interval(rate.remaining_ratio, ".2f"),
        ]
        for kind, rate in flagged.items()
    ]
    as_set = [
        f"At the threshold in force, {rate.flagged_as_set:.0%} of the {titles[kind].lower()} are flagged, with "
        f"{20 * (rate.needless_as_set or 0):.1f} needless flags in 20 images."
        for kind, rate in flagged.items()
        if rate.flagged_as_set is not None
    ]
    return [
        "Errors that are flagged, at one needless flag of each kind in 20 of these images. The rival is the detector "
        "alone, with its confidence threshold moved to that rate. Brackets give 95% intervals.",
        table(["", "errors", "checker", "rival", "errors left, against the rival"], rows),
        *as_set,
    ]


def describe_given(result: BoxEvaluation) -> list[str | Table]:
    """Returns what presents an evaluation of the user's own detector."""
    counts = (
        f"Your detector has boxes on {result.images_with_boxes} of {result.images} images. "
        f"{result.boxes} boxes count, and they find {result.objects_found} of the {result.objects} labelled objects."
    )
    if result.objects_found < LEAST_FOUND * result.objects:
        counts += " That is so few that the boxes may be misread: check their columns and their class numbers."
        advice = "These figures are inconclusive."
    elif result.images < LEAST_TUNING_IMAGES:
        advice = f"These figures are inconclusive. Setting thresholds takes at least {LEAST_TUNING_IMAGES} images."
    else:
        advice = _describe_thresholds(result.flagged)
    return [counts, *describe_flag_rates(result.flagged), advice]


def _describe_thresholds(flagged: dict[Kind, FlagRate]) -> str:
    """Returns the settings that give the stated rate. One is left out if any value of it would."""
    missed, false = flagged["undetected"].threshold, flagged["on_no_object"].threshold
    found = [] if missed is None else [f"miss_confidence = {min(1.0, missed + 1e-4):.4f}"]
    found += [] if false is None else [f"least_support = {max(0.0, 1 - false - 1e-4):.4f}"]
    return f"For that rate, set these in [objects]: {', '.join(found)}." if found else "Any threshold keeps that rate."


def _score_table(figures: TaskFigures, headings: dict[str, str], published: dict[str, str]) -> Table:
    """Returns a table of metrics by score. `published` maps headings to fields of `ThesisFigures`."""
    rows: list[list[object]] = [
        [
            SCORES[name].title,
            *(_with_interval(found[metric]) for metric in headings),
            *(getattr(THESIS[name], field) if name in THESIS else "" for field in published.values()),
        ]
        for name, found in figures.scores.items()
    ]
    return table(["score", *headings.values(), *(f"thesis {name}" for name in published)], rows)


def _comparison(task: Task, figures: TaskFigures, rate: float) -> list[str]:
    """Returns sentences that compare the combined score with softmax, and give its flagging rates."""
    error, subjects, errors = {
        "fp": ("1 - AUROC", "of right boxes", "false boxes"),
        "fn": ("1 - AUPR out", "of images a patch of background", "wrongly discarded proposals of undetected objects"),
    }[task]
    overlap = {True: "overlap", False: "do not overlap", None: "are unknown"}[figures.intervals_overlap]
    preposition = "in " if task == "fn" else ""
    caveat = "" if figures.conclusive else f" Inconclusive: there are fewer than {LEAST_ERRORS} errors."
    return [
        f"The combined score cuts softmax's {error} by {_with_interval(figures.error_cut, '.0%')}. "
        f"The two scores' intervals {overlap}.{caveat}",
        f"At a stated rate of {rate:.3g} it flags {preposition}{_with_interval(figures.wrongly_flagged)} "
        f"{subjects}, and {_with_interval(figures.errors_flagged)} of the {errors}.",
    ]


def describe(result: ObjectEvaluation) -> list[str | Table]:
    """Returns the paragraphs and tables that present an object evaluation."""
    fp, fn = result.tasks["fp"], result.tasks["fn"]
    kinds = ", ".join(f"{count} {kind}" for kind, count in result.false_positive_kinds.items())
    softmax_s = THESIS["softmax"].seconds_per_image
    costs: list[list[object]] = [
        [
            SCORES[name].title,
            *(", ".join(f"{key} {value:g}" for key, value in result.tuned[name][task].items()) for task in TASKS),
            timing.engine,
            f"{timing.ms:.1f}",
            f"{timing.ms / timing.detector_ms - 1:+.0%}",
            f"{THESIS[name].seconds_per_image / softmax_s - 1:+.0%}" if name in THESIS else "",
        ]
        for name, timing in result.timings.items()
    ]
    return [
        f"{result.images} images with {result.objects} objects. Brackets hold 95% intervals, from resampling images.",
        "Columns headed 'thesis' are its figures on KITTI / IDD, with its own detector and data.",
        f"Detector: AP {_with_interval(result.detector_ap['ap_0.5'])} at IoU 0.5, "
        f"{_with_interval(result.detector_ap['ap_0.7'])} at 0.7.",
        f"At IoU 0.5 it missed {result.objects_missed} objects and never proposed {result.objects_never_proposed}; "
        f"{result.objects_never_closely_proposed} had no proposal at 0.7, so no score could show them as missed.",
        *(f"No {name}: {reason}." for name, reason in result.refused.items()),
        f"\nFalse positives: {fp.errors} false boxes ({kinds}) and {fp.right} right ones.",
        _score_table(fp, HEADINGS, {"AUROC": "fp_auroc"}),
        *_comparison("fp", fp, result.stated_rate),
        "\nAverage precision of the detections, ranked by each score.",
        _score_table(fp, {"ap_0.5": "AP at IoU 0.5", "ap_0.7": "AP at IoU 0.7"}, {"AP at 0.5": "ap_at_half_iou"}),
        f"False negatives: {fn.errors} wrongly discarded proposals, and {fn.right} rightly discarded ones (5% of all).",
        _score_table(fn, HEADINGS, {"AUROC": "fn_auroc", "AUPR out": "fn_aupr_out"}),
        *_comparison("fn", fn, result.stated_rate),
        "\nTuned values, and the time per image for the detector and both tasks, on one core.",
        table(["score", "for FP", "for FN", "engine", "ms", "over the detector", "thesis"], costs),
    ]
