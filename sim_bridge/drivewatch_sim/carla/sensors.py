"""The cameras on the ego. Their callbacks run on a native thread, and only put things in a bounded queue."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import carla
import cv2
import numpy as np

from drivewatch.images import Image
from drivewatch.messages import DONT_CARE, Box, Frame, Truth
from drivewatch.settings import Settings
from drivewatch_sim.carla.server import OWN_ROLE
from drivewatch_sim.simulator import Observation

log = logging.getLogger(__name__)
QUEUED_IMAGES = 8
TALL_M, CLEARANCE_M = 1.7, 0.1
"""A lower vehicle has a bonnet, over which a camera within its bounding box still sees the road."""
CALLBACKS_END_S = 0.2
"""How long to wait for callbacks to end. The client aborts the process if it exits while one runs."""
LABELS = {12: "person", 14: "vehicle", 15: "vehicle", 16: "vehicle", 18: "motorcycle", 19: "bicycle"}
IS_LABELLED = np.isin(np.arange(256), list(LABELS)).astype(np.uint8)
LEAST_BOX_PX, LEAST_FILLED = 4, 0.2


class Feed:
    """A bounded queue of one camera's images, filled from CARLA's callback thread."""

    def __init__(self) -> None:
        self.images: deque[carla.Image] = deque(maxlen=QUEUED_IMAGES)
        self.arrived = threading.Condition()
        self.taken_from: carla.Location | None = None
        """Where the camera was for the image that `take` last returned."""

    def put(self, image: carla.Image) -> None:
        with self.arrived:
            self.images.append(image)
            self.arrived.notify()

    def take(self, frame: int, timeout_s: float) -> carla.Image | None:
        """Returns the image of exactly this server frame, or None if it does not arrive. Older images are dropped."""
        with self.arrived:
            self.arrived.wait_for(lambda: bool(self.images) and self.images[-1].frame >= frame, timeout_s)
            while self.images and self.images[0].frame < frame:
                self.images.popleft()
            if not self.images or self.images[0].frame != frame:
                return None
            self.taken_from = carla.Location(self.images[0].transform.location)
            return self.images.popleft()

    def take_next(self, timeout_s: float, newest: bool) -> carla.Image | None:
        """Returns the oldest waiting image, or with `newest` the newest. Returns None if none arrives in time."""
        with self.arrived:
            if not self.arrived.wait_for(lambda: bool(self.images), timeout_s):
                return None
            while newest and len(self.images) > 1:
                self.images.popleft()
            return self.images.popleft()


def pixels(image: carla.Image) -> Image:
    """Returns a BGR copy of a CARLA image. It is a copy because the client reuses the memory behind `raw_data`."""
    return cv2.cvtColor(
        np.frombuffer(image.raw_data, np.uint8).reshape(image.height, image.width, 4), cv2.COLOR_BGRA2BGR
    )


def boxes_in(instances: Image, ego_id: int) -> list[Box]:
    """Returns a box around the visible pixels of each instance in an instance segmentation, except the ego.

    Red holds the class, and green and blue the instance.
    """
    found = cv2.findNonZero(cv2.LUT(cv2.extractChannel(instances, 2), IS_LABELLED))
    if found is None:
        return []
    across, down = found.reshape(-1, 2).T.astype(np.intp)
    blue, green, red = instances[down, across].astype(np.int64).T
    keys = red * 2**16 + blue * 256 + green
    boxes = []
    for key in np.unique(keys).tolist():
        rows, columns = down[keys == key], across[keys == key]
        left, top, right, bottom = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        if key % 2**16 != ego_id % 2**16 and min(right - left, bottom - top) >= LEAST_BOX_PX:
            # A few scattered pixels, as of a car behind a hedge, are neither an object to find nor background.
            label = LABELS[key // 2**16] if len(rows) >= LEAST_FILLED * (right - left) * (bottom - top) else DONT_CARE
            boxes.append(Box(label=label, left=left, top=top, right=right, bottom=bottom))
    return boxes


class Rig:
    """The sensors on the ego.

    It keeps a reference to each: a sensor that is garbage-collected falls silent, and stays on the server.
    """

    def __init__(self, world: carla.World, ego: carla.Actor, settings: Settings) -> None:
        self.world, self.ego, self.settings = world, ego, settings
        self.sensors: list[carla.Actor] = []
        self.colour, self.instances = Feed(), Feed()
        self.vehicle = settings.source.vehicles[0]
        self.cameras = settings.cameras_of(self.vehicle)
        self.other_feeds = {name: Feed() for name in self.cameras[1:]}
        """Those of the cameras after the main one, whose feed is `colour`."""
        self.labels_boxes = False
        self.place = self._clear_of_body(
            carla.Location(x=settings.carla.camera_forward_m, z=settings.carla.camera_up_m)
        )

    def add_cameras(self, boxes: bool) -> None:
        """Adds the colour cameras, and with `boxes` an instance segmentation camera in the main one's place."""
        camera, ours = self.settings.camera, self.settings.carla
        # A `sensor_tick` other than 0 drifts against the step.
        lens = {"image_size_x": camera.width, "image_size_y": camera.height, "fov": ours.fov, "sensor_tick": 0}
        mounts = [carla.Transform(self.place, carla.Rotation(yaw=self.settings.yaw_of(name))) for name in self.cameras]
        for feed, mount in zip([self.colour, *self.other_feeds.values()], mounts, strict=True):
            self.add("sensor.camera.rgb", feed.put, lens, mount)
        if boxes:
            self.add("sensor.camera.instance_segmentation", self.instances.put, lens, mounts[0])
            self.labels_boxes = True

    def _clear_of_body(self, place: carla.Location) -> carla.Location:
        """Returns a camera's place, moved to the front of a vehicle that is so tall that it would be inside."""
        box = self.ego.bounding_box
        front_m, roof_m = box.location.x + box.extent.x, box.location.z + box.extent.z
        if roof_m > TALL_M and place.z < roof_m and 0 < place.x < front_m:
            log.info("CARLA: the camera would be inside %s, so it is %.1f m forward", self.ego.type_id, front_m)
            return carla.Location(x=front_m + CLEARANCE_M, z=place.z)
        return place

    def add(
        self, kind: str, callback: Callable[[Any], None], attributes: dict[str, float], mount: carla.Transform
    ) -> None:
        """Spawns a sensor on the ego, and listens to it."""
        blueprint = self.world.get_blueprint_library().find(kind)
        for name, value in {**attributes, "role_name": OWN_ROLE}.items():
            if blueprint.has_attribute(name):
                blueprint.set_attribute(name, str(value))
        self.sensors.append(self.world.spawn_actor(blueprint, mount, attach_to=self.ego))
        self.sensors[-1].listen(callback)

    def other_images(self, frame: int, timeout_s: float) -> dict[str, Image]:
        """Returns the other cameras' images of a frame. One that does not come in time is left out."""
        deadline = time.monotonic() + timeout_s
        images = {
            name: feed.take(frame, max(0.0, deadline - time.monotonic())) for name, feed in self.other_feeds.items()
        }
        return {name: pixels(image) for name, image in images.items() if image is not None}

    def observation(self, frame: Frame, truth: Truth, other_jpegs: dict[str, bytes]) -> Observation:
        """Returns the observation of all cameras, from the main one's frame and truth."""
        main, *_ = self.cameras
        names = {"vehicle": self.vehicle, "camera": main}
        frame, truth = frame.model_copy(update=names | {"cameras": self.cameras}), truth.model_copy(update=names)
        others = [
            Observation(
                frame.model_copy(update={"camera": name, "jpeg": jpeg}),
                truth.model_copy(update={"camera": name, "boxes": None}),
            )
            for name, jpeg in other_jpegs.items()
        ]
        return Observation(frame, truth, others)

    def boxes(self, frame: int, timeout_s: float) -> list[Box] | None:
        """Returns the true boxes of a server frame, or None if there is no segmentation of it."""
        image = self.instances.take(frame, timeout_s) if self.labels_boxes else None
        return None if image is None else boxes_in(pixels(image), self.ego.id)

    def stop(self) -> None:
        """Stops all sensors, and waits for their callbacks to end."""
        for sensor in self.sensors:
            with suppress(RuntimeError):
                sensor.stop()
        time.sleep(CALLBACKS_END_S)
