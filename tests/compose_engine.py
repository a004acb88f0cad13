"""As much of a container engine as the compose file needs: mount and network namespaces, volumes and published ports.

It runs the checkout's own `drivewatch`, as root. Images, users and restart policies are not played.
"""

import ctypes
import json
import os
import shlex
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from support import ROOT, eventually

CLONE_NEWNET = 0x40000000


def compose_config(*files, **environment):
    options = [part for name in ("docker-compose.yml", *files) for part in ("-f", name)]
    command = ["docker-compose", *options, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=os.environ | environment))


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True)


@contextmanager
def private_host():
    """This thread, and all that it starts, get a network with nothing on it."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as outer:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            sh("ip link set lo up")
            yield
        finally:
            assert libc.setns(outer.fileno(), CLONE_NEWNET) == 0


def publish(host, port, target):
    """What docker-proxy does."""
    listener = socket.create_server((host, port))

    def copy(source, sink):
        with suppress(OSError), sink:
            while data := source.recv(2**16):
                sink.sendall(data)

    def accept():
        while True:
            outer, _ = listener.accept()
            with suppress(OSError):
                inner = socket.create_connection(target)
                for pair in ((outer, inner), (inner, outer)):
                    threading.Thread(target=copy, args=pair, daemon=True).start()
                continue
            outer.close()

    threading.Thread(target=accept, daemon=True).start()


class Engine:
    def __init__(self, config, folder):
        self.config, self.services, self.folder = config, config["services"], folder
        self.running, self.links = {}, 0

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _environment(self, name):
        inherited = {
            key: value for key, value in os.environ.items() if key.startswith(("HF_", "OMP_")) or key == "HOME"
        }
        path = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin"
        # Nothing can be downloaded in here, so a pretrained backbone comes from the cache.
        return inherited | {"PATH": path, "HF_HUB_OFFLINE": "1"} | self.services[name]["environment"]

    def _root_script(self, name):
        service, root = self.services[name], self.folder / f"root-{name}"
        root.mkdir(exist_ok=True)
        mounts = [(self.config["configs"][each["source"]]["file"], each["target"]) for each in service["configs"]]
        for volume in service["volumes"]:
            source = Path(volume["source"]) if volume["type"] == "bind" else self.folder / volume["source"]
            if volume["type"] == "volume":
                source.mkdir(exist_ok=True)
            mounts.append((source, volume["target"]))
        taken = {Path(target).parts[1] for _, target in mounts}
        mounts += [(path, path) for path in Path("/").iterdir() if path.is_dir() and path.name not in taken]
        lines = [f"mount -t tmpfs tmpfs {root}"]
        for source, target in mounts:
            inside = shlex.quote(f"{root}{target}")
            lines.append(f"mkdir -p {inside}" if Path(source).is_dir() else f"install -D /dev/null {inside}")
            lines.append(f"mount --rbind {shlex.quote(str(source))} {inside}")
        return "\n".join([*lines, f"exec chroot {root} drivewatch {shlex.join(service['command'])}"])

    def start(self, name):
        service = self.services[name]
        network = [] if service.get("network_mode") == "host" else ["--net"]
        with (self.folder / f"{name}.log").open("w") as log:
            command = ["unshare", "--mount", *network, "sh", "-ec", self._root_script(name)]
            process = self.running[name] = subprocess.Popen(
                command, env=self._environment(name), stdout=log, stderr=log
            )
        eventually(
            lambda: process.poll() is not None or Path(f"/proc/{process.pid}/comm").read_text() == "drivewatch\n"
        )
        for port in service.get("ports", []):
            self.links += 1
            net, inside = f"10.77.{self.links}", f"nsenter -t {process.pid} -n"
            sh(
                f"ip link add v{self.links} type veth peer name eth0 netns {process.pid}\n"
                f"ip address add {net}.1/24 dev v{self.links}; ip link set v{self.links} up\n"
                f"{inside} ip address add {net}.2/24 dev eth0; {inside} ip link set eth0 up"
            )
            publish(port["host_ip"], int(port["published"]), (f"{net}.2", port["target"]))
        return process

    def healthy(self, name):
        _, *check = self.services[name]["healthcheck"]["test"]
        assert self.running[name].poll() is None, self.log(name)
        command = ["nsenter", "-t", str(self.running[name].pid), "--mount", "--net", "--root", "--wd", *check]
        return subprocess.run(command, env=self._environment(name), capture_output=True).returncode == 0

    def up(self, name):
        """After its dependencies, as the file orders them."""
        if name in self.running:
            return
        for other, wanted in self.services[name].get("depends_on", {}).items():
            if other not in self.services:
                assert not wanted["required"]
                continue
            self.up(other)
            if wanted["condition"] == "service_healthy":
                eventually(lambda other=other: self.healthy(other))
            elif wanted["condition"] == "service_completed_successfully":
                assert self.running[other].wait(600) == 0, self.log(other)
        self.start(name)

    def down(self):
        for process in self.running.values():
            process.kill()
            process.wait()
