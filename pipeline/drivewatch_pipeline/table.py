"""The node table: one entry for each node between the source and the car.

The live runner and the lock-step runner both build their nodes from it. Health, the gateway, the recorder, the
dashboard and the terminal derive from it what they listen to. A node's code is imported only when the node is built, so
that no process pays for another's libraries.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from drivewatch.errors import UserError
from drivewatch.manifest import OBJECTS, STEERING_MODEL
from drivewatch.messages import DEFAULT_CAMERA
from drivewatch.monitoring import IdleMonitor, MonitorNode, StreamMonitor
from drivewatch.node import Node, NodeSpec, every_camera
from drivewatch.settings import SIMULATORS, Settings
from drivewatch.topics import (
    COMMAND,
    FRAME,
    OBJECT_MONITOR,
    RELEASE,
    SCENE_MONITOR,
    STEERING,
    STEERING_MONITOR,
    TRUTH,
    alarm_topic,
    verdict_topic,
)

if TYPE_CHECKING:
    from drivewatch_sim.scenario import Scenario

BRIDGE = "bridge"
CARLA_CLEAN_UP_S = 8.0
BUDGETS_TO_ANSWER = 4
"""A node with a rate of its own may take this many times its budget for one frame."""


def node_table(settings: Settings, scenario: "Scenario | None" = None) -> list[NodeSpec]:
    """Returns every node, enabled or not, in the order in which a frame passes through them.

    `scenario` stands for the one that the settings name.
    """
    objects, kind = settings.objects, settings.source.kind
    object_cameras = [camera for camera in settings.camera_names if _checks_objects_on(settings, camera)]
    monitors = [
        monitor_entry(
            "scene-monitor",
            SCENE_MONITOR,
            _scene_monitors(settings),
            30,
            cameras=settings.camera_names,
            priority="verdict",
        ),
        monitor_entry(
            "steering-monitor",
            STEERING_MONITOR,
            _steering_monitors(settings),
            30,
            cameras=[settings.main_camera] if _checks_steering(settings) else [],
            judges=settings.main_camera.__eq__ if settings.cameras else every_camera,
        ),
        monitor_entry(
            "object-checker",
            OBJECT_MONITOR,
            _object_checkers(settings),
            250,
            priority="background",
            interval_s=1 / objects.rate_hz,
            cameras=object_cameras,
            listens_to=[SCENE_MONITOR],
            judges=object_cameras.__contains__ if settings.cameras else every_camera,
        ),
    ]
    policy = settings.supervisor.policy
    if unknown := sorted(policy.keys() - {spec.monitor for spec in monitors}):
        names = ", ".join(spec.monitor for spec in monitors)
        raise UserError(f"unknown key 'supervisor.policy.{unknown[0]}'; the monitors are {names}")
    supervised = [spec for spec in monitors if spec.enabled and spec.monitor in policy and settings.supervisor.enabled]
    verdicts, steers = tuple(spec.answer for spec in supervised), kind in SIMULATORS
    table = [
        NodeSpec(
            BRIDGE,
            partial(_bridge, settings),
            inputs=(COMMAND, *verdicts),
            outputs=(TRUTH, FRAME, STEERING, COMMAND),
            # CARLA's client blocks while the server is slow or paused.
            timeout_s=settings.carla.timeout_s + CARLA_CLEAN_UP_S if settings.source.kind == "carla" else 0.0,
            stage=2,
        ),
        *monitors,
        NodeSpec(
            "controller",
            partial(_controller, settings, scenario),
            inputs=(FRAME,),
            outputs=(STEERING,),
            answer=STEERING,
            budget_ms=30,
            enabled=steers,
        ),
        NodeSpec(
            "supervisor",
            partial(_supervisor, settings, supervised),
            inputs=(FRAME, STEERING, RELEASE, *verdicts),
            outputs=(COMMAND,),
            answer=COMMAND,
            budget_ms=50,
            enabled=steers or kind == "external",
        ),
    ]
    budgeted = [spec.name for spec in table if spec.answer]
    if unknown := sorted(settings.budgets_ms.keys() - budgeted):
        raise UserError(f"unknown key 'budgets_ms.{unknown[0]}'; the services with a budget are {', '.join(budgeted)}")
    return [with_timing(spec, settings) for spec in table]


def monitor_entry(
    service: str,
    monitor: str,
    make_monitor: Callable[[str], StreamMonitor],
    budget_ms: float,
    priority: Literal["verdict", "command", "background"] = "command",
    interval_s: float = 0.0,
    cameras: Sequence[str] = (DEFAULT_CAMERA,),
    judges: Callable[[str], bool] = every_camera,
    listens_to: Sequence[str] = (),
) -> NodeSpec:
    """Returns the entry of a service that runs a monitor on every stream.

    `make_monitor` is given a camera's name. Those of `cameras` are made at the start, and without any it is disabled.
    It hears the verdicts of the monitors that it `listens_to`.
    """

    def build() -> Node:
        node = MonitorNode(make_monitor, interval_s, cameras, judges)
        if node.any_monitor.name != monitor:
            raise UserError(
                f"the node table calls the monitor '{monitor}', and its class says '{node.any_monitor.name}'"
            )
        return node

    return NodeSpec(
        service,
        build,
        inputs=(FRAME, *map(verdict_topic, listens_to)),
        outputs=(verdict_topic(monitor), alarm_topic(monitor)),
        enabled=bool(cameras),
        judges=judges,
        monitor=monitor,
        answer=verdict_topic(monitor),
        interval_s=interval_s,
        budget_ms=budget_ms,
        priority=priority,
    )


def with_timing(spec: NodeSpec, settings: Settings) -> NodeSpec:
    """Returns the entry with the budget and the timeout that the settings give it."""
    budget_ms, timeout_s = settings.budgets_ms.get(spec.name, spec.budget_ms), settings.supervisor.timeout_s
    if spec.interval_s:
        timeout_s = spec.interval_s + BUDGETS_TO_ANSWER * budget_ms / 1000
    return replace(spec, budget_ms=budget_ms, timeout_s=spec.timeout_s or timeout_s)


def _checks_objects_on(settings: Settings, camera: str) -> bool:
    wanted = settings.mount_of(camera).objects
    if not (camera == settings.main_camera if wanted is None else wanted):
        return False
    has_detector = (settings.bundle_of(camera) / OBJECTS).is_dir() or bool(settings.objects.model)
    return settings.objects.run == "always" or (settings.objects.run == "if-fitted" and has_detector)


def _checks_steering(settings: Settings) -> bool:
    fitted = (settings.bundle_of(settings.main_camera) / STEERING_MODEL).is_file()
    run = settings.steering.run
    return run == "always" or (run == "if-fitted" and fitted and settings.source.kind != "ros2")


def _bridge(settings: Settings) -> Node:
    from drivewatch_pipeline.sources import open_bridge

    return open_bridge(settings)


def _scene_monitors(settings: Settings) -> Callable[[str], StreamMonitor]:
    """Returns a maker of scene monitors. Those of one bundle share its models."""

    @cache
    def load(folder: Path) -> StreamMonitor:
        from drivewatch.bundle import load_bundle
        from drivewatch_monitor.scene.monitor import SceneMonitor

        if settings.recording.path and settings.source.kind in ("external", "ros2") and not folder.exists():
            return IdleMonitor(SCENE_MONITOR, f"there is no bundle yet at {folder}, so this run only records")
        return SceneMonitor(load_bundle(folder), settings.device)

    return lambda camera: load(settings.bundle_of(camera)).twin()


def _steering_monitors(settings: Settings) -> Callable[[str], StreamMonitor]:
    """Returns a maker of steering monitors, which share the main camera's models."""

    @cache
    def load() -> StreamMonitor:
        from drivewatch.bundle import load_bundle
        from drivewatch_monitor.steering.monitor import SteeringMonitor

        folder = settings.bundle_of(settings.main_camera)
        if not (folder / STEERING_MODEL).is_file():
            return IdleMonitor(STEERING_MONITOR, "the bundle has no steering monitor; fit it with --steering")
        return SteeringMonitor(load_bundle(folder), settings.device)

    return lambda _: load().twin()


def _object_checkers(settings: Settings) -> Callable[[str], StreamMonitor]:
    """Returns a maker of object checkers. Those of one camera, on several vehicles, share its models."""

    @cache
    def load(camera: str) -> StreamMonitor:
        from drivewatch_monitor.objects.checker import checker_for

        return checker_for(settings, camera)

    return lambda camera: load(camera).twin()


def _controller(settings: Settings, scenario: "Scenario | None") -> Node:
    from drivewatch.bundle import load_bundle
    from drivewatch_controller.steering import OnnxController, SteeringNode, require_controller
    from drivewatch_controller.user_controllers import open_user_controller
    from drivewatch_sim.scenario import STEERING_FAULTS, read_scenario
    from drivewatch_sim.steering_faults import SteeringFaults

    camera, scenario = settings.main_camera, scenario or read_scenario(settings.source.scenario)
    damage = SteeringFaults(scenario, settings.camera.fps) if STEERING_FAULTS & scenario.scripted else None
    if settings.controller.is_users:
        size = (settings.camera.width, settings.camera.height)
        return SteeringNode(open_user_controller(settings.controller, size, settings.device), size, camera, damage)
    bundle = load_bundle(settings.bundle_of(camera))
    if settings.source.kind != "carla":  # there, the bridge can watch without steering
        require_controller(bundle)
    controller = OnnxController(bundle.controller, settings.device) if bundle.controller else None
    return SteeringNode(controller, bundle.manifest.camera, camera, damage)


def _supervisor(settings: Settings, supervised: Sequence[NodeSpec]) -> Node:
    from drivewatch_controller.supervisor import Supervisor, Watched
    from drivewatch_pipeline.policy_check import check_reasons

    check_reasons(settings)
    monitors = {spec.monitor: Watched(spec.interval_s, spec.judges) for spec in supervised}
    return Supervisor(settings.supervisor, monitors, whole_ticks=settings.source.kind == "external")
