"""The bridge's own driver among junctions, on the stand-in's grid of streets."""

import itertools
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import pytest

from carla_support import Server, need_carla
from drivewatch.settings import load_settings
from drivewatch_sim.scenario import Scenario
from drivewatch_sim.simulator import Control
from standin_maps import grid


def drive(port, seconds, ego_share=1.0, jammed_s=None, speed_mps=12, active_m=None):
    from drivewatch_sim.carla import fleet, server

    fleet.JAMMED_S = jammed_s or fleet.JAMMED_S
    settings = load_settings(carla={"port": port}).carla
    opened = server.Server.open(settings)
    clock = opened.world.get_settings()
    clock.synchronous_mode, clock.fixed_delta_seconds = True, 0.05
    if active_m:
        clock.actor_active_distance = fleet.TRAFFIC_RANGE_M = active_m
    opened.world.apply_settings(clock)
    cars, ticks = fleet.Fleet(opened, settings.vehicle), []
    cars.line_up(Scenario(seed=0, traffic=12, speed_mps=speed_mps))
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
def server():
    need_carla()
    server = Server()
    yield server
    server.end()


def driven(server, seconds, **options):
    """The client gets a process of its own, since it can abort the one that it is in."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(drive, server.port, seconds, **options).result()


def longest_stand_s(speeds_mps):
    return max(sum(run) for _, run in itertools.groupby(speed < 0.1 for speed in speeds_mps)) / 20


def test_cars_take_turns_at_junctions_without_lights_and_keep_their_lane(server):
    ticks = driven(server.start("Grid"), 50)
    assert sum(ticks["at_junction"]) > 200
    assert min(ticks["closest_m"]) > 3
    assert max(ticks["offset_m"]) < 0.75
    assert max(map(longest_stand_s, zip(*ticks["speeds_mps"], strict=True))) < 10


def test_traffic_that_is_stuck_is_moved_on_and_a_stopped_ego_is_not(server):
    ego, *traffic = map(
        longest_stand_s, zip(*driven(server.start("Grid"), 25, ego_share=0.0, jammed_s=4)["speeds_mps"], strict=True)
    )
    assert ego == 25 and 3 < max(traffic) < 4.5


@pytest.mark.parametrize(("speed_mps", "gain"), [(12, 1.0), (25, 0.7)])
def test_no_red_light_is_run_and_the_lane_is_kept_at_any_speed_and_steering_gain(server, speed_mps, gain):
    server.start("Lights").state(gain=gain, limit_kmh=3.6 * speed_mps)
    ticks, state = driven(server, 45, speed_mps=speed_mps), server.state()
    assert state["lights_passed"] > 10 and state["red_lights_run"] == 0
    assert max(map(max, ticks["speeds_mps"])) > 0.8 * speed_mps and max(ticks["offset_m"]) < 0.65


def test_a_large_map_stays_awake_around_the_ego_and_its_traffic(server):
    server.start("Grid").state(large=True)
    ego, *traffic = zip(*driven(server, 10, active_m=90)["speeds_mps"], strict=True)
    assert max(ego) > 4 and all(max(speeds) > 1 for speeds in traffic)


def junction_ahead(opendrive):
    import carla

    from drivewatch_sim.carla.driver import Driver

    start = carla.Map("", opendrive).get_waypoint_xodr(0, -1, 1.0)
    driver = Driver(None, start, 10, SimpleNamespace(light_at=lambda _: None))
    in_junction = [way.is_junction for way in driver.route]
    return [inside for inside, _ in itertools.groupby(in_junction)], len(driver.through_junction), in_junction


def test_a_car_gives_way_only_for_its_next_junction_so_a_queue_cannot_wait_for_its_own_tail():
    need_carla()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        stretches, claimed, in_junction = pool.submit(junction_ahead, grid(22)[0]).result()
    assert stretches[:4] == [False, True, False, True], "two junctions are in sight"
    assert claimed == in_junction.index(False, in_junction.index(True)) - in_junction.index(True)


def planned_metres(opendrive, places, most_m):
    import carla

    from drivewatch_sim.carla.routes import plan_legs

    town = carla.Map("", opendrive)
    points = [carla.Transform(carla.Location(x, y), carla.Rotation(yaw=math.degrees(yaw))) for x, y, yaw in places]
    with_points = SimpleNamespace(get_spawn_points=lambda: points, get_waypoint=town.get_waypoint)
    return [[leg.metres for leg in plan_legs(with_points, Scenario(seed=seed), most_m)] for seed in range(8)]


@pytest.mark.parametrize(("most_m", "least_m"), [(500, 450), (100_000, 24 * 202)])
def test_a_plan_keeps_to_its_length_or_passes_every_street_once(most_m, least_m):
    need_carla()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        plans = pool.submit(planned_metres, *grid(220), most_m).result()
    assert all(0.75 * least_m < sum(legs) <= min(most_m, 24 * 225) and max(legs) < 450 for legs in plans)
