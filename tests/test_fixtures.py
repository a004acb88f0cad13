"""Files of each released format version. They are never rewritten: every later release must open them whole."""

import json
import math
import tarfile
from collections import Counter

import pytest

from drivewatch.bundle import load_bundle
from drivewatch.drives import open_drive
from drivewatch.images import decode
from drivewatch.object_bundle import load_objects
from drivewatch.recording import Recording
from drivewatch.settings import load_settings
from drivewatch_evaluation.objects.scoring import Scorer
from drivewatch_monitor.api import BoxMonitor
from drivewatch_monitor.steering.monitor import SteeringMonitor
from support import ROOT, cli, shades

FORMAT_1 = ROOT / "tests" / "fixtures" / "format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")
FORMAT_3 = FORMAT_1.with_name("format-3")


def test_the_recording_opens_whole():
    counts = Counter(message.topic for message in Recording(FORMAT_1 / "run.mcap").messages())
    assert counts == json.loads((FORMAT_1 / "messages.json").read_text())
    drive = open_drive(FORMAT_1 / "run.mcap")
    samples = list(drive.samples())
    assert not drive.notes and all(sample.steering is not None for sample in samples)
    assert {tuple(sample.shift) for sample in samples} == {(), ("illumination",)}


def test_the_bundle_opens_whole_and_gives_the_verdicts_that_it_gave(format_1_folder):
    """Most of its detector's weights are zero, to keep the archive small."""
    assert load_bundle(format_1_folder).manifest.controller
    assert len(
        Scorer(load_objects(format_1_folder), [], load_settings().objects).instrumented.detect(shades(1, (160, 90))[0])[
            "logits"
        ]
    )
    replay = ("replay", FORMAT_1 / "run.mcap", "--bundle", format_1_folder, "--jsonl")
    done = cli(*replay, "--as-run")
    assert done.stderr == "" and '"reasons":["illumination"]' in done.stdout
    assert '"state":"clear"' in cli(*replay, "--objects").stdout


def test_a_bundle_of_format_2_gives_the_p_values_that_it_gave(tmp_path):
    """It has a mask, a name from an example, and an accepted alarm. Its frames are those of format 1's recording."""
    with tarfile.open(FORMAT_2 / "bundle.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    lines = cli("replay", FORMAT_1 / "run.mcap", "--bundle", tmp_path, "--jsonl").stdout.splitlines()
    expected = json.loads((FORMAT_2 / "surprises.json").read_text())
    for verdict, surprises in zip(map(json.loads, lines), expected, strict=True):
        evidence = {"detector": verdict["detector"], **verdict["factors"]}
        assert {name: -math.log(each["p_value"]) for name, each in evidence.items()} == pytest.approx(
            surprises, abs=0.1
        )


def test_a_bundle_of_format_3_gives_the_steering_verdicts_that_it_gave(tmp_path):
    with tarfile.open(FORMAT_3 / "bundle.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monitor, samples = SteeringMonitor(load_bundle(tmp_path)), open_drive(FORMAT_1 / "run.mcap").samples()
    for sample, surprises in zip(samples, json.loads((FORMAT_3 / "surprises.json").read_text()), strict=True):
        steering = {"requested_steering": sample.steering, "applied_steering": sample.steering}
        channels = monitor.assess(sample.frame.model_copy(update=steering)).channels
        assert {name: -math.log(each.p_value) for name, each in channels.items()} == pytest.approx(surprises, abs=0.1)


def test_an_object_checker_of_format_2_opens_whole_and_gives_the_support_that_it_gave(tmp_path):
    """Most of its weights are zero, to keep the archive small."""
    with tarfile.open(FORMAT_1.with_name("objects-format-2") / "bundle.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    image = decode(next(open_drive(FORMAT_1 / "run.mcap").samples()).frame.jpeg)
    assert len(Scorer(load_objects(tmp_path), [], load_settings().objects).instrumented.detect(image)["logits"])
    (box,) = BoxMonitor(tmp_path, channels="bgr").judge(image, [("car", 0.9, 40, 30, 80, 60)]).boxes
    assert box.support == pytest.approx(0.01583, rel=0.01)
