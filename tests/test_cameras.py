"""Several cameras and vehicles in the embedded world: live, recorded, replayed, evaluated and fitted."""

import json

import pytest

from drivewatch.drives import open_drives
from drivewatch.errors import UserError
from drivewatch.recording import Recording
from drivewatch.settings import load_settings
from drivewatch.topics import COMMAND
from drivewatch_evaluation.evaluate import evaluate
from drivewatch_evaluation.replay import replay_drives
from drivewatch_pipeline.collect import collect
from drivewatch_pipeline.fit import fit_bundle
from support import FOG_ON_ONE_CAMERA, TWO_BY_TWO, cli, free_addresses, write_config

STREAMS = {(vehicle, camera) for vehicle in ("ego", "van") for camera in ("front", "second")}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cameras")
    config = write_config(folder / "settings.toml", free_addresses())
    config.write_text(config.read_text() + "max_age_s = 2\n[supervisor]\ntimeout_s = 2\n" + TWO_BY_TWO)
    (folder / "fog.toml").write_text(FOG_ON_ONE_CAMERA)
    arguments = ("--scenario", folder / "fog.toml", "--seconds", 5, "--record", folder / "run.mcap")
    return folder / "run.mcap", cli("up", "--config", config, *arguments).stdout


def test_one_bad_camera_stops_its_own_vehicle_alone(recorded):
    path, said = recorded
    assert "van: scene ALARM: fog" in said and "van/second: scenario: fog" in said
    modes = {command.vehicle: command.mode for command in Recording(path).messages([COMMAND])}
    assert modes == {"ego": "driving", "van": "slowed"}


@pytest.mark.parametrize("as_run", [False, True])
def test_replay_reports_each_stream_apart(recorded, as_run, tmp_path):
    replayed = replay_drives([recorded[0]], as_run=as_run, monitors=["scene"], report=tmp_path / "a.html")
    assert {report.stream for report in replayed.reports} == STREAMS
    assert [report.stream for report in replayed.reports if report.alarms()] == [("van", "second")]
    assert not any("differ" in note for report in replayed.reports for note in report.notes)
    assert "(van/second)" in (tmp_path / "a.html").read_text()


def test_a_camera_can_be_picked_and_must_be_for_scoring(recorded, format_1_folder, tmp_path):
    path, _ = recorded
    (tmp_path / "own.toml").write_text('[cameras.second]\nbundle = "nowhere"\n')
    picked = ("--camera", "second", "--config", tmp_path / "own.toml", "--bundle", format_1_folder)
    verdicts = map(json.loads, cli("replay", path, "--jsonl", *picked).stdout.splitlines())
    assert {verdict["camera"] for verdict in verdicts} == {"second"}
    assert "no camera 'rear'" in cli("replay", path, "--camera", "rear", ok=False).stderr
    assert "choose one with --camera" in evaluate([path]).failures[0]
    cases = evaluate([path], camera="second").alarms.cases
    assert sorted((case.name[-5:], len(case.shifts)) for case in cases) == [("(ego)", 0), ("(van)", 1)]


def test_a_bundle_is_fitted_on_one_camera_of_a_recording(tmp_path):
    settings = load_settings(cameras={"front": {}, "left": {}}, collect={"drives": 2, "seconds": 10})
    drives = collect(settings, tmp_path / "drives")
    with pytest.raises(UserError, match="choose one with --camera"):
        fit_bundle(drives, tmp_path / "bundle")
    front, left = (next(open_drives(drives, camera=name)[0].samples()).frame.jpeg for name in ("front", "left"))
    assert front != left
    cli("fit", *drives, "--camera", "left", "--steps", 20, "--out", tmp_path / "bundle")
    fitted = json.loads((tmp_path / "bundle" / "manifest.json").read_text())["drives"]
    assert [drive["frames"] for drive in fitted] == [200, 200]


def test_the_benchmark_guards_one_camera_and_several():
    runs = json.loads(cli("bench", "--cameras", 2, "--seconds", 2, "--json").stdout)["runs"]
    assert [(run["cameras"], run["ticks"]) for run in runs] == [(1, 40), (2, 40)]


@pytest.mark.parametrize(
    "call",
    [
        lambda: evaluate(["a.mp4"], fps=0),
        lambda: replay_drives(["a.mp4"], fps=-5),
        lambda: replay_drives(["a.mp4"], "a-bundle"),
        lambda: fit_bundle(["a.mp4"], "out", seed=-1),
        lambda: load_settings("nowhere.toml"),
    ],
)
def test_a_wrong_argument_is_a_user_error(call):
    with pytest.raises(UserError):
        call()
