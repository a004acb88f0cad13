"""`clear`, status 0 and a met budget are earned; inputs are never written over; limits are refused quickly."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing

import av
import numpy as np
import PIL.Image
import pytest
import zmq

from drivewatch.bundle import load_bundle, save_bundle
from drivewatch.client import alarms
from drivewatch.drives import open_drive
from drivewatch.drives.paths import passed_over
from drivewatch.errors import UserError
from drivewatch.images import decode, encode
from drivewatch.messages import Frame, HealthAlarm, SceneAlarm
from drivewatch.recording import RecordingWriter
from drivewatch.settings import load_settings
from drivewatch.wire import pack
from drivewatch_monitor.api import Monitor
from drivewatch_monitor.objects.checker import checker_for
from drivewatch_monitor.scene.monitor import SceneMonitor
from drivewatch_monitor.stats.calibration import Series
from drivewatch_services.live.gateway import Gateway
from support import COMMAND, Subscriber, cli, decoded, eventually, free_addresses, observe, shades, write_video

LOST_CAR = {"traffic": 0, "lead_car": True, "episodes": [{"start_s": 5, "end_s": 8, "set": {"camouflage": 1.0}}]}


@pytest.fixture(scope="module")
def calm():
    return decoded(observe(seconds=1.5))


def status(*arguments, cwd=None):
    bundle = () if "--bundle" in arguments else ("--bundle", load_settings().bundle_path)
    command = [COMMAND, "replay", *map(str, (*arguments, *bundle)), "--fail-on-alarm"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stderr


def write_timed(path, images, numbers, codec="libx264", preset="ultrafast"):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 20, options={"preset": preset} if codec == "libx264" else {})
        stream.height, stream.width = images[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for image, number in zip(images, numbers, strict=True):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def test_two_sources_on_one_bus_are_unavailable_with_the_reason(start, config):
    with Subscriber(load_settings(config).bus.gateway) as subscriber:
        start("up", "--config", config, "--scenario", "nominal")
        subscriber.next("alarm.ood", state="clear")
        second = start("run", "bridge", "--config", config)
        for topic in ("alarm.ood", "alarm.objects"):
            eventually(lambda topic=topic: "two sources" in subscriber.next(topic, state="unavailable")["problem"])
        second.end()
        subscriber.next("alarm.ood", state="clear")


def test_a_new_run_is_no_second_source(shipped, calm):
    monitor, jpeg = SceneMonitor(shipped), encode(calm[0])
    runs = ["a"] * 5 + ["b"] * 5 + ["a", "b", "b"]
    states = [
        monitor.assess(Frame(run_id=run, frame=n, captured=n / 20, jpeg=jpeg)).state for n, run in enumerate(runs)
    ]
    assert states == (["starting"] * 3 + ["clear"] * 2) * 2 + ["unavailable"] * 3


def test_a_slow_consumer_gets_each_topics_newest_state_or_unavailable():
    address, state, ended = free_addresses()["gateway"], ["clear"], threading.Event()

    def publish():
        with zmq.Context.instance().socket(zmq.PUB) as socket:
            socket.bind(address)
            while not ended.wait(0.01):
                for model in (SceneAlarm, HealthAlarm):
                    socket.send_multipart(pack(model(state=state[0])))

    publisher = threading.Thread(target=publish)
    publisher.start()
    try:
        stream = alarms(address)
        eventually(lambda: next(stream).state == "clear")
        time.sleep(0.5)
        state[0] = "alarm"
        time.sleep(1)
        handed = [next(stream), next(stream)]
        assert {type(each) for each in handed} == {SceneAlarm, HealthAlarm}
        assert "clear" not in {each.state for each in handed}
        state[0] = "clear"
        time.sleep(0.2)
    finally:
        ended.set()
        publisher.join()
    time.sleep(2)
    assert [next(stream).state, next(stream).state] == ["unavailable"] * 2


def test_a_stalled_gateway_passes_on_old_alarms_but_no_old_clear():
    address = free_addresses()["gateway"]
    with closing(Gateway(address)) as gateway, Subscriber(address) as subscriber:
        old = [SceneAlarm(state=state, frame=1, captured=1.0) for state in ("clear", "alarm")]
        eventually(lambda: gateway.step(old, 5.0) or list(subscriber.drain()))
    assert {message["state"] for _, message in subscriber.heard} == {"alarm"}


@pytest.mark.parametrize(("every", "expected"), [(6, "alarm"), (10, "alarm"), (20, "alarm"), (40, "unavailable")])
def test_a_slow_object_checker_still_alarms_or_says_that_it_cannot(defaults, every, expected):
    checker = checker_for(defaults)
    states = [checker.assess(each.frame).state for each in observe(seconds=8, **LOST_CAR)[::every]]
    assert expected in states and (expected == "alarm" or "clear" not in states)


def test_the_clean_end_of_a_run_is_no_dead_bridge(start, config):
    with Subscriber(load_settings(config).bus.gateway) as subscriber:
        names = ("proxy", "gateway", "health", "scene-monitor", "controller", "supervisor")
        config.write_text(config.read_text().replace("[dashboard]", "[dashboard]\nenabled = false"))
        config.write_text(config.read_text() + '[objects]\nrun = "never"\n[source]\nseconds = 1\n')
        for run in [start("run", name, "--config", config) for name in names]:
            run.says("is ready")
        assert start("run", "bridge", "--config", config).wait() == 0
        time.sleep(5)
        list(subscriber.drain())
    assert not any("bridge" in message.get("dead", ()) for _, message in subscriber.heard)
    assert [message["state"] for topic, message in subscriber.heard if topic == "alarm.ood"][-1] == "unavailable"


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".m2ts", ".avi", ".flv", ".mov"])
def test_a_whole_video_is_whole_and_a_cut_one_is_not(tmp_path, calm, suffix):
    path = write_video(tmp_path / f"a{suffix}", calm)
    drive, data = open_drive(path), path.read_bytes()
    assert len(list(drive.samples())) == 30 and drive.notes == []
    for share in (0.5, 0.7, 0.9):
        path.write_bytes(data[: round(share * len(data)) | 1])
        with pytest.raises(UserError, match="cut short"):
            list(open_drive(path).samples())


def test_a_transport_stream_that_is_cut_between_packets_but_within_a_frame_is_cut_short(tmp_path, calm):
    data = write_video(path := tmp_path / "a.ts", calm).read_bytes()
    path.write_bytes(data[: -188 * 4])
    with pytest.raises(UserError, match="cut short"):
        list(open_drive(path).samples())


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mjpeg")])
def test_a_gap_in_a_videos_times_is_noted_and_is_not_status_0(tmp_path, calm, name, codec):
    code, said = status(write_timed(tmp_path / name, calm, [*range(15), *range(25, 40)], codec))
    assert code == 3 and "gap: there is no frame for 0.55 s after 0.70 s" in said


@pytest.mark.parametrize(("first", "second", "note"), [(400, 0, "restarts"), (0, 0, "restarts"), (0, 72_000, "gap")])
def test_joined_segments_are_judged_whole_and_count_for_their_own_length(tmp_path, calm, defaults, first, second, note):
    parts = [write_timed(tmp_path / "part.ts", calm, range(n, n + 30)).read_bytes() for n in (first, second)]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    done = cli("evaluate", path, "--nominal", "--json", "--bundle", defaults.bundle_path)
    (case,) = json.loads(done.stdout)["alarms"]["cases"]
    assert case["frames"] == 60 and 2.5 < case["nominal_s"] < 3 and note in case["notes"][0]
    times = np.array([sample.header.time for sample in open_drive(path).samples()])
    assert (np.diff(times) > 0).all() and Series.of(np.zeros((60, 1)), times).hours * 3600 == pytest.approx(3)


def test_status_0_needs_everything_in_a_folder_to_be_judged(tmp_path, calm):
    write_video(tmp_path / "calm.mp4", calm)
    (tmp_path / "cover.jpg").write_bytes(encode(calm[0]))
    assert status(tmp_path)[0] == 0
    night = write_video(tmp_path / "night.MKV", [image // 8 for image in calm])
    assert status(tmp_path)[0] == 3
    (tmp_path / "later").mkdir()
    night.rename(tmp_path / "later" / night.name)
    code, said = status(tmp_path)
    assert code == 3 and "night.MKV is not all clear" in said
    shutil.rmtree(tmp_path / "later")
    (tmp_path / "cover.jpg").unlink()
    for number, image in enumerate(calm):
        (tmp_path / f"{number}.jpg").write_bytes(encode(image))
    code, said = status(tmp_path)
    assert code == 3 and "passed over calm.mp4" in said
    (tmp_path / "calm.mp4").unlink()
    assert status(tmp_path)[0] == 0
    for number in range(10, 20):
        (tmp_path / f"{number}.jpg").unlink()
    code, said = status(tmp_path)
    assert code == 3 and "skip from 9 to 20" in said


@pytest.mark.parametrize("name", ["night.dav", "night"])
def test_a_video_with_an_unusual_name_is_not_passed_over_in_silence(tmp_path, calm, name):
    shutil.copy(write_video(tmp_path / "calm.mp4", calm), tmp_path / name)
    (tmp_path / "notes.txt").write_text("a long note\n" * 2000)
    assert passed_over([tmp_path]) == [f"{tmp_path}: passed over {name}; name each drive to have it judged"]


def notes_on(path):
    drive = open_drive(path)
    list(drive.samples())
    return drive.notes


def test_data_that_the_demuxer_passes_over_is_noted(tmp_path, calm):
    (path := tmp_path / "two.mp4").write_bytes(write_video(tmp_path / "a.mp4", calm).read_bytes() * 2)
    assert "2 files joined" in notes_on(path)[0]
    data = write_video(path := tmp_path / "live.mkv", calm, live="1").read_bytes()
    assert notes_on(path) == []
    path.write_bytes(data[: len(data) * 6 // 10])
    with pytest.raises(UserError, match="cut short"):
        notes_on(path)


def test_neither_a_change_of_rate_nor_an_avis_b_frames_is_a_gap(tmp_path, calm):
    assert notes_on(write_timed(tmp_path / "a.mkv", calm, [*range(10), *range(12, 42, 3), *range(40, 50)])) == []
    assert notes_on(write_timed(tmp_path / "a.avi", calm, range(30), preset="medium")) == []


def test_a_drive_that_never_leaves_starting_is_not_clear(tmp_path, calm):
    code, said = status(write_video(tmp_path / "a.mp4", calm[:2]))
    assert code == 3 and "still starting" in said


def test_an_object_alarm_counts_whatever_is_printed(tmp_path):
    with closing(RecordingWriter(tmp_path / "a.mcap", "embedded")) as writer:
        for each in observe(seconds=6.5, **LOST_CAR):
            writer.write(each.frame)
    code, said = status(tmp_path / "a.mcap", "--jsonl")
    assert code == 3 and "objects alarm" in said


def test_no_output_may_be_a_file_that_the_command_reads(tmp_path, calm, shipped):
    save_bundle(shipped, tmp_path / "bundle")
    for folder in ("take.1", "log"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "0.jpg").write_bytes(encode(calm[0]))
    (tmp_path / "log" / "driving_log.csv").write_text("0.jpg,0,0,0,0\n")
    (tmp_path / "take.1.csv").write_text("frame\n0\n")
    (tmp_path / "settings.json").write_text("")
    (tmp_path / "link.csv").symlink_to("take.1.csv")
    os.link(tmp_path / "take.1.csv", tmp_path / "twin.csv")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    outputs = ["log/driving_log.csv", "take.1.csv", "link.csv", "twin.csv", "bundle/manifest.json", "settings.json"]
    replay = ("replay", "log", "take.1", "--bundle", "bundle", "--config", "settings.json", "--replace", "--alarms")
    calibrate = ("calibrate", "bundle", "--false-alarms-per-hour", 1, "--replace", "--out", "bundle")
    for command in [*((*replay, output) for output in outputs), calibrate]:
        assert "since this command reads" in cli(*command, ok=False, cwd=tmp_path).stderr
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("name", ["manifest.json", "objects", "objects/cat.obj", "objects/manifest.json"])
def test_saving_a_bundle_deletes_nothing_foreign_that_has_one_of_its_names(tmp_path, shipped, defaults, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"name": "mine"}')
    for objects_from in (None, defaults.bundle_path):
        with pytest.raises(UserError, match="choose another --out"):
            save_bundle(shipped, tmp_path, replace=True, objects_from=objects_from)
    assert (tmp_path / name).read_text() == '{"name": "mine"}'


def test_a_calibrated_bundle_replaces_a_detector_only_when_asked(tmp_path, shipped, defaults):
    shutil.copytree(defaults.bundle_path / "objects", tmp_path / "objects")
    with pytest.raises(UserError, match="--replace"):
        save_bundle(shipped, tmp_path, objects_from=defaults.bundle_path)
    save_bundle(shipped, tmp_path)
    assert load_bundle(tmp_path) == shipped


IMPORTING = """
import logging, os, signal, sys, threading, warnings
before = dict(os.environ)
import drivewatch.client
assert dict(os.environ) == before and threading.active_count() == 1
import cv2, numpy, onnxruntime
cv2.setNumThreads(3)
state = lambda: (dict(os.environ), cv2.getNumThreads(), signal.getsignal(2), list(logging.root.handlers))
before = state()
from drivewatch_monitor.api import Monitor
Monitor(sys.argv[1], channels="bgr").judge(numpy.zeros((360, 640, 3), "uint8"))
assert state() == before
large = cv2.imencode(".png", numpy.zeros((4000, 4000), "uint8"))[1]
assert cv2.imdecode(large, 0).shape == (4000, 4000)
"""


def test_the_library_changes_nothing_in_the_users_process(defaults):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENCV")}
    assert subprocess.run([sys.executable, "-c", IMPORTING, defaults.bundle_path], env=environment).returncode == 0


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".webp", ".ppm"])
def test_the_size_guard_holds_for_every_format(tmp_path, suffix):
    PIL.Image.new("L", (3900, 2200)).save(tmp_path / f"a{suffix}")
    with pytest.raises(ValueError, match="larger than 3840x2160"):
        decode((tmp_path / f"a{suffix}").read_bytes())


@pytest.mark.parametrize(
    ("image", "arguments", "cause"),
    [
        ([[0]], {}, "got a list"),
        (PIL.Image.new("RGB", (64, 36)), {}, "numpy.asarray"),
        (None, {}, "got a NoneType"),
        (np.zeros((4320, 7680, 3), np.uint8), {}, "larger than"),
        (shades(1)[0], {"speed_mps": float("nan")}, "'speed_mps'.*finite"),
        (shades(1)[0], {"time": "soon"}, "'time'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_monitor_says_what_is_wrong_with_its_arguments(defaults, image, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Monitor(defaults.bundle_path, channels="rgb").judge(image, **arguments)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[collect]\nseconds = 1e12", "collect.seconds"),
        ("[collect]\ndrives = 1e8", "collect.drives"),
        ("[collect]\ndrives = 9000\nseconds = 9000", "at most 200 hours"),
        ("[supervisor]\ntimeout_s = 1e300", "supervisor.timeout_s"),
        ("a = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("a." * 50_000 + "a = 1", "nested too deeply"),
        ("a = " + "1" * 5000, "not valid TOML"),
        ("#" * 1_000_001, "larger than"),
    ],
    ids=lambda value: value[:20],
)
def test_settings_past_a_limit_are_refused(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(UserError, match=cause):
        load_settings(tmp_path / "a.toml")


def test_options_and_scenarios_that_would_mislead_are_refused(tmp_path):
    (tmp_path / "typo.toml").write_text('seconds = 1\n[[episodes]]\nexpect = ["rian"]\n')
    for arguments, cause in [
        (("evaluate", "typo.toml"), "'rian'"),
        (("evaluate", "--nominal-hours", "inf"), "--nominal-hours"),
        (("evaluate", "--nominal-hours", "nan"), "--nominal-hours"),
        (("up", "--around", 2), "give --record"),
        (("replay", "a.mp4", "--from", "inf"), "finite"),
        (("replay", "a.mp4", "--bundle", "a", "--bundle", "b"), "--bundle is given more than once"),
        (("objects", "fit", "a", "--out", "a", "--out=b"), "--out is given more than once"),
    ]:
        assert cause in cli(*arguments, ok=False, cwd=tmp_path).stderr
    assert cli("--version").stdout.startswith("drivewatch 0.")


def test_the_demo_stays_in_the_embedded_world_whatever_the_settings_name(config):
    carla = f'[source]\nkind = "carla"\n[carla]\nport = {free_addresses()["page"]}\n'
    config.write_text(f'bundle = "elsewhere"\n{config.read_text()}{carla}')
    done = cli("demo", "--config", config, "--seconds", 1)
    assert "scenario: nominal" in done.stdout and "CARLA" not in done.stdout + done.stderr
    assert "dead: bridge" not in done.stdout
