"""Road layouts: an endless two-lane road for each number. x runs along it and y to the right, as in CARLA."""

import math
from typing import Any

import numpy as np
from highway_env.road.lane import AbstractLane
from numpy.typing import NDArray

Points = NDArray[Any]
LANE_WIDTH_M = 4.0


class Layout:
    """The course of one road.

    The centre of the ego's lane is y(x), a sum of waves whose tightest bend has a radius of 60 to 110 m.
    """

    def __init__(self, number: int) -> None:
        rng = np.random.default_rng([number, 2])
        self.number = number
        self.two_way = bool(rng.random() < 0.6)
        wavenumbers = 2 * np.pi / (np.array([130, 230, 380]) * rng.uniform(0.8, 1.25, 3))
        curvatures = rng.dirichlet([3, 4, 3]) / rng.uniform(60, 110)
        self.waves: list[list[float]] = np.column_stack(
            [curvatures / wavenumbers**2, wavenumbers, rng.uniform(0, 2 * np.pi, 3)]
        ).tolist()

    def centre(self, x: float) -> tuple[float, float]:
        """Returns y and the heading of the lane's centre at x."""
        y = slope = 0.0
        for amplitude, wavenumber, phase in self.waves:
            y += amplitude * math.sin(wavenumber * x + phase)
            slope += amplitude * wavenumber * math.cos(wavenumber * x + phase)
        return y, math.atan(slope)

    def beside(self, x: Points, offset: Points | float) -> Points:
        """Returns the points on the ground that are `offset` metres right of the lane's centre at each x."""
        amplitude, wavenumber, phase = np.transpose(self.waves)
        angle = np.multiply.outer(x, wavenumber) + phase
        heading = np.arctan(np.cos(angle) @ (amplitude * wavenumber))
        return np.stack([x - offset * np.sin(heading), np.sin(angle) @ amplitude + offset * np.cos(heading)], axis=-1)

    def locate(self, x: float, y: float) -> tuple[float, float]:
        """Returns the x along the road and the offset of a point. It is the inverse of `beside`."""
        along, offset = x, 0.0
        for _ in range(4):
            centre_y, heading = self.centre(along)
            cos, sin = math.cos(heading), math.sin(heading)
            offset = (y - centre_y) * cos - (x - along) * sin
            along += ((x - along) * cos + (y - centre_y) * sin) * cos
        return along, offset


class Lane(AbstractLane):  # type: ignore[misc]
    """A lane of a layout, for highway-env. Its longitudinal coordinate is x times `direction`, plus `ORIGIN`."""

    ORIGIN = 1e7
    length = 2 * ORIGIN
    speed_limit = 30.0
    forbidden = False

    def __init__(self, layout: Layout, offset: float, direction: int) -> None:
        self.layout, self.offset, self.direction = layout, offset, direction
        self.located: dict[bytes, tuple[float, float]] = {}

    def position(self, longitudinal: float, lateral: float) -> Points:
        x = (longitudinal - self.ORIGIN) * self.direction
        return self.layout.beside(np.array(x), self.offset + lateral * self.direction)

    def local_coordinates(self, position: Points) -> tuple[float, float]:
        # Each car asks where every other car is, at every step.
        key = position.tobytes()
        if key not in self.located:
            if len(self.located) > 256:
                self.located.clear()
            x, offset = self.layout.locate(*position.tolist())
            self.located[key] = (self.ORIGIN + x * self.direction, (offset - self.offset) * self.direction)
        return self.located[key]

    def heading_at(self, longitudinal: float) -> float:
        _, heading = self.layout.centre((longitudinal - self.ORIGIN) * self.direction)
        return heading + (math.pi if self.direction < 0 else 0.0)

    def width_at(self, longitudinal: float) -> float:
        return LANE_WIDTH_M
