"""Adding a monitor takes its own module, one entry in the node table and one row in the policy."""

import json
import shutil
import subprocess
import urllib.request

import pytest

from drivewatch.recording import Recording
from drivewatch.settings import load_settings
from support import COMMAND, ROOT, Subscriber, cli, eventually, shades, write_video

TOY = """
from drivewatch.messages import MonitorVerdict
from drivewatch.monitoring import StreamMonitor


class SpeedMonitor(StreamMonitor):
    name = "speed"

    def check(self, frame):
        fast = frame.speed_mps > 4
        reasons = ["too fast"] if fast else []
        return MonitorVerdict(**frame.origin(), monitor=self.name, state="alarm" if fast else "clear", reasons=reasons)
"""
ENTRY = 'monitor_entry("speed-monitor", "speed", lambda camera: __import__("toy").SpeedMonitor(), budget_ms=30),'
ROW = '[supervisor.policy.speed]\ndefault = "stop"\n'


@pytest.fixture
def with_toy(tmp_path, monkeypatch, config):
    """Commands run on a copy of the source that has the entry added, and with settings that have the row."""
    source, before = tmp_path / "source", "    monitors = [\n"
    path = shutil.copytree(ROOT / "pipeline/drivewatch_pipeline", source / "drivewatch_pipeline") / "table.py"
    assert path.read_text().count(before) == 1
    path.write_text(path.read_text().replace(before, before + ENTRY + "\n"))
    (source / "settings.toml").write_text(ROW)
    config.write_text(config.read_text() + ROW)
    monkeypatch.setenv("DRIVEWATCH_CONFIG", str(source / "settings.toml"))
    (source / "toy.py").write_text(TOY)
    monkeypatch.setenv("PYTHONPATH", str(source))


def test_a_toy_monitor_is_live_supervised_watched_recorded_and_replayed(with_toy, start, config, tmp_path):
    settings, recording = load_settings(config), tmp_path / "run.mcap"
    with Subscriber(settings.bus.gateway) as gateway:
        run = start("up", "--config", config, "--scenario", "nominal", "--record", recording)
        toy = run.services()["speed-monitor"]
        assert gateway.next("alarm.speed", state="alarm")["reasons"] == ["too fast"]
        assert gateway.next("speed.verdict")["vehicle"] == "ego"
        run.says(r"(?s)speed ALARM: too fast.*speed clear")
        run.says(r"car stopped \(too fast\)")
        page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{settings.dashboard.url}state")
        assert "speed" in [monitor["name"] for monitor in json.load(page)["monitors"]]
        toy.suspend()
        eventually(lambda: "speed-monitor" in gateway.next("alarm.health")["dead"])
        run.says(r"car stopped \(no verdicts\)")
        toy.resume()
        run.popen.terminate()
        assert run.wait() == 0
    assert {"speed.verdict", "alarm.speed"} <= {message.topic for message in Recording(recording).messages()}
    assert "speed alarm: too fast (100%)" in cli("replay", recording).stdout
    (tmp_path / "road.toml").write_text("seconds = 6")
    (trial,) = json.loads(cli("evaluate", tmp_path / "road.toml", "--closed-loop", "--json").stdout)["safety"]["trials"]
    assert trial["on"]["stops"] > 0 and trial["on"]["distance_m"] < trial["off"]["distance_m"] / 2


@pytest.mark.parametrize(
    ("file", "right", "wrong", "said"),
    [
        ("settings.toml", "speed", "speed-monitor", "the monitors are speed, scene"),
        ("toy.py", 'name = "speed"', 'name = "pace"', "its class says 'pace'"),
        ("toy.py", "**frame.origin(), ", "", "frame.origin()"),
        ("toy.py", "fast = frame.speed_mps > 4", "return None", "the speed monitor gave no verdict"),
    ],
)
def test_a_mistake_in_a_new_monitor_is_named(with_toy, tmp_path, defaults, file, right, wrong, said):
    path, video = tmp_path / "source" / file, write_video(tmp_path / "a.mp4", shades(5, (64, 36)))
    path.write_text(path.read_text().replace(right, wrong).replace("frame.speed_mps", "0"))
    command = [COMMAND, "replay", video, "--bundle", defaults.bundle_path, "--fail-on-alarm"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode and said in done.stderr
