"""From held-out footage to p-value tables, and to CUSUM constants that keep a false-alarm budget."""

import io
import math
from array import array
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from drivewatch.bundle import SCENE_CALIBRATION, SCENE_MODEL
from drivewatch.drives import DEFAULT_FPS
from drivewatch.drives.footage import Footage
from drivewatch.inference import Network
from drivewatch.manifest import Channel, FalseAlarms, Scene, Unit
from drivewatch.rates import poisson_upper
from drivewatch_monitor.scene.judge import Judge, channel_surprises
from drivewatch_monitor.scene.statistics import TAIL_SHARE, log_mixture_martingale, tail_start
from drivewatch_monitor.scene.view import view

MAX_TABLE = 10_000
LEAST_STRENGTH_SCALE, LEAST_DISTANCE_SCALE = 0.034, 0.35
"""Where nominal scores hardly vary, a fitted tail would make a trifle look impossible."""
ODD_EXCESS = 6.0
"""A peak counts for at most this many times the median excess."""
EPISODE_S = 2.0
"""Odd frames closer together than this count as one episode."""
FRAME_WEIGHT = 1.5
"""One frame counts as at most this many frames at the alarm level, so a window of 4 needs 3 odd frames."""


@dataclass(frozen=True)
class FittedScene:
    scene: Scene
    files: dict[str, bytes]


@dataclass(frozen=True)
class HeldOut:
    stretches: list[NDArray[Any]]
    """Per stretch, a row of scores for each frame."""
    fps: float

    @property
    def hours(self) -> float:
        return sum(map(len, self.stretches)) / self.fps / 3600

    def table(self) -> NDArray[Any]:
        """Per unit, its sorted scores; evenly thinned beyond `MAX_TABLE`."""
        scores = np.sort(np.concatenate(self.stretches), axis=0)
        kept = np.linspace(0, len(scores) - 1, min(MAX_TABLE, len(scores))).round().astype(int)
        return np.ascontiguousarray(scores[kept].T, np.float64)


def score_held_out(footage: Footage, model: bytes, scene: Scene) -> HeldOut:
    """Scores from the exported model, through the same steps as in a live run."""
    encoder = Network(model)
    stretches, intervals = [], []
    for _, pictures in groupby(footage.held_out_pictures("Calibrating"), key=lambda item: item[0]):
        scores, times = array("f"), array("d")
        for _, time, picture in pictures:
            scores.extend(encoder(view(picture, scene.view, scene.method)))
            times.append(time)
        stretches.append(np.reshape(scores, (len(times), -1)))
        intervals.append(np.diff(times))
    steps = np.concatenate(intervals)
    return HeldOut(stretches, 1 / float(steps[steps > 0].mean()) if (steps > 0).any() else DEFAULT_FPS)


def tail_scale(unit: Unit, calibration: NDArray[Any]) -> float:
    """The exponential through the 90th and 98th percentiles. The top 2% have no say, so odd frames do no harm."""
    spread = float(np.quantile(calibration, 1 - TAIL_SHARE / 5)) - tail_start(calibration)
    return max(LEAST_STRENGTH_SCALE if unit.is_strength else LEAST_DISTANCE_SCALE, spread / math.log(5))


def alarm_level(peaks: NDArray[Any], allowed: float) -> float:
    """The surprise that episodes exceed `allowed` times, on average, in as much footage as gave these peaks.

    Peaks over threshold: the squares of the k highest exceed that of the next, u, by an exponential amount of mean
    σ, so the level is √(u² + σ log(k / allowed)). Squares give a Gaussian tail, which suits scores that are bounded.
    The excesses are clipped against a few odd episodes. The level is never under u + log(k / allowed), which is
    what exact p-values would give.
    """
    ranked = np.sort(peaks)[::-1]
    k = min(len(ranked) - 1, max(int(np.clip(len(ranked) // 5, 5, 20)), math.ceil(4 * allowed)))
    if k < 1:
        return max(1.0, -math.log(allowed))
    reach, start = math.log(k / allowed), float(ranked[k])
    excess = ranked[:k] ** 2 - start**2
    scale = float(np.minimum(excess, ODD_EXCESS * np.median(excess)).mean())
    return max(1.0, start + reach, math.sqrt(max(0.0, start**2 + scale * reach)))


def channel_at(level: float, window: int) -> Channel:
    """CUSUM constants under which only a window whose mean surprise is above `level` adds evidence."""
    drift = log_mixture_martingale(window * level, window)
    full_step = log_mixture_martingale(window * level * FRAME_WEIGHT, window) - drift
    return Channel(drift=drift, threshold=full_step, cap=2 * full_step, max_surprise=level * FRAME_WEIGHT)


def _peaks(surprises: NDArray[Any], window: int, fps: float) -> list[float]:
    """Per episode, the highest surprise that most frames of a window reach."""
    if len(surprises) < window:
        return [float(np.median(surprises))]
    lasting = np.sort(sliding_window_view(surprises, window), axis=1)[:, (window - 1) // 2]
    return [float(part.max()) for part in np.array_split(lasting, math.ceil(len(lasting) / max(1, EPISODE_S * fps)))]


def calibrate_to_budget(model: bytes, scene: Scene, held_out: HeldOut, budget_per_hour: float) -> FittedScene:
    """The detector and the reasoners get equal shares of the budget."""
    table = held_out.table()
    units = [
        unit.model_copy(update={"tail_scale": tail_scale(unit, row)})
        for unit, row in zip(scene.units, table, strict=True)
    ]
    peaks: dict[str, list[float]] = {unit.channel: [] for unit in units}
    for stretch in held_out.stretches:
        rows = (list(channel_surprises(units, table, scores.tolist()).values()) for scores in stretch)
        surprises = np.fromiter(rows, np.dtype((np.float32, len(peaks))))
        for found, column in zip(peaks.values(), surprises.T, strict=True):
            found += _peaks(column, scene.window, held_out.fps)
    allowed = budget_per_hour * held_out.hours / len(peaks)
    channels = {name: channel_at(alarm_level(np.array(found), allowed), scene.window) for name, found in peaks.items()}
    return package(model, scene.model_copy(update={"units": units, "channels": channels}), held_out, budget_per_hour)


def package(model: bytes, scene: Scene, held_out: HeldOut, budget_per_hour: float | None) -> FittedScene:
    """Count the finished monitor's alarms on the held-out footage, and gather its files."""
    table = held_out.table()
    alarms = 0
    for stretch in held_out.stretches:
        judge = Judge(scene, table)
        for scores in stretch:
            was_clear = not judge.reasons
            judge.update(scores.tolist())
            alarms += was_clear and bool(judge.reasons)
    false_alarms = FalseAlarms(
        budget_per_hour=budget_per_hour,
        held_out_hours=held_out.hours,
        held_out_alarms=alarms,
        demonstrated_per_hour=poisson_upper(alarms, 0.95) / held_out.hours,
    )
    arrays = io.BytesIO()
    np.savez_compressed(arrays, scores=table.astype(np.float32))
    files = {SCENE_MODEL: model, SCENE_CALIBRATION: arrays.getvalue()}
    return FittedScene(scene.model_copy(update={"false_alarms": false_alarms}), files)
