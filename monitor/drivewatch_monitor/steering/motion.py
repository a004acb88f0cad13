"""Holding the image's motion against the steering, which shows a camera that lags or turns the wrong way."""

import math
from collections import deque
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from drivewatch.arrays import Array
from drivewatch.images import Image

FAR_ROWS = 48
TRACKED_POINTS = np.array([(x, y) for y in range(6, 35, 7) for x in range(44, 120, 12)], np.float32)
"""Ahead and above the horizon, where most things are far."""
AHEAD = (80, 43)
"""About the point that a level camera moves towards."""
LEAST_TEXTURE, LEAST_POINTS = 2e-4, 8
WINDOW_S, SMOOTHED_SHARE, LONGEST_STEP_S = 1.0, 0.25, 0.3
"""Differences are smoothed over a share of the window, since one frame's motion is a fraction of a pixel."""
USUAL_LAGS_S = np.array([0.0, 0.05, 0.1])
FAULTY_LAGS_S = np.arange(0.3, 2.01, 0.05)
LEAST_SPEED_MPS = 4.0
"""A mismatch counts for less at a lower speed, where the image hardly moves."""
FAULT_HANDICAP = 2.0
"""A fault must explain the motion this many times better than a sound camera does."""


def image_shift(before: Image, after: Image) -> float:
    """Returns by how many pixels turning has moved a grey image right, or NaN if it has too little texture.

    Driving forward moves each point straight away from `AHEAD`, so its rise tells how much of its shift is not turning.
    """
    moved, found, texture = cv2.calcOpticalFlowPyrLK(
        before[:FAR_ROWS],
        after[:FAR_ROWS],
        TRACKED_POINTS,
        TRACKED_POINTS.copy(),
        winSize=(13, 11),
        maxLevel=1,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.02),
        flags=cv2.OPTFLOW_LK_GET_MIN_EIGENVALS,
        minEigThreshold=LEAST_TEXTURE,
    )
    (right, down), (x, y) = (moved - TRACKED_POINTS).T, (TRACKED_POINTS - AHEAD).T
    shifts = np.sort((right - down * x / y)[(found * texture).ravel() > 0])
    return float(shifts[len(shifts) // 2]) if len(shifts) >= LEAST_POINTS else math.nan


class Turn(NamedTuple):
    """How the car and its image turned between two frames."""

    time: float
    speed_mps: float
    commanded: float
    """The speed times the steering, to which the rate of turn is proportional."""
    pixels_per_s: float


class Mismatch(NamedTuple):
    """By how much steering a fault explains the image's motion better than a sound camera does."""

    lagging: float = 0.0
    reversed: float = 0.0


class TurnHistory:
    """Keeps the last seconds of one camera's turns."""

    def __init__(self) -> None:
        self.turns: deque[Turn] = deque()
        self.before: tuple[float, Image] | None = None

    def update(self, grey: Image, time: float, speed_mps: float | None, steering: float | None) -> Turn | None:
        """Takes a frame, and returns its turn. After a gap, or without speed or steering, it starts afresh."""
        before, self.before = self.before, (time, grey)
        if before is None or speed_mps is None or steering is None or not 0 < time - before[0] <= LONGEST_STEP_S:
            self.turns.clear()
            return None
        shift = image_shift(before[1], grey)
        self.turns.append(Turn(time, abs(speed_mps), speed_mps * steering, shift / (time - before[0])))
        while self.turns[0].time < time - WINDOW_S - FAULTY_LAGS_S[-1]:
            self.turns.popleft()
        return self.turns[-1]

    def mismatch(self, pixels_per_turn: float) -> Mismatch | None:
        """Compares the last second's motion with the steering. Returns None if too little of it was measured."""
        if not self.turns or self.turns[-1].time - self.turns[0].time < WINDOW_S:
            return None
        times, speeds_mps, commanded, pixels_per_s = np.array(self.turns).T
        recent = times > times[-1] - WINDOW_S
        measured = recent & np.isfinite(pixels_per_s)
        if 2 * measured.sum() < recent.sum():
            return None
        seen = pixels_per_s[measured] / pixels_per_turn

        span = max(1, round(SMOOTHED_SHARE * len(seen)))

        def error(expected: Array) -> float:
            """Returns the least mean difference from what was seen, among rows of expected turns."""
            return float(np.abs(sliding_window_view(expected - seen, span, axis=1).mean(2)).mean(1).min())

        usual, late = (
            np.interp(times[measured] - lags_s[:, None], times, commanded) for lags_s in (USUAL_LAGS_S, FAULTY_LAGS_S)
        )
        # An image that stands still, as dirt on the lens does, is evidence of neither fault.
        sound = error(np.vstack([usual, np.zeros_like(seen)]))
        speed_mps = max(LEAST_SPEED_MPS, float(speeds_mps[recent].mean()))
        return Mismatch(*((sound - FAULT_HANDICAP * error(fault)) / speed_mps for fault in (late, -usual)))
