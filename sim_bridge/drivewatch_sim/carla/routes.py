"""The routes that the bridge's driver takes, and a plan of legs that passes each place on them once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import carla
import numpy as np

from drivewatch_sim.scenario import Scenario

STEP_M = 1.0
FORK_SIGHT_M = 15.0
PLACE_M = 5.0
"""A lane is divided into places of this length."""
SHORTEST_LEG_M, LONGEST_LEG_M = 15.0, 400.0
DROP_M = 0.3
"""A car is set down from this high above the road."""
Place = tuple[int, int, int, int]


@dataclass(frozen=True)
class Leg:
    """A piece of the driver's route. It holds plain numbers, since CARLA's value types cannot be copied."""

    location: tuple[float, float, float]
    pitch_deg: float
    yaw_deg: float
    metres: float
    patience_s: float = 0.5
    """Cars stand at a red light only for long enough to have been seen there."""

    @classmethod
    def at(cls, waypoint: carla.Waypoint, metres: float) -> "Leg":
        place, rotation = waypoint.transform.location, waypoint.transform.rotation
        return cls((place.x, place.y, place.z + DROP_M), rotation.pitch, rotation.yaw, metres)

    @property
    def start(self) -> carla.Transform:
        return carla.Transform(carla.Location(*self.location), carla.Rotation(self.pitch_deg, self.yaw_deg))


def turn_between(first: carla.Transform, second: carla.Transform) -> float:
    """Returns the change of heading from one pose to another, in radians."""
    return math.radians((second.rotation.yaw - first.rotation.yaw + 180) % 360 - 180)


def heading_change(first: carla.Waypoint, second: carla.Waypoint) -> float:
    return turn_between(first.transform, second.transform)


def next_waypoint(last: carla.Waypoint) -> carla.Waypoint | None:
    """Returns the waypoint one step on, along the straightest branch of a fork. Returns None where the road ends."""
    ways = last.next(STEP_M)
    if len(ways) < 2:
        return ways[0] if ways else None
    return min(ways, key=lambda way: abs(heading_change(last, (way.next(FORK_SIGHT_M) or [way])[0])))


def place_of(waypoint: carla.Waypoint) -> Place:
    return waypoint.road_id, waypoint.section_id, waypoint.lane_id, int(waypoint.s // PLACE_M)


def spawn_order(points: Sequence[carla.Transform], scenario: Scenario) -> list[carla.Transform]:
    """Returns the spawn points in the order in which a scenario tries them for its ego."""
    return [
        points[index] for index in np.random.default_rng([scenario.seed, scenario.layout, 9]).permutation(len(points))
    ]


def plan_legs(town: carla.Map, live: Scenario, most_m: float) -> list[Leg]:
    """Returns legs that cover the route of the live scenario, and then those from the other spawn points.

    A route is followed until it joins one that is already planned. Planning ends at `most_m`.
    """
    seen: set[Place] = set()
    routes: list[list[carla.Waypoint]] = []
    for point in spawn_order(town.get_spawn_points(), live):
        room = int(most_m / STEP_M) - sum(map(len, routes))
        if room <= 0:
            break
        route, joins = _follow(town.get_waypoint(point.location), seen, room)
        # The live route stays first. Any other is extended backwards, so that the car need not be set down twice.
        onward = next((each for each in routes[1:] if place_of(each[0]) == joins), None)
        if onward:
            onward[:0] = route
        elif route:
            routes.append(route)
    return [leg for route in routes for leg in _cut(route)]


def _follow(waypoint: carla.Waypoint | None, seen: set[Place], steps: int) -> tuple[list[carla.Waypoint], Place | None]:
    """Returns the route up to the first place that has been seen, and that place. Adds its own places to `seen`."""
    route: list[carla.Waypoint] = []
    current = None
    while waypoint is not None and len(route) < steps:
        place = place_of(waypoint)
        if place != current and place in seen:
            return route, place
        seen.add(current := place)
        route.append(waypoint)
        waypoint = next_waypoint(waypoint)
    return route, None


def _cut(route: list[carla.Waypoint]) -> Iterator[Leg]:
    """Cuts a route into legs of similar length. None begins in a junction, where lanes overlap."""
    share = len(route) / math.ceil(len(route) * STEP_M / LONGEST_LEG_M)
    starts: list[int] = []
    for index, waypoint in enumerate(route):
        if index >= len(starts) * share and not waypoint.is_junction:
            starts.append(index)
    for start, stop in zip(starts, [*starts[1:], len(route)], strict=False):
        if (metres := (stop - start) * STEP_M) >= SHORTEST_LEG_M:
            yield Leg.at(route[start], metres)
