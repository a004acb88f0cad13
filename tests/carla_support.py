"""Running the stand-in server, and another client beside the bridge. Each has its own process, as the client needs."""

import json
import shutil
import socket
import subprocess
import sys
from importlib.util import find_spec

import msgpack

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
    blueprint = world.get_blueprint_library().find("vehicle.tesla.model3")
    blueprint.set_attribute("role_name", "hero")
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

    def other_client(self, ticks, delay_s=0):
        process = self._start(self.python, "-c", OTHER_CLIENT, self.port, "ticks" if ticks else "watches", delay_s)
        return lambda order: print(order, file=process.stdin, flush=True)

    def state(self, **faults):
        with socket.create_connection(("127.0.0.1", self.port), 60) as connection:
            connection.sendall(msgpack.packb([0, 0, "standin", [[False], faults]]))
            return next(msgpack.Unpacker(connection.makefile("rb", 0)))[3][0][1]

    def roles(self):
        return sorted(actor["role"] for actor in self.state()["actors"])

    def ego(self):
        return next((actor for actor in self.state()["actors"] if actor["role"] == "drivewatch-ego"), None)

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
