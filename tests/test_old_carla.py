"""The leaderboard wrapper and the feeder, on a real Python 3.8 with the real CARLA 0.9.15 client."""

import json
import os
import subprocess
from itertools import groupby

import pytest

from carla_support import Server, need_carla
from drivewatch.settings import load_settings
from drivewatch_leaderboard import match_cameras
from guard_support import GUARD, external, old_python
from support import PATIENCE_S, ROOT, Subscriber, cli, eventually

AGENT = """
import carla

def get_entry_point():
    return "MyAgent"

class MyAgent:
    def __init__(self, host, port, debug):
        self.control = carla.VehicleControl(throttle=0.5)
    def setup(self, config):
        assert config == "my-config"
    def sensors(self):
        camera = {"type": "sensor.camera.rgb", "x": 2.0, "y": 0.0, "z": 1.6, "pitch": 0.0}
        back = {"id": "CAM_BACK", "yaw": 180.0, "width": 64, "height": 64}
        return [{**camera, **back}, {**camera, "id": "CAM_FRONT", "yaw": 0.0, "width": 640, "height": 360}]
    def run_step(self, input_data, timestamp):
        assert set(input_data) == {"CAM_BACK", "CAM_FRONT"} and self.control.brake == 0
        input_data["CAM_FRONT"][1][:] = 0
        return self.control
    def destroy(self):
        pass
"""


@pytest.fixture
def server():
    server = Server(release="0.9.15", python=old_python("3.8"))
    yield server.start()
    server.end()


def test_the_wrapper_guards_an_agent_and_leaves_a_log_for_each_route(server, start, config, tmp_path):
    (tmp_path / "my_agent.py").write_text(AGENT)
    variables = {
        "DRIVEWATCH_AGENT": "my_agent.py",
        "DRIVEWATCH_ADDRESS": external(config),
        "DRIVEWATCH_TIMEOUT_S": "10",
    }
    start("up", "--config", config).services()
    command = [
        server.python,
        "-B",
        ROOT / "tests" / "leaderboard_standin.py",
        str(server.port),
        GUARD / "drivewatch_leaderboard.py",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, timeout=300
    )
    ticks = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(ticks) == 110, done.stderr
    (*_, speed, throttle, brake), (*_, final_speed, final_throttle, final_brake) = ticks[44], ticks[89]
    assert speed > 3 and (throttle, brake) == (0.5, 0) and (final_speed, final_throttle, final_brake) == (0, 0, 1)
    logs = sorted((tmp_path / "drivewatch-logs").iterdir(), key=lambda path: path.stat().st_mtime)
    first, second = ([json.loads(line) for line in log.read_text().splitlines()] for log in logs)
    assert [mode for mode, _ in groupby(entry["mode"] for entry in first)] == [
        "starting",
        "driving",
        "slowed",
        "stopped",
    ]
    assert (first[-1]["reasons"], first[-1]["cameras"], second[-1]["mode"]) == (["rain"], ["front"], "driving")


def test_cameras_are_matched_by_id_and_a_missing_one_is_named():
    sensors = [{"type": "sensor.camera.rgb", "id": name, "yaw": yaw} for name, yaw in (("Left", -60), ("Center", 360))]
    assert match_cameras(["front", "left"], sensors) == {"front": "Center", "left": "Left"}
    with pytest.raises(ValueError, match="'rear', and the agent's cameras are: Left, Center"):
        match_cameras(["rear"], sensors)


def test_the_feeder_watches_follows_a_respawn_and_leaves_nothing(server, start, config):
    address = external(config, "[cameras.front]\n[cameras.second]\n")
    order = server.other_client(ticks=True)
    command = [server.python, "-B", GUARD / "drivewatch_feeder.py", "--port", str(server.port), "--address", address]
    with Subscriber(load_settings(config).bus.gateway) as gateway, subprocess.Popen(command) as feeder:
        try:
            start("up", "--config", config)
            before = gateway.next("alarm.ood", state="clear")["run_id"]
            order("respawn")
            eventually(lambda: gateway.next("alarm.ood", state="clear")["run_id"] != before)
            order("rain")
            assert gateway.next("alarm.ood", reasons=["rain"], cameras=["front", "second"])
        finally:
            feeder.terminate()
        assert feeder.wait(PATIENCE_S) == 0
    assert server.roles() == ["hero"] and not server.state()["calls"].get("control")


def test_the_version_mismatch_points_to_them(server, config):
    need_carla()
    config.write_text(config.read_text() + f"[carla]\nport = {server.port}\n")
    said = cli("doctor", "--config", config, ok=False).stdout
    assert "drivewatch_feeder.py" in said and "drivewatch_leaderboard.py" in said and "pip install" not in said
