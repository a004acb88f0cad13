import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivewatch.settings import CameraSettings
from drivewatch_pipeline.lockstep import drive
from drivewatch_sim.autopilot import autopilot_drive
from drivewatch_sim.embedded.layout import Layout
from drivewatch_sim.embedded.world import EmbeddedWorld
from drivewatch_sim.scenario import Scenario, nominal_scenario
from drivewatch_sim.simulator import Control
from support import decoded, observe

SMALL = CameraSettings(width=160, height=90, fps=20)


def test_a_seed_fixes_the_drive():
    assert observe(seconds=1, seed=1) == observe(seconds=1, seed=1) != observe(seconds=1, seed=2)


@given(st.integers(0, 10**6), st.floats(-1e4, 1e5), st.floats(-6, 6))
def test_a_point_beside_the_road_is_located_where_it_was_put(number, x, offset):
    layout = Layout(number)
    assert layout.locate(*layout.beside(np.array(x), offset)) == pytest.approx((x, offset), abs=0.02)


def test_positive_steering_goes_right_and_leaves_the_lane():
    world = EmbeddedWorld(Scenario(traffic=0), SMALL)
    truth = [world.tick(Control(0.5)) for _ in range(60)][-1].truth
    assert truth.lane_offset_m > 1 and not truth.in_lane and truth.steering < 0


@pytest.mark.parametrize("seed", range(3))
def test_the_autopilot_corrects_its_pushes_and_hits_nobody(seed):
    world = EmbeddedWorld(Scenario(seed=seed, layout=seed, seconds=30, traffic=10), SMALL)
    truths = [observation.truth for observation in autopilot_drive(world, push_seed=seed)]
    offsets, labels = np.array([(truth.lane_offset_m, truth.steering) for truth in truths]).T
    assert 0.3 < np.abs(offsets).max() < 1.2
    assert np.corrcoef(offsets, labels)[0, 1] < -0.3
    assert truths[-1].distance_m > 200 and not truths[-1].collided


def test_true_boxes_frame_the_pixels_that_cars_add():
    checked = 0
    for seed in range(8):
        (full,), (empty,) = (observe(seconds=0.01, seed=seed, traffic=cars) for cars in (6, 0))
        changed = np.abs(np.subtract(*decoded([full, empty]), dtype=int)).max(2) > 25
        for box in full.truth.boxes:
            inside = changed[int(box.top) : int(box.bottom) + 1, int(box.left) : int(box.right) + 1]
            assert inside.mean() > 0.2
            checked += 1
        for box in full.truth.boxes:
            changed[int(box.top) - 1 : int(box.bottom) + 2, int(box.left) - 1 : int(box.right) + 2] = False
        assert changed.sum() < 150  # cars too small or too hidden for a box
    assert checked >= 10


def test_dave2_keeps_its_lane_on_a_road_that_it_did_not_train_on(shipped, defaults):
    scenario = nominal_scenario(defaults.collect, 777)
    truths = [tick.truth for tick in drive(scenario, defaults)]
    assert all(truth.in_lane for truth in truths)
    assert truths[-1].distance_m > 400
