"""ROS 2 cameras as a source of frames. It only watches."""

import logging
import math
import time
from dataclasses import dataclass
from typing import Any

from cyclonedds.core import InstanceState, ReadCondition, SampleState, ViewState, WaitSet
from cyclonedds.util import duration

from drivewatch.images import encode
from drivewatch.messages import Frame, Stream
from drivewatch.sensor_messages import SPEED_FRESH_S, image_of, speed_of
from drivewatch.settings import Settings
from drivewatch_sim.ros2.participant import Participant, type_name
from drivewatch_sim.ros2.topic_choice import camera_patterns, candidates, speed_patterns
from drivewatch_sim.ros2.types import IMAGE_TYPES, SPEED_TYPES, CompressedImage, RawImage
from drivewatch_sim.simulator import Control, NoFrame, Observation, Simulator

log = logging.getLogger(__name__)
IMAGE_WAIT_S = 0.05
DISCOVERY_EVERY_S = 0.5
_UNREAD = SampleState.NotRead | ViewState.Any | InstanceState.Any


@dataclass
class Subscription:
    """One wanted topic: its patterns, and its reader once a publisher has been found."""

    subject: str
    patterns: list[str]
    models: tuple[Any, ...]
    topic: str = ""
    reader: Any = None
    condition: Any = None
    problem: str = ""

    def take(self) -> Any:
        """Returns the newest message, or None if none has come."""
        messages = self.reader.take(8) if self.reader else []
        return next((each for each in reversed(messages) if isinstance(each, self.models)), None)


@dataclass
class Clock:
    """Numbers one camera's frames, and counts a new run whenever its stamps run backwards."""

    run: int = 0
    frames: int = 0
    stamp: float = -math.inf


class Ros2Source(Simulator):
    """Subscribes to each vehicle's cameras and speed, as soon as their publishers appear."""

    name = "ros2"
    interval_s = 0.0

    def __init__(self, settings: Settings) -> None:
        self.settings, self.participant = settings, Participant(settings.ros2)
        self.waitset = WaitSet(self.participant.participant)
        streams = [
            Stream(vehicle, camera) for vehicle in settings.source.vehicles for camera in settings.cameras_of(vehicle)
        ]
        self.cameras = {
            stream: Subscription(
                f"{stream.vehicle}'s camera {stream.camera}", camera_patterns(settings, *stream), IMAGE_TYPES
            )
            for stream in streams
        }
        self.speedometers = {
            vehicle: Subscription(f"{vehicle}'s speed", speed_patterns(settings, vehicle), SPEED_TYPES)
            for vehicle in settings.source.vehicles
        }
        self.speeds: dict[str, tuple[float, float]] = {}
        """Each vehicle's latest speed, with the host's time of its arrival."""
        self.clocks = {stream: Clock() for stream in streams}
        self.first_stamps: dict[tuple[str, int], float] = {}
        """The stamp that stands for time 0, by vehicle and run."""
        self.discovered = -math.inf

    def tick(self, control: Control) -> Observation:
        if time.monotonic() - self.discovered > DISCOVERY_EVERY_S:
            self._discover()
        self.waitset.wait(duration(seconds=IMAGE_WAIT_S))
        for vehicle, speedometer in self.speedometers.items():
            if (message := speedometer.take()) and math.isfinite(speed := speed_of(message)):
                self.speeds[vehicle] = speed, time.monotonic()
        frames = [self._frame(stream, message) for stream, camera in self.cameras.items() if (message := camera.take())]
        self.problem = "; ".join(camera.problem for camera in self.cameras.values() if camera.problem)
        if not frames:
            raise NoFrame(retry_s=0.0 if any(camera.reader for camera in self.cameras.values()) else IMAGE_WAIT_S)
        return Observation(frames[0], others=[Observation(frame) for frame in frames[1:]])

    def _discover(self) -> None:
        self.discovered, publications = time.monotonic(), self.participant.publications()
        for wanted in (*self.cameras.values(), *self.speedometers.values()):
            models = {type_name(model): model for model in wanted.models}
            # Of a topic with several publishers, one that is not reliable decides how it is read.
            offered = {p.topic: p for p in sorted(publications, key=lambda p: not p.reliable) if p.type_name in models}
            if wanted.topic in offered:
                continue
            found = candidates(wanted.patterns, offered)
            if len(found) == 1:
                self._subscribe(wanted, offered[found[0]], models[offered[found[0]].type_name])
            elif found:
                wanted.problem = f"{wanted.subject} could be {' or '.join(found)}; name its topic in the settings"
            else:
                seen = f", and has found only {', '.join(sorted(offered))}" if offered else ""
                wanted.problem = f"waiting for a topic like {wanted.patterns[0]}, for {wanted.subject}{seen}"

    def _subscribe(self, wanted: Subscription, publication: Any, model: Any) -> None:
        if wanted.condition:
            self.waitset.detach(wanted.condition)
        wanted.topic, wanted.problem = publication.topic, ""
        wanted.reader = self.participant.reader(publication, model)
        if model in IMAGE_TYPES:
            wanted.condition = ReadCondition(wanted.reader, _UNREAD)
            self.waitset.attach(wanted.condition)
        log.info("ROS 2: %s is %s", wanted.subject, wanted.topic)

    def _frame(self, stream: Stream, message: RawImage | CompressedImage) -> Frame:
        """Returns a message's frame. One whose image cannot be read has no bytes, so its verdict is `unavailable`."""
        camera, clock, now = self.cameras[stream], self.clocks[stream], time.monotonic()
        stamp = message.header.stamp.sec + message.header.stamp.nanosec / 1e9 or now  # some publishers leave it at 0
        if stamp < clock.stamp:
            clock.run, clock.frames = clock.run + 1, 0
        clock.stamp, clock.frames = stamp, clock.frames + 1
        try:
            jpeg, camera.problem = _jpeg_of(message), ""
        except ValueError as error:
            jpeg, camera.problem = b"", f"{camera.topic}: {error}"
        speed, arrived = self.speeds.get(stream.vehicle, (0.0, -math.inf))
        return Frame(
            vehicle=stream.vehicle,
            camera=stream.camera,
            cameras=self.settings.cameras_of(stream.vehicle),
            run_id=f"{stream.vehicle}-{clock.run}",
            frame=clock.frames - 1,
            time=max(-1e8, round(stamp - self.first_stamps.setdefault((stream.vehicle, clock.run), stamp), 6)),
            jpeg=jpeg,
            speed_mps=speed if now - arrived < SPEED_FRESH_S else None,
            steerable=False,
        )


def _jpeg_of(message: RawImage | CompressedImage) -> bytes:
    """Returns a message's image as a JPEG. Raises ValueError if it has none that can be read."""
    if isinstance(message, CompressedImage) and (data := bytes(message.data)).startswith(b"\xff\xd8"):
        return data
    return encode(image_of(message))
