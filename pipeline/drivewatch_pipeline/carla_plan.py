"""Planning what to record in CARLA: passes that cover the routes, passes to calibrate on, and examples of weather."""

import logging
import time
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from drivewatch.errors import UserError
from drivewatch.settings import Settings
from drivewatch_monitor.training.footage import CALIBRATION_PREFIX
from drivewatch_pipeline.drive_plan import PlannedDrive, timed_drives
from drivewatch_sim.carla.owner import LEAST_FPS
from drivewatch_sim.carla.routes import Leg, plan_legs
from drivewatch_sim.carla.server import EGO_ROLES, Server, find_ego
from drivewatch_sim.carla.source import source_name
from drivewatch_sim.scenario import Conditions, Episode, Scenario, nominal_scenario, read_scenario
from drivewatch_sim.simulator import NoFrame

log = logging.getLogger(__name__)
CALIBRATION_SHARE = 0.25
"""Of the covered metres."""
SLOWEST_MPS = 1.5
"""A leg that is driven more slowly than this is given up, since the car is in a jam."""
EXAMPLE_M, EXAMPLE_RAMP_S = 60.0, 8.0
EXAMPLES = {
    "rain": (Conditions(rain=0.6), Conditions(rain=1)),
    "fog": (Conditions(fog=0.3), Conditions(fog=0.8)),
    "illumination": (Conditions(time_of_day=19), Conditions(time_of_day=23)),
}
"""Each name, with the conditions at the start and the end of its clip."""


@dataclass(frozen=True)
class FoundServer:
    """A server that answers, and how drivewatch would use it."""

    server: Server
    mode: str
    source: str
    in_use: bool
    """A running drivewatch owns it."""

    def fix_mode(self, settings: Settings) -> Settings:
        """Returns settings that keep to this mode, so that a plan is carried out as it was made."""
        if self.in_use:
            raise UserError("a running drivewatch is driving on this server; stop it first")
        return settings.model_copy(update={"carla": settings.carla.model_copy(update={"mode": self.mode})})


def await_server(settings: Settings) -> FoundServer:
    """Waits until the server answers, and logs what it waits for."""
    logged = ""
    while True:
        try:
            server = Server.open(settings.carla)
            mode, _, leftovers = server.choose_mode(settings.carla)
            in_use = not leftovers and find_ego(list(server.world.get_actors()), EGO_ROLES) is not None
            return FoundServer(server, "owner" if in_use else mode, source_name(settings, server.map_name), in_use)
        except (NoFrame, RuntimeError) as error:
            if str(error) != logged:
                logged = str(error)
                log.info("CARLA: %s", logged)
            time.sleep(1)


def plan_drives(settings: Settings, found: FoundServer, out: Path) -> list[PlannedDrive]:
    """Returns the nominal drives. In attach mode the route is someone else's, so they are counted in seconds.

    Passes that are only trained on take the longest steps that CARLA allows. Those that set the thresholds have the
    live frame rate, and other weather and traffic.
    """
    if found.mode != "owner" or not settings.collect.metres:
        return timed_drives(settings, out)
    try:
        town = found.server.world.get_map()
    except RuntimeError as error:
        raise UserError("CARLA did not send its map in time; a large one needs a higher carla.timeout_s") from error
    legs = plan_legs(town, read_scenario(settings.source.scenario), settings.collect.metres)
    if not legs:
        raise UserError("no route leads on from this map's spawn points")
    passes = [(leg, "route-", LEAST_FPS) for leg in legs]
    passes += [(leg, CALIBRATION_PREFIX, settings.camera.fps) for leg in _calibration_legs(legs)]
    drives = []
    for number, (leg, prefix, fps) in enumerate(passes):
        collect = settings.collect.model_copy(update={"seconds": _time_limit_s(leg)})
        scenario = nominal_scenario(collect, number)
        drives.append(PlannedDrive(out / f"{prefix}{scenario.seed:04}.mcap", scenario, leg, fps))
    return drives


def _calibration_legs(legs: list[Leg]) -> list[Leg]:
    """Returns the beginnings of legs from all over the plan, the live route's first."""
    wanted_m = CALIBRATION_SHARE * sum(leg.metres for leg in legs)
    halves = [replace(leg, metres=leg.metres / 2) for leg in (*legs[::2], *legs[1::2])]
    before_m = accumulate((leg.metres for leg in halves), initial=0.0)
    return [leg for leg, done_m in zip(halves, before_m, strict=False) if done_m < wanted_m]


def plan_examples(nominal: list[PlannedDrive], out: Path) -> dict[str, PlannedDrive]:
    """Returns a short drive in each kind of CARLA's own bad weather, by its name. Only owner mode can have any."""
    legs = [drive.leg for drive in nominal if drive.leg]
    examples = {}
    for number, (name, (first, last)) in enumerate(EXAMPLES.items() if legs else ()):
        leg = legs[number % len(legs)]
        leg = replace(leg, metres=min(EXAMPLE_M, leg.metres))
        episode = Episode(ramp_s=EXAMPLE_RAMP_S, set=last, expect=[name])
        scenario = Scenario(seed=number, seconds=_time_limit_s(leg), conditions=first, episodes=[episode])
        examples[name] = PlannedDrive(out / f"{name}.mcap", scenario, leg, LEAST_FPS)
    return examples


def _time_limit_s(leg: Leg) -> float:
    return 10 + leg.metres / SLOWEST_MPS
