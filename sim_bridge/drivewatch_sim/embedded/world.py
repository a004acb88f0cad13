"""The embedded world as a simulator."""

from drivewatch.messages import Frame, Truth
from drivewatch.settings import CameraSettings
from drivewatch_sim.effects import Effects
from drivewatch_sim.embedded.camera import Camera
from drivewatch_sim.embedded.layout import Layout
from drivewatch_sim.embedded.scenery import scenery_named
from drivewatch_sim.embedded.traffic import FULL_LOCK_RAD, Traffic
from drivewatch_sim.scenario import Scenario
from drivewatch_sim.simulator import Control, Observation, Simulator

RAIN_HAZE = 0.15


class EmbeddedWorld(Simulator):
    """Simulates and renders a scenario in this process."""

    name = "embedded"
    full_lock_rad = FULL_LOCK_RAD

    def __init__(self, scenario: Scenario, camera: CameraSettings) -> None:
        size, layout = (camera.width, camera.height), Layout(scenario.layout)
        self.scenario, self.fps, self.interval_s = scenario, camera.fps, 1 / camera.fps
        self.traffic = Traffic(scenario, layout)
        self.camera = Camera(size, layout, scenery_named(scenario.scenery))
        self.effects = Effects(size, scenario.seed)
        self.frames = 0

    def tick(self, control: Control) -> Observation | None:
        number, time, traffic = self.frames, self.frames / self.fps, self.traffic
        if self.scenario.seconds is not None and time >= self.scenario.seconds:
            return None
        if number:
            traffic.step(control, self.interval_s)
        self.frames += 1
        conditions, shift = self.scenario.at(time)
        fog = max(conditions.fog, RAIN_HAZE * (conditions.rain - 0.3))
        image, boxes = self.camera.render(traffic, fog, conditions.camouflage)
        jpeg = self.effects.capture(image, conditions)
        truth = Truth(
            frame=number,
            time=time,
            steering=traffic.autopilot_steering(),
            factors=conditions.factors(),
            shift=shift,
            boxes=boxes,
            lane_offset_m=traffic.lane_offset_m,
            in_lane=traffic.in_lane,
            collided=traffic.ego.crashed,
            distance_m=traffic.distance_m,
        )
        return Observation(Frame(frame=number, time=time, jpeg=jpeg, speed_mps=traffic.ego.speed), truth)
