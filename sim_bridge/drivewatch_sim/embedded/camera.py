"""The front camera: a pinhole that paints sky, ground, road and objects from far to near."""

import functools
import math
from dataclasses import replace

import cv2
import numpy as np

from drivewatch.images import Image, Size
from drivewatch.messages import Box
from drivewatch_sim.embedded import shapes
from drivewatch_sim.embedded.layout import LANE_WIDTH_M, Layout, Points
from drivewatch_sim.embedded.scenery import PLOT_M, Scenery, plot
from drivewatch_sim.embedded.traffic import Traffic

HEIGHT_M, FORWARD_M = 1.6, 1.0
NEAR_M, FAR_M = 0.5, 170.0
HORIZON = 0.45
AIR = (222, 214, 204)
SUBPIXEL_BITS = 4
TEXELS_PER_M = 6
LEAST_VISIBLE_SHARE, LEAST_CONTRAST, LEAST_BOX_PX = 0.25, 0.05, 4

_ROAD_AHEAD_M = np.geomspace(2, FAR_M + 30, 36) - 3.5
_RIGHT, _MIDDLE, _LEFT = LANE_WIDTH_M / 2, -LANE_WIDTH_M / 2, -1.5 * LANE_WIDTH_M
_STRIPS = np.array(
    [
        (_LEFT - 1.6, _RIGHT + 1.6),
        (_LEFT - 0.4, _RIGHT + 0.4),
        (_LEFT - 0.08, _LEFT + 0.08),
        (_RIGHT - 0.08, _RIGHT + 0.08),
    ]
)


class Camera:
    """Renders the view from the ego, with a horizontal field of view of 90 degrees."""

    def __init__(self, size: Size, layout: Layout, scenery: Scenery, yaw_deg: float = 0.0) -> None:
        self.yaw = math.radians(yaw_deg)
        # A camera that is turned also sees the road behind the car.
        self.behind_m = FAR_M if yaw_deg else 0.0
        self.road_m = np.concatenate([-_ROAD_AHEAD_M[:5:-1], _ROAD_AHEAD_M]) if yaw_deg else _ROAD_AHEAD_M
        self.width, self.height = size
        self.focal, self.horizon = self.width / 2, round(HORIZON * self.height)
        self.layout, self.scenery = layout, scenery
        self.plot = functools.lru_cache(maxsize=32)(functools.partial(plot, layout, scenery))
        rng = np.random.default_rng([layout.number, 5])
        self.panorama = self._panorama(rng)
        speckle = np.tile(rng.standard_normal((128, 128), np.float32), (3, 3))
        speckle = 9 * cv2.GaussianBlur(speckle, (0, 0), 0.7) + 40 * cv2.GaussianBlur(speckle, (0, 0), 5)
        self.speckle = cv2.convertScaleAbs(speckle[128:256, 128:256], beta=128)
        self.row_distance_m = self.focal * HEIGHT_M / (np.arange(self.height - self.horizon) + 0.5)
        self.position, self.heading = np.zeros(2), 0.0

    def _panorama(self, rng: np.random.Generator) -> Image:
        """Returns a 360-degree image of sky, clouds and hills.

        One image's width is repeated at its end, so that any heading needs only one slice.
        """
        around = round(2 * math.pi * self.focal)
        height = np.linspace(1, 0, self.horizon, dtype=np.float32)[:, None, None]
        sky = np.array(AIR, np.float32) + height**0.7 * np.subtract((228, 168, 112), AIR, dtype=np.float32)
        clouds = sum(
            cv2.resize(rng.random((5 * k, 14 * k), np.float32), (around, self.horizon), interpolation=cv2.INTER_CUBIC)
            / k
            for k in (1, 2, 4)
        )
        image = sky + np.clip(2.2 * (clouds - 1), 0, 0.8)[..., None] * (240 - sky)
        bearing = np.linspace(0, 2 * np.pi, around)
        ridge = 0.13 + sum(np.sin(k * bearing + rng.uniform(0, 7)) * 0.16 / k for k in (3, 5, 8, 13, 29))
        image[height[..., 0] < ridge] = np.add(self.scenery.hills, AIR) / 2
        return np.hstack([image, image[:, : self.width]]).astype(np.uint8)

    def _local(self, points: Points) -> Points:
        """Converts world points to metres ahead of and right of the camera."""
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        local: Points = (points[..., :2] - self.position) @ np.array([[cos, -sin], [sin, cos]])
        return local

    def _project(self, points: Points) -> Points:
        """Projects world points to pixel coordinates."""
        local = self._local(points)
        drop = HEIGHT_M - (points[..., 2] if points.shape[-1] == 3 else 0)
        scale = self.focal / np.maximum(local[..., 0], NEAR_M)
        return np.stack([self.width / 2 + local[..., 1] * scale, self.horizon + drop * scale], axis=-1)

    def render(self, traffic: Traffic, fog: float, camouflage: float) -> tuple[Image, list[Box]]:
        """Returns the camera's image, and the true boxes of the cars that are visible in it."""
        self.heading = float(traffic.ego.heading)
        self.position = traffic.ego.position + FORWARD_M * np.array([math.cos(self.heading), math.sin(self.heading)])
        self.heading += self.yaw
        x = traffic.along(traffic.ego) + FORWARD_M
        extinction = 1 / 700 + 0.35 * fog**2
        image: Image = np.empty((self.height, self.width, 3), np.uint8)
        left = round((self.heading + math.pi) % (2 * math.pi) * self.focal)  # the seam is behind the car
        image[: self.horizon] = self.panorama[:, left : left + self.width]
        self._paint_road(image, x)
        self._add_speckle(image)
        if fog:
            distance_m = np.concatenate([np.full(self.horizon, 120.0), self.row_distance_m])
            clear = np.repeat(np.exp(-extinction * distance_m, dtype=np.float32)[:, None], self.width, axis=1)
            air = cv2.rectangle(np.empty_like(image), (0, 0), (self.width, self.height), AIR, cv2.FILLED)
            image = cv2.blendLinear(image, air, clear, 1 - clear)
        cars = [shapes.car(car.paint, car.height_m).placed(car.position, car.heading) for car in traffic.others]
        if camouflage:
            cars = [replace(car, colours=car.colours + camouflage * (self.scenery.road - car.colours)) for car in cars]
        plots = self._plots_in_sight(x)
        owners = np.concatenate([np.full(len(shape.quads), index) for index, shape in enumerate(cars + plots)])
        return image, self._paint_objects(image, shapes.join(cars + plots), owners, len(cars), extinction)

    def _plots_in_sight(self, x: float) -> list[shapes.Shape]:
        first, last = int((x - self.behind_m) // PLOT_M) - 1, int((x + FAR_M) // PLOT_M)
        return [self.plot(number) for number in range(first, last + 1)]

    def _paint_road(self, image: Image, x: float) -> None:
        scenery = self.scenery
        cv2.rectangle(image, (0, self.horizon), (self.width, self.height), scenery.ground, cv2.FILLED)
        edges = _fixed_point(self._project(self.layout.beside(np.tile(x + self.road_m, (4, 2, 1)), _STRIPS[..., None])))
        white = (228, 230, 230)
        for (left, right), colour in zip(edges, (scenery.verge, scenery.road, white, white), strict=True):
            cv2.fillPoly(image, [np.concatenate([left, right[::-1]])], colour, cv2.LINE_AA, SUBPIXEL_BITS)
        dashes = 8 * (x // 8 + np.arange(-12 if self.yaw else 0, 12))[:, None] + np.array([0, 3.5, 3.5, 0])
        corners = self.layout.beside(dashes, _MIDDLE + np.array([-0.08, -0.08, 0.08, 0.08]))
        corners = corners[self._local(corners)[..., 0].max(1) > NEAR_M]
        colour = (70, 200, 230) if self.layout.two_way else white
        cv2.fillPoly(image, list(_fixed_point(self._project(corners))), colour, cv2.LINE_AA, SUBPIXEL_BITS)

    def _add_speckle(self, image: Image) -> None:
        """Adds a texture that is fixed to the ground, and only near by: further off it would shimmer."""
        first = int(np.searchsorted(-self.row_distance_m, -30))
        near = image[self.horizon + first :]
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        east, north = self.position % (len(self.speckle) / TEXELS_PER_M)
        to_world = np.array([[cos, -sin, east], [sin, cos, north], [0, 0, 1 / TEXELS_PER_M]])
        to_local = np.array([[0, 0, self.focal], [2, 0, -self.width / 2], [0, 2 / HEIGHT_M, (first + 1) / HEIGHT_M]])
        half = (self.width // 2, len(near) // 2)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        speckle = cv2.warpPerspective(self.speckle, to_world @ to_local, half, flags=flags, borderMode=cv2.BORDER_WRAP)
        speckle = cv2.cvtColor(cv2.resize(speckle, (self.width, len(near))), cv2.COLOR_GRAY2BGR)
        cv2.addWeighted(near, 1, speckle, 1, -128, dst=near)

    def _paint_objects(
        self, image: Image, world: shapes.Shape, owners: Points, cars: int, extinction: float
    ) -> list[Box]:
        """Paints the quads, and returns the true boxes of the cars, which are the first `cars` owners."""
        pixels = self._project(world.quads)
        distance_m = np.hypot(*(world.anchors - self.position).T)
        across, down = pixels[:, 2] - pixels[:, 0], pixels[:, 3] - pixels[:, 1]
        shown = (
            (across[:, 0] * down[:, 1] > across[:, 1] * down[:, 0])  # it faces the camera
            & (self._local(world.quads)[..., 0].max(1) > 2 * NEAR_M)
            & (pixels[..., 0].max(1) > 0)
            & (pixels[..., 0].min(1) < self.width)
            & (distance_m < FAR_M)
        )
        order = np.flatnonzero(shown)[np.argsort(-distance_m[shown], kind="stable")]
        contrast = np.exp(-extinction * distance_m)
        colours = AIR + (world.colours[order] - AIR) * contrast[order, None]
        seen = np.zeros((self.height, self.width), np.uint8)
        marks = np.where((owners < cars) & (contrast > LEAST_CONTRAST), owners + 1, 0)[order]
        for quad, colour, mark in zip(_fixed_point(pixels[order]), colours.tolist(), marks.tolist(), strict=True):
            cv2.fillConvexPoly(image, quad, colour, cv2.LINE_8, SUBPIXEL_BITS)
            cv2.fillConvexPoly(seen, quad, mark, cv2.LINE_8, SUBPIXEL_BITS)
        boxes = []
        for car in range(cars):
            corners = pixels[shown & (owners == car)].reshape(-1, 2).clip(0, (self.width, self.height))
            if len(corners) and np.ptp(corners, axis=0).min() >= LEAST_BOX_PX:
                left, top, right, bottom = np.concatenate([corners.min(0), corners.max(0)]).round(1).tolist()
                if (seen[int(top) : int(bottom), int(left) : int(right)] == car + 1).mean() >= LEAST_VISIBLE_SHARE:
                    boxes.append(Box(label="vehicle", left=left, top=top, right=right, bottom=bottom))
        return boxes


def _fixed_point(pixels: Points) -> Points:
    """Converts pixel coordinates to the fixed-point form that OpenCV draws with."""
    return np.asarray(pixels.clip(-20_000, 20_000) * 2**SUBPIXEL_BITS, np.int32)
