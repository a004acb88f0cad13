"""`drivewatch doctor`: try a real set-up, step by step, and say what to fix."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

import cv2

from drivewatch.errors import NotChecked, UserError
from drivewatch.images import decode, size_of
from drivewatch.settings import Settings
from drivewatch_pipeline.sources import simulator_bundle, source_mismatch
from drivewatch_sim.scenario import Conditions, Scenario
from drivewatch_sim.simulator import Control, NoFrame, Observation, Simulator

PATIENCE_S = 12.0
FRAMES = 40


@dataclass(frozen=True)
class Finding:
    """The result of one check."""

    subject: str
    result: Literal["ok", "FAIL", "skipped"]
    text: str

    def __str__(self) -> str:
        return f"{self.result:8}{self.subject:18}{self.text}"


def _run_check(subject: str, check: Callable[[], str]) -> Finding:
    """Runs a check, and turns its text or its error into a finding."""
    try:
        return Finding(subject, "ok", check())
    except NotChecked as reason:
        return Finding(subject, "skipped", str(reason))
    except (UserError, NoFrame, RuntimeError) as error:
        return Finding(subject, "FAIL", str(error))


def examine(settings: Settings, evidence: dict[str, bytes] | None = None) -> Iterator[Finding]:
    """Checks the server, versions, mode, camera, control, weather and bundle, and yields each finding.

    With `evidence`, to which it adds named JPEGs, it also checks all that the bridge assumes of the server.
    """
    from drivewatch_services.carla.assumptions import Assumptions
    from drivewatch_sim.carla.server import greet
    from drivewatch_sim.carla.source import CarlaSource
    from drivewatch_sim.carla.weather import takes_weather

    try:
        version = greet(settings.carla).get_server_version()
    except NoFrame as no_frame:
        text = no_frame.why.replace("waiting for CARLA", "nothing listens")
        yield Finding("server", "FAIL", f"{text}. Start CARLA, or set CARLA_HOST or CARLA_PORT")
        return
    except UserError as error:
        yield Finding("server", "ok", "it answers")
        yield Finding("versions", "FAIL", str(error))
        return
    logging.getLogger("drivewatch_sim").setLevel(logging.ERROR)  # the findings say it all
    yield Finding("server", "ok", "it answers")
    yield Finding("versions", "ok", f"the server is {version}")
    with closing(CarlaSource(settings, Scenario(traffic=0), boxes=evidence is not None)) as source:
        assumed = {} if evidence is None else Assumptions(source, evidence).checks
        camera = _run_check("camera", lambda: _check_camera(source, settings))
        yield Finding("mode", "ok" if source.mode_chosen else "FAIL", source.mode_chosen or "none was chosen")
        yield camera
        if camera.result == "ok" and source.awaits_commands and source.session:
            world = source.session.world
            yield _run_check("control", lambda: _check_control(source))
            yield _run_check("weather", lambda: _check_weather(takes_weather(world, Conditions(rain=0.8))))
            yield from (_run_check(subject, check) for subject, check in assumed.items())
        else:
            why = "attach mode changes nothing" if camera.result == "ok" else "it needs the camera"
            yield from (Finding(subject, "skipped", why) for subject in ("control", "weather", *assumed))
    yield _run_check("bundle", lambda: _check_bundle(settings, source.name, source.awaits_commands))


def _observe(source: Simulator, control: Control) -> list[Observation]:
    """Ticks the source under one control, and returns up to `FRAMES` observations. Raises if under two arrive."""
    observations: list[Observation] = []
    deadline, why = time.monotonic() + PATIENCE_S, ""
    while len(observations) < FRAMES and time.monotonic() < deadline:
        try:
            if observation := source.tick(control):
                observations.append(observation)
        except NoFrame as no_frame:
            why = no_frame.why or why
            time.sleep(no_frame.retry_s)
    if len(observations) < 2:
        raise UserError(
            f"no images in {PATIENCE_S:g} s ({why or 'the camera is silent'}). The port after CARLA's own must be open "
            "too, rendering must be on, and a synchronous server needs a client that ticks"
        )
    return observations


def _check_camera(source: Simulator, settings: Settings) -> str:
    _observe(source, Control(0.0, 0.0))
    began = time.monotonic()
    observations = _observe(source, Control(0.0, 0.0))
    rate, image = len(observations) / (time.monotonic() - began), decode(observations[-1].frame.jpeg)
    if cv2.meanStdDev(image)[1].max() < 2:
        raise UserError("the images are blank; start CARLA on a GPU, with -RenderOffScreen if it has no display")
    width, height = size_of(image)
    text = f"{width}x{height} images, at {rate:.0f} a second"
    if rate < 0.9 * settings.camera.fps:
        text += f", so drives run slower than real time at {settings.camera.fps:g}"
    return text


def _check_control(source: Simulator) -> str:
    fastest = max(each.frame.speed_mps or 0 for _ in range(2) for each in _observe(source, Control()))
    if fastest < 1:
        raise UserError(
            "the ego did not move under throttle; it may stand at a red light, or try another carla.vehicle"
        )
    if (_observe(source, Control(None, 0.0))[-1].frame.speed_mps or 0) > fastest / 2:
        raise UserError("the ego did not slow under the brake; is another client steering it?")
    return f"the ego reached {fastest:.1f} m/s, and braked"


def _check_weather(taken: bool) -> str:
    if not taken:
        raise UserError("the server ignores weather, as 0.10.0 does; scenarios with rain, fog or night need 0.9.16")
    return "the server takes it"


def _check_bundle(settings: Settings, source: str, owner: bool) -> str:
    bundle = simulator_bundle(settings, "carla")
    if mismatch := source_mismatch(bundle, source):
        raise UserError(f"{mismatch}; run `drivewatch prepare`")
    if owner and not (bundle.controller or settings.controller.is_users):
        raise UserError("it has no steering network, so `up` would wait for your own ego; fit it with --controller")
    return f"{settings.bundle_path} suits this source"
