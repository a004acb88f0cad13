"""What several test files need: the command line as a user runs it, drives to feed it, and a subscriber."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import av
import msgpack
import numpy as np
import psutil
import pytest
import zmq

from drivewatch.images import decode
from drivewatch.settings import CameraSettings
from drivewatch_monitor.scene.monitor import SceneMonitor
from drivewatch_services.bench.harness import free_ports
from drivewatch_sim.autopilot import autopilot_drive
from drivewatch_sim.embedded.world import EmbeddedWorld
from drivewatch_sim.scenario import Scenario

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
COMMAND = str(Path(sys.executable).with_name("drivewatch"))
CAMERA = CameraSettings(width=640, height=360, fps=20)
PATIENCE_S = 180
AMPLE_BUDGETS = "[budgets_ms]\n" + "".join(
    f"{name} = 2000\n" for name in ("controller", "scene-monitor", "steering-monitor", "supervisor", "object-checker")
)
"""For a test that awaits a clear health on a busy machine."""
TWO_BY_TWO = '[source]\nvehicles = ["ego", "van"]\n[objects]\nrun = "never"\n[cameras.front]\n[cameras.second]\n'
FOG_ON_ONE_CAMERA = """
layout = 5000
[[episodes]]
start_s = 2
set = { fog = 0.6 }
expect = ["fog"]
vehicles = ["van"]
cameras = ["second"]
"""


def cli(*arguments, ok=True, cwd=None):
    done = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=900, cwd=cwd)
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == ok, done.stderr
    return done


def silently(items, label, total):
    return iter(items)


def need(present, what):
    """Users' machines may lack it. CI's must not, or a test would pass by never running."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {what}")


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def free_addresses():
    ports = free_ports(4)
    names = ("publish", "subscribe", "gateway")
    return {"page": ports.pop()} | {name: f"tcp://127.0.0.1:{port}" for name, port in zip(names, ports, strict=True)}


def write_config(path, addresses):
    bus = "".join(f'{name} = "{address}"\n' for name, address in addresses.items() if name != "page")
    path.write_text(f"[dashboard]\nport = {addresses['page']}\n[bus]\n{bus}")
    return path


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Run:
    def __init__(self, arguments, log):
        self.log, self.seen = log, []
        with log.open("w") as file:
            # As from a terminal of its own: in our session, another test's work would starve its background services.
            self.popen = subprocess.Popen(
                [COMMAND, *map(str, arguments)], stdout=file, stderr=subprocess.STDOUT, start_new_session=True
            )

    @property
    def output(self):
        return self.log.read_text()

    def says(self, pattern, times=1):
        def found():
            ended = self.popen.poll() is not None
            matches = re.findall(pattern, self.output)
            assert len(matches) >= times or not ended, self.output
            return len(matches) >= times

        eventually(found)

    def services(self):
        self.says("Running: ")
        children = [child for child in psutil.Process(self.popen.pid).children() if alive(child)]
        self.seen += children
        return {child.cmdline()[-1]: child for child in children}

    def wait(self):
        status = self.popen.wait(PATIENCE_S)
        assert "Traceback" not in self.output, self.output
        return status

    def end(self):
        self.popen.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(15)
        self.popen.kill()
        for process in filter(alive, self.seen):
            process.kill()


class Subscriber:
    """What a user needs: pyzmq and msgpack."""

    def __init__(self, address, prefix="", context=None):
        self.socket = (context or zmq.Context.instance()).socket(zmq.SUB)
        self.socket.linger = self.socket.rcvhwm = 0
        for each in prefix.split() or [""]:
            self.socket.subscribe(each)
        self.socket.connect(address)
        self.heard = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def drain(self):
        while self.socket.poll(0):
            topic, body = self.socket.recv_multipart()
            self.heard.append((topic.decode(), msgpack.unpackb(body) if body else {}))
            yield self.heard[-1]

    def next(self, topic, **fields):
        def arrived():
            return next((m for t, m in self.drain() if t == topic and fields.items() <= m.items()), None)

        return eventually(arrived)


def observe(camera=CAMERA, **scenario):
    scenario = Scenario.model_validate({"layout": 5000, **scenario})
    return list(autopilot_drive(EmbeddedWorld(scenario, camera)))


def judge(bundle, observations):
    return list(map(SceneMonitor(bundle).assess, (observation.frame for observation in observations)))


def decoded(observations):
    return [decode(observation.frame.jpeg) for observation in observations]


def shades(count, size=(64, 32)):
    """Images that show their own number: each is ten levels brighter than the last."""
    return [np.full((size[1], size[0], 3), 10 * number % 250, np.uint8) for number in range(count)]


def write_video(path, images, fps=20, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", fps, options={"crf": "16", "preset": "ultrafast"})
        stream.height, stream.width = images[0].shape[:2]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path
