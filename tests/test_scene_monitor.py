"""The shipped bundle, on roads that it was not fitted on."""

import struct

import numpy as np
import pytest

from drivewatch.images import encode
from drivewatch.messages import Frame, SceneAlarm
from drivewatch.monitoring import MonitorNode
from drivewatch.settings import CameraSettings
from drivewatch_monitor.scene.monitor import SceneMonitor
from support import decoded, judge, observe


def episode(conditions, **timing):
    return [{"start_s": 2.5, "end_s": 4, "set": conditions, **timing}]


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"rain": 0.9}, ["rain"]),
        ({"illumination": 0.35}, ["illumination"]),
        ({"illumination": 1.9}, ["illumination"]),
        ({"rain": 0.9, "illumination": 0.4}, ["rain", "illumination"]),
        ({"fog": 0.4}, ["fog"]),
        ({"blur": 0.15}, ["blur"]),
        ({"noise": 0.3}, ["noise"]),
        ({"occlusion": 0.3}, ["occlusion"]),
        ({"frozen": True}, ["frozen"]),
        ({"illumination": 0}, ["illumination"]),
        ({"occlusion": 1}, ["occlusion"]),
        ({"blur": 0.15, "noise": 0.3}, ["blur", "noise"]),
        ({"time_of_day": 21, "occlusion": 0.3}, ["illumination", "occlusion"]),
    ],
    ids=str,
)
def test_a_shift_is_caught_named_and_cleared(shipped, conditions, expected):
    verdicts = judge(shipped, observe(seconds=5, episodes=episode(conditions)))
    assert all(set(verdict.reasons) == set(expected) for verdict in verdicts[56:80])
    assert all(verdict.state == "clear" for verdict in verdicts[3:50] + verdicts[86:])


@pytest.mark.parametrize("scenery", ["desert", "snow"])
def test_unseen_scenery_is_an_alarm_without_a_wrong_name(shipped, scenery):
    for verdict in judge(shipped, observe(seconds=3, scenery=scenery))[6:]:
        assert verdict.alarm and set(verdict.reasons) <= {"unknown", "illumination"}


@pytest.mark.parametrize("conditions", [{"rain": 0.2}, {"illumination": 0.85, "time_of_day": 17}], ids=str)
def test_the_edge_of_the_trained_range_is_nominal(shipped, conditions):
    assert not any(verdict.alarm for verdict in judge(shipped, observe(seconds=8, conditions=conditions)))


def test_a_slow_ramp_is_caught(shipped):
    verdicts = judge(shipped, observe(seconds=30, episodes=episode({"fog": 0.5}, end_s=None, ramp_s=27)))
    assert all(verdict.reasons == ["fog"] for verdict in verdicts[-100:])


def covered(shipped, lefts):
    """The verdicts of a drive with a dark blot that has each frame's left edge."""
    monitor, verdicts = SceneMonitor(shipped), []
    for each, image, left in zip(seen := observe(seconds=len(lefts) / 20), decoded(seen), lefts, strict=True):
        image[100:280, left : left + 270] = (40, 50, 70)
        verdicts.append(monitor.assess(each.frame.model_copy(update={"jpeg": encode(image)})))
    return verdicts


def test_only_what_keeps_its_place_is_an_occlusion_and_the_grid_shows_where(shipped):
    last = covered(shipped, [0] * 60)[-1]
    assert last.reasons == ["occlusion"]
    grid = np.array(last.grid)
    assert grid.shape == (4, 7) and grid[1:3, :3].mean() > 0.5 and grid[:, 4:].max() < 0.3
    sweeping = covered(shipped, [abs(frame * 45 % 740 - 370) for frame in range(60)])
    assert not any("occlusion" in verdict.reasons for verdict in sweeping[20:])


def test_one_black_frame_is_no_alarm(shipped):
    verdicts = judge(shipped, observe(seconds=4, episodes=episode({"illumination": 0}, end_s=2.54)))
    assert verdicts[50].factors["illumination"].p_value < 1e-6
    assert not any(verdict.alarm for verdict in verdicts)


@pytest.fixture(scope="module")
def jpeg():
    return observe(seconds=0.01)[0].frame.jpeg


def repeated(shipped, jpeg, speeds):
    monitor = SceneMonitor(shipped)
    return [monitor.assess(Frame(frame=n, time=n / 20, jpeg=jpeg, speed_mps=v)) for n, v in enumerate(speeds)]


@pytest.mark.parametrize("speed", [None, 0.0])
def test_a_repeated_image_is_not_frozen_unless_the_car_moves(shipped, jpeg, speed):
    assert not any(verdict.alarm for verdict in repeated(shipped, jpeg, [speed] * 100))


@pytest.mark.parametrize("step_s", [0, -0.05])
def test_a_camera_that_repeats_its_timestamp_too_is_frozen(shipped, jpeg, step_s):
    monitor = SceneMonitor(shipped)
    verdicts = [monitor.assess(Frame(frame=n, time=9 + n * step_s, jpeg=jpeg, speed_mps=10)) for n in range(10)]
    assert verdicts[-1].reasons == ["frozen"] and verdicts[-1].severity >= 1


def test_frozen_outlasts_the_stop_that_it_causes(shipped, jpeg):
    assert repeated(shipped, jpeg, [10.0] * 10 + [0.0] * 100)[-1].reasons == ["frozen"]


def test_it_does_not_say_clear_before_it_has_evidence(shipped, jpeg):
    assert [verdict.state for verdict in repeated(shipped, jpeg, [0.0] * 4)] == ["starting"] * 3 + ["clear"]


def test_a_larger_frame_of_the_same_shape_is_resized(shipped):
    camera = CameraSettings(width=1280, height=720, fps=20)
    verdicts = judge(shipped, observe(camera, seconds=3.5, episodes=episode({"illumination": 0.3})))
    assert {verdict.state for verdict in verdicts[3:50]} == {"clear"}
    assert verdicts[-1].reasons == ["illumination"]


def test_what_it_cannot_judge_is_unavailable_with_the_cause(shipped, jpeg):
    square = encode(np.ascontiguousarray(decoded(observe(seconds=0.01))[0][:, :360]))
    at = jpeg.index(b"\xff\xc0") + 5
    huge = jpeg[:at] + struct.pack(">HH", 9000, 16000) + jpeg[at + 4 :]
    for data, cause in ((square, "360x360"), (jpeg[:5000], "cannot be decoded"), (b"", "empty"), (huge, "larger")):
        (verdict,) = repeated(shipped, data, [None])
        assert (verdict.state, verdict.alarm) == ("unavailable", False)
        assert cause in verdict.problem


def test_the_alarm_is_sent_on_change_and_each_second_and_silence_is_not_clear(shipped):
    monitor, alarms = MonitorNode(lambda _: SceneMonitor(shipped)), []
    frames = [each.frame for each in observe(seconds=4, episodes=episode({"rain": 0.9}, start_s=0.5))]
    for number in range(140):
        outbox = monitor.step(frames[number : number + 1], number / 20)
        alarms += [message for message in outbox if isinstance(message, SceneAlarm)]
    assert [alarm.state for alarm in alarms] == ["starting", "clear"] + ["alarm"] * 5 + ["unavailable"] * 2
    assert {alarm.since_frame for alarm in alarms if alarm.alarm} == {alarms[2].frame}
