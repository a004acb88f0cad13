"""Files of each released format version. They are never rewritten: every later release must open them whole."""

import json
import tarfile
from collections import Counter

from drivewatch.bundle import load_bundle
from drivewatch.drives import open_drive
from drivewatch.object_bundle import load_objects
from drivewatch.recording import Recording
from drivewatch.topics import TOPIC_OF
from drivewatch_services.objects.scoring import Scorer
from support import ROOT, cli, shades

FORMAT_1 = ROOT / "tests" / "fixtures" / "format-1"


def test_the_recording_opens_whole():
    counts = Counter(TOPIC_OF[type(message)] for message in Recording(FORMAT_1 / "run.mcap").messages(TOPIC_OF))
    assert counts == json.loads((FORMAT_1 / "messages.json").read_text())
    drive = open_drive(FORMAT_1 / "run.mcap")
    samples = list(drive.samples())
    assert not drive.notes and all(sample.steering is not None for sample in samples)
    assert {tuple(sample.shift) for sample in samples} == {(), ("illumination",)}


def test_the_bundle_opens_whole_and_gives_the_verdicts_that_it_gave(tmp_path):
    """Most of its detector's weights are zero, to keep the archive small."""
    with tarfile.open(FORMAT_1 / "bundle.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert load_bundle(tmp_path).manifest.controller
    assert len(Scorer(load_objects(tmp_path), []).probe.look(shades(1, (160, 90))[0])["logits"])
    replay = ("replay", FORMAT_1 / "run.mcap", "--bundle", tmp_path, "--jsonl")
    done = cli(*replay, "--as-run")
    assert done.stderr == "" and '"reasons":["illumination"]' in done.stdout
    assert '"state":"clear"' in cli(*replay, "--objects").stdout
