"""The stand-in server's traffic lights, built from OpenDRIVE as CARLA builds them, with a count of those run."""

import cmath
import math
from xml.etree import ElementTree

import numpy as np

RED, YELLOW, GREEN = range(3)
GREEN_S, YELLOW_S, TURN_S = 10, 3, 15
BOX_M, NOSE_M, HALF_LANE_M = (-4.5, -1.5), 2.4, 1.5
FIRST_ID = 60_000


class Lights:
    def __init__(self, opendrive):
        root, self.turns, lines = ElementTree.fromstring(opendrive), {}, []
        signals = {each.get("id"): {control.get("signalId") for control in each} for each in root.findall("controller")}
        for junction in root.findall("junction"):
            for place, controller in enumerate(controllers := junction.findall("controller")):
                self.turns |= dict.fromkeys(sorted(signals[controller.get("id")]), (place, len(controllers)))
        self.signals = dict(enumerate(self.turns, FIRST_ID))
        if self.turns:
            import carla

            town = carla.Map("", opendrive)
            for road in root.findall("road"):
                for reference in road.iter("signalReference"):
                    for validity in reference.findall("validity") if reference.get("id") in self.turns else ():
                        first, last = sorted(int(validity.get(end)) for end in ("fromLane", "toLane"))
                        for lane in set(range(first, last + 1)) - {0}:
                            if at := town.get_waypoint_xodr(int(road.get("id")), lane, float(reference.get("s"))):
                                place, yaw = at.transform.location, math.radians(at.transform.rotation.yaw)
                                lines.append((reference.get("id"), complex(place.x, place.y), cmath.rect(1, yaw)))
        self.names, self.places, self.headings = map(np.array, zip(*lines, strict=True)) if lines else np.ones((3, 0))
        self.passed = self.run = 0

    def state(self, signal, seconds):
        place, count = self.turns[signal]
        into_turn_s = seconds % (count * TURN_S) - place * TURN_S
        return GREEN if 0 <= into_turn_s < GREEN_S else YELLOW if 0 <= into_turn_s < GREEN_S + YELLOW_S else RED

    def _within(self, position, heading, first_m, last_m):
        """The signal of a stop line that a point is this far beyond, in its lane."""
        local = (complex(*position) - self.places) / self.headings
        facing = abs(np.angle(self.headings / cmath.rect(1, heading))) < 0.5
        found = facing & (abs(local.imag) < HALF_LANE_M) & (first_m < local.real) & (local.real <= last_m)
        return self.names[found.argmax()] if found.any() else None

    def felt_by(self, car, seconds):
        """The state that the car is told of, which is none outside a trigger box."""
        signal = self._within(car.position, car.heading, *BOX_M)
        return None if signal is None else self.state(signal, seconds)

    def note_move(self, car, moved_m, seconds):
        if signal := self._within(car.position, car.heading, -NOSE_M, moved_m - NOSE_M):
            self.passed, self.run = self.passed + 1, self.run + (self.state(signal, seconds) == RED)
