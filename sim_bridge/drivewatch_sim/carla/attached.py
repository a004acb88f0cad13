"""Attach mode: a camera on someone else's ego. It never ticks, steers, or changes settings or weather."""

import logging
import math
import time

import carla

from drivewatch.images import encode
from drivewatch.messages import Frame, Truth
from drivewatch.settings import Settings
from drivewatch_sim.carla.driver import speed_of
from drivewatch_sim.carla.routes import Leg
from drivewatch_sim.carla.sensors import Rig, pixels
from drivewatch_sim.carla.server import EGO_ROLES, Server, find_ego, role_of
from drivewatch_sim.carla.session import Session
from drivewatch_sim.carla.weather import factors_of
from drivewatch_sim.scenario import Scenario
from drivewatch_sim.simulator import Control, NoFrame, Observation

log = logging.getLogger(__name__)
WORLD_CHECK_S = 0.5
IMAGE_WAIT_S = 0.05


class Attached(Session):
    """A session that only watches, through a camera on another client's ego."""

    def __init__(self, server: Server, settings: Settings, boxes: bool) -> None:
        super().__init__(server, settings, boxes)
        self.world_checked = -math.inf
        self.factors: dict[str, float] = {}
        self.began: float | None = None
        self.has_had_image = False

    def begin(self, scenario: Scenario, leg: Leg | None, fps: float) -> None:
        super().begin(scenario, leg, fps)
        self.began = None

    def tick(self, control: Control) -> Observation | None:
        assert self.scenario
        if time.monotonic() - self.world_checked > WORLD_CHECK_S:
            self._check_world()
        if self.rig is None:
            raise NoFrame(f"waiting for a tick with an ego whose role is {' or '.join(self.settings.carla.roles)}")
        image = self.rig.colour.take_next(IMAGE_WAIT_S, newest=not self.labels_boxes)
        if image is None:
            raise NoFrame(retry_s=0)
        self.has_had_image = True
        self.began = image.timestamp if self.began is None else self.began
        now = round(image.timestamp - self.began, 6)
        if self.frames and now - self.time < 0.9 / self.fps:
            raise NoFrame(retry_s=0)  # the server runs faster than the camera's rate
        if self.scenario.seconds is not None and now >= self.scenario.seconds:
            return None
        ego, number = self.rig.ego, self.frames
        speed_mps = speed_of(ego)
        self.frames, self.distance_m, self.time = number + 1, self.distance_m + speed_mps * (now - self.time), now
        frame = Frame(frame=number, time=now, jpeg=encode(pixels(image)), speed_mps=speed_mps, steerable=False)
        frame.applied_steering = frame.requested_steering = ego.get_control().steer
        boxes = self.rig.boxes(image.frame, 10 * IMAGE_WAIT_S)
        truth = Truth(frame=number, time=now, factors=self.factors, boxes=boxes, distance_m=self.distance_m)
        others = self.rig.other_images(image.frame, 4 * IMAGE_WAIT_S)
        return self.rig.observation(frame, truth, {name: encode(other) for name, other in others.items()})

    def _check_world(self) -> None:
        """Reads the weather, attaches to an ego if there is one, and raises RuntimeError if the map or ego is gone."""
        if self.server.reloaded():
            raise RuntimeError("another client loaded a map")
        weather, self.world_checked = self.world.get_weather(), time.monotonic()
        factors = factors_of(weather)
        if self.rig and weather.precipitation <= 0:  # the server then leaves the last drops on a camera's lens
            factors["rain"] = self.factors["rain"]
        self.factors = factors
        if self.rig is None:
            actors = list(self.world.get_actors())
            if ego := find_ego(actors, [*self.settings.carla.roles, *EGO_ROLES]):
                self._attach(ego)
            return
        # `is_alive` stays true after another client destroys an actor. A new one shows only after the next tick.
        snapshot = self.world.get_snapshot()
        if not all(
            snapshot.has_actor(actor.id) for actor in (self.rig.ego, *(self.rig.sensors if self.has_had_image else []))
        ):
            raise RuntimeError("the ego or its camera was removed")

    def _attach(self, ego: carla.Actor) -> None:
        self.rig = Rig(self.world, ego, self.settings)
        self.rig.add_cameras(self.labels_boxes)
        log.info("CARLA: watching %s, whose role is '%s'", ego.type_id, role_of(ego))
