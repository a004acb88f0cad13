"""Running the stand-in server, and another client beside the bridge. Each has its own process, as the client needs."""

import json
import shutil
import socket
import subprocess
import sys
from importlib.util import find_spec

import msgpack
import numpy as np
from scipy.spatial import KDTree

from drivewatch_services.bench.harness import free_ports
from support import ROOT, need

OTHER_CLIENT = """
import carla, select, sys, time
client = carla.Client("127.0.0.1", int(sys.argv[1]), 1)
client.set_timeout(30)
ticks, delay_s = sys.argv[2] == "ticks", float(sys.argv[3])
def spawn():
    world = client.get_world()
    if ticks:
        settings = world.get_settings()
        settings.synchronous_mode, settings.fixed_delta_seconds = True, 0.05
        world.apply_settings(settings)
    blueprint = world.get_blueprint_library().find(sys.argv[4])
    blueprint.set_attribute("role_name", sys.argv[5])
    return world, world.spawn_actor(blueprint, world.get_map().get_spawn_points()[3])
world, hero = spawn()
print("ready", flush=True)
time.sleep(delay_s)
while True:
    if ticks:
        world.tick()
    if select.select([sys.stdin], [], [], 0.05)[0]:
        order = sys.stdin.readline().strip()
        if order == "respawn":
            hero.destroy()
            world, hero = spawn()
        elif order == "reload":
            client.load_world("Elsewhere")
            world, hero = spawn()
        elif order == "rain":
            world.set_weather(carla.WeatherParameters(precipitation=90, sun_azimuth_angle=195, fog_density=2))
        elif order == "dry":
            world.set_weather(carla.WeatherParameters(precipitation=0, sun_azimuth_angle=195, fog_density=9))
"""


def need_carla():
    need(find_spec("carla"), "CARLA's client wheel, which exists for x86-64 alone")


class Server:
    def __init__(self, port=None, release="0.9.16", python=sys.executable):
        """`python` is the one that has this release's client."""
        self.release, self.python = release, python
        self.port, self.processes = port or free_ports(1)[0], []

    def _start(self, *arguments):
        pipe = subprocess.PIPE
        process = subprocess.Popen(list(map(str, arguments)), stdin=pipe, stdout=pipe, text=True)
        self.processes.append(process)
        assert process.stdout.readline()
        return process

    def start(self, town="Meadow"):
        self.process = self._start(sys.executable, ROOT / "tests" / "standin.py", self.port, town, self.release)
        return self

    def other_client(self, ticks, delay_s=0, vehicle="vehicle.tesla.model3", role="hero"):
        process = self._start(
            self.python, "-c", OTHER_CLIENT, self.port, "ticks" if ticks else "watches", delay_s, vehicle, role
        )
        return lambda order: print(order, file=process.stdin, flush=True)

    def state(self, **faults):
        return self.call("standin", faults)

    def call(self, name, *arguments):
        with socket.create_connection(("127.0.0.1", self.port), 60) as connection:
            connection.sendall(msgpack.packb([0, 0, name, [[False], *arguments]]))
            return next(msgpack.Unpacker(connection.makefile("rb", 0)))[3][0][1]

    def roles(self):
        return sorted(actor["role"] for actor in self.state()["actors"])

    def ego(self):
        return next((actor for actor in self.state()["actors"] if actor["role"] == "drivewatch-hero"), None)

    def end(self):
        for process in self.processes:
            with process:
                process.kill()


def relabelled(bundle, folder, source="carla Meadow fov=90 camera=2,1.6"):
    """The stand-in shows the embedded world, so the shipped networks serve it once the manifest says so."""
    shutil.copytree(bundle, folder, ignore=shutil.ignore_patterns("objects"))
    manifest = json.loads((folder / "manifest.json").read_text())
    for drive in manifest["drives"]:
        drive["source"] = source
    (folder / "manifest.json").write_text(json.dumps(manifest | {"checksum": None}))
    return folder


def share_seen(trail, earlier):
    """The share of a trail's poses that are within 1.5 m and about 20 degrees of one in an earlier trail."""

    def points(poses):
        x, y, heading = np.transpose(poses)
        return np.column_stack([x, y, 4 * np.cos(heading), 4 * np.sin(heading)])

    distances, _ = KDTree(points(earlier)).query(points(trail))
    return (distances < 1.5).mean()
