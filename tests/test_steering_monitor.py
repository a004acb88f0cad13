"""The shipped steering monitor, in closed loop, behind a guard, live and in replay."""

import math
import re
from itertools import groupby

import numpy as np
import pytest
import zmq

from drivewatch.bundle import load_bundle
from drivewatch.messages import Frame, Release, StandingAlarm
from drivewatch.settings import load_settings
from drivewatch.wire import pack
from drivewatch_guard import Guard
from drivewatch_monitor.steering.monitor import SteeringMonitor
from drivewatch_monitor.steering.opinion import Opinion
from drivewatch_monitor.steering.signals import SignalTracker
from drivewatch_pipeline.calibrate import calibrate_bundle
from drivewatch_pipeline.local_guard import LocalGuard
from drivewatch_pipeline.lockstep import drive
from drivewatch_sim.embedded.world import EmbeddedWorld
from drivewatch_sim.scenario import Scenario
from drivewatch_sim.simulator import Control
from guard_support import external
from support import CAMERA, Subscriber, cli, decoded, observe, write_video


def scenario(seconds, *episodes, **more):
    return Scenario.model_validate({"layout": 5000, "traffic": 0, "seconds": seconds, "episodes": episodes, **more})


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"mirrored": True}, "flipped"),
        ({"upside_down": True}, "flipped"),
        ({"steering_bias": -0.25}, "disagreement"),
        ({"flicker": 1}, "blind"),
        ({"fog": 0.3, "frozen": "noisy"}, "frozen"),
    ],
    ids=str,
)
def test_a_fault_stops_the_car_in_its_lane_and_it_drives_on_when_the_fault_ends(defaults, fault, cause):
    haze = {"start_s": 2, "end_s": 6, "set": {"fog": fault.get("fog", 0)}}
    ticks = list(drive(scenario(8.5, haze, {"start_s": 4, "end_s": 6, "set": fault}), defaults))
    stop = next(tick.command for tick in ticks if tick.command.mode == "stopped")
    assert 4 < stop.time < 5.5 and cause in stop.cause
    assert all(tick.truth.in_lane for tick in ticks) and ticks[-1].command.mode == "driving"


@pytest.mark.parametrize("shift", [{"rain": 0.9}, {"noise": 0.12}, {"occlusion": 0.12}, {"flicker": 5}], ids=str)
def test_a_shift_that_the_controller_survives_slows_the_car_and_never_stops_it(defaults, shift):
    ticks = list(drive(scenario(9, {"start_s": 3, "set": shift}, layout=4242), defaults))
    assert {tick.command.mode for tick in ticks if tick.frame.time > 1} == {"driving", "slowed"}
    assert all(tick.truth.in_lane for tick in ticks) and ticks[-1].frame.speed_mps > 6


def test_dirt_that_the_controller_fails_on_in_one_place_does_not_strand_the_car(defaults):
    ticks = drive(scenario(24, {"start_s": 3, "set": {"occlusion": 0.2}}, layout=4242), defaults)
    modes = [mode for mode, _ in groupby(tick.command.mode for tick in ticks if tick.truth.in_lane)]
    assert modes[2:5] == ["slowed", "stopped", "creeping"] and modes[-1] == "slowed"


def test_a_camera_that_lagged_does_not_strand_the_car(defaults):
    ticks = list(drive(scenario(27, {"start_s": 0, "end_s": 12, "set": {"lag_s": 1}}), defaults))
    assert any("lag" in tick.command.cause for tick in ticks)
    assert all(tick.truth.in_lane for tick in ticks) and ticks[-1].command.mode == "driving"


@pytest.fixture(scope="module")
def nominal():
    return observe(seconds=8, traffic=0)


def test_motion_against_the_steering_is_reversed_and_needs_a_speed(shipped, nominal):
    def last(**changes):
        monitor = SteeringMonitor(shipped)
        frames = (each.frame.model_copy(update={"applied_steering": -each.frame.applied_steering}) for each in nominal)
        return [monitor.assess(frame.model_copy(update=changes)) for frame in frames]

    assert {reason for verdict in last() for reason in verdict.reasons} == {"reversed"}
    assert {(verdict.alarm, *verdict.unchecked) for verdict in last(speed_mps=None)} == {(False, "lag", "reversed")}


def test_it_vouches_only_on_evidence_and_carries_an_alarm_through_a_restart(shipped, nominal):
    def verdicts(**changes):
        monitor = SteeringMonitor(shipped)
        return [monitor.assess(each.frame.model_copy(update=changes)) for each in nominal[:12]]

    assert [verdict.vouches for verdict in verdicts()] == [False] * 3 + [True] * 9
    assert {(each.state, each.vouches) for each in verdicts(requested_steering=None)} == {("starting", False)}
    assert {(each.state, each.vouches) for each in verdicts(jpeg=b"no image")} == {("unavailable", False)}
    assert not any(each.alarm for each in verdicts(in_junction=True, requested_steering=1.0))
    standing = [StandingAlarm(monitor="steering", since_s=0, reasons=["lag"], fired=["lag"])]
    assert {(*each.reasons,) for each in verdicts(standing_alarms=standing, speed_mps=0.0)} == {("lag",)}


def pulling(truth):
    return truth.steering + 0.3 * (truth.time > 3)


def guarded(guard, agent):
    world, control, advices = (
        EmbeddedWorld(scenario(5, {"start_s": 2, "set": {"rain": 0.7}}), CAMERA),
        Control(0, 0),
        [],
    )
    while seen := world.tick(control):
        advices.append(guard.step({"front": seen.frame.jpeg}, agent(seen.truth), seen.frame.speed_mps, seen.frame.time))
        control = Control(advices[-1].steering, advices[-1].speed_share)
        assert seen.truth.in_lane
    return advices


@pytest.mark.parametrize(("agent", "stopped"), [(lambda truth: truth.steering, False), (pulling, True)])
def test_an_agent_that_only_sends_its_steering_is_slowed_in_rain_and_stopped_when_it_fails(defaults, agent, stopped):
    advice = guarded(LocalGuard(defaults.bundle_path, channels="bgr"), agent)[-1]
    assert (advice.mode, advice.reasons) == (("stopped", ["disagreement"]) if stopped else ("slowed", ["rain"]))


def test_the_steering_monitors_own_process_gives_a_guard_the_same_advice(defaults, start, config):
    address = external(config, steering="if-fitted")
    assert "steering-monitor" in start("up", "--config", config).services()
    with Guard(address, channels="bgr", timeout_s=10) as guard:
        assert guarded(guard, pulling) == guarded(LocalGuard(load_settings(config), channels="bgr"), pulling)


@pytest.mark.parametrize("placeholder", [0.0, 0.02])
def test_an_agent_that_sends_no_steering_is_neither_blamed_nor_vouched_for(defaults, nominal, placeholder):
    guard, rainy = LocalGuard(defaults.bundle_path, channels="bgr"), observe(seconds=2, conditions={"rain": 0.9})
    advices = [guard.step({"front": each.frame.jpeg}, placeholder, 9, n / 20) for n, each in enumerate(nominal + rainy)]
    assert {advice.mode for advice in advices[10 : len(nominal)]} == {"driving"} and advices[-1].mode == "stopped"


def test_a_video_is_checked_if_it_has_steering_and_calibrating_keeps_the_monitor(tmp_path, defaults, nominal):
    video, calm = write_video(tmp_path / "a.mp4", decoded(nominal[:60])), nominal[:60]
    replay = ("replay", video, "--bundle", defaults.bundle_path, "--fail-on-alarm")
    assert "Steering" not in cli(*replay).stdout
    for bias in (0.3, 0):
        rows = [f"{n},{each.truth.steering + bias * (n >= 30)}\n" for n, each in enumerate(calm)]
        video.with_suffix(".csv").write_text("frame,steering\n" + "".join(rows))
        assert ("steering alarm: disagreement" in cli(*replay, ok=not bias).stdout) == bool(bias)
    strict, lax = (
        calibrate_bundle(defaults.bundle_path, tmp_path / str(rate), nominal=[video], false_alarms_per_hour=rate)
        for rate in (0.001, 600)
    )
    assert strict.manifest.steering.channels["lag"].score > lax.manifest.steering.channels["lag"].score


@pytest.mark.parametrize(("bias", "told"), [(0.05, "alarm level for disagreement from 1.2 to"), (0.3, "did NOT take")])
def test_calibrating_on_wrong_steering_costs_no_check_and_says_what_it_does(
    tmp_path, defaults, shipped, nominal, bias, told
):
    laps = nominal * math.ceil(600 / len(nominal))
    video = write_video(tmp_path / "a.mp4", decoded(laps))
    rows = [f"{n},{each.truth.steering + bias}\n" for n, each in enumerate(laps)]
    video.with_suffix(".csv").write_text("frame,steering\n" + "".join(rows))
    assert told in cli("calibrate", defaults.bundle_path, "--nominal", video, "--out", tmp_path / "b").stderr
    channels = load_bundle(tmp_path / "b").manifest.steering.channels
    assert channels.keys() == shipped.manifest.steering.channels.keys()


def test_a_live_alarm_is_published_and_the_car_is_released_by_command_but_not_through_the_gateway(
    start, config, tmp_path
):
    (tmp_path / "a.toml").write_text("traffic = 0\n[[episodes]]\nstart_s = 3\nset = { steering_bias = 0.3 }\n")
    config.write_text(config.read_text() + '[objects]\nrun = "never"\n[supervisor]\ncreeps = 0\ntimeout_s = 2\n')
    address = load_settings(config).bus.gateway
    assert "no proxy answers" in cli("release", "--config", config, ok=False).stderr
    with Subscriber(address) as gateway, zmq.Context.instance().socket(zmq.XSUB) as upstream:
        run = start("up", "--config", config, "--scenario", tmp_path / "a.toml", "--record", tmp_path / "run.mcap")
        assert gateway.next("alarm.steering", state="alarm")["reasons"] == ["disagreement"]
        run.says(r"car stopped \(disagreement\)")
        upstream.linger = 0
        upstream.connect(address)
        for _ in range(10):
            verdict = gateway.next("steering.verdict")
            upstream.send_multipart(pack(Release(seconds=5, captured=verdict["captured"], seq=verdict["seq"])))
        assert "'van'" in cli("release", "--vehicle", "van", "--config", config, ok=False).stderr
        assert "released" not in run.output
        assert "despite: disagreement" in cli("release", "--seconds", 0.5, "--config", config).stdout
        run.says(r"(?s)car released.*car stopped")
        run.popen.terminate()
        assert run.wait() == 0 and re.search("Steering alarms: [1-9]", run.output)
    for options in ([], ["--as-run"]):
        assert "disagreement" in cli("replay", tmp_path / "run.mcap", "--config", config, *options).stdout


@pytest.mark.parametrize(("opinion", "driver", "blind"), [(0.3, 0.32, False), (0.3, 0.1, True), (0.02, 0.02, True)])
def test_an_opinion_without_response_sees_only_a_sharp_bend_that_it_takes_as_the_driver_does(
    shipped, opinion, driver, blind
):
    frame, tracker = Frame(jpeg=b"", requested_steering=driver), SignalTracker(shipped.manifest.steering.scales)
    signals = tracker.update(frame, np.zeros((90, 160), np.uint8), Opinion(opinion, 0.0, -9.0))
    assert (signals.scores["blind"] > 0.6) == blind == (signals.steering is None)
