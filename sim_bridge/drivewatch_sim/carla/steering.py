"""From drivewatch's steering values to those that make a CARLA vehicle turn as much."""

import math

import carla
import numpy as np

FULL_LOCK_RAD, WHEELBASE_M = math.radians(70), 2.9
"""A steering value means the curve that a bicycle of this wheelbase drives, at any speed and in any vehicle."""
GAIN_RANGE = (0.5, 1.2)
PRIOR_WEIGHT, MEMORY_M = 0.002, 300.0
"""The gain starts at 1, with the weight of a metre or two of cornering, and forgets over this distance."""
LEAST_STEP_M, LONGEST_STEP_M = 0.05, 5.0


class SteeringRack:
    """Converts steering for one vehicle, by its wheels and its steering curve.

    What those leave out, such as Ackermann geometry and tyre slip, is one gain, which it learns from how the car turns.
    """

    def __init__(self, vehicle: carla.Vehicle) -> None:
        physics = vehicle.get_physics_control()
        front, rear = physics.wheels[0], physics.wheels[-2]
        self.lock_rad = math.radians(front.max_steer_angle) or FULL_LOCK_RAD
        # Positions are in centimetres, and all zero until a new vehicle has met a tick.
        self.wheelbase_m = front.position.distance(rear.position) / 100 or WHEELBASE_M
        self.curve = np.array([(point.x, point.y) for point in physics.steering_curve] or [(0.0, 1.0)]).T
        """The share of the lock that is left, by the speed in km/h."""
        self.wheel_rad = 0.0
        """The angle that the latest control asked for, before the gain."""
        self.agreement = self.weight = PRIOR_WEIGHT

    @property
    def gain(self) -> float:
        return float(np.clip(self.agreement / self.weight, *GAIN_RANGE))

    def control_for(self, steering: float, speed_mps: float) -> float:
        """Returns CARLA's `steer` for a steering value."""
        wanted_rad = math.atan(math.tan(steering * FULL_LOCK_RAD) * self.wheelbase_m / WHEELBASE_M)
        lock_rad = self.lock_rad * float(np.interp(3.6 * speed_mps, *self.curve))
        steer = max(-1.0, min(1.0, wanted_rad / (self.gain * lock_rad)))
        self.wheel_rad = steer * lock_rad
        return steer

    def note_motion(self, turned_rad: float, moved_m: float) -> None:
        """Takes how far the vehicle has turned and moved under the latest control."""
        if LEAST_STEP_M < moved_m < LONGEST_STEP_M:
            found_rad, kept = math.atan(self.wheelbase_m * turned_rad / moved_m), math.exp(-moved_m / MEMORY_M)
            self.agreement = (
                kept * (self.agreement - PRIOR_WEIGHT) + PRIOR_WEIGHT + moved_m * self.wheel_rad * found_rad
            )
            self.weight = kept * (self.weight - PRIOR_WEIGHT) + PRIOR_WEIGHT + moved_m * self.wheel_rad**2
