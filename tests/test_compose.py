"""The compose files, each service with its own command, environment and health check in its own namespaces."""

import itertools
import os
import shutil
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest
import zmq

from carla_support import Server, need_carla, relabelled
from compose_engine import Engine, compose_config, private_host
from drivewatch.bundle import load_bundle
from drivewatch.settings import load_settings
from drivewatch_guard import Guard
from drivewatch_monitor.training.objects import networks
from drivewatch_services.live.services import all_services
from support import PATIENCE_S, Subscriber, decoded, eventually, need, observe, write_video

SERVICES = all_services(load_settings())
GATEWAY = "tcp://127.0.0.1:5556"
VARIANTS = [(), *((f"compose/{name}.yml",) for name in ("carla-server", "embedded", "external", "gpu", "replay"))]
WAITING = {"proxy", "gateway", "health", "dashboard"}


@pytest.fixture(autouse=True)
def compose():
    need(shutil.which("docker-compose"), "docker-compose on the PATH")


@pytest.mark.parametrize("files", VARIANTS, ids=str)
def test_only_loopback_is_published_and_every_service_is_watched(files):
    services = compose_config(*files, DRIVE=".", BUNDLE=".")["services"]
    ports = {(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])}
    assert ports - {("carla", "127.0.0.1")} == {("gateway", "127.0.0.1"), ("dashboard", "127.0.0.1")}
    for name in services.keys() & SERVICES.keys():
        assert services[name]["command"] == ["run", name] and services[name]["pull_policy"] == "build"
        assert "start_interval" not in services[name]["healthcheck"], "Engine 20.10 lacks it"
        assert services[name]["healthcheck"]["test"][-1] == name and services[name]["build"]["target"] == "runtime"
    assert {service.get("restart", "on-failure") for service in services.values()} == {"on-failure"}
    assert files or SERVICES.keys() - services.keys() == {"recorder", "diagnostics"}


@pytest.fixture
def host(tmp_path):
    """Gives an engine for a configuration, and a subscriber on the host, all in a network of their own."""
    need(os.geteuid() == 0 and shutil.which("ip"), "root and iproute2, for namespaces")
    with ExitStack() as stack:

        def enter(config):
            stack.enter_context(private_host())
            context = stack.enter_context(zmq.Context())
            engine = Engine(config, tmp_path)
            stack.callback(engine.down)
            return engine, stack.enter_context(Subscriber(GATEWAY, context=context))

        yield enter


def with_settings(config, folder, *replacements, more=""):
    text = Path(config["configs"]["settings"]["file"]).read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    config["configs"]["settings"]["file"] = folder / "settings.toml"
    (folder / "settings.toml").write_text(text + more)
    return config


def awaited(subscriber, text, state="starting"):
    eventually(lambda: text in subscriber.next("alarm.health", state=state)["problems"].get("prepare", ""))


def page(path=""):
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:5557/{path}").read()


def test_the_first_up_beside_carla_says_what_it_awaits_fits_resumes_and_raises_rain(host, tmp_path, request):
    need_carla()
    networks.build("small", 2, pretrained=True)  # into the cache, since the containers have no network
    small = [("awaited_s = 30", "awaited_s = 60\nsteps = 400"), ("drives = 12", "metres = 900")]
    camera = "[camera]\nwidth = 192\nheight = 108\n"
    engine, subscriber = host(with_settings(compose_config(CARLA_HOST="127.0.0.1"), tmp_path, *small, more=camera))
    server = Server(port=2000)
    request.addfinalizer(server.end)

    engine.up("prepare")
    assert engine.running.keys() == WAITING | {"prepare"}
    awaited(subscriber, "waiting for CARLA")
    eventually(lambda: engine.healthy("dashboard") and b"waiting for CARLA" in page("state"))
    server.start()
    first = eventually(lambda: next(tmp_path.glob("data/*/drives/route-*.mcap"), None))
    written, interrupted = first.stat().st_mtime_ns, engine.running.pop("prepare")
    interrupted.terminate()
    assert interrupted.wait(PATIENCE_S) != 0 and server.state()["as_found"]
    awaited(subscriber, "interrupted", state="alarm")

    engine.up("prepare")
    awaited(subscriber, "% done")
    for name in engine.services.keys() - {"prepare-objects"}:
        engine.up(name)
    manifest = load_bundle(tmp_path / "data" / "current").manifest
    assert manifest.scene.examples.keys() == {"rain", "fog", "illumination"}
    assert manifest.drives[0].source.startswith("carla Meadow")
    eventually(lambda: (ego := server.ego()) and ego["speed"] > 2)
    assert first.stat().st_mtime_ns == written and "Training the β-VAE: 400/400" in engine.log("prepare")
    subscriber.next("alarm.objects", state="starting")
    eventually(lambda: "rain" in subscriber.next("alarm.ood")["reasons"])
    assert "owner mode" in engine.log("bridge")
    assert all(engine.healthy(name) for name in engine.services if name in SERVICES)
    assert b"<title>drivewatch" in page() and "prepare" not in subscriber.next("alarm.health")["problems"]

    assert engine.start("prepare").wait(PATIENCE_S) == 0 and "There is a bundle" in engine.log("prepare"), (
        "a second `up`"
    )
    engine.running["bridge"].terminate()
    assert engine.running["bridge"].wait(PATIENCE_S) == 0
    with_settings(engine.config, tmp_path, ("steps = 400", "steps = 20"))
    assert engine.start("prepare-objects").wait(5 * PATIENCE_S) == 0, engine.log("prepare-objects")
    engine.start("bridge")
    eventually(lambda: subscriber.next("alarm.objects")["state"] in ("clear", "alarm"))


def test_after_a_failed_prepare_nothing_keeps_its_ports_or_is_restarted(host, tmp_path, request):
    need_carla()
    config = with_settings(compose_config(CARLA_HOST="127.0.0.1"), tmp_path, ("awaited_s = 30", "awaited_s = 10"))
    engine, subscriber = host(config)
    server = Server(port=2000)
    request.addfinalizer(server.end)
    engine.up("prepare")
    awaited(subscriber, "waiting for CARLA")
    server.release = "0.9.15-dirty"
    server.start()
    awaited(subscriber, "it failed: the CARLA server is version 0.9.15", state="alarm")
    assert engine.running["prepare"].wait(PATIENCE_S) == 1
    assert [engine.running[name].wait(PATIENCE_S) for name in WAITING] == [0] * len(WAITING)


def test_a_volume_of_the_first_release_drives_and_a_service_that_is_off_ends_for_good(
    host, tmp_path, format_1_folder, request
):
    need_carla()
    home = "carla-Meadow-fov-90-camera-2-1.6-640x360-owner"
    relabelled(format_1_folder, tmp_path / "data" / home / "bundle")
    (tmp_path / "data" / "current").symlink_to(f"{home}/bundle")
    off = ('[objects]\nrun = "always"', '[objects]\nrun = "never"')
    engine, subscriber = host(with_settings(compose_config(CARLA_HOST="127.0.0.1"), tmp_path, off))
    server = Server(port=2000).start()
    request.addfinalizer(server.end)
    for name in engine.services.keys() - {"prepare-objects"}:
        engine.up(name)
    assert "There is a bundle" in engine.log("prepare") and engine.running["object-checker"].wait(PATIENCE_S) == 0
    subscriber.next("alarm.ood", state="clear")
    eventually(lambda: (ego := server.ego()) and ego["speed"] > 2)


def test_an_agent_on_the_host_is_guarded(host, defaults):
    engine, _ = host(compose_config("compose/external.yml", BUNDLE=str(defaults.bundle_path)))
    for name in engine.services:
        engine.up(name)
    images = itertools.cycle(decoded(observe(seconds=5)))
    ticks = itertools.count()
    with Guard("tcp://127.0.0.1:5558", channels="bgr") as guard:
        eventually(lambda: guard.step({"front": next(images)}, 0.0, 12.0, next(ticks) / 20).speed_share == 1)


def test_the_embedded_world_needs_no_carla(host):
    engine, subscriber = host(compose_config("compose/embedded.yml"))
    for name in engine.services:
        engine.up(name)
    subscriber.next("alarm.ood", reasons=["rain"])
    engine.running["supervisor"].kill()
    subscriber.next("alarm.health", dead=["supervisor"])


def test_a_mounted_drive_is_replayed(host, tmp_path):
    drive = write_video(tmp_path / "a.mp4", decoded(observe(seconds=4, episodes=[{"start_s": 2, "set": {"fog": 0.5}}])))
    engine, subscriber = host(compose_config("compose/replay.yml", DRIVE=str(drive)))
    for name in engine.services:
        engine.up(name)
    subscriber.next("alarm.ood", reasons=["fog"])
    assert engine.running["bridge"].wait(PATIENCE_S) == 0
