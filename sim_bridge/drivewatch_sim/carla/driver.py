"""A plain driver from the simulator's own truth: it follows its lane, keeps its distance, and waits its turn.

CARLA's traffic manager is not used. It listens on all interfaces, aborts the process when the server dies, and
cannot say what it would steer while something else steers.
"""

import math
from collections import deque

import carla
import numpy as np
from numpy.typing import NDArray

from drivewatch_sim.simulator import Control

FULL_LOCK_RAD = math.radians(70)
WHEELBASE_M, LOOK_AHEAD_M = 2.9, 5.0
STEP_M, ROUTE_STEPS = 1.0, 30
LATERAL_MPS2, BRAKING_MPS2 = 2.0, 2.5
STANDSTILL_GAP_M, IN_THE_WAY_M = 9.0, 2.0
LOST_OFFSET_M, STANDING_MPS = 3.0, 0.5
WAITING_GAP_M, CROSSING_M = 4.0, 3.0
"""A car that gives way stands this far before the junction. Two ways through it cross if they come this close."""


def _relative(pose: carla.Transform, point: carla.Location) -> tuple[float, float]:
    """Returns how many metres a point is ahead of a pose, and how many to its right."""
    yaw, x, y = math.radians(pose.rotation.yaw), point.x - pose.location.x, point.y - pose.location.y
    return x * math.cos(yaw) + y * math.sin(yaw), y * math.cos(yaw) - x * math.sin(yaw)


def _heading_change(first: carla.Waypoint, second: carla.Waypoint) -> float:
    """Returns the change of heading from one waypoint to another, in radians."""
    return math.radians((second.transform.rotation.yaw - first.transform.rotation.yaw + 180) % 360 - 180)


def _stopping_mps(distance_m: float) -> float:
    return math.sqrt(2 * BRAKING_MPS2 * max(0.0, distance_m))


def speed_of(actor: carla.Actor) -> float:
    """Returns an actor's speed in metres per second."""
    return float(actor.get_velocity().length())


class Driver:
    """Drives one vehicle along its lane, using the simulator's ground truth."""

    def __init__(self, vehicle: carla.Actor, start: carla.Waypoint, cruise_mps: float) -> None:
        self.vehicle, self.cruise_mps = vehicle, cruise_mps
        self.route: deque[carla.Waypoint] = deque([start])
        self.pose, self.speed_mps, self.throttle_bias = start.transform, 0.0, 0.3
        self.at_red_light, self.applied_steering = False, 0.0
        self.moved_s = math.inf
        """The server's time when it last moved."""
        self._extend()

    def _extend(self) -> None:
        """Extends the route to `ROUTE_STEPS` waypoints, taking the straightest branch where the road forks."""
        while len(self.route) < ROUTE_STEPS and (ways := (last := self.route[-1]).next(STEP_M)):
            self.route.append(
                min(ways, key=lambda way: abs(_heading_change(last, (way.next(15) or [way])[0])))
                if len(ways) > 1
                else ways[0]
            )
        places = [(step, way.transform.location) for step, way in enumerate(self.route) if way.is_junction]
        self.to_junction_m = places[0][0] * STEP_M if places else math.inf
        self.through_junction: NDArray[np.complex128] = np.array([complex(at.x, at.y) for _, at in places])

    def observe(self, time_s: float) -> None:
        """Reads the vehicle's pose, speed and traffic light, and moves the route along."""
        self.pose, self.speed_mps = self.vehicle.get_transform(), speed_of(self.vehicle)
        self.moved_s = time_s if self.speed_mps > STANDING_MPS else min(self.moved_s, time_s)
        self.at_red_light = (
            self.vehicle.is_at_traffic_light() and self.vehicle.get_traffic_light_state() == carla.TrafficLightState.Red
        )
        while len(self.route) > 1 and self._has_passed(self.route[1]):
            self.route.popleft()
        self._extend()

    def _has_passed(self, waypoint: carla.Waypoint) -> bool:
        ahead, _ = _relative(waypoint.transform, self.pose.location)
        return ahead > 0

    @property
    def offset_m(self) -> float:
        """Returns how far the vehicle is to the right of its lane's centre."""
        _, right = _relative(self.route[0].transform, self.pose.location)
        return right

    @property
    def lost(self) -> bool:
        """Says whether the vehicle has left its route, or the route has run out."""
        return abs(self.offset_m) > LOST_OFFSET_M or len(self.route) <= LOOK_AHEAD_M / STEP_M

    @property
    def at_junction(self) -> bool:
        """Says whether the vehicle or its look-ahead point is in a junction."""
        return any(self.route[index].is_junction for index in (0, self._look_ahead_index))

    @property
    def _look_ahead_index(self) -> int:
        return min(len(self.route) - 1, round(LOOK_AHEAD_M / STEP_M))

    def steering(self) -> float:
        """Returns the pure-pursuit steering, as a share of full lock.

        The look-ahead distance is the same at all speeds: an image does not show speed, so labels must not depend on
        it.
        """
        ahead, right = _relative(self.pose, self.route[self._look_ahead_index].transform.location)
        ahead += WHEELBASE_M / 2  # it is the rear axle that follows the arc; aiming from the centre cuts corners
        return max(-1.0, min(1.0, math.atan(2 * WHEELBASE_M * right / max(1.0, ahead**2 + right**2)) / FULL_LOCK_RAD))

    def _gives_way_to(self, other: "Driver") -> bool:
        """Says whether this car must wait for the other.

        Where two routes through a junction cross or merge, the car that is nearer to it goes first.
        """
        if not 0 < self.to_junction_m < math.inf or other.at_red_light:
            return False
        if (other.to_junction_m, other.vehicle.id) >= (self.to_junction_m, self.vehicle.id):
            return False
        crosses = (abs(self.through_junction[:, None] - other.through_junction) < CROSSING_M).any()
        return bool(crosses) and not self._follows(other)

    def _follows(self, other: "Driver") -> bool:
        return any(way.transform.location.distance(other.pose.location) < IN_THE_WAY_M for way in self.route) and (
            abs(_heading_change(self.route[0], other.route[0])) < math.pi / 6
        )

    def _allowed_mps(self, others: list[carla.Location], drivers: list["Driver"]) -> float:
        if self.at_red_light:
            return 0.0
        curvature = abs(_heading_change(self.route[0], self.route[min(12, len(self.route) - 1)])) / (12 * STEP_M)
        limits = [
            self.cruise_mps,
            (self.vehicle.get_speed_limit() or 30) / 3.6,
            math.sqrt(LATERAL_MPS2 / (curvature + 1e-6)),
        ]
        near = [place for place in others if 0.1 < place.distance(self.pose.location) < ROUTE_STEPS * STEP_M]
        for step in range(2, len(self.route), 2) if near else ():
            if any(place.distance(self.route[step].transform.location) < IN_THE_WAY_M for place in near):
                limits.append(_stopping_mps(step * STEP_M - STANDSTILL_GAP_M))
                break
        if any(map(self._gives_way_to, drivers)):
            limits.append(_stopping_mps(self.to_junction_m - WAITING_GAP_M))
        return float(min(limits))

    def command(
        self, control: Control, others: list[carla.Location], drivers: list["Driver"]
    ) -> carla.command.ApplyVehicleControl:
        """Returns the CARLA command that steers the vehicle and holds its allowed speed.

        A steering network cannot handle junctions, so this driver steers in them. `others` are the locations of all
        vehicles, and `drivers` the cars whose routes are known.
        """
        steering = self.steering() if control.steering is None or self.at_junction else control.steering
        self.applied_steering = steering
        wanted = control.speed_share * self._allowed_mps(others, drivers)
        speed_error = wanted - self.speed_mps
        if wanted < 0.1:
            throttle, brake = 0.0, 1.0
        else:
            self.throttle_bias = max(0.0, min(0.7, self.throttle_bias + 0.004 * speed_error))
            throttle = max(0.0, min(0.8, self.throttle_bias + 0.25 * speed_error))
            brake = max(0.0, min(1.0, -0.25 * (speed_error + 1)))
        return carla.command.ApplyVehicleControl(
            self.vehicle.id, carla.VehicleControl(throttle, float(steering), brake)
        )
