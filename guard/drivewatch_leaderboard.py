"""Guards any agent of the CARLA leaderboard or Bench2Drive. Keep it beside `drivewatch_guard.py`.

Give this file as the leaderboard's `--agent`, and name your own agent's file in DRIVEWATCH_AGENT. Optional variables:
DRIVEWATCH_ADDRESS, DRIVEWATCH_TIMEOUT_S, DRIVEWATCH_LOGS (the alarm logs' folder), and DRIVEWATCH_WATCH=1 (only watch).
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from drivewatch_guard import DEFAULT_ADDRESS, DEFAULT_TIMEOUT_S, NO_ANSWER, Advice, Guard

CAMERA, SPEEDOMETER = "sensor.camera.rgb", "sensor.speedometer"
OWN_SPEEDOMETER = "drivewatch_speed"
LEAST_CRUISE_MPS = 5.0
CONTROL_FIELDS = ("throttle", "steer", "brake", "hand_brake", "reverse", "manual_gear_shift", "gear")


def get_entry_point() -> str:
    """Makes the guarded agent's class, and returns its name, as the leaderboard expects."""
    globals()["GuardedAgent"] = guarded(_load_agent_class())
    return "GuardedAgent"


def _load_agent_class() -> Any:
    """Loads the user's agent just as the leaderboard would."""
    path = Path(os.environ.get("DRIVEWATCH_AGENT", ""))
    if not path.is_file() or path.resolve() == Path(__file__).resolve():
        raise ValueError(f"DRIVEWATCH_AGENT must be the path of your own agent's .py file, and is '{path}'")
    sys.path.insert(0, str(path.resolve().parent))
    module = importlib.import_module(path.stem)
    return getattr(module, module.get_entry_point())


def guarded(agent_class: Any) -> Any:
    """Returns a subclass of an agent's class whose controls follow drivewatch's advice."""

    class GuardedAgent(agent_class):  # type: ignore[misc]
        _drivewatch: RouteGuard | None = None

        def sensors(self) -> list[dict[str, Any]]:
            sensors = list(super().sensors())
            if not any(sensor["type"] == SPEEDOMETER for sensor in sensors):
                sensors.append({"type": SPEEDOMETER, "reading_frequency": 20, "id": OWN_SPEEDOMETER})
            return sensors

        def run_step(self, input_data: dict[str, Any], timestamp: float, *args: Any, **kwargs: Any) -> Any:
            if self._drivewatch is None:
                self._drivewatch = RouteGuard(self.sensors())
            images, speed_mps = self._drivewatch.read(input_data)
            own_data = {name: value for name, value in input_data.items() if name != OWN_SPEEDOMETER}
            control = super().run_step(own_data, timestamp, *args, **kwargs)
            return self._drivewatch.limit(control, images, speed_mps, timestamp)

        def destroy(self, *args: Any, **kwargs: Any) -> Any:
            if self._drivewatch is not None:
                self._drivewatch.close()
                self._drivewatch = None
            return super().destroy(*args, **kwargs)

    return GuardedAgent


def match_cameras(expected: list[str], sensors: list[dict[str, Any]]) -> dict[str, str]:
    """Maps each camera that drivewatch expects to the agent's camera of that id.

    Unless one has that id, `front` is the agent's camera that points most nearly ahead.
    """
    cameras = [sensor for sensor in sensors if sensor["type"] == CAMERA]
    ids = {sensor["id"].lower(): sensor["id"] for sensor in cameras}
    if cameras:
        ahead = min(cameras, key=lambda each: abs((each.get("yaw", 0) + 180) % 360 - 180) + abs(each.get("pitch", 0)))
        ids.setdefault("front", ahead["id"])
    missing = [name for name in expected if name.lower() not in ids]
    if missing:
        own = ", ".join(sensor["id"] for sensor in cameras) or "none"
        raise ValueError(f"drivewatch expects the camera '{missing[0]}', and the agent's cameras are: {own}")
    return {name: ids[name.lower()] for name in expected}


class RouteGuard:
    """Guards one route, and writes each change of the advice to that route's log."""

    def __init__(self, sensors: list[dict[str, Any]]) -> None:
        address, watch = (
            os.environ.get("DRIVEWATCH_ADDRESS", DEFAULT_ADDRESS),
            os.environ.get("DRIVEWATCH_WATCH") == "1",
        )
        timeout_s = float(os.environ.get("DRIVEWATCH_TIMEOUT_S", DEFAULT_TIMEOUT_S))
        self.guard, self.sensors = Guard(address, channels="bgra", watch=watch, timeout_s=timeout_s), sensors
        self.speedometer = next(sensor["id"] for sensor in sensors if sensor["type"] == SPEEDOMETER)
        self.cameras: dict[str, str] = {}
        self.cruise_mps = LEAST_CRUISE_MPS
        """The highest speed that the agent has chosen by itself."""
        folder = Path(os.environ.get("DRIVEWATCH_LOGS", "drivewatch-logs"))
        folder.mkdir(parents=True, exist_ok=True)
        handle, _ = tempfile.mkstemp(".jsonl", time.strftime("route-%Y%m%d-%H%M%S-"), folder)
        self.log = os.fdopen(handle, "w", buffering=1)
        self.logged: object = None

    def read(self, input_data: dict[str, Any]) -> tuple[dict[str, Any], float]:
        """Returns the tick's images and speed. The images are copies, since an agent may draw on its own."""
        if not self.cameras:
            self.cameras = match_cameras(list(self.guard.cameras() or ()), self.sensors)
        images = {name: input_data[sensor][1].copy() for name, sensor in self.cameras.items() if sensor in input_data}
        return images, float(input_data[self.speedometer][1]["speed"])

    def limit(self, control: Any, images: dict[str, Any], speed_mps: float, timestamp: float) -> Any:
        """Returns the control that the advice allows. The agent's own object is left as it is."""
        if images:
            advice = self.guard.step(images, control.steer, speed_mps, timestamp)
        elif self.guard.watch:
            advice = Advice(control.steer, 1.0, "watching", [NO_ANSWER])
        else:
            advice = Advice(0.0, 0.0, "stopped", [NO_ANSWER])
        self._write(advice, timestamp, speed_mps)
        if advice.speed_share >= 1:
            self.cruise_mps = max(self.cruise_mps, speed_mps)
            return control
        limited = type(control)(**{name: getattr(control, name) for name in CONTROL_FIELDS})
        limited.throttle, limited.brake = advice.pedals(
            control.throttle, control.brake, abs(speed_mps), self.cruise_mps
        )
        limited.steer = advice.steering
        return limited

    def _write(self, advice: Advice, timestamp: float, speed_mps: float) -> None:
        entry = {"mode": advice.mode, "reasons": advice.reasons, "cameras": advice.cameras}
        if entry != self.logged:
            self.logged = entry
            print(json.dumps({"time": timestamp, "speed_mps": round(speed_mps, 2), **entry}), file=self.log)

    def close(self) -> None:
        self.guard.close()
        self.log.close()
