"""One camera of a bag as a drive, with the vehicle's speed if a usual topic has it."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from drivewatch.camera_names import choose_camera, words_in
from drivewatch.drives.bag_files import BagFile, Topic, unlisted_parts
from drivewatch.drives.drive import Drive, Sample
from drivewatch.drives.gaps import Clock
from drivewatch.drives.labels import Row, labelled, read_labels
from drivewatch.drives.paths import labels_path
from drivewatch.errors import UserError
from drivewatch.messages import DEFAULT_CAMERA
from drivewatch.sensor_messages import SPEED_FRESH_S, image_of, speed_of

IMAGE_KINDS = ("Image", "RawImage", "CompressedImage")
SPEED_KINDS = (
    *("Float32", "Float64", "CarlaEgoVehicleStatus", "VelocityReport"),
    *("Odometry", "TwistStamped", "TwistWithCovarianceStamped"),
)
"""The likeliest first."""
SPEED_WORDS = {"speed", "speedometer", "velocity", "vel"}
OF_THE_VEHICLE = {"car", "current", "ego", "forward", "ground", "linear", "measured", "mps", "vehicle", "wheel"}
NOT_MEASURED = {
    *("lead", "leader", "npc", "obstacle", "other", "relative"),
    *("cmd", "command", "desired", "goal", "limit", "max", "ref", "reference", "set", "setpoint", "target"),
    *("angular", "engine", "fan", "motor", "rpm", "steering", "wind", "yaw", "kmh", "kmph", "kph", "mph"),
}
"""Words in topics that have something other than the vehicle's own speed in metres a second."""


def _is_plain_speed(topic: str) -> bool:
    """Says whether a topic's own name is that of a speed, and of nothing's other than the vehicle's."""
    words = words_in(topic.rpartition("/")[2])
    return bool(words & SPEED_WORDS) and words <= SPEED_WORDS | OF_THE_VEHICLE


def _speed_topic(topics: dict[str, Topic], camera: str) -> str | None:
    """Returns the likeliest topic of the speed: of those nearest to the camera's by name, the one of the best type."""
    found = [
        name
        for name, topic in topics.items()
        if topic.kind in SPEED_KINDS
        and topic.messages
        and not words_in(name) & NOT_MEASURED
        and (not topic.kind.startswith("Float") or _is_plain_speed(name))
    ]

    def rank(name: str) -> tuple[int, int]:
        return -len({*PurePosixPath(name).parents} & {*PurePosixPath(camera).parents}), SPEED_KINDS.index(
            topics[name].kind
        )

    return min(sorted(found), key=rank, default=None)


def _stamp_of(message: Any) -> float:
    """Returns the time at which a message says that its image was taken, or 0 if it does not say."""
    stamp = getattr(getattr(message, "header", None), "stamp", None) or getattr(message, "timestamp", None)
    seconds = sum(getattr(stamp, name, 0) for name in ("sec", "seconds"))
    return float(seconds + sum(getattr(stamp, name, 0) for name in ("nanosec", "nsec", "nanos")) / 1e9)


class BagDrive(Drive):
    """Reads one image topic of a bag, on the clock of its messages' stamps."""

    def __init__(self, path: Path, bag: BagFile, camera: str) -> None:
        super().__init__(path, "bag")
        self.bag, topics = bag, bag.topics()
        images = [name for name, topic in topics.items() if topic.kind in IMAGE_KINDS and topic.messages]
        if not images:
            kinds = ", ".join(f"{name} ({topic.kind})" for name, topic in list(topics.items())[:12]) or "no topics"
            raise UserError(f"{path} has no messages of the types {', '.join(IMAGE_KINDS)}; it has {kinds}")
        # A camera's compressed topic repeats its raw one.
        cameras = [name for name in images if name == camera or name.rpartition("/")[0] not in images]
        self.choice = choose_camera(path, cameras, "" if len(cameras) == 1 and camera == DEFAULT_CAMERA else camera)
        self.topic, self.frames = self.choice.name, topics[self.choice.name].messages
        self.speed_topic = _speed_topic(topics, self.topic)
        self.remarks += self.choice.remarks
        if self.speed_topic:
            self.remarks.append(f"its speed is from {self.speed_topic}")
        self.lacking = self.choice.notes + [f"its metadata.yaml leaves out {name}" for name in unlisted_parts(path)]
        self.rows = read_labels(labels_path(path), self)

    def count(self) -> int:
        return self.frames

    def samples(self) -> Iterator[Sample]:
        clock, index, unreadable, cause = Clock(), -1, 0, ""
        speed_mps, speed_at, elapsed_s = 0.0, -math.inf, 0.0
        before: tuple[float, float] | None = None
        for topic, logged, message in self.bag.messages([self.topic, *filter(None, [self.speed_topic])]):
            try:
                if topic != self.topic:
                    speed_mps, speed_at = speed_of(message), logged
                    continue
                index += 1
                image, stamp = image_of(message), _stamp_of(message)
            except (ValueError, AttributeError, TypeError) as error:
                if topic == self.topic:
                    unreadable, cause = unreadable + 1, cause or str(error)
                continue
            # Some publishers never set the stamp, or set it once. The recorder's time then stands in for it.
            if before:
                stamps_move = stamp and before[0] and stamp != before[0]
                elapsed_s += stamp - before[0] if stamps_move else logged - before[1]
            time, before = clock.tick(elapsed_s), (stamp, logged)
            fresh = abs(logged - speed_at) < SPEED_FRESH_S and math.isfinite(speed_mps)
            row = Row(frame=index, speed_mps=speed_mps if fresh else None)
            yield labelled(image, index, round(time, 6), row.overlaid(self.rows.get(index)))
        if unreadable > index:
            raise UserError(f"{self.path}: no image of {self.topic} can be read: {cause}")
        self.notes = self.lacking + clock.notes()
        if unreadable:
            self.notes.append(f"skipped {unreadable} unreadable images: {cause}")
