"""Guarding the user's own agent, through real sockets and in one process."""

import re
import shutil
import subprocess
import sys
import time
from itertools import groupby

import cv2
import msgpack
import numpy as np
import psutil
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from drivewatch.client import alarms
from drivewatch.images import encode
from drivewatch.messages import Command
from drivewatch.settings import load_settings
from drivewatch.wire import pack
from drivewatch_evaluation.replay import replay_drives
from drivewatch_guard import NO_ANSWER, Advice, Guard
from drivewatch_pipeline.local_guard import LocalGuard
from drivewatch_sim.external import ExternalSource
from guard_support import GUARD, external, old_python
from support import PATIENCE_S, ROOT, Subscriber, cli, decoded, eventually, free_addresses, observe

UNSTEERED = load_settings(steering={"run": "never"})
TWO_CAMERAS = "[cameras.front]\n[cameras.left]\n"


@pytest.fixture(scope="module")
def calm():
    return decoded(observe(seconds=6))


@pytest.fixture(scope="module")
def foggy():
    return decoded(observe(seconds=6, episodes=[{"start_s": 1, "end_s": 3.5, "set": {"fog": 0.5}}]))


def drive(guard, cameras, ticks=None):
    ticks = ticks or range(len(next(iter(cameras.values()))))
    return [guard.step({name: each[n] for name, each in cameras.items()}, n / 1000, 10, n / 20) for n in ticks]


def modes(advices):
    return [mode for mode, _ in groupby(advice.mode for advice in advices)]


def guard_at(address, vehicle="ego", **options):
    return Guard(address, vehicle, channels="bgr", timeout_s=options.pop("timeout_s", 10), **options)


def test_each_tick_gets_its_own_advice_and_one_process_gives_the_same(start, config, foggy, defaults):
    address = external(config)
    services = start("up", "--config", config).services()
    assert "controller" not in services
    with guard_at(address) as guard, Subscriber(load_settings(config).bus.gateway) as gateway:
        advices = drive(guard, {"front": foggy})
        eventually(
            lambda: not any((health := gateway.next("alarm.health"))[key] for key in ("dead", "problems")) and health
        )
    assert modes(advices) == ["starting", "driving", "slowed", "stopped", "driving"]
    assert all(advice.steering == n / 1000 for n, advice in enumerate(advices) if advice.mode == "driving")
    slowed = next(advice for advice in advices if advice.mode == "slowed")
    assert (slowed.reasons, slowed.cameras, slowed.speed_share) == (["fog"], ["front"], 0.25) and slowed.steering < 0.02
    assert drive(LocalGuard(load_settings(config), channels="bgr"), {"front": foggy}) == advices
    listening = {c.laddr.ip for c in services["bridge"].net_connections() if c.status == psutil.CONN_LISTEN}
    assert listening == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("channels", "convert"),
    [
        ("rgb", lambda image: image[..., ::-1]),
        ("bgra", lambda image: cv2.cvtColor(image, cv2.COLOR_BGR2BGRA)),
        ("rgba", lambda image: np.asfortranarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGBA))),
        ("rgb", encode),
    ],
)
def test_every_colour_order_and_a_jpeg_give_the_same_advice(defaults, foggy, channels, convert):
    expected = drive(LocalGuard(UNSTEERED, channels="bgr"), {"front": foggy[:30]})
    assert drive(LocalGuard(UNSTEERED, channels=channels), {"front": list(map(convert, foggy[:30]))}) == expected


def test_without_an_answer_it_says_stop_and_it_reconnects_and_never_takes_an_old_answer(start, config, calm):
    address = external(config)
    with guard_at(address, timeout_s=0.2) as guard:
        assert drive(guard, {"front": calm}, [0]) == [Advice(0.0, 0.0, "stopped", [NO_ANSWER])]
        bridge = start("up", "--config", config).services()["bridge"]
        guard.timeout_s = 10
        assert drive(guard, {"front": calm}, range(1, 40))[-1].mode == "driving"
        bridge.suspend()
        guard.timeout_s = 0.2
        assert {advice.speed_share for advice in drive(guard, {"front": calm}, range(40, 43))} == {0}
        bridge.resume()
        time.sleep(1)
        guard.timeout_s = 10
        after = drive(guard, {"front": calm}, range(43, 80))
    assert (
        modes(after) == ["stopped", "driving"] and after[0].reasons == ["no commands"] and after[-1].steering == 0.079
    )


def test_a_restart_of_all_of_drivewatch_releases_no_frozen_camera(start, config, calm):
    address = external(config)
    run = start("up", "--config", config)
    run.services()
    with guard_at(address) as guard:
        assert drive(guard, {"front": calm[:20] + calm[20:21] * 20})[-1].reasons == ["frozen"]
        run.end()
        start("up", "--config", config).services()
        standing = [guard.step({"front": calm[20]}, 0, 0.0, n / 20) for n in range(40, 100)]
        assert {advice.speed_share for advice in standing} == {0} and standing[-1].reasons == ["frozen"]
        assert [guard.step({"front": calm[n - 60]}, 0, 0.0, n / 20) for n in range(100, 140)][-1].mode == "driving"


def test_a_guard_that_watches_never_waits_and_still_raises_alarms(start, config, foggy):
    address = external(config)
    with guard_at(address, watch=True, timeout_s=0.01) as absent:
        assert {(advice.mode, advice.speed_share) for advice in drive(absent, {"front": foggy})} == {("watching", 1)}
    start("up", "--config", config).services()
    with guard_at(address, watch=True) as guard, Subscriber(load_settings(config).bus.gateway) as gateway:
        for tick in range(60):
            assert drive(guard, {"front": foggy}, [tick]) == [Advice(tick / 1000, 1.0, "watching")]
            time.sleep(0.05)
        gateway.next("alarm.ood", reasons=["fog"])


def test_cameras_and_vehicles_are_kept_apart_live_and_in_the_recording(start, config, calm, foggy, tmp_path, defaults):
    address = external(config, TWO_CAMERAS, defaults.bundle_path)
    run = start("up", "--config", config, "--record", tmp_path / "a.mcap")
    run.services()
    with (
        guard_at(address) as ego,
        guard_at(address, "van") as van,
        Subscriber(load_settings(config).bus.gateway) as gateway,
    ):
        for tick in range(60):
            (ours,), (theirs,) = (
                drive(ego, {"front": calm, "left": foggy}, [tick]),
                drive(van, {"front": calm, "left": calm}, [tick]),
            )
        assert (ours.mode, ours.cameras, theirs.mode) == ("stopped", ["left"], "driving")
        assert gateway.next("alarm.ood", state="alarm")["cameras"] == ["left"]
        (silent,) = drive(van, {"front": calm}, [60])
        assert (silent.speed_share, silent.cameras) == (0, ["left"])
        (unknown,) = drive(van, {"front": calm, "roof": calm}, [61])
        assert unknown.speed_share == 0 and "add [cameras.roof]" in unknown.reasons[0]
    assert not any(each["vehicle"] == "van" and each["alarm"] for topic, each in gateway.heard if "ood" in topic)
    run.popen.terminate()
    assert run.wait() == 0
    done = cli("replay", tmp_path / "a.mcap", "--config", config, "--as-run", "--report", tmp_path / "a.html")
    assert "differ" not in done.stderr and done.stdout.count("Scene alarms: 0") == 3
    assert re.search(r"\(ego/left\)\n.*scene alarm: fog", done.stdout)
    assert (tmp_path / "a.html").read_text().count('class="plots"') == 4
    one = cli("replay", tmp_path / "a.mcap", "--config", config, "--camera", "front", "--fail-on-alarm")
    assert "left" not in one.stdout
    for command in (("fit", "--out", tmp_path / "b"), ("evaluate", "--nominal", "--config", config)):
        assert "front and left; choose one with --camera" in cli(*command, tmp_path / "a.mcap", ok=False).stderr


def test_one_process_takes_several_cameras_and_stops_for_a_silent_one(calm, defaults):
    guard = LocalGuard(load_settings(steering={"run": "never"}, cameras={"front": {}, "left": {}}), channels="bgr")
    assert drive(guard, {"front": calm, "left": calm}, range(10))[-1].mode == "driving"
    (silent,) = drive(guard, {"front": calm}, [10])
    assert (silent.speed_share, silent.reasons, silent.cameras) == (0, ["no verdicts"], ["left"])
    assert drive(guard, {"front": calm, "left": calm}, range(11, 40))[-1].mode == "driving"
    assert "another shape" in guard.step({"front": calm[40][:100], "left": calm[40]}, 0, 10, 2).reasons[-1]


def test_a_clock_that_stands_still_does_not_put_off_the_stop(foggy, defaults):
    guard = LocalGuard(UNSTEERED, channels="bgr")
    assert modes(guard.step({"front": image}, 0, 10, 1.0) for image in foggy[:65])[-2:] == ["slowed", "stopped"]


def test_a_camera_that_is_left_out_needs_no_timeout_and_fails_its_own_replay(start, config, calm, tmp_path, defaults):
    address, recording = external(config, TWO_CAMERAS), tmp_path / "a.mcap"
    config.write_text(re.sub(r"timeout_s = .*", "timeout_s = 600", config.read_text()))
    assert load_settings(config).supervisor.timeout_s == 600
    run = start("up", "--config", config, "--record", recording)
    run.services()
    with guard_at(address) as guard:
        assert modes(drive(guard, {"front": calm, "left": calm}, range(10))) == ["starting", "driving"]
        assert drive(guard, {"front": calm}, range(10, 40))[0].reasons == ["no verdicts"]
    run.popen.terminate()
    assert run.wait() == 0
    for options in ({}, {"as_run": True}, {"camera": "left"}, {"camera": "left", "as_run": True}):
        *front, left = replay_drives([recording], load_settings(config, bundle=defaults.bundle_path), **options).reports
        assert "left of ego has no frames after 0.45 s" in left.why_not_clear()
        assert not any(report.why_not_clear() for report in front)


def test_the_endpoint_refuses_junk_and_gives_no_way_onto_the_bus(start, config, calm):
    address, settings = external(config), load_settings(config)
    run = start("up", "--config", config)
    services = run.services()
    with (
        zmq.Context.instance().socket(zmq.DEALER) as junk,
        Subscriber(settings.bus.subscribe, "control.") as inside,
        Subscriber(settings.bus.gateway) as gateway,
        guard_at(address) as guard,
    ):
        junk.linger = 0
        junk.connect(address)
        for parts in ([b""], [b"\xc1"], pack(Command(steering=1, speed_share=1, mode="driving", run_id="junk"))):
            junk.send_multipart(parts)
        eventually(lambda: "not a guard" in gateway.next("alarm.health")["problems"].get("bridge", ""))
        junk.send(bytes(40 * 2**20))
        assert drive(guard, {"front": calm}, range(10))[-1].mode == "driving"
        assert not any(message["run_id"] == "junk" for _, message in inside.drain())
    assert run.services() == services


VALUES = st.sampled_from(
    [None, True, -1, 0, 1, 2**60, 0.5, float("nan"), 1e300, "", "front", "a b", b"x", [], [2, 2], {}]
)
HEADER = {"version": 1, "run": "abcdef12", "tick": 0, "vehicle": "ego", "images": [{"camera": "front", "size": [2, 2]}]}
KEYS = st.sampled_from([*HEADER, "time", "steering", "speed_mps", "channels", "watch", "standing_alarms"])


@given(st.dictionaries(KEYS, VALUES, max_size=2), st.lists(st.sampled_from([b"", bytes(12), bytes(13)]), max_size=2))
def test_any_request_is_served_or_refused(defaults, changes, parts):
    source = ExternalSource(defaults)
    messages = [
        each for part in source.take([(b"peer", [msgpack.packb(HEADER | changes), *parts])], 0.0) for each in part
    ]
    assert bool(messages) + source.refused + (not messages and not source.refused and bool(source.replies)) == 1
    assert {message.topic for message in messages} <= {"camera.frame", "control.steering"}


@pytest.mark.parametrize(
    "images", [{}, [1], {"front": [[0]]}, {"front": np.zeros((9, 9, 3))}, {"front": np.zeros((9, 9), "u1")}]
)
def test_a_wrong_image_is_a_value_error(images):
    with guard_at(free_addresses()["gateway"]) as guard, pytest.raises(ValueError, match=r"expected a uint8|must map"):
        guard.step(images)


def test_steering_that_is_no_number_stops_the_vehicle(defaults, calm):
    guard = LocalGuard(UNSTEERED, channels="bgr")
    drive(guard, {"front": calm}, range(10))
    advice = guard.step({"front": calm[10]}, float("nan"), 10, 0.5)
    assert (advice.speed_share, advice.steering) == (0, 0.009)


def test_alarms_ends_at_its_timeout():
    assert [alarm.state for alarm in alarms(free_addresses()["gateway"], timeout_s=2)] == ["unavailable"] * 2


def test_the_guard_installs_alone_and_runs_on_python_3_7(start, config, calm, tmp_path):
    python, address = old_python("3.7"), external(config)
    source = shutil.copytree(GUARD, tmp_path / "source")
    subprocess.run(
        [python, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site", source], check=True
    )
    np.save(tmp_path / "images.npy", calm[:10])
    script = (
        "import numpy, drivewatch_guard, drivewatch_leaderboard\n"
        f"guard = drivewatch_guard.Guard({address!r}, channels='bgr', timeout_s=10)\n"
        "print([guard.step({'front': each}, 0, 10, n / 20).mode "
        "for n, each in enumerate(numpy.load('images.npy'))][-1])"
    )
    start("up", "--config", config).services()
    printed = subprocess.check_output(
        [python, "-c", script], cwd=tmp_path, env={"PYTHONPATH": tmp_path / "site"}, text=True
    )
    assert printed == "driving\n"


MY_AGENT = """
import sys, time
from types import SimpleNamespace
from drivewatch.images import decode
from drivewatch.settings import CameraSettings
from drivewatch_sim.embedded.world import EmbeddedWorld
from drivewatch_sim.scenario import Scenario
from drivewatch_sim.simulator import Control

class World:
    def __init__(self):
        dark = [] if "--watch" in sys.argv else [{"start_s": 4, "set": {"illumination": 0.1}}]
        scenario = Scenario.model_validate({"seconds": 8 if dark else 20, "episodes": dark})
        self.world, self.control = EmbeddedWorld(scenario, CameraSettings(width=128, height=96, fps=20)), Control()
    def tick(self):
        time.sleep(0.02)
        if seen := self.world.tick(self.control):
            self.image, self.speed_mps, self.time = decode(seen.frame.jpeg), seen.frame.speed_mps, seen.frame.time
            self.steering = seen.truth.steering
            print(self.speed_mps)
        return seen
    def drive(self, steering, speed_mps):
        self.control = Control(steering, speed_mps / 12)

world = World()
agent = SimpleNamespace(steer=lambda image: world.steering, cruise_mps=12)
"""


def test_the_manual_leads_from_nothing_to_a_guarded_loop(start, config, tmp_path):
    text = (ROOT / "docs" / "guard.md").read_text()
    (loop, local), commands = (
        re.findall(r"```python\n(.*?)```", text, re.DOTALL),
        re.search(r"```sh\n(.*?)```", text, re.DOTALL)[1],
    )
    assert len((loop + commands).splitlines()) < 20 and "drivewatch fit nominal.mcap --out my-bundle" in commands
    address = external(config, bundle="my-bundle")
    (tmp_path / "my_agent.py").write_text(MY_AGENT)
    (tmp_path / "drive.py").write_text(loop.replace('"tcp://127.0.0.1:5558"', f'"{address}", timeout_s=10'))
    (tmp_path / "local.py").write_text(re.sub(r"guard = .*\n", local, loop))

    def speeds(*arguments):
        printed = subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True, timeout=PATIENCE_S)
        return list(map(float, printed.split()))

    assert "is not a bundle" in cli("up", "--config", config, ok=False).stderr
    recording = start("up", "--config", config, "--record", tmp_path / "nominal.mcap")
    recording.services()
    assert speeds("drive.py", "--watch")[-1] > 5
    recording.says("scene starting: there is no bundle yet")
    recording.popen.terminate()
    assert recording.wait() == 0 and "scene clear" not in recording.output
    cli("fit", "nominal.mcap", "--out", "my-bundle", "--steps", 300, cwd=tmp_path)
    start("up", "--config", config).services()
    guarded = speeds("drive.py")
    assert guarded[75] > 5 and guarded[-1] == 0 and speeds("local.py") == guarded
