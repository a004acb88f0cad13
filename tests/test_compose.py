"""The compose files, each service with its own command, environment and health check in its own namespaces."""

import os
import shutil
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import pytest
import zmq

from carla_support import Server, need_carla
from compose_engine import Engine, compose_config, private_host
from drivewatch.settings import load_settings
from drivewatch_monitor.training.objects import networks
from drivewatch_services.live.services import all_services
from support import Subscriber, decoded, eventually, need, observe, write_video

SERVICES = all_services(load_settings())
GATEWAY = "tcp://127.0.0.1:5556"
VARIANTS = [(), ("compose/carla-server.yml",), ("compose/embedded.yml",), ("compose/replay.yml",)]


@pytest.fixture(autouse=True)
def compose():
    need(shutil.which("docker-compose"), "docker-compose on the PATH")


@pytest.mark.parametrize("files", VARIANTS, ids=str)
def test_only_loopback_is_published_and_every_service_is_watched(files):
    services = compose_config(*files, DRIVE=".")["services"]
    ports = {(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])}
    assert ports - {("carla", "127.0.0.1")} == {("gateway", "127.0.0.1"), ("dashboard", "127.0.0.1")}
    for name in services.keys() & SERVICES.keys():
        assert services[name]["command"] == ["run", name] and services[name]["restart"]
        assert services[name]["healthcheck"]["test"][-1] == name and services[name]["build"]["target"] == "runtime"
    assert files or SERVICES.keys() - services.keys() == {"recorder", "diagnostics"}


@pytest.fixture
def host(tmp_path):
    """Gives an engine for a configuration, and a subscriber on the host, all in a network of their own."""
    need(os.geteuid() == 0 and shutil.which("ip"), "root and iproute2, for namespaces")
    networks.build("small", 2, pretrained=True)
    with ExitStack() as stack:

        def enter(config):
            stack.enter_context(private_host())
            context = stack.enter_context(zmq.Context())
            engine = Engine(config, tmp_path)
            stack.callback(engine.down)
            return engine, stack.enter_context(Subscriber(GATEWAY, context=context))

        yield enter


def test_the_first_up_beside_carla_fits_resumes_and_raises_rain(host, tmp_path, request):
    need_carla()
    config = compose_config(CARLA_HOST="127.0.0.1")
    settings = Path(config["configs"]["settings"]["file"]).read_text().replace("drives = 12", "drives = 9")
    small = (
        settings.replace("seconds = 20", "seconds = 10")
        + "[camera]\nwidth = 192\nheight = 108\n[prepare]\nsteps = 400\n"
    )
    config["configs"]["settings"]["file"] = tmp_path / "settings.toml"
    (tmp_path / "settings.toml").write_text(small)
    engine, subscriber = host(config)
    server = Server(port=2000)
    request.addfinalizer(server.end)

    interrupted = engine.start("prepare")
    eventually(lambda: "waiting for CARLA" in engine.log("prepare"))
    server.start()
    first = eventually(lambda: next(tmp_path.glob("data/*/drives/drive-*.mcap"), None))
    written = first.stat().st_mtime_ns
    interrupted.terminate()
    assert interrupted.wait(30) != 0 and server.state()["as_found"]
    del engine.running["prepare"]

    for name in engine.services.keys() - {"prepare-objects"}:
        engine.up(name)
    assert first.stat().st_mtime_ns == written and "Training the β-VAE: 400/400" in engine.log("prepare")
    subscriber.next("alarm.objects", state="starting")
    eventually(lambda: "rain" in subscriber.next("alarm.ood")["reasons"])
    assert "owner mode" in engine.log("bridge")
    assert all(engine.healthy(name) for name in engine.services if name in SERVICES)
    assert (
        b"<title>drivewatch"
        in urllib.request.build_opener(urllib.request.ProxyHandler({})).open("http://127.0.0.1:5557/").read()
    )

    assert engine.start("prepare").wait(60) == 0 and "There is a bundle" in engine.log("prepare"), "a second `up`"
    engine.running["bridge"].terminate()
    assert engine.running["bridge"].wait(30) == 0
    (tmp_path / "settings.toml").write_text(small.replace("steps = 400", "steps = 30"))
    assert engine.start("prepare-objects").wait(300) == 0, engine.log("prepare-objects")
    engine.start("bridge")
    eventually(lambda: subscriber.next("alarm.objects")["state"] in ("clear", "alarm"))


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
    assert engine.running["bridge"].wait(30) == 0
