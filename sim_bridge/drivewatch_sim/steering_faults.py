"""Damaging a controller as a scenario scripts it."""

from drivewatch.messages import Frame
from drivewatch_sim.lag import Lag
from drivewatch_sim.scenario import Scenario


class SteeringFaults:
    """Applies a scenario's steering bias, gain and lag to what any controller steers."""

    def __init__(self, scenario: Scenario, fps: float) -> None:
        self.scenario, self.fps = scenario, fps
        self.lags: dict[str, Lag[float]] = {}

    def __call__(self, frame: Frame, steering: float) -> float:
        conditions, _ = self.scenario.at(frame.time, frame.stream)
        lag = self.lags.setdefault(frame.vehicle, Lag(self.fps))
        return conditions.steering_bias + conditions.steering_gain * lag.delayed(steering, conditions.steering_lag_s)
