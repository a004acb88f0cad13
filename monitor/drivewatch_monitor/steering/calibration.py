"""From held-out scores to the steering monitor's thresholds."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from drivewatch.bundle import STEERING_CALIBRATION, Bundle
from drivewatch.drives import Drive, Sample
from drivewatch.drives.nominal import read_image
from drivewatch.images import Image, Size
from drivewatch.manifest import (
    BLIND,
    DISAGREEMENT,
    FLIPPED,
    LAG,
    REVERSED,
    STEERING_MODEL,
    SteeringChannel,
    SteeringScales,
)
from drivewatch.messages import Frame
from drivewatch_monitor.stats.calibration import (
    LEAST_SURPRISE,
    PEAK_SHARE,
    Series,
    extrapolate,
    lasting_peaks,
    tail_scale,
)
from drivewatch_monitor.stats.held_out import HeldOutScores
from drivewatch_monitor.stats.sequential import TICK_S
from drivewatch_monitor.stats.surprise import SurpriseScale
from drivewatch_monitor.steering.opinion import READ_SIZE, SecondOpinion
from drivewatch_monitor.steering.signals import SIGHTED_RESPONSE, SignalTracker

WINDOW = 3


class Bounds(NamedTuple):
    """The scores between which a channel's alarm level must lie."""

    harmless: float
    """A lower score may be rare, and yet no car leaves its lane for it."""
    too_late: float
    """A channel whose budget needs a higher level could not warn in time, and is left unchecked."""


BOUNDS = {
    DISAGREEMENT: Bounds(1.2, 2.0),
    BLIND: Bounds(1 - SIGHTED_RESPONSE, 1.0),
    FLIPPED: Bounds(2.0, math.inf),
    LAG: Bounds(0.25, 1.0),
    REVERSED: Bounds(0.25, 1.0),
}
"""In the order of the columns of the held-out scores."""


def read_steered(drive: Drive, samples: Iterable[Sample], camera: Size) -> Iterable[tuple[Frame, Image]]:
    """Yields each frame that has its driver's steering, without its JPEG, and its grey image."""
    for sample in samples:
        steering = sample.header.requested_steering if sample.steering is None else sample.steering
        if steering is not None:
            frame = sample.header.model_copy(update={"requested_steering": steering, "jpeg": b""})
            yield frame, cv2.cvtColor(read_image(drive, sample, camera, READ_SIZE), cv2.COLOR_BGR2GRAY)


def score_stretch(frames: Iterable[tuple[Frame, Image]], opinion: SecondOpinion, scales: SteeringScales) -> Series:
    """Returns the scores of a nominal stretch. A frame that is no evidence for a channel scores 0 there."""
    tracker, rows, times = SignalTracker(scales), [], []
    for frame, grey in frames:
        scores = tracker.update(frame, grey, opinion(grey)).scores
        rows.append([scores.get(name, 0.0) for name in BOUNDS])
        times.append(frame.time)
    return Series.of(np.array(rows), np.array(times))


def calibrate_channels(
    held_out: HeldOutScores, scales: SteeringScales, budget_per_hour: float
) -> dict[str, SteeringChannel]:
    """Returns the channels that can both warn in time and keep their equal share of the budget."""
    allowed = PEAK_SHARE * budget_per_hour / len(BOUNDS) * sum(stretch.hours for stretch in held_out.stretches)
    channels = {}
    for unit, ((name, bounds), table) in enumerate(zip(BOUNDS.items(), held_out.tables(), strict=True)):
        peaks = lasting_peaks(held_out.of_unit(unit), WINDOW * TICK_S, quantile=0.0)
        score = max(bounds.harmless, extrapolate(peaks, allowed))
        too_late = scales.mirrored_logit if name == FLIPPED else bounds.too_late
        if score < too_late and (scales.pixels_per_turn or name not in (LAG, REVERSED)):
            scale = SurpriseScale(table, tail_scale(table))
            level = max(LEAST_SURPRISE, scale(score))
            channels[name] = SteeringChannel(score=score, level=level, tail_scale=tail_scale(table))
    if BLIND not in channels:  # without it, nothing says when the second opinion is worth having
        channels.pop(DISAGREEMENT, None)
    return channels


def recalibrate_steering(bundle: Bundle, nominal: Iterable[Iterable[tuple[Frame, Image]]], budget: float) -> Bundle:
    """Returns the bundle with steering thresholds for this budget, from its held-out scores and these stretches."""
    part = bundle.manifest.steering
    assert part
    opinion = SecondOpinion(bundle.files[STEERING_MODEL])
    added = [score_stretch(frames, opinion, part.scales) for frames in nominal]
    before = HeldOutScores.from_bytes(bundle.files[STEERING_CALIBRATION])
    data = HeldOutScores(before.stretches + [stretch for stretch in added if len(stretch.scores)]).to_bytes()
    part = part.model_copy(update={"channels": calibrate_channels(HeldOutScores.from_bytes(data), part.scales, budget)})
    return Bundle(bundle.manifest.model_copy(update={"steering": part}), bundle.files | {STEERING_CALIBRATION: data})
