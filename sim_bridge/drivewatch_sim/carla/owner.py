"""Owner mode: the bridge ticks the server, and has its own ego, traffic and weather."""

import logging
from collections import deque
from dataclasses import dataclass

import carla

from drivewatch.errors import UserError
from drivewatch.images import Image
from drivewatch.messages import Frame, Stream, Truth
from drivewatch.settings import Settings
from drivewatch_sim.carla.fleet import Fleet
from drivewatch_sim.carla.routes import Leg
from drivewatch_sim.carla.sensors import Rig, pixels
from drivewatch_sim.carla.server import Server, find_ego
from drivewatch_sim.carla.session import Session
from drivewatch_sim.carla.weather import SCRIPTED, takes_weather, weather_for
from drivewatch_sim.effects import Effects
from drivewatch_sim.scenario import Conditions, Scenario
from drivewatch_sim.simulator import Control, NoFrame, Observation

log = logging.getLogger(__name__)
LEAST_FPS = 10.0
"""CARLA's physics takes no longer steps."""
SETTLING_TICKS = 20
"""The ticks allowed for the car to drop onto its wheels, the subscriptions to begin and the exposure to adapt."""
IMAGE_WAIT_S = 2.0
MISSING_IMAGES_TOLERATED = 2
WORLD_CHECK_TICKS = 20
FOREIGN_TICKS, FOREIGN_TICK_WINDOW = 3, 100
CAR_WIDTH_M = 2.0


@dataclass(frozen=True)
class OriginalState:
    """The server's settings and weather before the bridge changed them."""

    world_id: int
    settings: carla.WorldSettings
    weather: carla.WeatherParameters


class Owner(Session):
    """A session that runs the server in synchronous mode, and drives its own ego through a scenario."""

    def __init__(self, server: Server, settings: Settings, boxes: bool, original: OriginalState) -> None:
        super().__init__(server, settings, boxes)
        self.original, self.step_s = original, 0.0
        if settings.camera.fps < LEAST_FPS:
            raise UserError(f"CARLA's physics needs a camera.fps of at least {LEAST_FPS:g}")
        self.fleet = Fleet(server, settings.carla.vehicle)
        self.collisions: deque[str] = deque(maxlen=10)
        self.invasions: deque[int] = deque(maxlen=10)
        self.jumps: deque[bool] = deque(maxlen=FOREIGN_TICK_WINDOW)
        self.server_frame = self.missing = 0
        self.weather: dict[str, float] = {}
        self.was_in_lane, self.taken_over = True, False

    def begin(self, scenario: Scenario, leg: Leg | None, fps: float) -> None:
        if scenario.stopped_cars:
            raise UserError("`stopped_cars` is for the embedded world; in CARLA, spawn them with a client of your own")
        super().begin(scenario, leg, fps)
        size, (vehicle, *_) = (self.settings.camera.width, self.settings.camera.height), self.settings.source.vehicles
        self.streams = {name: Stream(vehicle, name) for name in self.settings.cameras_of(vehicle)}
        self.effects = {
            name: Effects(size, fps, scenario.seed + 1000 * place, grain=0) for place, name in enumerate(self.streams)
        }
        if self.step_s != 1 / fps:
            wanted, self.step_s = self.world.get_settings(), 1 / fps
            wanted.synchronous_mode, wanted.no_rendering_mode, wanted.fixed_delta_seconds = True, False, self.step_s
            wanted.substepping, wanted.max_substep_delta_time, wanted.max_substeps = True, 0.01, 10
            self.world.apply_settings(wanted)
        self.fleet.line_up(scenario, leg)
        if self.rig is None:
            self.rig = Rig(self.world, self.fleet.ego.vehicle, self.settings)
            self.rig.add_cameras(self.labels_boxes)
            centre = carla.Transform()
            self.rig.add("sensor.other.collision", lambda e: self.collisions.append(e.other_actor.type_id), {}, centre)
            self.rig.add("sensor.other.lane_invasion", lambda event: self.invasions.append(event.frame), {}, centre)
        # After the camera: rain reaches only the cameras that exist when it is set.
        initial, _ = scenario.at(0)
        if not takes_weather(self.world, initial) and SCRIPTED & scenario.scripted:
            raise UserError("this CARLA server ignores weather, as 0.10.0 does, and the scenario scripts weather")
        self.weather = {}
        self._settle()

    def _settle(self) -> None:
        for _ in range(SETTLING_TICKS):
            self.fleet.drive(Control(0.0, 0.0))
            self.server_frame = self.world.tick()
        self.fleet.observe()
        self.collisions.clear()
        self.invasions.clear()

    def tick(self, control: Control) -> Observation | None:
        assert self.scenario and self.rig
        number, self.time = self.frames, self.frames / self.fps
        if self.scenario.seconds is not None and self.time >= self.scenario.seconds:
            return None
        if self.leg and self.distance_m >= self.leg.metres:
            return None
        main, *_ = self.streams
        conditions, shift = self.scenario.at(self.time, self.streams[main])
        if self.weather != (weather := conditions.model_dump(include=SCRIPTED)):
            self.weather = weather
            self.world.set_weather(weather_for(conditions))
        # The last command answered an older image if one went missing since.
        self.fleet.drive(Control(control.steering, 0.0) if self.missing else control)
        self._advance()
        self.frames += 1
        self.distance_m += self.fleet.ego.speed_mps * self.step_s
        image = self.rig.colour.take(self.server_frame, IMAGE_WAIT_S)
        self.missing = self.missing + 1 if image is None else 0
        if image is None:
            why = "CARLA's camera sends no images" if self.missing > MISSING_IMAGES_TOLERATED else ""
            raise NoFrame(why, retry_s=0)
        ego = self.fleet.ego
        frame = Frame(
            frame=number,
            time=self.time,
            jpeg=self._capture(main, pixels(image)),
            speed_mps=ego.speed_mps,
            applied_steering=ego.applied_steering,
            in_junction=ego.at_junction,
        )
        others = self.rig.other_images(self.server_frame, IMAGE_WAIT_S)
        jpegs = {name: self._capture(name, other) for name, other in others.items()}
        observation = self.rig.observation(frame, self._truth(number, conditions, shift), jpegs)
        for other in observation.others:
            assert other.truth
            conditions, other.truth.shift = self.scenario.at(self.time, other.truth.stream)
            other.truth.factors = conditions.factors()
        return observation

    def _capture(self, camera: str, image: Image) -> bytes:
        """Returns a camera's JPEG. CARLA draws the weather, and what happens inside the camera is added here."""
        assert self.scenario
        conditions, _ = self.scenario.at(self.time, self.streams[camera])
        return self.effects[camera].capture(
            image, conditions.model_copy(update=Conditions().model_dump(include=SCRIPTED))
        )

    def _advance(self) -> None:
        before, self.server_frame = self.server_frame, self.world.tick()
        self.jumps.append(self.server_frame != before + 1)
        if sum(self.jumps) >= FOREIGN_TICKS:
            self.taken_over = True
            raise RuntimeError("another client has begun to tick")
        if self.frames % WORLD_CHECK_TICKS == 0:
            if self.server.reloaded():
                raise RuntimeError("another client loaded a map")
            if self.settings.carla.mode == "auto" and find_ego(
                list(self.world.get_actors()), self.settings.carla.roles
            ):
                # One that never ticks needs the server to run by itself again. The first tick seen may be our own.
                self.taken_over = self.server.is_ticking() and self.server.is_ticking()
                raise RuntimeError("another client has spawned an ego")
        self.fleet.observe()

    def _truth(self, number: int, conditions: Conditions, shift: list[str]) -> Truth:
        assert self.rig
        ego, hit = self.fleet.ego, list(self.collisions)
        crossed = bool(self.invasions) and self.invasions.pop() > 0
        within = abs(ego.offset_m) <= (ego.route[0].lane_width - CAR_WIDTH_M) / 2
        truth = Truth(
            frame=number,
            time=self.time,
            steering=None if ego.at_junction else ego.steering(),
            factors=conditions.factors(),
            shift=shift,
            boxes=self.rig.boxes(self.server_frame, IMAGE_WAIT_S),
            lane_offset_m=ego.offset_m,
            in_lane=ego.at_junction or (within and not crossed),
            collided=bool(hit),
            distance_m=self.distance_m,
        )
        if self.was_in_lane and not truth.in_lane and not self.labels_boxes:  # `collect` swerves on purpose
            log.warning("CARLA: lane invasion at %.2f s", self.time)
        self.was_in_lane = truth.in_lane
        if hit or ego.lost:
            what = f"collision with {hit[0]}" if hit else "the ego is off its route"
            log.warning("CARLA: %s at %.2f s; it is put back on a spawn point", what, self.time)
            self.fleet.put_back(0)
            self._settle()
        return truth

    def _vehicles(self) -> list[carla.Actor]:
        return [driver.vehicle for driver in self.fleet.drivers]

    def _restore(self) -> None:
        """Restores the server's settings and weather, unless another client has taken over and now owns them."""
        if not self.taken_over:
            self.world.set_weather(self.original.weather)
            self.world.apply_settings(self.original.settings)
