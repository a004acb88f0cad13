"""A plain driver from the simulator's own truth: it follows its lane, keeps its distance, and waits its turn.

CARLA's traffic manager is not used. It listens on all interfaces, aborts the process when the server dies, and
cannot say what it would steer while something else steers.
"""

import math
from collections import deque
from itertools import dropwhile, islice, takewhile

import carla
import numpy as np
from numpy.typing import NDArray

from drivewatch_sim.carla.lights import StopLines
from drivewatch_sim.carla.routes import STEP_M, heading_change, next_waypoint, turn_between
from drivewatch_sim.carla.steering import FULL_LOCK_RAD, WHEELBASE_M, SteeringRack
from drivewatch_sim.simulator import Control

LOOK_AHEAD_M, JUNCTION_MOUTH_M = 5.0, 10.0
NEAR_STEPS = 30
"""The route is known for this many steps, and beyond them for as far as the car needs to stop."""
LATERAL_MPS2, BRAKING_MPS2 = 2.0, 2.5
HARD_BRAKING_MPS2, FULL_BRAKE_MPS2 = 4.5, 7.0
"""A yellow light that needs more than hard braking is passed."""
STOP_LINE_GAP_M, NOSE_M = 4.5, 2.5
BEND_STEPS = 12
STANDSTILL_GAP_M, IN_THE_WAY_M = 9.0, 2.0
LOST_OFFSET_M, STANDING_MPS = 3.0, 0.5
WAITING_GAP_M, CROSSING_M = 4.0, 3.0
"""A car that gives way stands this far before the junction. Two ways through it cross if they come this close."""


def _relative(pose: carla.Transform, point: carla.Location) -> tuple[float, float]:
    """Returns how many metres a point is ahead of a pose, and how many to its right."""
    yaw, x, y = math.radians(pose.rotation.yaw), point.x - pose.location.x, point.y - pose.location.y
    return x * math.cos(yaw) + y * math.sin(yaw), y * math.cos(yaw) - x * math.sin(yaw)


def _stopping_mps(distance_m: float) -> float:
    return math.sqrt(2 * BRAKING_MPS2 * max(0.0, distance_m))


def speed_of(actor: carla.Actor) -> float:
    """Returns an actor's speed in metres per second."""
    return float(actor.get_velocity().length())


class Driver:
    """Drives one vehicle along its lane, using the simulator's ground truth."""

    def __init__(self, vehicle: carla.Actor, start: carla.Waypoint, cruise_mps: float, lines: StopLines) -> None:
        self.vehicle, self.cruise_mps, self.lines = vehicle, cruise_mps, lines
        self.rack: SteeringRack | None = None
        self.route: deque[carla.Waypoint] = deque([start])
        self.lights: deque[carla.TrafficLight | None] = deque([None])
        """For each waypoint of the route, the light whose stop line is there."""
        self.to_stop_line_m = math.inf
        """To the line of a light that it must stop for."""
        self.pose, self.speed_mps, self.throttle_bias = start.transform, 0.0, 0.3
        self.applied_steering = 0.0
        self.patience_s = math.inf
        """How long it stands at a red light before it goes on, giving way as at any other junction."""
        self.passing: int | None = None
        """The id of the light that it has stopped waiting for."""
        self.moved_s = math.inf
        """The server's time when it last moved."""
        self._extend()

    def _extend(self) -> None:
        """Extends the route, and finds the next junction on it."""
        steps = max(NEAR_STEPS, (self.speed_mps**2 / (2 * BRAKING_MPS2) + 2 * STANDSTILL_GAP_M) / STEP_M)
        while len(self.route) < steps and (way := next_waypoint(self.route[-1])):
            self.route.append(way)
            self.lights.append(self.lines.light_at(self.route[-1]))
        # Only the next junction: a queue can reach back into the one before, and its head must not wait for its tail.
        ahead = dropwhile(lambda each: not each[1].is_junction, enumerate(islice(self.route, NEAR_STEPS)))
        places = [(step, way.transform.location) for step, way in takewhile(lambda each: each[1].is_junction, ahead)]
        self.to_junction_m = places[0][0] * STEP_M if places else math.inf
        self.through_junction: NDArray[np.complex128] = np.array([complex(at.x, at.y) for _, at in places])

    def observe(self, time_s: float) -> None:
        """Reads the vehicle's pose, speed and traffic light, and moves the route along."""
        before, self.pose, self.speed_mps = self.pose, self.vehicle.get_transform(), speed_of(self.vehicle)
        if self.rack:
            self.rack.note_motion(turn_between(before, self.pose), self.pose.location.distance(before.location))
        else:  # its wheels have their places only after a tick
            self.rack = SteeringRack(self.vehicle)
        self.moved_s = time_s if self.speed_mps > STANDING_MPS else min(self.moved_s, time_s)
        while len(self.route) > 1 and self._has_passed(self.route[1]):
            self.route.popleft()
            self.lights.popleft()
        self._extend()
        next_light = next((light.id for light in self.lights if light is not None), None)
        if self.passing != next_light:
            self.passing = None
        if self.at_red_light and time_s - self.moved_s >= self.patience_s:
            self.passing = next_light
        self.to_stop_line_m = self._distance_to_stop()
        # CARLA's own flag covers a light that the map does not tie to this lane.
        red = (
            self.vehicle.is_at_traffic_light() and self.vehicle.get_traffic_light_state() == carla.TrafficLightState.Red
        )
        if red and not any(islice(self.lights, NEAR_STEPS)) and self.patience_s == math.inf:
            self.to_stop_line_m = 0.0

    @property
    def at_red_light(self) -> bool:
        """Says whether a light holds the vehicle, or is about to."""
        return self.to_stop_line_m < NEAR_STEPS * STEP_M

    def _distance_to_stop(self) -> float:
        """Returns the distance to the first light that is red, or yellow and far enough to stop for."""
        beyond_first_m, _ = _relative(self.route[0].transform, self.pose.location)
        for step, light in enumerate(self.lights):
            distance_m = step * STEP_M - beyond_first_m
            if light is None or light.id == self.passing or distance_m < NOSE_M - STEP_M:
                continue
            can_stop = self.speed_mps**2 <= 2 * HARD_BRAKING_MPS2 * (distance_m - NOSE_M - STEP_M / 2)
            stopping = self.to_stop_line_m < math.inf and abs(distance_m - self.to_stop_line_m) < 3 * STEP_M
            state = light.state
            if state == carla.TrafficLightState.Red or (
                state == carla.TrafficLightState.Yellow and (can_stop or stopping or self.speed_mps < STANDING_MPS)
            ):
                return distance_m
        return math.inf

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
        """Says whether the vehicle is in a junction, or so near to one that its camera shows no more lane."""
        return self.to_junction_m <= JUNCTION_MOUTH_M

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
        return any(
            way.transform.location.distance(other.pose.location) < IN_THE_WAY_M
            for way in islice(self.route, NEAR_STEPS)
        ) and (abs(heading_change(self.route[0], other.route[0])) < math.pi / 6)

    def _allowed_mps(self) -> float:
        """Returns the speed that the limit and the bends ahead allow."""
        limits = [self.cruise_mps, (self.vehicle.get_speed_limit() or 30) / 3.6]
        for step in range(0, len(self.route) - 1, BEND_STEPS // 2):
            ahead = self.route[min(step + BEND_STEPS, len(self.route) - 1)]
            curvature = abs(heading_change(self.route[step], ahead)) / (BEND_STEPS * STEP_M)
            limits.append(math.hypot(math.sqrt(LATERAL_MPS2 / (curvature + 1e-6)), _stopping_mps(step * STEP_M)))
        return float(min(limits))

    def _room_m(self, others: list[carla.Location], drivers: list["Driver"]) -> float:
        """Returns how far the vehicle may go before it must stand: for a light, a car ahead, or one that goes first."""
        room_m = self.to_stop_line_m - STOP_LINE_GAP_M
        near = [place for place in others if 0.1 < place.distance(self.pose.location) < len(self.route) * STEP_M]
        for step in range(2, len(self.route), 2) if near else ():
            there = self.route[step].transform.location
            if any(place.distance(there) < IN_THE_WAY_M for place in near):
                room_m = min(room_m, step * STEP_M - STANDSTILL_GAP_M)
                break
        if any(map(self._gives_way_to, drivers)):
            room_m = min(room_m, self.to_junction_m - WAITING_GAP_M)
        return room_m

    def command(
        self, control: Control, others: list[carla.Location], drivers: list["Driver"]
    ) -> carla.command.ApplyVehicleControl:
        """Returns the CARLA command that steers the vehicle and holds its allowed speed.

        A steering network cannot handle junctions, so this driver steers in them. `others` are the locations of all
        vehicles, and `drivers` the cars whose routes are known.
        """
        steering = self.steering() if control.steering is None or self.at_junction else control.steering
        self.applied_steering = steering
        room_m = self._room_m(others, drivers)
        wanted = control.speed_share * min(self._allowed_mps(), _stopping_mps(room_m))
        speed_error = wanted - self.speed_mps
        if wanted < 0.1:
            throttle, brake = 0.0, 1.0
        else:
            self.throttle_bias = max(0.0, min(0.7, self.throttle_bias + 0.004 * speed_error))
            throttle = max(0.0, min(0.8, self.throttle_bias + 0.25 * speed_error))
            brake = max(0.0, min(1.0, -0.25 * (speed_error + 1)))
            if (needed_mps2 := self.speed_mps**2 / (2 * room_m)) > BRAKING_MPS2:
                throttle, brake = 0.0, min(1.0, max(brake, needed_mps2 / FULL_BRAKE_MPS2))
        steer = self.rack.control_for(steering, self.speed_mps) if self.rack else steering
        return carla.command.ApplyVehicleControl(self.vehicle.id, carla.VehicleControl(throttle, float(steer), brake))
