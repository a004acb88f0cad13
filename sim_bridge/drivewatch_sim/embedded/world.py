"""The embedded world as a simulator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from drivewatch.messages import DEFAULT_CAMERA, DEFAULT_VEHICLE, Frame, Stream, Truth
from drivewatch.settings import CameraSettings
from drivewatch_sim.effects import Effects
from drivewatch_sim.embedded.camera import Camera
from drivewatch_sim.embedded.layout import Layout
from drivewatch_sim.embedded.scenery import scenery_named
from drivewatch_sim.embedded.traffic import FULL_LOCK_RAD, Traffic
from drivewatch_sim.lag import Lag
from drivewatch_sim.scenario import Scenario
from drivewatch_sim.simulator import Control, Observation, Simulator

RAIN_HAZE = 0.15


class EmbeddedWorld(Simulator):
    """Simulates and renders a scenario in this process."""

    name = "embedded"
    full_lock_rad = FULL_LOCK_RAD

    def __init__(
        self,
        scenario: Scenario,
        camera: CameraSettings,
        yaws_deg: Mapping[str, float] | None = None,
        vehicle: str = DEFAULT_VEHICLE,
        latency_frames: int = 0,
    ) -> None:
        """Builds the world of one vehicle.

        `yaws_deg` has its cameras, the main one first; by default just `front`. Each control takes effect
        `latency_frames` late.
        """
        size, layout, scenery = (camera.width, camera.height), Layout(scenario.layout), scenery_named(scenario.scenery)
        self.scenario, self.fps, self.interval_s = scenario, camera.fps, 1 / camera.fps
        self.traffic = Traffic(scenario, layout)
        self.cameras = {
            Stream(vehicle, name): (
                Camera(size, layout, scenery, yaw_deg),
                Effects(size, camera.fps, scenario.seed + 1000 * place),
            )
            for place, (name, yaw_deg) in enumerate((yaws_deg or {DEFAULT_CAMERA: 0.0}).items())
        }
        self.frames, self.controls, self.latency_s = 0, Lag[Control](camera.fps), latency_frames / camera.fps

    def tick(self, control: Control) -> Observation | None:
        number, time = self.frames, self.frames / self.fps
        if self.scenario.seconds is not None and time >= self.scenario.seconds:
            return None
        control = self.controls.delayed(control, self.latency_s)
        if number:
            self.traffic.step(control, self.interval_s)
        self.frames += 1
        main, *others = (self._observe(stream, number, time) for stream in self.cameras)
        return replace(main, others=others)

    def _observe(self, stream: Stream, number: int, time: float) -> Observation:
        (camera, effects), traffic = self.cameras[stream], self.traffic
        conditions, shift = self.scenario.at(time, stream)
        fog = max(conditions.fog, RAIN_HAZE * (conditions.rain - 0.3))
        image, boxes = camera.render(traffic, fog, conditions.camouflage)
        origin: dict[str, Any] = {**stream._asdict(), "frame": number, "time": time}
        truth = Truth(
            **origin,
            steering=traffic.autopilot_steering(),
            factors=conditions.factors(),
            shift=shift,
            boxes=boxes,
            lane_offset_m=traffic.lane_offset_m,
            in_lane=traffic.in_lane,
            collided=traffic.ego.crashed,
            distance_m=traffic.distance_m,
        )
        jpeg, cameras = effects.capture(image, conditions), [each.camera for each in self.cameras]
        frame = Frame(**origin, jpeg=jpeg, cameras=cameras, speed_mps=traffic.ego.speed)
        frame.applied_steering = traffic.applied_steering
        return Observation(frame, truth)
