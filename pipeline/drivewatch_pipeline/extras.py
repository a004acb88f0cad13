"""Checking that an optional group of dependencies is installed."""

import json
import shlex
import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from urllib.parse import unquote, urlparse

from drivewatch.errors import UserError

EXTRAS = {
    "train": ("torch", "torchvision", "timm", "onnxscript", "sklearn", "optuna"),
    "carla": ("carla",),
    "ros2": ("cyclonedds",),
    "cluster": ("distributed",),
}


def require_extra(extra: str) -> None:
    """Raises, with the command that installs it, unless this extra is installed."""
    if not all(find_spec(name) for name in EXTRAS[extra]):
        raise UserError(f"this command needs the `{extra}` extra; install it with:\n  {install_line(extra)}")


def install_line(extra: str) -> str:
    """Returns the pip command that installs an extra.

    It installs from wherever this copy came from, since the project is in no package index.
    """
    origin = json.loads(distribution("drivewatch").read_text("direct_url.json") or "{}")
    url, python = origin.get("url", "."), shlex.quote(sys.executable)
    if origin.get("dir_info", {}).get("editable"):
        return f"{python} -m pip install -e {shlex.quote(f'{unquote(urlparse(url).path)}[{extra}]')}"
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    requirement = f"drivewatch[{extra}] @ {url}" if origin else f".[{extra}]"
    return f"{python} -m pip install {shlex.quote(requirement)}"
