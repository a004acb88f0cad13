"""Flicker, and cameras that freeze without repeating their bytes, with the shipped bundle and one of format 1."""

import cv2
import numpy as np
import pytest

from drivewatch.images import encode
from drivewatch.messages import Frame
from drivewatch.settings import CameraSettings, load_settings
from drivewatch_monitor.scene.frozen import StaleImage
from drivewatch_monitor.scene.monitor import SceneMonitor
from drivewatch_monitor.scene.motion import thumbnail
from drivewatch_pipeline.lockstep import drive
from drivewatch_sim.scenario import Scenario, nominal_scenario
from support import cli, decoded, judge, observe, write_video

FREEZES = ["noisy", "compressed", "overlay", "loop"]


@pytest.fixture(params=["shipped", "format_1"])
def bundle(request):
    return request.getfixturevalue(request.param)


def camera(fps):
    return CameraSettings(width=320, height=180, fps=fps)


def between(verdicts, start_s, end_s):
    return {(verdict.state, *verdict.reasons) for verdict in verdicts if start_s <= verdict.time < end_s}


@pytest.mark.parametrize(
    ("every", "colour", "fps"), [(2, "white", 20), (3, "black", 60), (5, "black", 20), (5, "white", 5)]
)
def test_flicker_raises_an_alarm_that_stays_on_and_ends(bundle, every, colour, fps):
    begun_s = 1 + 3 * every / fps + 0.15
    episode = {"start_s": 1, "end_s": begun_s + 2, "set": {"flicker": every, "flicker_colour": colour}}
    verdicts = judge(bundle, observe(camera(fps), seconds=begun_s + 4, episodes=[episode]))
    assert {state for state, *_ in between(verdicts, begun_s, begun_s + 2)} == {"alarm"}
    assert between(verdicts, begun_s + 3.3, 99) == {("clear",)}


@pytest.mark.parametrize("fps", [5, 20, 60])
def test_a_lost_frame_now_and_then_is_no_alarm(bundle, fps):
    verdicts = judge(bundle, observe(camera(fps), seconds=6.1, conditions={"flicker": 2 * fps}))
    assert sum(verdict.factors["illumination"].p_value < 1e-5 for verdict in verdicts) == 3
    assert not any(verdict.alarm for verdict in verdicts)


@pytest.mark.parametrize(("kind", "fps"), [*((kind, 20) for kind in FREEZES), ("noisy", 5), ("noisy", 60)])
def test_a_freeze_is_named_within_half_a_second_and_ends_when_the_image_lives(bundle, kind, fps):
    episode = {"start_s": 3, "end_s": 4.5, "set": {"frozen": kind}}
    verdicts = judge(bundle, observe(camera(fps), seconds=5.5, episodes=[episode]))
    assert all("frozen" in verdict.reasons for verdict in verdicts if 3.5 <= verdict.time < 4.5)
    assert between(verdicts, 1, 3) == between(verdicts, 5.1, 99) == {("clear",)}


@pytest.mark.parametrize("kind", FREEZES)
def test_the_car_stops_in_its_lane_and_stays_there_until_the_image_lives(shipped, defaults, kind):
    scenario = Scenario(layout=5001, seconds=13, episodes=[{"start_s": 4, "end_s": 10, "set": {"frozen": kind}}])
    ticks = list(drive(scenario, defaults))
    assert all(tick.truth.in_lane for tick in ticks)
    assert all(tick.frame.speed_mps < 0.1 and tick.verdict.reasons == ["frozen"] for tick in ticks[160:200])
    assert ticks[-1].command.mode == "driving"


@pytest.fixture(scope="module")
def street():
    return decoded(observe(seconds=0.01))[0]


def test_a_car_that_waits_at_a_light_raises_nothing(bundle, street):
    rng, monitor = np.random.default_rng(0), SceneMonitor(bundle)
    noisy = [encode(cv2.add(street, rng.normal(0, 1.5, street.shape), dtype=cv2.CV_8U)) for _ in range(8)]
    verdicts = [monitor.assess(Frame(frame=n, time=n / 20, jpeg=noisy[n % 8], speed_mps=0.02)) for n in range(200)]
    assert {(verdict.state, *verdict.unchecked) for verdict in verdicts[3:]} == {("clear",)}


@pytest.mark.parametrize("conditions", [{}, {"fog": 1}, {"blur": 1}, {"noise": 0.3}, {"illumination": 0}], ids=str)
def test_a_slow_car_on_an_empty_road_is_not_frozen_however_little_it_sees(shipped, conditions):
    verdicts = judge(shipped, observe(seconds=8, speed_mps=1.2, traffic=0, conditions=conditions))
    assert not any("frozen" in verdict.reasons for verdict in verdicts)


def test_a_frozen_video_needs_a_speed_and_says_so_without_one(street, defaults, tmp_path):
    video = write_video(tmp_path / "still.mp4", [street] * 30)
    replay = ("replay", video, "--bundle", defaults.bundle_path, "--fail-on-alarm")
    assert "frozen camera was not checked for in 30 frames" in cli(*replay).stdout
    (tmp_path / "still.csv").write_text("frame,speed_mps\n" + "".join(f"{n},12\n" for n in range(30)))
    done = cli(*replay, ok=False)
    assert done.returncode == 3 and "frozen (100%)" in done.stdout and "not checked" not in done.stdout


def test_a_noisy_freeze_is_found_in_a_creeping_car_with_a_fast_camera(shipped):
    episodes = [{"start_s": 1, "set": {"frozen": "noisy"}}]
    assert "frozen" in judge(shipped, observe(camera(60), seconds=9, speed_mps=1.2, episodes=episodes))[-1].reasons


@pytest.mark.parametrize("fps", [5, 20, 60])
@pytest.mark.parametrize("speed", [4, 8, 16])
def test_a_bare_straight_road_in_light_rain_is_not_frozen(shipped, defaults, fps, speed):
    """Only the ground's speckle moves there, which is easily taken for noise."""
    scenario = nominal_scenario(defaults.collect.model_copy(update={"seed": 10024, "seconds": 4}), 0)
    ticks = drive(
        scenario.model_copy(update={"speed_mps": speed}), load_settings(camera={"fps": fps}), supervised=False
    )
    assert not any(verdict.alarm for tick in ticks for verdict in tick.verdicts)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("smoothed", "frozen"), [(True, False), (False, True)])
def test_faint_change_all_over_is_motion_if_it_comes_in_patches_and_noise_if_not(street, seed, smoothed, frozen):
    rng, rule, still = np.random.default_rng(seed), StaleImage(), thumbnail(street)
    for _ in range(40):
        faint = rng.standard_normal(still.shape, np.float32)
        faint = cv2.GaussianBlur(faint, (0, 0), 1.2) if smoothed else faint
        rule.update(still + 3 * faint / faint.std(), 0.05, 0.4, hazy=False)
    assert rule.fired == frozen
