"""The node table: one entry for each node between the source and the car.

The live runner and the lock-step runner both build their nodes from it. Health, the gateway, the recorder, the
dashboard and the terminal derive from it what they listen to. A node's code is imported only when the node is built, so
that no process pays for another's libraries.
"""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from drivewatch.errors import UserError
from drivewatch.manifest import OBJECTS
from drivewatch.monitoring import MonitorNode, StreamMonitor
from drivewatch.node import Node, NodeSpec
from drivewatch.settings import Settings
from drivewatch.topics import (
    COMMAND,
    FRAME,
    OBJECT_MONITOR,
    SCENE_MONITOR,
    STEERING,
    TRUTH,
    alarm_topic,
    verdict_topic,
)
from drivewatch_controller.policy import POLICY

BRIDGE = "bridge"
CARLA_CLEAN_UP_S = 8.0
BUDGETS_TO_ANSWER = 4
"""A node with a rate of its own may take this many times its budget for one frame."""


def node_table(settings: Settings) -> list[NodeSpec]:
    """Returns every node, enabled or not, in the order in which a frame passes through them."""
    objects = settings.objects
    monitors = [
        monitor_entry("scene-monitor", SCENE_MONITOR, partial(_scene_monitor, settings), 30, priority="verdict"),
        monitor_entry(
            "object-checker",
            OBJECT_MONITOR,
            partial(_object_checker, settings),
            150,
            priority="background",
            interval_s=1 / objects.rate_hz,
            enabled=objects.run == "always"
            or (objects.run == "if-fitted" and (settings.bundle_path / OBJECTS).is_dir()),
        ),
    ]
    in_policy = {rule.monitor for rule in POLICY} if settings.supervisor.enabled else set()
    supervised = [spec for spec in monitors if spec.enabled and spec.monitor in in_policy]
    verdicts, steers = tuple(spec.answer for spec in supervised), settings.source.kind != "replay"
    table = [
        NodeSpec(
            BRIDGE,
            partial(_bridge, settings),
            inputs=(COMMAND, *verdicts),
            outputs=(TRUTH, FRAME, COMMAND),
            # CARLA's client blocks while the server is slow or paused.
            timeout_s=settings.carla.timeout_s + CARLA_CLEAN_UP_S if settings.source.kind == "carla" else 0.0,
            stage=2,
        ),
        *monitors,
        NodeSpec(
            "controller",
            partial(_controller, settings),
            inputs=(FRAME,),
            outputs=(STEERING,),
            answer=STEERING,
            budget_ms=30,
            enabled=steers,
        ),
        NodeSpec(
            "supervisor",
            partial(_supervisor, settings, supervised),
            inputs=(FRAME, STEERING, *verdicts),
            outputs=(COMMAND,),
            answer=COMMAND,
            budget_ms=50,
            enabled=steers,
        ),
    ]
    budgeted = [spec.name for spec in table if spec.answer]
    if unknown := sorted(settings.budgets_ms.keys() - budgeted):
        raise UserError(f"unknown key 'budgets_ms.{unknown[0]}'; the services with a budget are {', '.join(budgeted)}")
    return [with_timing(spec, settings) for spec in table]


def monitor_entry(
    service: str,
    monitor: str,
    make_monitor: Callable[[], StreamMonitor],
    budget_ms: float,
    priority: Literal["verdict", "command", "background"] = "command",
    interval_s: float = 0.0,
    enabled: bool = True,
) -> NodeSpec:
    """Returns the entry of a service that runs a monitor on every stream."""
    return NodeSpec(
        service,
        partial(MonitorNode, make_monitor, interval_s),
        inputs=(FRAME,),
        outputs=(verdict_topic(monitor), alarm_topic(monitor)),
        enabled=enabled,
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


def _bridge(settings: Settings) -> Node:
    from drivewatch_pipeline.sources import open_source
    from drivewatch_sim.bridge import Bridge

    return Bridge(open_source(settings), secrets.token_hex(4), settings.supervisor.timeout_s, settings.source.seconds)


def _scene_monitor(settings: Settings) -> StreamMonitor:
    from drivewatch.bundle import load_bundle
    from drivewatch_monitor.scene.monitor import SceneMonitor

    return SceneMonitor(load_bundle(settings.bundle_path), settings.device)


def _object_checker(settings: Settings) -> StreamMonitor:
    from drivewatch_monitor.objects.checker import checker_for

    return checker_for(settings)


def _controller(settings: Settings) -> Node:
    from drivewatch.bundle import load_bundle
    from drivewatch_controller.steering import OnnxController, SteeringNode, require_controller

    bundle = load_bundle(settings.bundle_path)
    if settings.source.kind != "carla":  # there, the bridge can watch without steering
        require_controller(bundle)
    controller = OnnxController(bundle.controller, settings.device) if bundle.controller else None
    return SteeringNode(controller, bundle.manifest.camera)


def _supervisor(settings: Settings, supervised: Sequence[NodeSpec]) -> Node:
    from drivewatch_controller.supervisor import Supervisor

    return Supervisor(settings.supervisor, {spec.monitor: spec.interval_s for spec in supervised})
