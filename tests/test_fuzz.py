"""Seeded damage to what the readers read, and odd but valid messages to every service."""

import json
import shutil
from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drivewatch import messages as m
from drivewatch.bundle import load_bundle
from drivewatch.drives import open_drive
from drivewatch.errors import UserError
from drivewatch.images import decode, encode
from drivewatch.settings import CONFIGS, load_settings
from drivewatch.wire import pack, unpack
from drivewatch_evaluation.reports.overlays import outline_suspects
from drivewatch_monitor.scene.monitor import SceneMonitor
from drivewatch_services.bench.harness import private
from drivewatch_services.live.console import ConsoleReporter, shown_topics
from drivewatch_services.live.services import all_services
from drivewatch_sim.scenario import load_scenario
from support import shades, write_video

JUNK = st.binary(max_size=3) | st.sampled_from([b"0", b"-", b"9e9", b'"', b"\n", b",", b"x", b"[", b"\xff\xff"])
DAMAGE = st.tuples(st.integers(0, 10**6), JUNK)
NOISE = np.random.default_rng(0).integers(0, 256, (360, 640, 3), np.uint8)
IMAGES = [b"", b"junk", *map(encode, (NOISE, NOISE[:1], NOISE[:, :1], NOISE[:1, :1], NOISE[:9, :16], 0 * NOISE))]


def damaged(data, damage):
    at = damage[0] % len(data)
    return data[:at] + damage[1] + data[at + 1 :]


@given(DAMAGE)
def test_a_damaged_image_is_a_image_or_a_value_error(damage):
    with suppress(ValueError):
        assert decode(damaged(encode(NOISE[:16, :16]), damage)).shape[2] == 3


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", shades(4)).read_bytes()


@pytest.mark.parametrize("suffix", [".mp4", ".csv"])
@given(DAMAGE)
def test_a_damaged_video_or_label_file_gives_frames_or_a_clear_error(tmp_path_factory, clip, suffix, damage):
    video, labels = tmp_path_factory.mktemp("drive") / "drive.mp4", b"frame,steering,shift\n0,0.5,\n3,-1,rain\n"
    for kind, data in ((".mp4", clip), (".csv", labels)):
        video.with_suffix(kind).write_bytes(damaged(data, damage) if kind == suffix else data)
    with suppress(UserError):
        assert len(list(open_drive(video).samples())) <= 4


def test_no_damaged_byte_in_the_images_of_a_video_loses_a_frame_silently(tmp_path, clip):
    for at in range(clip.index(b"moov") - 300, clip.index(b"moov") - 4):
        (tmp_path / "drive.mp4").write_bytes(damaged(clip, (at, b"\xff")))
        with suppress(UserError):
            drive = open_drive(tmp_path / "drive.mp4")
            assert len(list(drive.samples())) == 4 or drive.notes


@pytest.mark.parametrize("tag", [b"Lavf", b"VideoHandler"])
def test_a_video_plays_whatever_the_encoding_of_its_tags(tmp_path, clip, tag):
    (tmp_path / "drive.mp4").write_bytes(clip.replace(tag, tag[:-1] + "é".encode("latin-1")))
    assert tag in clip and len(list(open_drive(tmp_path / "drive.mp4").samples())) == 4


@pytest.mark.parametrize(
    ("name", "load"),
    [("default.toml", load_settings), ("scenarios/demo.toml", load_scenario)],
    ids=["settings", "demo"],
)
@given(DAMAGE)
def test_a_damaged_settings_or_scenario_file_loads_or_is_named(tmp_path_factory, name, load, damage):
    path = tmp_path_factory.mktemp("toml") / "mine.toml"
    bare = b"\n".join(line.partition(b"#")[0].strip() for line in (CONFIGS / name).read_bytes().splitlines())
    path.write_bytes(damaged(bare, damage))
    try:
        load(path if load is load_settings else str(path))
    except UserError as error:
        assert "mine.toml" in str(error)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz") / "bundle"
    return shutil.copytree(CONFIGS / "bundle", folder, ignore=shutil.ignore_patterns("objects"))


@given(DAMAGE)
def test_a_damaged_manifest_is_named_or_changes_nothing(bundle, shipped, damage):
    whole = json.dumps(json.loads((CONFIGS / "bundle/manifest.json").read_bytes()), separators=(",", ":"))
    (bundle / "manifest.json").write_bytes(damaged(whole.encode(), damage))
    frame = m.Frame(jpeg=encode(NOISE))
    try:
        assert SceneMonitor(load_bundle(bundle)).assess(frame) == SceneMonitor(shipped).assess(frame)
    except UserError as error:
        assert str(bundle) in str(error)


NUMBERS = st.sampled_from([0.0, 0.05, 1.0, -1.0, 5e-324, 1e300, -1e300])
WORDS = st.sampled_from(["", "rain", "frozen", "unknown", "controller", "[/bold]", "\0"])
ORIGIN = {
    "vehicle": st.sampled_from(["ego", "ego", "van"]),
    "camera": st.sampled_from(["front", "front", "left"]),
    "run_id": st.sampled_from(["", "a", "b"]),
    "frame": st.sampled_from([-1, 0, 1, 2, 2**53 - 1]),
    "time": st.sampled_from([0.0, 0.1, 0.2, 5.0, -1e8, 9e9]),
    "captured": NUMBERS,
    "latency_ms": NUMBERS,
}
STATUS = ORIGIN | {"state": st.sampled_from(["starting", "clear", "alarm", "unavailable"])}
EDGES = {"label": WORDS} | dict.fromkeys(("left", "top", "right", "bottom", "doubt"), NUMBERS)
CHECKED = st.lists(st.builds(m.CheckedBox, **EDGES, confidence=st.floats(0, 1)), max_size=2)
DETECTIONS = st.none() | st.lists(st.builds(m.Detection, **EDGES, confidence=st.floats(0, 1)), max_size=2)
MISSED = st.lists(st.builds(m.MissedBox, **EDGES), max_size=2)
EVIDENCE = st.builds(m.Evidence, **dict.fromkeys(m.Evidence.model_fields, NUMBERS))
FACTORS, NAMES = st.dictionaries(WORDS, EVIDENCE, max_size=2), st.lists(WORDS, max_size=2)
JPEGS = st.integers(0, len(IMAGES) - 1).map(lambda number: IMAGES[number])
MESSAGES = {
    m.Frame: st.builds(m.Frame, **ORIGIN, jpeg=JPEGS, speed_mps=st.none() | NUMBERS, detections=DETECTIONS),
    m.Truth: st.builds(m.Truth, **ORIGIN, factors=st.just({}), shift=st.none() | NAMES, distance_m=NUMBERS),
    m.Steering: st.builds(m.Steering, **ORIGIN, steering=st.floats(-1, 1)),
    m.Command: st.builds(m.Command, **ORIGIN, steering=st.floats(-1, 1), speed_share=st.floats(0, 1), cause=WORDS),
    m.Verdict: st.builds(m.Verdict, **STATUS, reasons=NAMES, detector=st.none() | EVIDENCE, factors=FACTORS),
    m.SceneAlarm: st.builds(m.SceneAlarm, **STATUS, reasons=NAMES),
    m.ObjectVerdict: st.builds(m.ObjectVerdict, **STATUS, boxes=CHECKED, misses=MISSED),
    m.ObjectAlarm: st.builds(m.ObjectAlarm, **STATUS, false_boxes=CHECKED, missed_boxes=MISSED),
    m.SteeringVerdict: st.builds(m.SteeringVerdict, **STATUS, reasons=NAMES, vouches=st.booleans(), channels=FACTORS),
    m.SteeringAlarm: st.builds(m.SteeringAlarm, **STATUS, reasons=NAMES),
    m.Release: st.builds(m.Release, **ORIGIN, seconds=st.floats(0.1, 3600)),
    m.HealthAlarm: st.builds(m.HealthAlarm, **STATUS, dead=NAMES),
    m.Heartbeat: st.builds(m.Heartbeat, **ORIGIN, service=WORDS, problem=WORDS),
}


def inboxes(topics):
    models = {m.model_of(topic) for topic in topics}
    return st.lists(st.one_of([strategy for model, strategy in MESSAGES.items() if model in models]), max_size=6)


@pytest.mark.parametrize(
    "name", [name for name in all_services(load_settings()) if name not in ("proxy", "diagnostics")]
)
def test_no_valid_message_crashes_a_service_or_draws_an_invalid_answer(name, tmp_path):
    spec = all_services(private(load_settings(recording={"path": tmp_path / "run.mcap"})))[name]
    clock = iter(range(10**6))
    with closing(spec.build()) as node:

        @settings(max_examples=15 if name == "object-checker" else 60)
        @given(inboxes(spec.inputs))
        def survives(inbox):
            for answer in node.step(inbox, next(clock) / 20):
                assert unpack(pack(answer)) == answer

        survives()


@given(CHECKED, MISSED)
def test_any_box_can_be_drawn(boxes, misses):
    assert (
        outline_suspects(NOISE.copy(), m.ObjectVerdict(state="alarm", boxes=boxes, misses=misses)).shape == NOISE.shape
    )


@given(inboxes(shown_topics(all_services(load_settings()).values())))
def test_no_valid_message_crashes_the_launcher(inbox):
    reporter = ConsoleReporter()
    reporter.show(inbox)
    reporter.sum_up()
    assert reporter.judged == sum(isinstance(message, m.Verdict) for message in inbox)
