"""The vehicles that the bridge owns: the ego, and the traffic around it."""

import math
from functools import cached_property

import carla
import numpy as np

from drivewatch.errors import UserError
from drivewatch_sim.carla.driver import Driver
from drivewatch_sim.carla.lights import StopLines
from drivewatch_sim.carla.routes import Leg, spawn_order
from drivewatch_sim.carla.server import EGO_ROLE, OWN_ROLE, Server
from drivewatch_sim.scenario import Scenario
from drivewatch_sim.simulator import Control

CLEAR_M = 12.0
JAMMED_S = 90.0
"""Longer than any red light. A car that has stood this long has crashed, or is locked with another."""
TRAFFIC_RANGE_M = 1000.0
"""On a large map, a car that is much further from the ego goes dormant."""
NEIGHBOURHOOD = 4
"""Traffic starts among this many times as many spawn points as there are cars, those nearest to the ego."""


class Fleet:
    """Spawns and drives the ego and the traffic."""

    def __init__(self, server: Server, vehicle: str) -> None:
        self.server, self.map = server, server.world.get_map()
        self.points = self.map.get_spawn_points()
        self.blueprints = list(server.world.get_blueprint_library().filter("vehicle.*"))
        self.vehicle = next((each for each in self.blueprints if each.id == vehicle), None)
        if self.vehicle is None:
            known = ", ".join(sorted(each.id for each in self.blueprints))
            raise UserError(f"this CARLA has no vehicle '{vehicle}'; set carla.vehicle to one of {known}")
        self.drivers: list[Driver] = []
        """The ego's driver comes first."""
        self.rng, self.patience_s = np.random.default_rng(), math.inf

    @property
    def ego(self) -> Driver:
        return self.drivers[0]

    @cached_property
    def lines(self) -> StopLines:
        self.server.world.tick()  # until then, a new client of a synchronous server is told of no actors
        return StopLines(self.server.world)

    def line_up(self, scenario: Scenario, leg: Leg | None = None) -> None:
        """Places the ego, at the leg's start if there is one, and spawns new traffic for a scenario.

        An existing ego is moved and not spawned anew, since a server degrades when cameras are respawned often.
        """
        self.rng = np.random.default_rng([scenario.seed, scenario.layout, 10])
        self.patience_s = leg.patience_s if leg else math.inf
        self.server.destroy([driver.vehicle for driver in self.drivers[1:]])
        del self.drivers[1:]
        starts = self._free(spawn_order(self.points, scenario))
        if self.drivers:
            self.ego.cruise_mps = scenario.speed_mps
            self._move(0, leg.start if leg else (starts or self.points)[0])
        elif not any(self._spawn(self.vehicle, EGO_ROLE, point, scenario.speed_mps) for point in starts):
            raise UserError(f"CARLA could spawn no ego at any of this map's {len(self.points)} spawn points")
        elif leg:
            self._move(0, leg.start)
        here = self.ego.pose.location
        near = sorted(self._free_points(), key=lambda point: point.location.distance(here))
        places = [near[index] for index in self.rng.permutation(len(near[: NEIGHBOURHOOD * scenario.traffic]))]
        if scenario.lead_car:
            places.insert(0, self.ego.route[-5].transform)
            places[0].location.z += 0.5
        cars = [each for each in self.blueprints if _is_car(each)]
        count = scenario.traffic + 1 if scenario.lead_car else scenario.traffic
        for number, point in enumerate(places[:count]):
            pace = 0.6 if scenario.lead_car and number == 0 else self.rng.uniform(0.6, 1)
            self._spawn(cars[self.rng.integers(len(cars))], OWN_ROLE, point, pace * scenario.speed_mps)

    def _free_points(self) -> list[carla.Transform]:
        return self._free([self.points[index] for index in self.rng.permutation(len(self.points))])

    def _free(self, points: list[carla.Transform]) -> list[carla.Transform]:
        taken = [driver.pose.location for driver in self.drivers] + self._vehicle_places()
        return [point for point in points if all(point.location.distance(place) > CLEAR_M for place in taken)]

    def _vehicle_places(self) -> list[carla.Location]:
        return [actor.get_location() for actor in self.server.world.get_actors().filter("vehicle.*")]

    def _spawn(self, blueprint: carla.ActorBlueprint, role: str, point: carla.Transform, cruise_mps: float) -> bool:
        blueprint.set_attribute("role_name", role)
        if vehicle := self.server.world.try_spawn_actor(blueprint, point):
            self.drivers.append(self._driver(vehicle, point, cruise_mps))
        return vehicle is not None

    def _driver(self, vehicle: carla.Actor, point: carla.Transform, cruise_mps: float) -> Driver:
        driver = Driver(vehicle, self.map.get_waypoint(point.location), cruise_mps, self.lines)
        driver.patience_s = self.patience_s
        return driver

    def put_back(self, index: int) -> None:
        """Moves a vehicle to a free spawn point, and stops it there. Traffic is put near the ego."""
        free = self._free_points() or self.points
        near = (point for point in free if point.location.distance(self.ego.pose.location) < TRAFFIC_RANGE_M / 2)
        self._move(index, next(near, free[0]) if index else free[0])

    def _move(self, index: int, point: carla.Transform) -> None:
        old = self.drivers[index]
        command, number = carla.command, old.vehicle.id
        moves = [command.ApplyTransform(number, point), command.ApplyTargetVelocity(number, carla.Vector3D())]
        self.server.client.apply_batch_sync(moves)
        self.drivers[index] = self._driver(old.vehicle, point, old.cruise_mps)
        self.drivers[index].rack = old.rack

    def drive(self, control: Control) -> None:
        """Applies `control` to the ego, and its own driver's control to every other vehicle.

        All go in one acknowledged batch: `apply_control` races the tick, and drops a control that repeats the last.
        """
        places = self._vehicle_places()
        commands = [
            driver.command(Control() if index else control, places, self.drivers)
            for index, driver in enumerate(self.drivers)
        ]
        ego, *_ = self.server.client.apply_batch_sync(commands)
        if ego.has_error():
            raise RuntimeError(f"the ego refused its control: {ego.error}")

    def observe(self) -> None:
        """Updates every driver after a tick, and puts back traffic that is lost, jammed or left far behind."""
        snapshot = self.server.world.get_snapshot()
        if not snapshot.has_actor(self.ego.vehicle.id):
            raise RuntimeError("another client removed the ego")
        self.drivers = [driver for driver in self.drivers if snapshot.has_actor(driver.vehicle.id)]
        time_s = snapshot.timestamp.elapsed_seconds
        for index, driver in enumerate(self.drivers):
            driver.observe(time_s)
            far = driver.pose.location.distance(self.ego.pose.location) > TRAFFIC_RANGE_M
            if index and (far or driver.lost or time_s - driver.moved_s > JAMMED_S):
                self.put_back(index)


def _is_car(blueprint: carla.ActorBlueprint) -> bool:
    """Says whether a blueprint is a car. `Driver` cannot balance a bicycle, or take a bus round a corner."""
    return not blueprint.has_attribute("base_type") or blueprint.get_attribute("base_type").as_str().lower() == "car"
