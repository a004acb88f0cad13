"""The real CARLA client, against the stand-in server."""

import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from carla_support import Server, need_carla, relabelled, share_seen
from drivewatch.bundle import load_bundle
from drivewatch.drives import open_drives
from drivewatch.recording import Recording
from drivewatch.settings import load_settings
from drivewatch.topics import COMMAND, FRAME, TRUTH
from support import AMPLE_BUDGETS, Subscriber, cli, eventually

RAIN = 'traffic = 2\nspeed_mps = 9\n[[episodes]]\nstart_s = 5\nend_s = 7\nset = { rain = 0.9 }\nexpect = ["rain"]\n'
CHANGES = ("tick_cue", "set_episode_settings", "set_weather_parameters", "control", "load_new_episode")


@pytest.fixture
def server():
    need_carla()
    server = Server()
    yield server
    server.end()


@pytest.fixture
def config(config, server, defaults, tmp_path):
    relabelled(defaults.bundle_path, tmp_path / "bundle")
    (tmp_path / "rain.toml").write_text(RAIN)
    (tmp_path / "calm.toml").write_text("traffic = 0\n")
    source = '[source]\nkind = "carla"\nscenario = "calm.toml"\n'
    config.write_text(f'bundle = "bundle"\n{config.read_text()}{source}[carla]\nport = {server.port}\ntimeout_s = 3\n')
    return config


@pytest.fixture
def subscriber(config):
    with Subscriber(load_settings(config).bus.gateway) as subscriber:
        yield subscriber


def left_as_found(server):
    state = server.state()
    return state["as_found"] and not state["actors"]


def moving(server):
    return eventually(lambda: (ego := server.ego()) and ego["speed"] > 2)


def test_it_waits_for_the_server_drives_through_an_alarm_and_tidies_up(start, server, config, subscriber, tmp_path):
    recording = tmp_path / "run.mcap"
    run = start("up", "--config", config, "--scenario", tmp_path / "rain.toml", "--seconds", 11, "--record", recording)
    subscriber.next(
        "alarm.health", state="starting", problems={"bridge": f"waiting for CARLA at 127.0.0.1, port {server.port}"}
    )
    server.start().state(refused_spawns=1)
    assert subscriber.next("alarm.ood", alarm=True)["reasons"] == ["rain"]
    assert run.wait() == 0
    assert "owner mode on Meadow, since the server is idle" in run.output
    assert left_as_found(server)
    recorded = Recording(recording)
    assert recorded.source == "carla Meadow fov=90 camera=2,1.6"
    speeds = {round(frame.time, 1): frame.speed_mps for frame in recorded.messages([FRAME])}
    assert speeds[5] > 6 and speeds[7] < 7.5 and speeds[10.9] > 4
    assert all(truth.in_lane for truth in recorded.messages([TRUTH]))
    answered = {command.frame for command in recorded.messages([COMMAND])}
    assert len(answered) > 0.95 * 220


def test_a_late_command_brakes_and_sigterm_restores_the_server(start, server, config):
    server.start()
    run = start("up", "--config", config)
    moving(server)
    run.services()["supervisor"].suspend()
    eventually(lambda: server.ego()["control"][2] == 1 and server.ego()["speed"] == 0)
    run.services()["supervisor"].resume()
    moving(server)
    server.state(red=True)
    eventually(lambda: server.ego()["speed"] == 0)
    server.state(crash=True)
    run.says("collision with static.pole")
    run.popen.terminate()
    assert run.wait() == 0
    assert left_as_found(server)


def test_late_images_are_awaited_and_missing_ones_are_a_counted_gap(start, server, config, subscriber):
    server.start()
    start("up", "--config", config)
    moving(server)
    server.state(late_s=0.4)
    list(subscriber.drain())
    assert [subscriber.next("ood.verdict")["skipped"] for _ in range(5)] == [0] * 5
    server.state(late_s=0, missing=4)
    subscriber.next("alarm.ood", state="unavailable")
    eventually(lambda: server.ego()["control"][2] == 1)
    assert subscriber.next("ood.verdict")["skipped"] == 4
    moving(server)


def test_it_survives_a_stall_a_killed_bridge_and_the_death_of_the_server(start, server, config, subscriber):
    server.start()
    run = start("up", "--config", config)
    runs, bridge = [subscriber.next("ood.verdict", state="clear")["run_id"]], run.services()["bridge"]

    def drives_anew():
        runs.append(
            eventually(lambda: (new := subscriber.next("ood.verdict", state="clear")["run_id"]) not in runs and new)
        )
        moving(server)
        assert server.roles().count("drivewatch-hero") == 1

    server.process.send_signal(signal.SIGSTOP)
    subscriber.next("alarm.ood", state="unavailable")
    run.says("not answering yet")
    server.process.send_signal(signal.SIGCONT)
    drives_anew()
    server.process.kill()
    run.says("waiting for CARLA")
    server.start()
    drives_anew()
    assert run.services()["bridge"] == bridge
    bridge.kill()
    drives_anew()
    run.popen.terminate()
    assert run.wait() == 0
    assert not server.state()["actors"] and not server.state()["synchronous"]


@pytest.mark.parametrize("ticks", [True, False], ids=["synchronous", "asynchronous"])
def test_beside_another_client_it_only_watches_and_attaches_again(start, server, config, subscriber, ticks):
    config.write_text(config.read_text() + AMPLE_BUDGETS)
    order = server.start().other_client(ticks)
    before = server.state()["calls"]
    run = start("up", "--config", config)
    run.says("attach mode on Meadow, since there is an ego with the role 'hero'")
    subscriber.next("alarm.ood", state="clear")
    subscriber.next("alarm.health", state="clear")
    after = server.state()["calls"]
    assert all(after.get(name) == before.get(name) for name in CHANGES[ticks:])
    order("rain")
    subscriber.next("alarm.ood", reasons=["rain"])
    order("respawn")
    run.says("watching vehicle", 2)
    order("reload")
    run.says("attach mode on Elsewhere.*the bundle was fitted on carla Meadow")
    eventually(
        lambda: "fitted on carla Meadow" in subscriber.next("alarm.health", alarm=True)["problems"].get("bridge", "")
    )
    subscriber.next("ood.verdict")
    run.popen.terminate()
    assert run.wait() == 0
    assert "owner mode" not in run.output and "car stopped" not in run.output
    assert server.roles() == ["hero"] and "control" not in server.state()["calls"]


@pytest.mark.parametrize(("ticks", "delay_s"), [(True, 0), (True, 1.3), (False, 0)], ids=["ticks", "soon", "never"])
def test_it_gives_way_to_a_client_that_comes_later(start, server, config, ticks, delay_s):
    server.start()
    run = start("up", "--config", config)
    moving(server)
    server.other_client(ticks, delay_s)
    run.says("watching vehicle")
    assert server.roles() == ["drivewatch", "hero"]
    frame = server.state()["frame"]
    eventually(lambda: server.state()["frame"] > frame)
    assert server.state()["synchronous"] == ticks


def test_watching_a_van_clears_its_body_downloads_no_map_and_labels_drops_on_the_lens(start, server, config):
    order = server.start().other_client(ticks=False, vehicle="vehicle.mercedes.sprinter")
    downloads = server.state()["calls"]["get_map_data"]
    with Subscriber(load_settings(config).bus.subscribe, "sim.truth") as bus:
        start("up", "--config", config).says("the camera would be inside")
        order("rain")
        eventually(lambda: bus.next("sim.truth")["factors"]["rain"] == 0.9)
        order("dry")
        assert eventually(lambda: (now := bus.next("sim.truth")["factors"])["fog"] == 0.09 and now)["rain"] == 0.9
    state = server.state()
    assert state["actors"][-1]["mount"][0] > 2.95 and state["calls"]["get_map_data"] == downloads


def test_an_ego_that_the_first_release_left_behind_is_removed(server, config):
    server.start().other_client(ticks=False, role="drivewatch-ego")
    assert "owner mode" in cli("up", "--config", config, "--seconds", 0.5).stderr and not server.roles()


def test_what_cannot_work_is_refused_with_the_remedy(server, config, defaults, tmp_path):
    def refusal(*arguments):
        return cli("up", "--config", config, *arguments, ok=False).stderr

    server.start().state(version="0.9.15-dirty")
    assert "drivewatch_feeder.py" in refusal()
    assert "get_episode_info" not in server.state(version="0.9.16-dirty", ignore_weather=True)["calls"]
    assert "ignores weather" in refusal("--scenario", tmp_path / "rain.toml")
    assert left_as_found(server)
    assert "fitted on the embedded source" in refusal("--bundle", defaults.bundle_path)
    config.write_text(config.read_text() + 'vehicle = "vehicle.none"\n')
    assert "one of vehicle.bh.crossbike, vehicle.mercedes.sprinter, vehicle.tesla.model3" in refusal()


def test_the_doctor_says_what_to_fix(server, config, defaults):
    assert "Start CARLA" in cli("doctor", "--config", config, ok=False).stdout
    server.start()
    lines = cli("doctor", "--config", config).stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [
        ["ok", subject] for subject in ("server", "versions", "mode", "camera", "control", "weather", "bundle")
    ]
    assert left_as_found(server)
    server.state(ignore_weather=True)
    text = cli("doctor", "--config", config, "--bundle", defaults.bundle_path, ok=False).stdout
    assert "FAIL    weather" in text and "drivewatch prepare" in text
    assert "`drivewatch prepare`" in cli("up", "--config", config, "--bundle", config.parent / "none", ok=False).stderr


def test_the_full_doctor_checks_what_the_bridge_assumes_and_writes_a_report(server, config, tmp_path):
    config.write_text(config.read_text() + "[camera]\nwidth = 192\nheight = 108\n")
    assumed = ["tick rate", "frame matching", "steering gain", "lights", "segmentation", "rendered weather"]

    def results(report):
        lines = cli("doctor", "--full", "--report", tmp_path / report, "--config", config, ok=False).stdout.splitlines()
        with zipfile.ZipFile(tmp_path / report) as archive:
            findings, names = archive.read("findings.txt").decode(), archive.namelist()
            assert str(tmp_path) not in findings and b"127.0.0.1" not in archive.read("set-up.json")
        assert {"rain.jpg", "lead-car.jpg"} <= set(names) and len(findings.splitlines()) == len(lines) - 1
        assert left_as_found(server)
        return {line[8:26].strip(): line for line in lines}

    server.start("Blocks").state(gain=0.75)
    found = results("good.zip")
    assert all(found[subject].startswith("ok") for subject in assumed) and "gain 0.7" in found["steering gain"]
    assert "already exists" in cli("doctor", "--full", "--report", tmp_path / "good.zip", ok=False).stderr
    server.state(gain=0.4, pose_lag_s=0.1, no_instances=True, unseen_weather=True, frozen_lights=True)
    found = results("bad.zip")
    assert all(found[subject].startswith("FAIL") for subject in assumed[1:]), found


def test_collect_covers_the_live_route_without_waiting_and_labels_its_frames(server, config, tmp_path):
    small = "[camera]\nwidth = 160\nheight = 90\n[collect]\nmetres = 700\n"
    config.write_text(config.read_text() + small)
    server.start("Blocks")
    assert "collecting takes about" in cli("collect", "--config", config, "--out", tmp_path / "drives").stderr
    assert left_as_found(server)
    assert server.state()["calls"]["spawn_actor_with_parent"] == 4
    collected, drives = server.call("trail"), open_drives([tmp_path / "drives"])
    steps = {drive.path.name.split("-")[0]: list(drive.samples())[1].header.time for drive in drives}
    assert steps == {"route": 0.1, "calibration": 0.05}
    truths = [truth for drive in drives for truth in drive.recording.messages([TRUTH])]
    assert len(collected) > 0.8 * len(truths), "it stood at lights"
    assert sum(len(truth.boxes) for truth in truths) > 100
    assert all(box.top < 80 for truth in truths for box in truth.boxes), "the bonnet is no object"
    assert len({truth.factors["rain"] for truth in truths}) > 10
    steered = [truth for truth in truths if truth.steering is not None and abs(truth.lane_offset_m) > 0.45]
    assert np.mean([truth.steering * truth.lane_offset_m < 0 for truth in steered]) > 0.7, "labels steer back"
    assert share_seen(live_trail(server, 90), collected) > 0.9


def live_trail(server, seconds):
    """Where the live scenario's ego moves, under the bridge's own driver."""
    code = (
        "from drivewatch.settings import load_settings as load; from drivewatch_sim.scenario import Scenario\n"
        "from drivewatch_sim.autopilot import autopilot_drive; from drivewatch_sim.carla.source import CarlaSource\n"
        f"settings = load(carla={{'port': {server.port}}}, camera={{'width': 64, 'height': 36, 'fps': 10}})\n"
        f"source = CarlaSource(settings, Scenario(traffic=0, seconds={seconds}))\n"
        "list(autopilot_drive(source)); source.close()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    return server.call("trail")


def test_prepare_beside_another_client_fits_on_what_it_watches(server, config, tmp_path):
    small = "[camera]\nwidth = 160\nheight = 90\n[collect]\ndrives = 2\nseconds = 6\n[prepare]\nsteps = 20\n"
    config.write_text(config.read_text() + small)
    server.start().other_client(ticks=False)
    cli("prepare", "--config", config, "--bundle", tmp_path / "data" / "current")
    assert load_bundle(tmp_path / "data" / "current").manifest.controller is None
    assert not set(CHANGES) & set(server.state()["calls"]) and server.roles() == ["hero"]
    watched = cli("up", "--config", config, "--bundle", tmp_path / "data" / "current", "--seconds", 1)
    assert "only watch" in watched.stderr and "scene clear" in watched.stdout


@pytest.mark.parametrize("attached", [False, True])
def test_each_camera_is_spawned_judged_and_removed(start, server, config, subscriber, attached):
    config.write_text(config.read_text() + "[cameras.front]\n[cameras.second]\n")
    server.start()
    if attached:
        server.other_client(ticks=True)
    run = start("up", "--config", config)
    assert subscriber.next("ood.verdict", camera="second", state="clear")
    assert subscriber.next("alarm.ood", state="clear")
    run.popen.terminate()
    assert run.wait() == 0 and server.roles() == (["hero"] if attached else [])


def test_vehicles_are_found_by_their_roles_and_a_missing_one_is_named(start, server, config, subscriber):
    config.write_text(config.read_text().replace("[source]\n", '[source]\nvehicles = ["hero", "van"]\n'))
    server.start().other_client(ticks=True)
    start("up", "--config", config)
    assert subscriber.next("alarm.ood", vehicle="hero", state="clear")
    eventually(lambda: "van: " in subscriber.next("alarm.health")["problems"].get("bridge", ""))
