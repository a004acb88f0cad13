"""The names of topics. A monitor's two topics follow from its name, so a new monitor needs no entry here."""

import re

FRAME = "camera.frame"
TRUTH = "sim.truth"
STEERING = "control.steering"
COMMAND = "control.command"
RELEASE = "control.release"
HEALTH = "alarm.health"
HEARTBEAT = "service.heartbeat"

SCENE_MONITOR, STEERING_MONITOR, OBJECT_MONITOR = "scene", "steering", "objects"
MONITOR_NAME = r"[a-z][a-z0-9_]{0,39}"
_SCENE_STEM = "ood"
_MONITOR_TOPIC = re.compile(rf"alarm\.({MONITOR_NAME})|({MONITOR_NAME})\.verdict")


def verdict_topic(monitor: str) -> str:
    """Returns the topic of a monitor's verdicts, of which there is one for each frame that it judges."""
    return f"{_stem(monitor)}.verdict"


def alarm_topic(monitor: str) -> str:
    """Returns the topic of a monitor's state for a whole vehicle, which is sent on change and each second."""
    return f"alarm.{_stem(monitor)}"


def monitor_of(topic: str) -> str | None:
    """Returns the name of the monitor that publishes a topic, or None if no monitor does."""
    found = _MONITOR_TOPIC.fullmatch(topic)
    if found is None or topic == HEALTH:
        return None
    stem = found[1] or found[2]
    return SCENE_MONITOR if stem == _SCENE_STEM else stem


def is_public(topic: str) -> bool:
    """Says whether the gateway passes a topic on to subscribers."""
    return topic == HEALTH or monitor_of(topic) is not None


def _stem(monitor: str) -> str:
    return _SCENE_STEM if monitor == SCENE_MONITOR else monitor
