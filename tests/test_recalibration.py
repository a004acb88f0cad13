"""`drivewatch calibrate`, on the shipped bundle."""

import json
import subprocess
import sys

import cv2
import pytest

from drivewatch.bundle import load_bundle
from drivewatch.object_bundle import has_objects
from drivewatch_pipeline.calibrate import calibrate_bundle
from support import cli, decoded, judge, observe, write_video


def alarmed(bundle, **scenario):
    return [verdict.reasons for verdict in judge(bundle, observe(seconds=4, **scenario))[20:]]


@pytest.fixture(scope="module")
def lap(tmp_path_factory):
    """Three familiar seconds, six in a desert, and two in fog."""
    parts = [observe(seconds=3), observe(seconds=6, scenery="desert"), observe(seconds=2, conditions={"fog": 0.5})]
    return write_video(tmp_path_factory.mktemp("lap") / "lap@home.mp4", [p for part in parts for p in decoded(part)])


@pytest.fixture(scope="module")
def corrected(lap, defaults):
    out = lap.with_name("corrected")
    code = "import sys; sys.modules['torch'] = None; from drivewatch_services.cli import main; main()"
    arguments = ["calibrate", defaults.bundle_path, "--nominal", f"{lap}@3-8.9", "--out", out]
    printed = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True)
    assert "Accepted as nominal: the alarm in" in printed
    return out


def test_an_accepted_alarm_and_its_like_are_gone_and_the_rest_of_the_drive_is_judged_as_before(lap, corrected, shipped):
    verdicts = [json.loads(line) for line in cli("replay", lap, "--bundle", corrected, "--jsonl").stdout.splitlines()]
    assert not any(verdict["alarm"] for verdict in verdicts[:180])
    assert all("fog" in verdict["reasons"] for verdict in verdicts[186:])
    later = {"scenery": "desert", "layout": 5007, "seed": 3}
    assert all(alarmed(shipped, **later)) and not any(alarmed(load_bundle(corrected), **later))
    assert has_objects(corrected) and load_bundle(corrected).manifest.controller


@pytest.mark.parametrize(
    "scenario",
    [
        {"scenery": "snow"},
        {"conditions": {"rain": 0.4}},
        {"scenery": "desert", "conditions": {"rain": 0.6}},
        {"scenery": "desert", "conditions": {"illumination": 0.4}},
        {"scenery": "desert", "conditions": {"occlusion": 0.3}},
    ],
    ids=str,
)
def test_real_shifts_are_still_caught_also_in_the_accepted_place(corrected, scenario):
    assert all(alarmed(load_bundle(corrected), **scenario))


@pytest.mark.parametrize("conditions", [{"occlusion": 0.4}, {"fog": 0.4}], ids=str)
def test_an_alarm_is_called_accepted_just_if_it_is_gone(defaults, tmp_path, conditions):
    video = write_video(tmp_path / "a.mp4", decoded(observe(seconds=5, episodes=[{"start_s": 1, "set": conditions}])))
    printed = cli("calibrate", defaults.bundle_path, "--nominal", video, "--out", tmp_path / "b").stdout
    last = json.loads(cli("replay", video, "--bundle", tmp_path / "b", "--jsonl").stdout.splitlines()[-1])
    assert last["alarm"] == ("occlusion" in conditions) == ("NOT accepted" in printed)
    assert last["alarm"] != ("Accepted as nominal" in printed)


def test_an_alarm_that_is_not_accepted_leaves_nothing_in_the_bundle(defaults, tmp_path):
    dark = {"illumination": 0.3}
    episodes = [{"start_s": 1, "end_s": 4, "set": dark}, {"start_s": 4, "set": {"occlusion": 0.4}}]
    video = write_video(tmp_path / "a.mp4", decoded(observe(seconds=6, episodes=episodes)))
    calibrated = calibrate_bundle(defaults.bundle_path, tmp_path / "b", nominal=[video])
    assert (len(calibrated.accepted), len(calibrated.remaining)) == (0, 1)
    assert all(alarmed(load_bundle(tmp_path / "b"), conditions=dark))


def test_a_new_budget_moves_the_thresholds_and_keeps_what_was_accepted(corrected, tmp_path):
    before = load_bundle(corrected).manifest.scene
    for budget in (0.01, 2, 600):
        done = cli("calibrate", corrected, "--false-alarms-per-hour", budget, "--out", tmp_path / "b", "--replace")
        assert f"{budget} an hour asked for" in done.stdout
        scene = load_bundle(tmp_path / "b").manifest.scene
        moves = [scene.channels[key].drift - channel.drift for key, channel in before.channels.items()]
        assert all(move > 0 if budget < 2 else move < 0 if budget > 2 else move == 0 for move in moves)
        assert budget > 2 or not any(alarmed(load_bundle(tmp_path / "b"), scenery="desert"))


def test_mistakes_are_refused_with_the_cause_and_write_nothing(lap, defaults, format_1_folder, tmp_path):
    square = write_video(
        tmp_path / "square.mp4", [cv2.resize(image, (1000, 1000)) for image in decoded(observe(seconds=0.2))]
    )
    labelled = write_video(tmp_path / "labelled.mp4", decoded(observe(seconds=0.2)))
    (tmp_path / "labelled.csv").write_text("frame,shift\n2,rain\n")
    for bundle, arguments, cause in [
        (defaults.bundle_path, [], "give --nominal"),
        (defaults.bundle_path, ["--nominal", f"{lap}@8-3"], "DRIVE@START-END"),
        (defaults.bundle_path, ["--nominal", f"{labelled}@50-60"], "has no frame from 50 to 60 s"),
        (defaults.bundle_path, ["--nominal", tmp_path / "none.mp4"], "does not exist"),
        (defaults.bundle_path, ["--nominal", square], "1000x1000, another shape"),
        (defaults.bundle_path, ["--nominal", labelled], "labelled as a shift"),
        (format_1_folder, ["--false-alarms-per-hour", 1], "format 1"),
    ]:
        assert cause in cli("calibrate", bundle, *arguments, "--out", tmp_path / "out", ok=False).stderr
    assert not (tmp_path / "out").exists()


def test_a_stretch_of_two_frames_is_enough_and_what_it_looks_like_is_told(lap, defaults, tmp_path):
    done = cli("calibrate", defaults.bundle_path, "--nominal", f"{lap}@10-10.05", "--out", tmp_path / "b")
    assert "from 10.00 to 10.05 s, which looks like fog" in done.stdout
    assert all(alarmed(load_bundle(tmp_path / "b"), scenery="desert"))


def test_accepting_what_looks_occluded_does_not_hide_a_covered_lens(defaults, tmp_path):
    video = write_video(tmp_path / "a.mp4", decoded(observe(seconds=3, conditions={"occlusion": 0.3})))
    cli("calibrate", defaults.bundle_path, "--nominal", video, "--out", tmp_path / "b")
    assert all("occlusion" in each for each in alarmed(load_bundle(tmp_path / "b"), conditions={"occlusion": 0.3}))
