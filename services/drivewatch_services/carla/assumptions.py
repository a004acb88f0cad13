"""The checks of `doctor --full`: each drives the bridge's own ego, and tests one thing that the bridge assumes."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from statistics import median

import carla
import cv2
import numpy as np

from drivewatch.errors import NotChecked, UserError
from drivewatch.images import Image, decode, resize
from drivewatch_sim.carla.driver import NOSE_M, STANDING_MPS
from drivewatch_sim.carla.owner import Owner
from drivewatch_sim.carla.routes import Leg, heading_change, plan_legs
from drivewatch_sim.carla.source import CarlaSource
from drivewatch_sim.carla.steering import GAIN_RANGE
from drivewatch_sim.scenario import Conditions, Episode, Scenario
from drivewatch_sim.simulator import Control, NoFrame, Observation

EMPTY_ROADS, STAND = Scenario(traffic=0), Control(0.0, 0.0)
MISSED_IMAGES = 5
RUN_UP_M, LONGEST_CYCLE_S, TRIED_LIGHTS = 40.0, 90.0, 6
STEERED_S, FARTHEST_OFFSET_M = 30.0, 0.75
LEAST_CHANGE_LEVELS = 4.0
WEATHERS = {"rain": Conditions(rain=1), "fog": Conditions(fog=0.8), "night": Conditions(time_of_day=23)}


class Assumptions:
    """Runs the checks in owner mode. Each returns what it found, or raises what is wrong."""

    def __init__(self, source: CarlaSource, evidence: dict[str, bytes]) -> None:
        """The checks add JPEGs to `evidence`, by name."""
        self.source, self.evidence = source, evidence

    @property
    def checks(self) -> dict[str, Callable[[], str]]:
        return {
            "tick rate": self.tick_rate,
            "frame matching": self.frame_matching,
            "steering gain": self.steering_gain,
            "lights": self.lights,
            "segmentation": self.segmentation,
            "rendered weather": self.rendered_weather,
        }

    @property
    def owner(self) -> Owner:
        if not isinstance(self.source.session, Owner):
            raise UserError("the bridge no longer owns the server; was it lost, or has another client come?")
        return self.source.session

    def _drive(
        self, scenario: Scenario, seconds: float, control: Control, leg: Leg | None = None
    ) -> Iterator[Observation]:
        self.source.begin(scenario.model_copy(update={"seconds": seconds}), leg)
        missed = 0
        while True:
            try:
                observation = self.source.tick(control)
            except NoFrame as no_frame:
                if (missed := missed + 1) > MISSED_IMAGES:
                    raise UserError(no_frame.why or "images are missing, or carry other frame numbers") from no_frame
                continue
            if observation is None:
                return
            yield observation

    def tick_rate(self) -> str:
        arrivals = [time.monotonic() for _ in self._drive(EMPTY_ROADS, 5, Control())]
        gaps_ms = 1000 * np.diff(arrivals)
        speed = 1000 / gaps_ms.mean() / self.source.fps
        return (
            f"a tick takes {np.median(gaps_ms):.0f} ms and at most {gaps_ms.max():.0f}, so {speed:.1f} times real time"
        )

    def frame_matching(self) -> str:
        """Checks that an image was taken where the ego is at the tick whose number it carries."""
        lags = []
        for _ in self._drive(EMPTY_ROADS, 20, Control(), self._bendiest_leg):
            ego, rig = self.owner.fleet.ego, self.owner.rig
            assert rig and rig.colour.taken_from
            if ego.speed_mps > 3:
                heading, mount = ego.pose.get_forward_vector(), rig.place
                behind = ego.pose.location - rig.colour.taken_from
                lags.append((behind.x * heading.x + behind.y * heading.y + mount.x) / ego.speed_mps * self.source.fps)
            if len(lags) == 40:
                break
        if not lags:
            raise UserError("the ego never reached 3 m/s")
        if abs(lag := median(lags)) > 0.5:
            raise UserError(f"images lag the ego's pose by {lag:.1f} ticks, so steering labels belong to other frames")
        return f"each tick has its image, whose pose is within {abs(lag):.2f} ticks of the ego's"

    @cached_property
    def _bendiest_leg(self) -> Leg:
        town = self.owner.fleet.map

        def turning_rad(leg: Leg) -> float:
            ways = [town.get_waypoint(leg.start.location)]
            while len(ways) < 12 and (onward := ways[-1].next(10)):
                ways.append(onward[0])
            return sum(abs(heading_change(*pair)) for pair in itertools.pairwise(ways))

        if not (legs := plan_legs(town, EMPTY_ROADS, 3000)):
            raise NotChecked("no route leads on from this map's spawn points")
        return max(legs, key=turning_rad)

    def steering_gain(self) -> str:
        drive = self._drive(EMPTY_ROADS, STEERED_S, Control(), self._bendiest_leg)
        offset_m = max(abs(each.truth.lane_offset_m) for each in drive if each.truth)
        rack = self.owner.fleet.ego.rack
        assert rack
        found = (
            f"lock {math.degrees(rack.lock_rad):.0f}°, wheelbase {rack.wheelbase_m:.2f} m, gain {rack.gain:.2f}; "
            f"at most {offset_m:.2f} m off the lane's centre"
        )
        if rack.gain in GAIN_RANGE or offset_m > FARTHEST_OFFSET_M:
            raise UserError(f"{found}. The ego does not turn as its physics say; try another carla.vehicle")
        return found

    def lights(self) -> str:
        """Drives up to lights until one is red, and checks that the ego stops before its line and later drives on."""
        fleet = self.owner.fleet
        lights = len(fleet.server.world.get_actors().filter("traffic.traffic_light"))
        if not lights:
            raise NotChecked("this map has no traffic lights")
        if not fleet.lines.lights:
            raise UserError(f"none of the {lights} lights names a stop line")
        for _ in range(TRIED_LIGHTS):
            if (leg := self._run_up_to_red()) and (found := self._wait_at_light(leg)):
                return f"{lights} lights with {len(fleet.lines.lights)} stop lines; {found}"
        raise UserError(
            f"none of {TRIED_LIGHTS} red lights held the ego; are they frozen, or their stop lines misplaced?"
        )

    def _run_up_to_red(self) -> Leg | None:
        """Returns a leg that leads up to a random red light."""
        fleet = self.owner.fleet
        for index in np.random.default_rng(self.owner.server_frame).permutation(len(fleet.lines.lights)):
            place = fleet.lines.places[index] - 2 * fleet.lines.headings[index]  # clear of the junction's lanes
            before = fleet.map.get_waypoint(carla.Location(place.real, place.imag))
            if fleet.lines.lights[index].state == carla.TrafficLightState.Red and (ways := before.previous(RUN_UP_M)):
                return replace(Leg.at(ways[0], math.inf), patience_s=math.inf)
        return None

    def _wait_at_light(self, leg: Leg) -> str:
        """Returns how the ego stopped and drove on, or nothing if no light held it on this leg."""
        gap_m, flagged = None, False
        for observation in self._drive(EMPTY_ROADS, LONGEST_CYCLE_S, Control(), leg):
            ego = self.owner.fleet.ego
            flagged |= ego.vehicle.is_at_traffic_light()
            if gap_m is None and ego.speed_mps < STANDING_MPS and ego.to_stop_line_m < RUN_UP_M / 4:
                gap_m = ego.to_stop_line_m - NOSE_M
                self.evidence["red-light"] = observation.frame.jpeg
            if self.owner.distance_m > RUN_UP_M + 10:
                break
        else:
            raise UserError(f"the ego did not get past a light in {LONGEST_CYCLE_S:g} s; are the lights frozen?")
        if gap_m is not None and not flagged:
            raise UserError("the server has no trigger box at the stop line where the ego waited")
        return "" if gap_m is None else f"the ego waited {gap_m:.1f} m before one, and drove on at green"

    def segmentation(self) -> str:
        *_, last = self._drive(Scenario(traffic=0, lead_car=True), 0.5, STAND, self._bendiest_leg)
        self.evidence["lead-car"] = last.frame.jpeg
        height, width, _ = decode(last.frame.jpeg).shape
        boxes = last.truth.boxes if last.truth else None
        if boxes is None:
            raise UserError("the instance segmentation camera sends no images")
        if any(box.bottom >= height and box.right - box.left > width / 2 for box in boxes):
            raise UserError("the ego's own bonnet gets a box, so instance ids are not actor ids")
        if not (cars := [box for box in boxes if box.label == "vehicle"]):
            raise UserError("a car 25 m ahead gets no box, so the classes are not those of 0.9.16")
        return f"with a car ahead, {len(cars)} of {len(boxes)} boxes are vehicles, and the bonnet has none"

    def rendered_weather(self) -> str:
        """Checks that each weather changes the image, and that the image is as before once the rain has ended."""
        steps = {"clear": Conditions(rain=0), **WEATHERS, "clear-again": Conditions(rain=0)}
        episodes = [Episode(start_s=2 * at, end_s=2 * at + 2, set=each) for at, each in enumerate(steps.values())]
        scenario = Scenario(traffic=0, episodes=episodes)
        jpegs = {int(each.frame.time // 2): each.frame.jpeg for each in self._drive(scenario, 2 * len(steps), STAND)}
        images: dict[str, Image] = {}
        for name, jpeg in zip(steps, jpegs.values(), strict=True):
            self.evidence[name] = jpeg
            images[name] = resize(decode(jpeg), (160, 90))
        changes = {name: float(cv2.absdiff(images[name], images["clear"]).mean()) for name in list(steps)[1:]}
        found = "grey levels of change: " + ", ".join(f"{name} {level:.0f}" for name, level in changes.items())
        if unseen := [name for name in WEATHERS if changes[name] < LEAST_CHANGE_LEVELS]:
            raise UserError(f"{found}. The camera does not show {' or '.join(unseen)}; run the server at Epic quality")
        if changes["clear-again"] > min(changes[name] for name in WEATHERS):
            raise UserError(f"{found}. The image does not return to what it was")
        return found
