"""`drivewatch doctor`: try a real set-up, step by step, and say what to fix."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

import cv2

from drivewatch.errors import UserError
from drivewatch.images import decode, size_of
from drivewatch.settings import Settings
from drivewatch_pipeline.extras import require_extra
from drivewatch_pipeline.sources import simulator_bundle, unfitted
from drivewatch_sim.scenario import Conditions, Scenario
from drivewatch_sim.simulator import Control, NoFrame, Observation, Simulator

PATIENCE_S = 12.0
FRAMES = 40


@dataclass(frozen=True)
class Finding:
    subject: str
    result: Literal["ok", "FAIL", "skipped"]
    text: str


def _try(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, "ok", check())
    except (UserError, NoFrame, RuntimeError) as error:
        return Finding(subject, "FAIL", str(error))


def examine(settings: Settings) -> Iterator[Finding]:
    require_extra("carla")
    from drivewatch_sim.carla.server import greet
    from drivewatch_sim.carla.source import CarlaSource
    from drivewatch_sim.carla.weather import takes_weather

    try:
        version = greet(settings.carla).get_server_version()
    except NoFrame as absence:
        text = absence.why.replace("waiting for CARLA", "nothing listens")
        yield Finding("server", "FAIL", f"{text}. Start CARLA, or set CARLA_HOST or CARLA_PORT")
        return
    except UserError as error:
        yield Finding("server", "ok", "it answers")
        yield Finding("versions", "FAIL", str(error))
        return
    logging.getLogger("drivewatch_sim").setLevel(logging.ERROR)  # the findings say it all
    yield Finding("server", "ok", "it answers")
    yield Finding("versions", "ok", f"the server is {version}")
    with closing(CarlaSource(settings, Scenario(traffic=0))) as source:
        camera = _try("camera", lambda: _camera(source, settings))
        yield Finding("mode", "ok" if source.mode_chosen else "FAIL", source.mode_chosen or "none was chosen")
        yield camera
        if camera.result == "ok" and source.awaits_commands and source.session:
            world = source.session.world
            yield _try("control", lambda: _control(source))
            yield _try("weather", lambda: _weather(takes_weather(world, Conditions(rain=0.8))))
        else:
            why = "attach mode changes nothing" if camera.result == "ok" else "it needs the camera"
            yield from (Finding(subject, "skipped", why) for subject in ("control", "weather"))
    yield _try("bundle", lambda: _bundle(settings, source.name))


def _drive(source: Simulator, control: Control) -> list[Observation]:
    found: list[Observation] = []
    deadline, why = time.monotonic() + PATIENCE_S, ""
    while len(found) < FRAMES and time.monotonic() < deadline:
        try:
            found += filter(None, [source.tick(control)])
        except NoFrame as absence:
            why = absence.why or why
            time.sleep(absence.retry_s)
    if len(found) < 2:
        raise UserError(
            f"no images in {PATIENCE_S:g} s ({why or 'the camera is silent'}). The port after CARLA's own must be open "
            "too, rendering must be on, and a synchronous server needs a client that ticks"
        )
    return found


def _camera(source: Simulator, settings: Settings) -> str:
    _drive(source, Control(0.0, 0.0))
    began = time.monotonic()
    found = _drive(source, Control(0.0, 0.0))
    rate, image = len(found) / (time.monotonic() - began), decode(found[-1].frame.jpeg)
    if cv2.meanStdDev(image)[1].max() < 2:
        raise UserError("the images are blank; start CARLA on a GPU, with -RenderOffScreen if it has no display")
    slow = f", so drives run slower than real time at {settings.camera.fps:g}" * (rate < 0.9 * settings.camera.fps)
    return "{}x{} images, at {:.0f} a second{}".format(*size_of(image), rate, slow)


def _control(source: Simulator) -> str:
    fastest = max(each.frame.speed_mps or 0 for _ in range(2) for each in _drive(source, Control()))
    if fastest < 1:
        raise UserError(
            "the ego did not move under throttle; it may stand at a red light, or try another carla.vehicle"
        )
    if (_drive(source, Control(None, 0.0))[-1].frame.speed_mps or 0) > fastest / 2:
        raise UserError("the ego did not slow under the brake; is another client steering it?")
    return f"the ego reached {fastest:.1f} m/s, and braked"


def _weather(taken: bool) -> str:
    if not taken:
        raise UserError("the server ignores weather, as 0.10.0 does; scenarios with rain, fog or night need 0.9.16")
    return "the server takes it"


def _bundle(settings: Settings, source: str) -> str:
    if mismatch := unfitted(simulator_bundle(settings, "carla"), source):
        raise UserError(f"{mismatch}; run `drivewatch prepare`")
    return f"{settings.bundle_path} suits this source"
