"""Every false and missed box of an evaluation, with its image, and the likeliest errors in the labels."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from drivewatch_evaluation.objects.scoring import Scored, Scorer
from drivewatch_evaluation.spreadsheet import write_csv
from drivewatch_monitor.objects.scores import COMBINED
from drivewatch_monitor.stats.conformal import p_value
from drivewatch_monitor.training.objects.outcomes import NEAR_MISS


class ErrorRow(NamedTuple):
    """A row of `errors.csv`. Edges are in the image's own pixels."""

    image: str
    error: str
    kind: str
    label: str
    left: float
    top: float
    right: float
    bottom: float
    iou: float
    confidence: float | None = None
    doubt: float | None = None

    @classmethod
    def of(cls, image: str, error: str, kind: str, label: str, *numbers: float) -> "ErrorRow":
        return cls(image, error, kind, label, *(round(float(number), 3) for number in numbers))


def errors_in(scored: Scored, scorer: Scorer) -> Iterator[ErrorRow]:
    """Yields the errors of the bundle's own detector in one image."""
    names, name = list(scorer.detector.spec.classes), scored.image.name
    found, objects = scored.tasks["fp"], scored.objects
    doubts = 1 - p_value(scorer.fitted["fp", COMBINED]["calibration"], found[COMBINED])
    for row in np.flatnonzero(found["wrong"] & found["counted"]):
        numbers = [*found["box"][row], found["overlap"][row], found["confidence"][row], doubts[row]]
        yield ErrorRow.of(name, "false", str(found["kind"][row]), names[found["class"][row]], *numbers)
    for row in np.flatnonzero(~objects["found"]):
        numbers = [*objects["box"][row], objects["best_detection"][row]]
        kind = "discarded" if objects["proposed"][row] else "never proposed"
        yield ErrorRow.of(name, "missed", kind, names[objects["class"][row]], *numbers)


def write_error_lists(errors: list[ErrorRow], out: Path) -> None:
    """Writes `errors.csv`, and `likely-label-errors.csv`.

    The latter has the false boxes that lie on no object of their class, the surest and least doubted first.
    """
    write_csv(out / "errors.csv", ErrorRow._fields, errors)
    unlabelled = [row for row in errors if row.error == "false" and row.kind != NEAR_MISS]
    unlabelled.sort(key=lambda row: (row.confidence or 0.0) * (1 - (row.doubt or 0.0)), reverse=True)
    write_csv(out / "likely-label-errors.csv", ErrorRow._fields, unlabelled)
