"""From held-out scores to CUSUM constants that keep a false-alarm budget."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from drivewatch.arrays import Array
from drivewatch.errors import UserError
from drivewatch.manifest import DISCRIMINANT, ROAD, SCENE, FalseAlarms, Scene, Unit
from drivewatch_monitor.scene.alarm import AlarmLogic
from drivewatch_monitor.scene.held_out import HeldOut
from drivewatch_monitor.scene.occlusion import OCCLUSION
from drivewatch_monitor.stats.calibration import (
    EPISODE_S,
    LEAST_SURPRISE,
    PEAK_SHARE,
    Series,
    extrapolate,
    lasting_peaks,
    tail_scale,
)
from drivewatch_monitor.stats.sequential import SUDDEN_STEPS, SUSTAINED_TICKS, TICK_S, channel_at
from drivewatch_monitor.stats.surprise import TAIL_SHARE, SurpriseScale, tail_start

BUDGET_PER_HOUR = 2.0
LEAST_BUDGET, MOST_BUDGET = 0.001, 600.0


class Floors(NamedTuple):
    """The least scale that a score's tail is taken to have, in each test.

    Footage that is uniform, or a few minutes long, shows less than the next nominal drive will bring.
    """

    sudden: float
    sustained: float
    start: float = -math.inf
    """The least score at which the tail is taken to start."""


STRENGTH_FLOORS, DISCRIMINANT_FLOORS = Floors(0.033, 0.024), Floors(0.048, 0.038)
FLOORS = {
    SCENE: Floors(0.07, 0.05, start=0.88),
    ROAD: Floors(0.045, 0.016, start=0.8),
    OCCLUSION: Floors(0.046, 0.032),
    "fog" + DISCRIMINANT: Floors(0.052, 0.042),
    "wet weather" + DISCRIMINANT: Floors(0.046, 0.029),
}
"""Floors by unit. A near wall looks a little like an occlusion, and a low sun or a dull corner like weather."""


@dataclass(frozen=True)
class FittedScene:
    """The result of fitting the scene monitor: its part of the manifest, and its files by name."""

    scene: Scene
    files: dict[str, bytes]


def check_budget(per_hour: float | None) -> None:
    """Raises for a false-alarm budget that thresholds cannot be set for."""
    if per_hour is not None and not LEAST_BUDGET <= per_hour <= MOST_BUDGET:
        raise UserError(f"the budget must be from {LEAST_BUDGET:g} to {MOST_BUDGET:g} false alarms an hour")


def alarm_scores(
    unit: Unit, stretches: list[Series], table: Array, budget_per_hour: float, window: int
) -> tuple[float, float]:
    """Returns the scores above which a unit's sudden and sustained tests gather evidence.

    Each of the two tests may spend the whole of `budget_per_hour`.
    """
    floors = FLOORS.get(unit.name, DISCRIMINANT_FLOORS if unit.name.endswith(DISCRIMINANT) else STRENGTH_FLOORS)
    allowed = PEAK_SHARE * budget_per_hour * sum(stretch.hours for stretch in stretches)
    start, rarity = max(tail_start(table), floors.start), math.log(TAIL_SHARE * 3600 / EPISODE_S / budget_per_hour)
    sudden = extrapolate(lasting_peaks(stretches, window * TICK_S, quantile=0.0), allowed)
    sustained = extrapolate(lasting_peaks(stretches, SUSTAINED_TICKS * TICK_S, quantile=0.25), allowed)
    sudden, sustained = max(sudden, start + floors.sudden * rarity), max(sustained, start + floors.sustained * rarity)
    return sudden, min(sudden, sustained)


def calibrate_to_budget(scene: Scene, held_out: HeldOut, budget_per_hour: float, names: list[str]) -> Scene:
    """Returns the scene with thresholds that keep a false-alarm budget.

    Each unit gets a channel that is part of `names[unit]`. All tests get equal shares of the budget.
    """
    units, channels, tables = [], {}, held_out.tables()
    share = budget_per_hour / (2 * len(scene.units))
    for number, (unit, table) in enumerate(zip(scene.units, tables, strict=True)):
        units.append(unit.model_copy(update={"tail_scale": tail_scale(table)}))
        scores = alarm_scores(unit, list(held_out.of_unit(number)), table, share, scene.window)
        scale = SurpriseScale(table, units[-1].tail_scale)
        sudden, sustained = (max(LEAST_SURPRISE, scale(score)) for score in scores)
        channel = channel_at(sudden, scene.window, SUDDEN_STEPS)
        channels[unit.channel] = channel.model_copy(update={"sustained_level": sustained, "part_of": names[number]})
    return with_alarm_count(scene.model_copy(update={"units": units, "channels": channels}), held_out, budget_per_hour)


def alarmed_frames(logic: AlarmLogic, stretch: Series) -> Array:
    """Returns whether the alarm is on at each frame."""
    logic.reset()
    alarmed = np.zeros(len(stretch.scores), bool)
    for frame, scores in enumerate(stretch.scores.tolist()):
        logic.update(scores, frame * stretch.interval_s)
        alarmed[frame] = bool(logic.fired)
    return alarmed


def runs_of(flags: Array) -> list[slice]:
    """Returns the unbroken runs of true values."""
    labels, _ = ndimage.label(flags)
    return [run for (run,) in ndimage.find_objects(labels)]


def with_alarm_count(scene: Scene, held_out: HeldOut, budget_per_hour: float | None) -> Scene:
    """Returns the scene with a count of the alarms that it raises on the held-out footage."""
    logic, stretches = AlarmLogic(scene, held_out.tables()), held_out.complete()
    false_alarms = FalseAlarms(
        budget_per_hour=budget_per_hour,
        held_out_hours=sum(stretch.hours for stretch in stretches),
        held_out_alarms=sum(len(runs_of(alarmed_frames(logic, stretch))) for stretch in stretches),
    )
    return scene.model_copy(update={"false_alarms": false_alarms})
