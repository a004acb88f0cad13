"""The bridge's own driver among junctions, on the stand-in's grid of streets."""

import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from carla_support import Server, need_carla
from drivewatch.settings import load_settings
from drivewatch_sim.scenario import Scenario
from drivewatch_sim.simulator import Control


def drive(port, seconds, ego_share, jammed_s):
    from drivewatch_sim.carla import fleet, server

    fleet.JAMMED_S = jammed_s or fleet.JAMMED_S
    settings = load_settings(carla={"port": port}).carla
    opened = server.Server.open(settings)
    clock = opened.world.get_settings()
    clock.synchronous_mode, clock.fixed_delta_seconds = True, 0.05
    opened.world.apply_settings(clock)
    cars, ticks = fleet.Fleet(opened, settings.vehicle), []
    cars.line_up(Scenario(seed=0, traffic=12))
    for _ in range(20 * seconds):
        opened.world.tick()
        cars.observe()
        cars.drive(Control(speed_share=ego_share))
        places = [driver.pose.location for driver in cars.drivers]
        ticks.append(
            {
                "closest_m": min(a.distance(b) for a, b in itertools.combinations(places, 2)),
                "offset_m": abs(cars.ego.offset_m),
                "at_junction": cars.ego.at_junction,
                "speeds_mps": [driver.speed_mps for driver in cars.drivers],
            }
        )
    return {name: [tick[name] for tick in ticks] for name in ticks[0]}


@pytest.fixture
def driven():
    """The client gets a process of its own, since it can abort the one that it is in."""
    need_carla()
    server = Server().start("Grid")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda seconds, ego_share=1.0, jammed_s=None: pool.submit(
            drive, server.port, seconds, ego_share, jammed_s
        ).result()
    server.end()


def longest_stand_s(speeds_mps):
    return max(sum(run) for _, run in itertools.groupby(speed < 0.1 for speed in speeds_mps)) / 20


def test_cars_take_turns_at_junctions_without_lights_and_keep_their_lane(driven):
    ticks = driven(50)
    assert sum(ticks["at_junction"]) > 200
    assert min(ticks["closest_m"]) > 3
    assert max(ticks["offset_m"]) < 0.75
    assert max(map(longest_stand_s, zip(*ticks["speeds_mps"], strict=True))) < 10


def test_traffic_that_is_stuck_is_moved_on_and_a_stopped_ego_is_not(driven):
    ego, *traffic = map(longest_stand_s, zip(*driven(25, ego_share=0.0, jammed_s=4)["speeds_mps"], strict=True))
    assert ego == 25 and 3 < max(traffic) < 4.5
