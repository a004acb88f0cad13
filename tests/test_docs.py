"""The manual's examples and links, and the API that it describes."""

import json
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest

from drivewatch.drives import open_drive
from drivewatch.messages import Verdict
from drivewatch.settings import CameraSettings, load_settings
from drivewatch_monitor.api import Monitor
from drivewatch_sim.scenario import load_scenario
from support import ROOT, cli, decoded, observe, write_video

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_topics_page_is_current():
    assert (
        runpy.run_path(ROOT / "docs" / "write_topics.py")["page"]() + "\n" == (ROOT / "docs" / "topics.md").read_text()
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.read_text().lower(), anchor


def test_the_settings_and_scenario_examples_load(tmp_path):
    for name, text in zip(("settings.toml", "storm.toml"), examples("settings.md", "toml"), strict=True):
        (tmp_path / name).write_text(text)
    assert load_scenario(load_settings(tmp_path / "settings.toml").source.scenario).at(15)[1] == [
        "illumination",
        "rain",
    ]


def test_the_subscribing_example_hears_states_and_then_silence(start, config):
    code = examples("api.md", "python")[0].replace("tcp://127.0.0.1:5556", load_settings(config).bus.gateway)
    run = start("demo", "--config", config)
    with subprocess.Popen([sys.executable, "-u", "-c", code], stdout=subprocess.PIPE, text=True) as script:
        try:
            run.says("car driving")
            assert "clear []\n" in script.stdout
            run.end()
            assert "unavailable []\n" in script.stdout
        finally:
            script.kill()


def test_the_in_process_example_gives_the_verdicts_of_replay(tmp_path, defaults):
    write_video(tmp_path / "friday.mp4", decoded(observe(seconds=2, episodes=[{"start_s": 1, "set": {"fog": 0.5}}])))
    (tmp_path / "my-bundle").symlink_to(defaults.bundle_path)
    printed = subprocess.check_output([sys.executable, "-c", examples("api.md", "python")[1]], cwd=tmp_path, text=True)
    verdicts = map(
        json.loads, cli("replay", "friday.mp4", "--bundle", "my-bundle", "--jsonl", cwd=tmp_path).stdout.splitlines()
    )
    assert printed.splitlines() == [f"{each['frame']} {each['state']} {each['reasons']}" for each in verdicts]
    assert printed.endswith("alarm ['fog']\n")


def test_the_example_of_fitting_and_evaluating_runs_as_a_plain_script(tmp_path):
    camera, dark = CameraSettings(width=160, height=90, fps=20), [{"start_s": 1, "set": {"illumination": 0.1}}]
    write_video(tmp_path / "monday.mp4", decoded(calm := observe(camera, seconds=15)))
    write_video(tmp_path / "friday.mp4", decoded(observe(camera, seconds=2, episodes=dark)))
    write_video(tmp_path / "saturday.mp4", decoded(calm[:40]))
    (tmp_path / "script.py").write_text(examples("api.md", "python")[2].replace("hour=2)", "hour=2, steps=200)"))
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert re.fullmatch(r"friday.mp4 scene 1\.\d+ 1.95 .*\nall clear: False\nbudget: undecided\n", printed)


@pytest.mark.parametrize(
    "image", [np.zeros((360, 640, 3)), np.zeros((3, 360, 640), np.uint8), np.zeros((0, 0, 3), np.uint8)]
)
def test_the_monitor_refuses_a_image_that_is_not_as_declared(defaults, image):
    with pytest.raises(ValueError, match="expected a uint8 rgb image"):
        Monitor(defaults.bundle_path, channels="rgb").judge(image)


def test_large_frames_give_the_same_verdicts_in_process_and_in_replay(tmp_path, defaults):
    camera = CameraSettings(width=1920, height=1080, fps=20)
    video = write_video(tmp_path / "large.mp4", decoded(observe(camera, seconds=0.3)))
    monitor = Monitor(defaults.bundle_path, channels="bgr")
    ours = [monitor.judge(sample.image) for sample in open_drive(video).samples()]
    lines = cli("replay", video, "--bundle", defaults.bundle_path, "--jsonl").stdout.splitlines()
    for verdict, replayed in zip(ours, map(Verdict.model_validate_json, lines), strict=True):
        assert (verdict.detector, verdict.factors, verdict.grid) == (replayed.detector, replayed.factors, replayed.grid)
    assert ours[-1].state == "clear"
