"""The process table: every service, what it listens to, and when it runs.

Each service imports its own code only when it starts, so no process pays for another's libraries.
"""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from drivewatch.messages import Command, Frame, Heartbeat, Message, ObjectVerdict, Steering, Truth, Verdict
from drivewatch.node import Node
from drivewatch.settings import Settings
from drivewatch.topics import PUBLIC, TOPIC_OF

PROXY, BRIDGE, RECORDER = "proxy", "bridge", "recorder"
HEARTBEAT_S = 0.2
BRIDGE_TIDYING_S = 8.0


@dataclass(frozen=True)
class Process:
    name: str
    stage: int
    """A stage starts when those before it are ready, so the first frame finds everyone listening."""
    build: Callable[[Settings], Node] | None = None
    inputs: tuple[type[Message], ...] = ()
    answers_with: type[Message] | None = None
    """What it owes for each frame."""
    wanted: Callable[[Settings], bool] = lambda settings: True
    every_frame: bool = False
    path: Literal["verdict", "command", "background"] = "command"
    """What waits for it. Each gives way to those before."""


def _bridge(settings: Settings) -> Node:
    from drivewatch_services.sources import open_source
    from drivewatch_sim.bridge import Bridge

    return Bridge(open_source(settings), secrets.token_hex(4), settings.supervisor.timeout_s, settings.source.seconds)


def _controller(settings: Settings) -> Node:
    from drivewatch.bundle import load_bundle
    from drivewatch_controller.steering import SteeringController, require_controller

    bundle = load_bundle(settings.bundle_path)
    if settings.source.kind != "carla":  # there, the bridge can watch without steering
        require_controller(bundle)
    return SteeringController(bundle)


def _scene_monitor(settings: Settings) -> Node:
    from drivewatch.bundle import load_bundle
    from drivewatch_monitor.scene.monitor import SceneMonitor

    return SceneMonitor(load_bundle(settings.bundle_path))


def _object_checker(settings: Settings) -> Node:
    from drivewatch_monitor.objects.checker import checker_for

    return checker_for(settings)


def _supervisor(settings: Settings) -> Node:
    from drivewatch_controller.supervisor import Supervisor

    return Supervisor(settings.supervisor)


def _gateway(settings: Settings) -> Node:
    from drivewatch_services.live.gateway import Gateway

    return Gateway(settings.bus.gateway)


def _health(settings: Settings) -> Node:
    from drivewatch_services.live.health import Health

    budgets_ms = {str(name): budget for name, budget in settings.budgets_ms.items()}
    services = {process.name: process.answers_with for process in processes_for(settings) if process.build}
    return Health(services, budgets_ms, answer_times_s(settings), {"object-checker": 1 / settings.objects.rate_hz})


def _dashboard(settings: Settings) -> Node:
    from drivewatch_services.dashboard.board import Board

    return Board(settings)


def _recorder(settings: Settings) -> Node:
    from drivewatch_services.live.recorder import Recorder

    return Recorder(Path(settings.recording.path), settings.recording.max_mb)


def _steers(settings: Settings) -> bool:
    return settings.source.kind != "replay"


def _checks_objects(settings: Settings) -> bool:
    return settings.checks_objects


def _shows(settings: Settings) -> bool:
    return settings.dashboard.enabled


def _records(settings: Settings) -> bool:
    return bool(settings.recording.path)


PROCESSES = {
    process.name: process
    for process in (
        Process(PROXY, 0, path="verdict"),
        Process("gateway", 1, _gateway, PUBLIC, path="verdict"),
        Process("health", 1, _health, (Heartbeat, Frame, Steering, Verdict, ObjectVerdict, Command)),
        Process("scene-monitor", 1, _scene_monitor, (Frame,), answers_with=Verdict, path="verdict"),
        Process("controller", 1, _controller, (Frame,), answers_with=Steering, wanted=_steers),
        Process("supervisor", 1, _supervisor, (Frame, Steering, Verdict), answers_with=Command, wanted=_steers),
        Process("object-checker", 1, _object_checker, (Frame,), ObjectVerdict, _checks_objects, path="background"),
        Process("dashboard", 1, _dashboard, tuple(TOPIC_OF.keys() - {Truth}), wanted=_shows, path="background"),
        # Not in the background: there it falls behind on a busy machine, and what it has not written can be lost.
        Process(RECORDER, 1, _recorder, tuple(TOPIC_OF), wanted=_records, every_frame=True),
        Process(BRIDGE, 2, _bridge, (Command, Verdict)),
    )
}
SERVICE_OF = {process.answers_with: name for name, process in PROCESSES.items() if process.answers_with}


def answerer_of(message: Message) -> str | None:
    """The service whose answer to a frame this message is, if it is one."""
    return None if isinstance(message, Command) and message.dead_man else SERVICE_OF.get(type(message))


def processes_for(settings: Settings) -> list[Process]:
    return [process for process in PROCESSES.values() if process.wanted(settings)]


def answer_times_s(settings: Settings) -> dict[str, float]:
    """How long each service may spend on one frame, during which it also sends no heartbeat."""
    times = dict.fromkeys(PROCESSES, settings.supervisor.timeout_s)
    times["object-checker"] = 1 / settings.objects.rate_hz + 4 * settings.budgets_ms["object-checker"] / 1000
    if settings.source.kind == "carla":  # the client blocks while the server is slow or paused
        times[BRIDGE] = settings.carla.timeout_s + BRIDGE_TIDYING_S
    return times
