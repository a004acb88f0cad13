"""From held-out scores to CUSUM constants that keep a false-alarm budget."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from drivewatch.manifest import DISCRIMINANT, ROAD, SCENE, FalseAlarms, Scene, Unit
from drivewatch_monitor.scene.alarm import AlarmLogic
from drivewatch_monitor.scene.held_out import Array, HeldOut, Series
from drivewatch_monitor.scene.occlusion import OCCLUSION
from drivewatch_monitor.scene.sequential import SUDDEN_STEPS, SUSTAINED_TICKS, TICK_S, channel_at
from drivewatch_monitor.scene.statistics import TAIL_SHARE, SurpriseScale, tail_start

BUDGET_PER_HOUR = 2.0
LEAST_TAIL_SCALE = 0.034
"""Where nominal scores hardly vary, a fitted tail would make a trifle look impossible."""
EPISODE_S = 2.0
"""Odd frames closer together than this count as one episode."""
ODD_EXCESS = 3.0
"""A peak counts for at most this many times the median excess."""
LEAST_SURPRISE = 3.0
PEAK_SHARE = 0.4
"""Of a test's budget. The rest is for windows whose mean passes the level, though their lasting peak does not."""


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
"""By unit. A near wall looks a little like an occlusion, and a low sun or a dull corner a little like weather."""


@dataclass(frozen=True)
class FittedScene:
    scene: Scene
    files: dict[str, bytes]


def tail_scale(table: Array) -> float:
    """The exponential through the 90th and 98th percentiles. The top 2% have no say, so odd frames do no harm."""
    spread = float(np.quantile(table, 1 - TAIL_SHARE / 5)) - tail_start(table)
    return max(LEAST_TAIL_SCALE, spread / math.log(5))


def lasting_peaks(stretches: Iterable[Series], seconds: float, quantile: float) -> Array:
    """For each episode, the highest score that lasts: a quantile over this long, and over at least three frames."""
    peaks: list[float] = []
    for stretch in stretches:
        frames = min(len(stretch.scores), max(3, round(seconds / stretch.interval_s)))
        lasting = np.quantile(sliding_window_view(stretch.scores, frames), quantile, axis=1)
        episodes = min(len(lasting), math.ceil(len(lasting) * stretch.interval_s / EPISODE_S))
        peaks += [part.max() for part in np.array_split(lasting, episodes)]
    return np.array(peaks)


def extrapolate(peaks: Array, allowed: float) -> float:
    """The score that episodes exceed `allowed` times, on average, in as much footage as gave these peaks.

    Peaks over threshold, measured from the median peak: the squares of the k highest exceed that of the next, u, by an
    exponential amount of mean σ, so the score is √(u² + σ log(k / allowed)). Squares give a Gaussian tail. The
    excesses are clipped against a few odd episodes.
    """
    ranked, median = np.sort(peaks)[::-1], float(np.median(peaks))
    k = min(len(ranked) - 1, max(int(np.clip(len(ranked) // 10, 4, 20)), math.ceil(4 * allowed)))
    if k < 1:
        return float(ranked[0])
    squares = (ranked[: k + 1] - median).clip(0) ** 2
    excess = squares[:k] - squares[k]
    scale = float(np.minimum(excess, ODD_EXCESS * np.median(excess)).mean())
    return median + math.sqrt(max(0.0, squares[k] + scale * math.log(k / allowed)))


def alarm_scores(
    unit: Unit, stretches: list[Series], table: Array, budget_per_hour: float, window: int
) -> tuple[float, float]:
    """The scores from which a unit's sudden and sustained tests gather evidence. Each test may spend this budget."""
    floors = FLOORS.get(unit.name, DISCRIMINANT_FLOORS if unit.name.endswith(DISCRIMINANT) else STRENGTH_FLOORS)
    allowed = PEAK_SHARE * budget_per_hour * sum(stretch.hours for stretch in stretches)
    start, rarity = max(tail_start(table), floors.start), math.log(TAIL_SHARE * 3600 / EPISODE_S / budget_per_hour)
    sudden = extrapolate(lasting_peaks(stretches, window * TICK_S, quantile=0.0), allowed)
    sustained = extrapolate(lasting_peaks(stretches, SUSTAINED_TICKS * TICK_S, quantile=0.25), allowed)
    sudden, sustained = max(sudden, start + floors.sudden * rarity), max(sustained, start + floors.sustained * rarity)
    return sudden, min(sudden, sustained)


def calibrate_to_budget(scene: Scene, held_out: HeldOut, budget_per_hour: float, names: list[str]) -> Scene:
    """Gives each unit a channel that is part of `names[unit]`. All tests get equal shares of the budget."""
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
    """Whether the alarm is on at each frame."""
    logic.reset()
    alarmed = np.zeros(len(stretch.scores), bool)
    for frame, scores in enumerate(stretch.scores.tolist()):
        logic.update(scores, frame * stretch.interval_s)
        alarmed[frame] = bool(logic.fired)
    return alarmed


def count_onsets(alarmed: Array) -> int:
    return int((np.diff(alarmed.astype(int), prepend=0) > 0).sum())


def with_alarm_count(scene: Scene, held_out: HeldOut, budget_per_hour: float | None) -> Scene:
    """Notes how many alarms the finished monitor raises on the held-out footage."""
    logic, stretches = AlarmLogic(scene, held_out.tables()), held_out.complete()
    false_alarms = FalseAlarms(
        budget_per_hour=budget_per_hour,
        held_out_hours=sum(stretch.hours for stretch in stretches),
        held_out_alarms=sum(count_onsets(alarmed_frames(logic, stretch)) for stretch in stretches),
    )
    return scene.model_copy(update={"false_alarms": false_alarms})
