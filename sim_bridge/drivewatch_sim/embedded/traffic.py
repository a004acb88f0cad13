"""The ego and the other cars, moved by highway-env's bicycle model and its Intelligent Driver Model."""

import numpy as np
from highway_env.road.road import Road, RoadNetwork
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.kinematics import Vehicle

from drivewatch_sim.embedded.layout import LANE_WIDTH_M, Lane, Layout
from drivewatch_sim.scenario import Scenario, StoppedCar
from drivewatch_sim.simulator import Control

FULL_LOCK_RAD = 0.6
BRAKE_MPS2 = 7.0
AHEAD_M, BEHIND_M, LEAST_GAP_M = 220.0, 50.0, 25.0
OWN_LANE, OTHER_LANE = ("own", "own-end", 0), ("other", "other-end", 0)


class Driver(IDMVehicle):  # type: ignore[misc]
    """A car that follows the Intelligent Driver Model, with the paint and height that it is drawn with."""

    # Gentler than highway-env's gains, which give steering labels too twitchy to learn from.
    KP_LATERAL = 0.9
    KP_HEADING = 2.5
    TAU_PURSUIT = 0.25
    paint = (0.0, 0.0, 0.0)
    height_m = 1.5


class ParkedDriver(Driver):
    """A car that stays where it was placed."""

    def act(self, action: object = None) -> None:
        """Does nothing, so the car neither speeds up nor steers."""


class Traffic:
    """Moves the ego and the other cars, and keeps the road around the ego populated."""

    def __init__(self, scenario: Scenario, layout: Layout) -> None:
        self.rng = np.random.default_rng([scenario.seed, 3])
        self.cruise_mps, self.layout = scenario.speed_mps, layout
        self.lanes = {
            OWN_LANE: Lane(layout, 0, 1),
            OTHER_LANE: Lane(layout, -LANE_WIDTH_M, -1 if layout.two_way else 1),
        }
        network = RoadNetwork()
        for (start, end, _), lane in self.lanes.items():
            network.add_lane(start, end, lane)
        self.road = Road(network, np_random=self.rng)
        own = self.lanes[OWN_LANE]
        self.ego = Vehicle(self.road, own.position(Lane.ORIGIN, 0), own.heading_at(Lane.ORIGIN), speed=0.0)
        # highway-env's drivers accept no outside control, so the autopilot is a second car at the ego's pose.
        self.autopilot = Driver(self.road, self.ego.position, enable_lane_change=False)
        self.road.vehicles.append(self.ego)
        self.wanted = scenario.traffic
        self.distance_m = self.applied_steering = 0.0
        self.unplaced: list[StoppedCar] = sorted(scenario.stopped_cars, key=lambda car: -car.ahead_m)
        self._place_stopped_cars()
        if scenario.lead_car:
            self._place_car(OWN_LANE, LEAST_GAP_M, 0.6 * self.cruise_mps)
        for _ in range(self.wanted):
            self._add_car(self.rng.uniform(LEAST_GAP_M, AHEAD_M))

    @property
    def others(self) -> list[Driver]:
        return list(self.road.vehicles[1:])

    def along(self, vehicle: Vehicle) -> float:
        """Returns a vehicle's x along the road."""
        longitudinal, _ = self.lanes[OWN_LANE].local_coordinates(vehicle.position)
        return longitudinal - Lane.ORIGIN

    @property
    def lane_offset_m(self) -> float:
        _, lateral = self.lanes[OWN_LANE].local_coordinates(self.ego.position)
        return lateral

    @property
    def in_lane(self) -> bool:
        return bool(abs(self.lane_offset_m) <= (LANE_WIDTH_M - self.ego.WIDTH) / 2)

    def autopilot_steering(self) -> float:
        """Returns what the autopilot would steer, as a share of full lock.

        It always steers as if at cruising speed: one image does not show speed, so labels must not depend on it.
        """
        self._sync_autopilot(self.cruise_mps)
        return float(np.clip(self.autopilot.steering_control(OWN_LANE) / FULL_LOCK_RAD, -1, 1))

    def step(self, control: Control, seconds: float) -> None:
        """Advances all cars by `seconds`, removes those far from the ego, and now and then adds one ahead."""
        steering = self.autopilot_steering() if control.steering is None else control.steering
        self.applied_steering = steering
        self.ego.act({"steering": steering * FULL_LOCK_RAD, "acceleration": self._acceleration(control.speed_share)})
        self.road.act()
        self.distance_m += self.ego.speed * seconds
        self.road.step(seconds)
        for vehicle in self.road.vehicles:
            vehicle.speed = max(0.0, vehicle.speed)  # brakes do not reverse a car
        here = self.along(self.ego)
        self.road.vehicles[1:] = [car for car in self.others if -BEHIND_M < self.along(car) - here < AHEAD_M + 30]
        self._place_stopped_cars()
        moving = sum(not isinstance(car, ParkedDriver) for car in self.others)
        if moving < self.wanted and self.rng.random() < seconds:
            self._add_car(AHEAD_M)

    def _place_stopped_cars(self) -> None:
        """Places those of the scenario's stopped cars that the ego has come near."""
        while self.unplaced and self.unplaced[-1].ahead_m - self.along(self.ego) < AHEAD_M + LEAST_GAP_M:
            stopped = self.unplaced.pop()
            self._place_car(OWN_LANE, stopped.ahead_m, 0.0, ParkedDriver, stopped.right_m)

    def _sync_autopilot(self, speed_mps: float) -> None:
        self.autopilot.position, self.autopilot.heading, self.autopilot.speed = (
            self.ego.position,
            self.ego.heading,
            speed_mps,
        )

    def _acceleration(self, speed_share: float) -> float:
        if speed_share == 0:
            return -BRAKE_MPS2
        self._sync_autopilot(self.ego.speed)
        self.autopilot.target_speed = speed_share * self.cruise_mps
        leader, _ = self.road.neighbour_vehicles(self.ego, OWN_LANE)
        return max(-BRAKE_MPS2, float(self.autopilot.acceleration(self.autopilot, leader)))

    def _add_car(self, ahead_m: float) -> None:
        index = OWN_LANE if self.rng.random() < 0.3 else OTHER_LANE
        x = self.along(self.ego) + ahead_m
        if any(car.lane_index == index and abs(self.along(car) - x) < LEAST_GAP_M for car in self.others):
            return
        slowest, fastest = (0.8, 1.05) if index == OWN_LANE else (0.55, 1.0)
        self._place_car(index, x, self.cruise_mps * self.rng.uniform(slowest, fastest))

    def _place_car(
        self, index: tuple[str, str, int], x: float, speed: float, kind: type[Driver] = Driver, right_m: float = 0.0
    ) -> None:
        lane = self.lanes[index]
        place = Lane.ORIGIN + x * lane.direction
        car = kind(self.road, lane.position(place, right_m), lane.heading_at(place), speed, enable_lane_change=False)
        car.paint = tuple((self.rng.uniform(50, 210) + self.rng.uniform(-55, 55, 3)).clip(15, 240).tolist())
        car.height_m = self.rng.uniform(1.4, 2.0)
        self.road.vehicles.append(car)
