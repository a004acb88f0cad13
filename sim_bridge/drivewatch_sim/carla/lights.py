"""Where each traffic light stops a lane, so that a driver sees it long before CARLA's 3 m trigger box."""

import cmath
import math

import carla
import numpy as np

NEAR_M, SAME_WAY_RAD = 0.8, math.radians(40)


def _pose(waypoint: carla.Waypoint) -> tuple[complex, complex]:
    """Returns a waypoint's place, and its heading as a unit vector."""
    transform = waypoint.transform
    return complex(transform.location.x, transform.location.y), cmath.rect(1, math.radians(transform.rotation.yaw))


class StopLines:
    """The stop lines of a world's traffic lights. They come from the map, as the server's own trigger boxes do."""

    def __init__(self, world: carla.World) -> None:
        lines = [
            (light, *_pose(waypoint))
            for light in world.get_actors().filter("traffic.traffic_light")
            for waypoint in light.get_affected_lane_waypoints()
            if waypoint is not None
        ]
        self.lights: list[carla.TrafficLight] = [light for light, _, _ in lines]
        self.places = np.array([place for _, place, _ in lines], complex)
        self.headings = np.array([heading for _, _, heading in lines], complex)

    def light_at(self, waypoint: carla.Waypoint) -> carla.TrafficLight | None:
        """Returns the light whose stop line is at this waypoint, for traffic that goes its way."""
        place, heading = _pose(waypoint)
        here = (abs(self.places - place) < NEAR_M) & (abs(np.angle(self.headings / heading)) < SAME_WAY_RAD)
        return self.lights[here.argmax()] if here.any() else None
