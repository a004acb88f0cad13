"""Choosing, among the topics that are published, those of a vehicle's cameras and speed."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from drivewatch.camera_names import is_colour
from drivewatch.settings import Settings


def camera_patterns(settings: Settings, vehicle: str, camera: str) -> list[str]:
    """Returns the patterns of a camera's topic, likeliest first: its own, or CARLA's and carla-ros-bridge's."""
    if camera in settings.cameras and (topic := settings.cameras[camera].topic):
        return [topic.replace("{vehicle}", vehicle)]
    sensors = [f"rgb_{camera}", camera, f"*{camera}*"]
    if len(settings.cameras_of(vehicle)) == 1:
        sensors.append("*")
    return [
        f"/carla/{_parent(settings, vehicle)}/{sensor}/{end}"
        for sensor in sensors
        for end in ("image", "image/compressed")
    ]


def speed_patterns(settings: Settings, vehicle: str) -> list[str]:
    """Returns the patterns of a vehicle's speed topic, the likeliest first."""
    if settings.ros2.speed_topic:
        return [settings.ros2.speed_topic.replace("{vehicle}", vehicle)]
    return [f"/carla/{_parent(settings, vehicle)}/{end}" for end in ("speedometer", "odometry")]


def _parent(settings: Settings, vehicle: str) -> str:
    """Returns the part of CARLA's topics that is a vehicle's role. Where there is one vehicle, any role will do."""
    return vehicle if len(settings.source.vehicles) > 1 else "*"


def candidates(patterns: Sequence[str], topics: Iterable[str]) -> list[str]:
    """Returns the topics that match the first pattern that any matches."""
    for pattern in patterns:
        found = {topic for topic in topics if fnmatchcase(topic, pattern)}
        found = {topic for topic in found if topic == pattern or is_colour(topic)}
        if found:
            return sorted(found)
    return []
