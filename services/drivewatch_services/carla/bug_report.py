"""The report of `doctor --full`: a zip file to attach to a bug."""

import json
import platform
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import psutil

from drivewatch.errors import UserError
from drivewatch.settings import Settings

PACKAGES = ("drivewatch", "carla", "numpy", "onnxruntime", "pyzmq")


@contextmanager
def bug_report(path: Path, settings: Settings, lines: list[str], images: dict[str, bytes]) -> Iterator[None]:
    """Opens a new report, and writes the lines and the named JPEGs to it however the block ends.

    It names no host and no path.
    """
    if path.suffix != ".zip":
        raise UserError(f"{path} must end in .zip")
    if path.exists():
        raise UserError(f"{path} already exists; choose another --report")
    path.parent.mkdir(parents=True, exist_ok=True)
    set_up = {
        "versions": {name: version(name) for name in PACKAGES} | {"python": platform.python_version()},
        "system": platform.platform(),
        "cores": psutil.cpu_count(),
        "camera": settings.camera.model_dump(),
        "carla": settings.carla.model_dump(exclude={"host"}),
    }
    with zipfile.ZipFile(path, "x") as report:
        report.writestr("set-up.json", json.dumps(set_up, indent=2))
        try:
            yield
        finally:
            text = "".join(f"{line}\n" for line in lines).replace(str(settings.bundle_path), "BUNDLE")
            for host in settings.carla.hosts:
                text = text.replace(f"at {host}", "at HOST").replace(f"or {host}", "or HOST")
            report.writestr("findings.txt", text)
            for name, jpeg in images.items():
                report.writestr(f"{name}.jpg", jpeg)
