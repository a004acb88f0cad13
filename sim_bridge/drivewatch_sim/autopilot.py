"""Drives by a simulator's own autopilot."""

import time
from collections.abc import Iterator

import numpy as np

from drivewatch_sim.simulator import Control, NoFrame, Observation, Simulator

FARTHEST_PUSH_M = 0.75
PUSH_RAD = (0.024, 0.102)


def autopilot_drive(simulator: Simulator, push_seed: int | None = None) -> Iterator[Observation]:
    """Drives by the simulator's autopilot, and yields each observation.

    With a seed, the car is pushed off centre every few seconds, while the labels show the autopilot's correction. A
    network that has seen only the centre of the lane does not learn the way back to it.
    """
    rng = np.random.default_rng([push_seed or 0, 7])
    control, push, start, end = Control(), 0.0, 0.0, 0.0
    while observation := _wait_for_frame(simulator, control):
        truth = observation.truth
        for each in (observation, *observation.others) if truth and truth.steering is not None else ():
            assert each.truth
            each.frame.requested_steering = each.truth.steering
        yield observation
        if push_seed is None or truth is None or truth.steering is None:
            control = Control()
            continue
        if truth.time >= end or (truth.time > start and abs(truth.lane_offset_m) > FARTHEST_PUSH_M):
            start = truth.time + rng.uniform(1, 3)
            end = start + rng.uniform(0.4, 2)
            push = rng.choice([-1, 1]) * rng.uniform(*PUSH_RAD) / simulator.full_lock_rad
        control = Control(float(np.clip(truth.steering + push, -1, 1)) if truth.time >= start else None)


def _wait_for_frame(simulator: Simulator, control: Control) -> Observation | None:
    while True:
        try:
            return simulator.tick(control)
        except NoFrame as no_frame:
            time.sleep(no_frame.retry_s)
