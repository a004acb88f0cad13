"""The stand-in server's images of an OpenDRIVE town. Each street has buildings, trees and a surface of its own."""

import math
from functools import cache

import cv2
import numpy as np

from drivewatch_sim.embedded import shapes
from drivewatch_sim.embedded.camera import NEAR_M, SUBPIXEL_BITS, Camera, _fixed_point
from drivewatch_sim.embedded.scenery import scenery_named
from standin_maps import LAYOUT

PIECE_M, PLOT_M, SIGHT_M, MARKS_SIGHT_M = 3, 15, 80, 45
PAVEMENT, WHITE, YELLOW = (150, 152, 155), (228, 230, 230), (70, 200, 230)


def beside(waypoint, right_m):
    at, yaw = waypoint.transform.location, math.radians(waypoint.transform.rotation.yaw)
    return np.array([at.x - right_m * math.sin(yaw), at.y + right_m * math.cos(yaw)])


def strip(first, second, left_m, right_m):
    return [beside(first, left_m), beside(second, left_m), beside(second, right_m), beside(first, right_m)]


class Town:
    def __init__(self, opendrive):
        import carla

        lanes, marks, self.plots, places = [], [], [], []
        ways = carla.Map("", opendrive).generate_waypoints(PIECE_M)
        centres = np.array([beside(way, 0) for way in ways])
        for way in ways:
            style, half = np.random.default_rng([way.road_id, 3]), way.lane_width / 2
            surface = style.uniform(80, 115) + style.uniform(-5, 5, 3)
            for onward in way.next(PIECE_M + 0.2) + way.previous(PIECE_M) * (way.s < PIECE_M):
                lanes.append(
                    (strip(way, onward, -half - 0.3, half + 0.3), (98, 98, 98) if way.is_junction else surface)
                )
                if not way.is_junction and not onward.is_junction:
                    marks.append((strip(way, onward, half - 0.08, half + 0.08), WHITE))
                    marks.append(
                        (strip(way, onward, -half - 0.08, 0.08 - half), YELLOW if abs(way.lane_id) == 1 else WHITE)
                    )
            place = beside(way, half + 11)
            free = np.hypot(*(centres - place).T).min() > 9 and all(math.dist(place, p) > PLOT_M - 3 for p in places)
            if free and not way.is_junction:
                places.append(place)
                self.plots.append(self.plot(way, place, style))
        self.lanes, self.marks = ([np.array(part) for part in zip(*each, strict=True)] for each in (lanes, marks))
        self.places = np.array(places).reshape(-1, 2)

    @staticmethod
    def plot(way, place, style):
        walls, height_m, wooded = style.uniform(60, 230, 3), style.uniform(4, 22), style.random() < 0.25
        own, yaw = np.random.default_rng([way.road_id, int(way.s), 4]), math.radians(way.transform.rotation.yaw)
        if wooded:
            return shapes.tree(own.uniform(7, 12), walls * (0.3, 0.6, 0.3), height_m > 13).placed(place, yaw)
        walls, height_m = walls * own.uniform(0.9, 1.1), height_m * own.uniform(0.8, 1.2)
        return shapes.house(own.uniform(9, 11), height_m, walls, 0.5 * walls).placed(place, yaw)


class TownCamera(Camera):
    def __init__(self, size, opendrive):
        super().__init__(size, LAYOUT, scenery_named("suburb"))
        self.town = town_of(opendrive)

    def _in_sight(self, points, sight_m, margin_m):
        ahead, right = self._local(points).T
        return (ahead > -margin_m) & (ahead < sight_m) & (abs(right) < ahead + 2 * margin_m)

    def _plots_in_sight(self, x):
        nearest = np.flatnonzero(self._in_sight(self.town.places, SIGHT_M, 8))
        return [self.town.plots[index] for index in nearest] or self.town.plots[:1]

    def _paint_road(self, image, x):
        cv2.rectangle(image, (0, self.horizon), (self.width, self.height), PAVEMENT, cv2.FILLED)
        for (quads, colours), sight_m in ((self.town.lanes, SIGHT_M), (self.town.marks, MARKS_SIGHT_M)):
            near = np.flatnonzero(self._in_sight(quads[:, 0], sight_m, PIECE_M + 1))
            near = near[self._local(quads[near])[..., 0].max(1) > 3 * NEAR_M]
            for quad, colour in zip(_fixed_point(self._project(quads[near])), colours[near].tolist(), strict=True):
                cv2.fillConvexPoly(image, quad, colour, cv2.LINE_8, SUBPIXEL_BITS)


town_of = cache(Town)
