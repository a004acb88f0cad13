"""Looks at labelled images, reduced to the rows that fitting needs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from drivewatch.images import Image, size_of
from drivewatch.labelled.image import LabelledImage
from drivewatch.object_bundle import TASKS, Task
from drivewatch_monitor.objects.boxes import Array
from drivewatch_monitor.objects.look import scaled
from drivewatch_monitor.objects.protocol import outcomes
from drivewatch_monitor.objects.signals import signals, undetected
from drivewatch_monitor.objects.training.augment import reframe, relight
from drivewatch_monitor.objects.training.probe import Probe
from drivewatch_monitor.objects.truth import TrueBoxes

OFF_OBJECT_IOU = 0.3
Table = dict[str, Array]


@dataclass(frozen=True)
class View:
    picture: Image
    truth: TrueBoxes
    scale: Array
    image: int
    block: int


def view_of(probe: Probe, image: LabelledImage, number: int, block: int = 0, rng: Generator | None = None) -> View:
    """At the detector's scale; with `rng`, also reframed and in other light."""
    picture, scale = scaled(image.picture(), probe.detector)
    truth = TrueBoxes.of(image.boxes, probe.detector.classes).moved(scale, np.zeros(2))
    if rng:
        picture, truth = reframe(picture, truth, size_of(picture), rng, stretch=0.2)
        picture = relight(picture, rng, weather_share=0.4)
    return View(picture, truth, scale, number, block)


def tabulate(probe: Probe, views: Iterable[View], parts: list[str], rng: Generator, keep: str) -> dict[Task, Table]:
    """Per task, a row for each subject of the outcome `keep`: these outputs of the probe, and its labels."""
    rows: dict[Task, list[Table]] = {task: [] for task in TASKS}
    for view in views:
        look = probe.look(view.picture)
        for task in TASKS:
            subjects, result = look.subjects(task), outcomes(look, task, view.truth, rng)
            table = {part: signals(look, task) if part == "signals" else look[part][subjects] for part in parts}
            table |= vars(result) | {"class": look.chosen[subjects]}
            table |= {"image": np.full(len(subjects), view.image), "block": np.full(len(subjects), view.block)}
            table["blameless"] = ~result.wrong if task == "fp" else undetected(look) & (result.overlap < OFF_OBJECT_IOU)
            rows[task].append(select(table, table[keep]))
    return {task: join(tables) for task, tables in rows.items()}


def select(table: Table, rows: Array) -> Table:
    return {name: column[rows] for name, column in table.items()}


def join(tables: list[Table]) -> Table:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
