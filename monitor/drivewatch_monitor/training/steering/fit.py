"""Fitting the steering monitor on nominal drives that have their driver's steering."""

from collections.abc import Iterator
from itertools import groupby

import cv2
import numpy as np

from drivewatch.bundle import STEERING_CALIBRATION
from drivewatch.errors import UserError
from drivewatch.images import Image
from drivewatch.manifest import STEERING_MODEL, SteeringPart, SteeringScales
from drivewatch.messages import Frame
from drivewatch_monitor.stats.held_out import HeldOutScores
from drivewatch_monitor.steering.calibration import calibrate_channels, read_steered, score_stretch
from drivewatch_monitor.steering.motion import TurnHistory
from drivewatch_monitor.steering.opinion import OPINION_INPUT, SecondOpinion
from drivewatch_monitor.training.export import to_onnx
from drivewatch_monitor.training.footage import Footage
from drivewatch_monitor.training.splits import Stretch
from drivewatch_monitor.training.steering.network import train_opinion

LEAST_FRAMES, MOST_FRAMES = 16, 15_000
"""On each side of the split."""
LEAST_SPREAD, LEAST_RESPONSE = 0.002, 0.1
LEAST_CORRELATION = 0.7
"""Between the steering and the image's motion, for the one to be held against the other."""
Steered = list[tuple[Frame, Image]]


class NoSteering(UserError):
    """The drives cannot teach a steering monitor."""


def fit_steering(footage: Footage, budget_per_hour: float, steps: int) -> tuple[SteeringPart, dict[str, bytes]]:
    """Trains the second opinion, and sets thresholds from held-out stretches. Returns the part and its files."""
    training = list(_stretches(footage, footage.training))
    held_out = list(_stretches(footage, footage.held_out))
    trained_on, checked_on = ([each for stretch in side for each in stretch] for side in (training, held_out))
    steerings = np.array([frame.requested_steering for frame, _ in trained_on])
    if min(len(trained_on), len(checked_on)) < LEAST_FRAMES or steerings.std() < LEAST_SPREAD:
        raise NoSteering(
            "a steering monitor needs drives with steering that varies: recordings of a simulator or of a guard, "
            "or a .csv beside each video with the columns frame and steering"
        )
    if (largest := np.abs(steerings).max()) > 1:
        raise UserError(f"steering labels must be shares of full lock, from -1 to 1, but one has the size {largest:g}")
    images = [grey for _, grey in trained_on]
    network = train_opinion(images, steerings, steps, footage.seed, footage.track)
    model = to_onnx(network, picture=OPINION_INPUT.prepare(images[0]))

    opinion, sampled = SecondOpinion(model), checked_on[:: 1 + len(checked_on) // 1000]
    opinions = [opinion(grey) for _, grey in sampled]
    scales = SteeringScales(
        spread=steerings.std(),
        response=max(LEAST_RESPONSE, np.median([each.response for each in opinions])),
        mirrored_logit=np.quantile([opinion(cv2.flip(grey, 1)).flipped for _, grey in sampled], 0.25),
        pixels_per_turn=_pixels_per_turn(training),
    )
    data = HeldOutScores([score_stretch(stretch, opinion, scales) for stretch in held_out]).to_bytes()
    errors = np.subtract([each.steering for each in opinions], np.array([f.requested_steering for f, _ in sampled]))
    part = SteeringPart(
        steps=steps,
        held_out_error=np.abs(errors).mean(),
        scales=scales,
        channels=calibrate_channels(HeldOutScores.from_bytes(data), scales, budget_per_hour),
    )
    return part, {STEERING_MODEL: model, STEERING_CALIBRATION: data}


def _stretches(footage: Footage, stretches: list[Stretch]) -> Iterator[Steered]:
    """Yields the steered frames of each stretch. Of long footage, it takes an equal share of each one's start."""
    total = sum(stretch.stop - stretch.start for stretch in stretches)
    share = min(1.0, MOST_FRAMES / total)
    cut = [each._replace(stop=each.start + max(1, round(share * (each.stop - each.start)))) for each in stretches]
    samples = footage.track(footage.samples(cut), "Reading steering", round(share * total))
    for stretch, group in groupby(samples, key=lambda each: each[0]):
        drive = footage.drives[stretch.drive]
        if steered := list(read_steered(drive, (sample for _, sample in group), footage.camera)):
            yield steered


def _pixels_per_turn(stretches: list[Steered]) -> float | None:
    """Returns how fast the image moves for a unit of speed times steering, or None if the two hardly agree."""
    turns = []
    for stretch in stretches:
        history = TurnHistory()
        for frame, grey in stretch:
            turn = history.update(grey, frame.time, frame.speed_mps, frame.applied_steering)
            if turn and np.isfinite(turn.pixels_per_s):
                turns.append((turn.commanded, turn.pixels_per_s))
    if len(turns) < LEAST_FRAMES:
        return None
    commanded, seen = np.array(turns).T
    agreement = float(commanded @ seen)
    if abs(agreement) <= LEAST_CORRELATION * np.linalg.norm(commanded) * np.linalg.norm(seen):
        return None
    return agreement / float(commanded @ commanded)
