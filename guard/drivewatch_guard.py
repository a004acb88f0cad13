"""Lets drivewatch guard your own driving agent.

This file stands alone: copy it beside your agent. It runs on Python 3.7 and up, with pyzmq, msgpack and numpy.

    guard = Guard("tcp://127.0.0.1:5558", vehicle="ego", channels="bgr")
    advice = guard.step({"front": image}, steering=0.02, speed_mps=8.0, time=12.35)

It is part of drivewatch, and under the MIT licence.
"""

from __future__ import annotations

import logging
import math
import re
import secrets
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Iterable, Mapping, Sequence

import msgpack
import numpy as np
import zmq

log = logging.getLogger("drivewatch.guard")
PROTOCOL_VERSION = 1
DEFAULT_ADDRESS = "tcp://127.0.0.1:5558"
DEFAULT_TIMEOUT_S = 0.5
DEPTHS = {"bgr": (3,), "rgb": (3,), "bgra": (4,), "rgba": (4,), "grey": ()}
MOST_PIXELS = 3840 * 2160
MOST_CAMERAS = 16
MOST_BOXES, LONGEST_LABEL = 200, 64
BOX_NUMBERS = ("confidence", "left", "top", "right", "bottom")
NO_ANSWER = "no answer from drivewatch"
QUEUED_TICKS = 4
SLOWING_BRAKE = 0.5


@dataclass(frozen=True)
class Advice:
    """What the supervisor lets the vehicle do in one tick."""

    steering: float
    """Your own steering, or the supervisor's while an alarm brings the vehicle to rest."""
    speed_share: float
    """The share of your cruising speed that is allowed: 1 is all of it, and 0 is a full stop."""
    mode: str
    """`starting`, `driving`, `slowed`, `stopped` or `creeping`; or `watching`."""
    reasons: list[str] = field(default_factory=list)
    cameras: list[str] = field(default_factory=list)
    """The cameras that are not clear."""

    def pedals(self, throttle: float, brake: float, speed_mps: float, cruise_mps: float) -> tuple[float, float]:
        """Returns your throttle and brake, limited so that the vehicle keeps to its share of the cruising speed."""
        if self.speed_share >= 1:
            return throttle, brake
        if self.speed_share <= 0:
            return 0.0, 1.0
        if speed_mps > self.speed_share * cruise_mps:
            return 0.0, max(brake, SLOWING_BRAKE)
        return min(throttle, max(self.speed_share, 0.25)), brake


def _pack_boxes(rows: Iterable[Sequence[Any]]) -> list[dict[str, Any]]:
    """Checks a detector's boxes, and returns the surest `MOST_BOXES` of them with named fields."""
    packed: list[dict[str, Any]] = []
    for row in rows:
        try:
            label, *rest = row
            confidence, left, top, right, bottom = numbers = [float(number) for number in rest]
            valid = isinstance(label, str) and 0 <= confidence <= 1 and left <= right and top <= bottom
        except (TypeError, ValueError):
            valid = False
        if not valid or not all(abs(number) < 1e6 for number in numbers):
            raise ValueError(f"a box is (label, confidence from 0 to 1, left, top, right, bottom); got {row!r}")
        packed.append({"label": label[:LONGEST_LABEL], **dict(zip(BOX_NUMBERS, numbers))})
    return sorted(packed, key=lambda box: -box["confidence"])[:MOST_BOXES]


class Connection:
    """Carries requests to drivewatch and replies back. ZMQ connects, and reconnects, in the background."""

    def __init__(self, address: str) -> None:
        self.context = zmq.Context()
        self.socket = self.context.socket(zmq.DEALER)
        self.socket.linger, self.socket.sndhwm = 0, QUEUED_TICKS
        self.socket.immediate = 1  # nothing is queued while drivewatch is away, so nothing arrives late
        self.socket.heartbeat_ivl, self.socket.heartbeat_timeout = 1000, 5000  # for a host that vanishes
        try:
            self.socket.connect(address)
        except zmq.ZMQError:
            self.close()
            raise ValueError(f"{address!r} is not an address like {DEFAULT_ADDRESS}") from None

    def send(self, parts: list[Any], timeout_s: float) -> bool:
        """Sends a request, and says whether there was a connection to take it in time."""
        if not self.socket.poll(math.ceil(1000 * max(0.0, timeout_s)), zmq.POLLOUT):
            return False
        try:
            self.socket.send_multipart(parts, zmq.NOBLOCK)
        except zmq.Again:
            return False
        return True

    def receive(self, timeout_s: float) -> bytes | None:
        """Returns the next reply, or None if none comes in time."""
        if not self.socket.poll(math.ceil(1000 * max(0.0, timeout_s))):
            return None
        return bytes(self.socket.recv_multipart()[-1])

    def close(self) -> None:
        self.context.destroy(linger=0)


class Guard:
    """Sends one vehicle's images to drivewatch, tick by tick, and returns the supervisor's advice.

    Use one guard for each vehicle, from one thread. It may be made before drivewatch runs, and outlives its restarts.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        vehicle: str = "ego",
        *,
        channels: str,
        watch: bool = False,
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        """Connects to drivewatch's `source.address`.

        `channels` is the images' colour order, and has no default, since swapped colours are an alarm that never ends.
        With `watch`, `step` only sends: it does not wait, and its advice changes nothing.
        """
        if channels not in list(DEPTHS):
            raise ValueError(f"channels must be one of {', '.join(DEPTHS)}, not {channels!r}")
        if not 0 < timeout_s <= 3600:
            raise ValueError(f"timeout_s must be over 0 and at most 3600, not {timeout_s!r}")
        if not re.fullmatch(r"\w[\w.-]{0,63}", str(vehicle), re.ASCII):
            raise ValueError(f"vehicle must be up to 64 letters, digits, '_', '.' and '-', not {vehicle!r}")
        self.vehicle, self.channels, self.watch, self.timeout_s = str(vehicle), channels, watch, timeout_s
        self._connection = self._connect(address)
        self._began, self._problem = monotonic(), ""
        self._has_clipped = False
        self.reset()

    def _connect(self, address: str) -> Any:
        return Connection(address)

    def reset(self) -> None:
        """Begins a new run, as after a respawn or for a new route. A `time` that runs backwards does so too."""
        self._run, self._tick, self._time = secrets.token_hex(6), 0, -math.inf
        self._trusted_steering = 0.0
        self._unanswered = False
        """It has said stop for want of an answer, and the supervisor has not yet said so too."""
        self._standing: list[Any] = []
        """The alarms that are on. They go with each tick, so that a restart of drivewatch forgets none."""

    def step(
        self,
        images: Mapping[str, Any],
        steering: float = 0.0,
        speed_mps: float | None = None,
        time: float | None = None,
        boxes: Mapping[str, Iterable[Sequence[Any]]] | None = None,
    ) -> Advice:
        """Sends one tick, and returns the advice for that very tick. With no answer in time, the advice is to stop.

        `images` has each camera's `uint8` array, rows first, or the bytes of its JPEG. `steering` is a share of full
        lock, from -1 to 1. `time` is the simulation's, in seconds; without it, the wall clock stands in. `boxes` has
        your detector's boxes for each camera that it ran on: (label, confidence, left, top, right, bottom) in pixels.
        """
        deadline = monotonic() + self.timeout_s
        descriptions, data = self._pack(images)
        for camera, rows in (boxes or {}).items():
            if camera not in images:
                raise ValueError(f"there are boxes for the camera {camera!r}, and no image")
            descriptions[list(images).index(camera)]["detections"] = _pack_boxes(rows)
        steering, time = float(steering), monotonic() - self._began if time is None else float(time)
        speed_mps = None if speed_mps is None else float(speed_mps)
        if not all(math.isfinite(number) for number in (steering, time, speed_mps or 0.0)):
            return self._without_advice(steering, "the steering, speed or time is not a finite number")
        if abs(steering) > 1 and not self._has_clipped:
            self._has_clipped = True
            log.warning("drivewatch guard of %s: steering is from -1 to 1, so %g is clipped", self.vehicle, steering)
        if time < self._time:
            self.reset()
        self._time = time
        header = {
            "version": PROTOCOL_VERSION,
            "run": self._run,
            "tick": self._tick,
            "vehicle": self.vehicle,
            "time": time,
            "steering": max(-1.0, min(1.0, steering)),
            "speed_mps": speed_mps,
            "channels": self.channels,
            "images": descriptions,
            "watch": self.watch,
            "unanswered": self._unanswered,
            "standing_alarms": self._standing,
        }
        # Even a guard that only watches gives its connection a moment to be made, so that no first tick is lost.
        patience = self._began + self.timeout_s if self.watch else deadline
        if not self._connection.send([msgpack.packb(header), *data], patience - monotonic()):
            return self._without_advice(steering, NO_ANSWER)
        self._tick += 1
        reply = self._await_reply(header, 0.0 if self.watch else deadline)
        if self.watch:
            return Advice(steering, 1.0, "watching")
        if reply is None or "error" in reply:
            return self._without_advice(steering, reply["error"] if reply else NO_ANSWER)
        advice = Advice(reply["steering"], reply["speed_share"], reply["mode"], reply["reasons"], reply["cameras"])
        self._unanswered, self._problem = False, ""
        if advice.speed_share > 0:
            self._trusted_steering = advice.steering
        return advice

    def cameras(self) -> dict[str, dict[str, float]] | None:
        """Asks for this vehicle's expected cameras, each with its size and mount; None without an answer."""
        deadline = monotonic() + self.timeout_s
        header = {"version": PROTOCOL_VERSION, "run": self._run, "tick": -1, "vehicle": self.vehicle}
        sent = self._connection.send([msgpack.packb(header)], self.timeout_s)
        reply = self._await_reply(header, deadline) if sent else None
        if reply is None or "error" in reply:
            self._report(reply["error"] if reply else NO_ANSWER)
            return None
        return dict(reply["mounts"])

    def _pack(self, images: Mapping[str, Any]) -> tuple[list[dict[str, Any]], list[Any]]:
        """Checks the images, and returns their descriptions and their bytes."""
        if not isinstance(images, Mapping) or not 1 <= len(images) <= MOST_CAMERAS:
            raise ValueError(f"images must map 1 to {MOST_CAMERAS} cameras to their images, as in {{'front': image}}")
        descriptions: list[dict[str, Any]] = []
        data: list[Any] = []
        for camera, image in images.items():
            if isinstance(image, bytes):
                descriptions.append({"camera": str(camera), "size": None})
                data.append(image)
                continue
            expected = f"camera {camera!r}: expected a uint8 {self.channels} image, rows first"
            if not isinstance(image, np.ndarray):
                raise ValueError(f"{expected}; got a {type(image).__name__}, which numpy.asarray can convert")
            if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] != DEPTHS[self.channels]:
                raise ValueError(f"{expected}; got {image.dtype} {image.shape}")
            if not 0 < image.shape[0] * image.shape[1] <= MOST_PIXELS:
                raise ValueError(f"{expected}, of up to 3840x2160 pixels; got {image.shape}")
            descriptions.append({"camera": str(camera), "size": [image.shape[1], image.shape[0]]})
            data.append(np.ascontiguousarray(image).data.cast("B"))
        return descriptions, data

    def _await_reply(self, request: dict[str, Any], deadline: float) -> dict[str, Any] | None:
        """Returns the reply to this request. Replies to earlier ones are dropped."""
        while True:
            data = self._connection.receive(deadline - monotonic())
            if data is None:
                return None
            reply: dict[str, Any] = msgpack.unpackb(data)
            if reply["run"] != self._run:
                continue
            self._standing = reply.get("standing_alarms", self._standing)
            if "error" in reply:
                self._report(reply["error"])
            if reply["tick"] == request["tick"]:
                return reply

    def _without_advice(self, steering: float, problem: str) -> Advice:
        self._report(problem)
        if self.watch:
            return Advice(steering, 1.0, "watching", [problem])
        self._unanswered = True
        return Advice(self._trusted_steering, 0.0, "stopped", [problem])

    def _report(self, problem: str) -> None:
        if problem != self._problem:
            self._problem = problem
            log.warning("drivewatch guard of %s: %s", self.vehicle, problem)

    def close(self) -> None:
        """Disconnects."""
        self._connection.close()

    def __enter__(self) -> Guard:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
