"""Drives by a simulator's own autopilot."""

from collections.abc import Iterator

import numpy as np

from drivewatch_sim.simulator import Control, Observation, Simulator

FARTHEST_PUSH_M = 0.75


def autopilot_drive(simulator: Simulator, push_seed: int | None = None) -> Iterator[Observation]:
    """With a seed, the car is pushed off centre every few seconds, while the labels show the autopilot's correction.

    A network that has seen only the centre of the lane does not know the way back to it.
    """
    rng = np.random.default_rng([push_seed or 0, 7])
    control, push, start, end = Control(), 0.0, 0.0, 0.0
    while observation := simulator.tick(control):
        yield observation
        truth = observation.truth
        if push_seed is None or truth is None:
            continue
        if truth.time >= end or (truth.time > start and abs(truth.lane_offset_m) > FARTHEST_PUSH_M):
            start = truth.time + rng.uniform(1, 3)
            end, push = start + rng.uniform(0.4, 2), rng.choice([-1, 1]) * rng.uniform(0.04, 0.17)
        control = Control(float(np.clip(truth.steering + push, -1, 1)) if truth.time >= start else None)
