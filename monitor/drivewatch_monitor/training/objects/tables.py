"""The detector's outputs on labelled images, reduced to the rows that fitting needs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from drivewatch.arrays import Array
from drivewatch.images import Image, size_of
from drivewatch.object_bundle import TASKS, Task
from drivewatch_monitor.objects.detector_output import scaled
from drivewatch_monitor.objects.signals import signals, undetected
from drivewatch_monitor.training.datasets.image import LabelledImage
from drivewatch_monitor.training.objects.augmentation import reframe, relight
from drivewatch_monitor.training.objects.instrumented import InstrumentedDetector
from drivewatch_monitor.training.objects.outcomes import outcomes
from drivewatch_monitor.training.objects.truth import TrueBoxes

OFF_OBJECT_IOU = 0.3
Table = dict[str, Array]


@dataclass(frozen=True)
class View:
    """A labelled image at the detector's scale, perhaps augmented, with its number and its held-out block."""

    image: Image
    truth: TrueBoxes
    scale: Array
    number: int
    block: int


def view_of(
    instrumented: InstrumentedDetector, image: LabelledImage, number: int, block: int = 0, rng: Generator | None = None
) -> View:
    """Returns a labelled image at the detector's scale; with `rng`, also randomly cropped and relit."""
    pixels, scale = scaled(image.load(), instrumented.detector)
    truth = TrueBoxes.of(image.boxes, instrumented.detector.classes).moved(scale, np.zeros(2))
    if rng:
        pixels, truth = reframe(pixels, truth, size_of(pixels), rng, stretch=0.2)
        pixels = relight(pixels, rng, weather_share=0.4)
    return View(pixels, truth, scale, number, block)


def tabulate(
    instrumented: InstrumentedDetector, views: Iterable[View], parts: list[str], rng: Generator, keep: str
) -> dict[Task, Table]:
    """Runs the detector on the views, and returns a table per task of the outputs in `parts` and the labels.

    A table has a row for each subject whose `Outcomes` field named `keep` is true.
    """
    rows: dict[Task, list[Table]] = {task: [] for task in TASKS}
    for view in views:
        output = instrumented.detect(view.image)
        for task in TASKS:
            subjects, result = output.subjects(task), outcomes(output, task, view.truth, rng)
            table = {part: signals(output, task) if part == "signals" else output[part][subjects] for part in parts}
            table |= vars(result) | {"class": output.chosen[subjects]}
            table |= {"image": np.full(len(subjects), view.number), "block": np.full(len(subjects), view.block)}
            table["should_pass"] = (
                ~result.wrong if task == "fp" else undetected(output) & (result.overlap < OFF_OBJECT_IOU)
            )
            rows[task].append(select(table, table[keep]))
    return {task: join(tables) for task, tables in rows.items()}


def select(table: Table, rows: Array) -> Table:
    return {name: column[rows] for name, column in table.items()}


def join(tables: list[Table]) -> Table:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
