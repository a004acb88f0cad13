"""Lets drivewatch watch a vehicle in any version of CARLA. Run it with the Python that has your own `carla` client.

It puts the cameras that drivewatch expects on the vehicle, and sends their images. It never ticks and never steers.
"""

from __future__ import annotations

import argparse
import logging
import math
import queue
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Any

import carla
import numpy as np

from drivewatch_guard import DEFAULT_ADDRESS, Guard

log = logging.getLogger("drivewatch.feeder")
SERVER_TIMEOUT_S = 10.0
RETRY_S = 1.0
QUEUED_TICKS = 8
CALLBACKS_END_S = 0.2
"""The client aborts the process if it exits while a callback runs."""


class Cameras:
    """The cameras on one vehicle. Their callbacks run on a native thread, and only put images in a bounded queue."""

    def __init__(self, world: Any, vehicle: Any) -> None:
        self.world, self.vehicle = world, vehicle
        self.sensors: dict[str, Any] = {}
        self.arrived: queue.Queue[tuple[str, Any]] = queue.Queue(16 * QUEUED_TICKS)
        self.partial_ticks: dict[int, dict[str, Any]] = {}

    def add(self, name: str, mount: dict[str, float]) -> None:
        blueprint = self.world.get_blueprint_library().find("sensor.camera.rgb")
        for attribute, key in (("image_size_x", "width"), ("image_size_y", "height"), ("fov", "fov")):
            blueprint.set_attribute(attribute, str(mount[key]))
        place = carla.Transform(
            carla.Location(x=mount["forward_m"], z=mount["up_m"]), carla.Rotation(yaw=mount["yaw_deg"])
        )
        self.sensors[name] = self.world.spawn_actor(blueprint, place, attach_to=self.vehicle)
        self.sensors[name].listen(partial(self._on_image, name))

    def _on_image(self, name: str, image: Any) -> None:
        with suppress(queue.Full):
            self.arrived.put_nowait((name, image))

    def next_tick(self, timeout_s: float) -> dict[str, Any] | None:
        """Returns the images of the next tick that every camera has rendered; None if there is none in time.

        A tick that lacks an image for long is returned as it is, so that drivewatch names the silent camera.
        """
        with suppress(queue.Empty):
            while True:
                name, image = self.arrived.get(timeout=timeout_s)
                images = self.partial_ticks.setdefault(image.frame, {})
                images[name] = image
                if len(images) == len(self.sensors):
                    self.partial_ticks = {n: each for n, each in self.partial_ticks.items() if n > image.frame}
                    return images
                if len(self.partial_ticks) > QUEUED_TICKS:
                    return self.partial_ticks.pop(min(self.partial_ticks))
        return None

    def remove(self) -> None:
        for sensor in self.sensors.values():
            with suppress(RuntimeError):
                sensor.stop()
        time.sleep(CALLBACKS_END_S)
        with suppress(RuntimeError):
            for sensor in self.sensors.values():
                sensor.destroy()


def find_vehicle(world: Any, roles: list[str]) -> Any:
    """Returns the vehicle with the first of these roles that any has, or None."""
    vehicles = [actor for actor in world.get_actors() if actor.type_id.startswith("vehicle.")]
    return next((each for role in roles for each in vehicles if each.attributes.get("role_name") == role), None)


def feed(client: Any, roles: list[str], guard: Guard) -> None:
    """Sends one vehicle's images until it is removed. Raises RuntimeError, with the cause, when it cannot go on."""
    mounts = guard.cameras()
    if mounts is None:
        raise RuntimeError("waiting for drivewatch")
    world = client.get_world()
    world.wait_for_tick(SERVER_TIMEOUT_S)  # until then, a new client is told of no actors
    vehicle = find_vehicle(world, roles)
    if vehicle is None:
        raise RuntimeError(f"waiting for a vehicle whose role is {' or '.join(roles)}")
    cameras, sent_at = Cameras(world, vehicle), -math.inf
    interval_s = 0.9 / min(mount["fps"] for mount in mounts.values())
    try:
        for name, mount in mounts.items():
            cameras.add(name, mount)
        log.info("watching %s, with the cameras %s", vehicle.type_id, ", ".join(mounts))
        guard.reset()
        while True:
            images = cameras.next_tick(RETRY_S)
            if (images is None and client.get_world().id != world.id) or not world.get_snapshot().has_actor(vehicle.id):
                raise RuntimeError("the vehicle was removed")
            timestamp = next(iter(images.values())).timestamp if images else sent_at
            if images and timestamp - sent_at >= interval_s:
                velocity, sent_at = vehicle.get_velocity(), timestamp
                pixels = {
                    name: np.frombuffer(image.raw_data, np.uint8).reshape(image.height, image.width, 4)
                    for name, image in images.items()
                }
                guard.step(pixels, speed_mps=math.hypot(velocity.x, velocity.y), time=timestamp)
    finally:
        cameras.remove()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1", help="CARLA's host")
    parser.add_argument("--port", default=2000, type=int, help="CARLA's port")
    parser.add_argument("--role", action="append", help="the vehicle's role_name; by default hero, ego_vehicle or ego")
    parser.add_argument("--vehicle", default="ego", help="its name in drivewatch")
    parser.add_argument("--address", default=DEFAULT_ADDRESS, help="drivewatch's source.address")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)-7s feeder: %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    reported = ""
    with suppress(KeyboardInterrupt), Guard(options.address, options.vehicle, channels="bgra", watch=True) as guard:
        while True:
            try:
                client = carla.Client(options.host, options.port, 2)
                client.set_timeout(SERVER_TIMEOUT_S)
                feed(client, options.role or ["hero", "ego_vehicle", "ego"], guard)
            except RuntimeError as error:
                if str(error) != reported:
                    reported = str(error)
                    log.warning("%s", reported)
                time.sleep(RETRY_S)


if __name__ == "__main__":
    main()
