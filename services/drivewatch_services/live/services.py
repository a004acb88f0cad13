"""All services of a live run: the node table's, the proxy, and the listeners that derive from the table."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from drivewatch.node import Node, NodeSpec
from drivewatch.settings import Settings
from drivewatch.topics import FRAME, HEALTH, HEARTBEAT, RELEASE, TRUTH, alarm_topic, is_public
from drivewatch_pipeline.extras import require_extra
from drivewatch_pipeline.table import node_table, with_timing

PROXY, RECORDER = "proxy", "recorder"


def all_services(settings: Settings) -> dict[str, NodeSpec]:
    """Returns every service by its name, enabled or not."""
    nodes = node_table(settings)
    topics = (*dict.fromkeys(topic for spec in nodes for topic in spec.outputs), RELEASE, HEALTH, HEARTBEAT)
    answers = tuple(spec.answer for spec in nodes if spec.answer)
    monitors = [spec.monitor for spec in nodes if spec.monitor and spec.enabled]
    others = [
        NodeSpec(PROXY, _no_node, priority="verdict", stage=0),
        NodeSpec("gateway", partial(_gateway, settings), tuple(filter(is_public, topics)), priority="verdict"),
        NodeSpec("health", partial(_health, settings), (HEARTBEAT, FRAME, *answers), outputs=(HEALTH,)),
        NodeSpec(
            "dashboard",
            partial(_dashboard, settings),
            tuple(topic for topic in topics if topic != TRUTH),
            enabled=settings.dashboard.enabled,
            priority="background",
        ),
        NodeSpec(
            "diagnostics",
            partial(_diagnostics, settings, monitors),
            (HEALTH, *map(alarm_topic, monitors)),
            enabled=settings.source.kind == "ros2",
        ),
        # Not in the background: there it falls behind on a busy machine, and what it has not written can be lost.
        NodeSpec(
            RECORDER, partial(_recorder, settings), topics, enabled=bool(settings.recording.path), every_message=True
        ),
    ]
    services = [*(with_timing(spec, settings) for spec in others), *nodes]
    return {spec.name: spec for spec in sorted(services, key=lambda spec: spec.stage)}


def enabled_services(settings: Settings) -> list[NodeSpec]:
    """Returns the services that run under these settings, in the order of their stages."""
    return [spec for spec in all_services(settings).values() if spec.enabled]


def _with_heartbeats(settings: Settings) -> Sequence[NodeSpec]:
    return [spec for spec in enabled_services(settings) if spec.name != PROXY]


def _no_node() -> Node:
    raise TypeError("the proxy relays messages without being a node on the bus")


def _gateway(settings: Settings) -> Node:
    from drivewatch_services.live.gateway import Gateway

    return Gateway(settings.bus.gateway)


def _health(settings: Settings) -> Node:
    from drivewatch_services.live.health import Health

    return Health(_with_heartbeats(settings))


def _dashboard(settings: Settings) -> Node:
    from drivewatch_services.dashboard.board import Board

    return Board(settings.dashboard, _with_heartbeats(settings))


def _diagnostics(settings: Settings, monitors: Sequence[str]) -> Node:
    require_extra("ros2")
    from drivewatch_services.live.diagnostics import Diagnostics

    return Diagnostics(settings, monitors)


def _recorder(settings: Settings) -> Node:
    from drivewatch_services.live.recorder import Recorder

    return Recorder(Path(settings.recording.path), settings.recording.max_mb, settings.recording.around_s)
