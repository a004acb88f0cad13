"""What the groups of commands share."""

import json
import math
import shlex
import signal
import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote, urlparse

from typer import Option
from typer.core import TyperCommand

from drivewatch.errors import UserError

Config = Annotated[
    Path | None, Option(envvar="DRIVEWATCH_CONFIG", help="A settings file; it needs only the keys that it changes.")
]
Seconds = Annotated[float | None, Option(min=0, help="End after this much simulation time.")]
Record = Annotated[Path | None, Option(help="Record the run to this new .mcap file.")]
BundleFolder = Annotated[Path | None, Option(help="A bundle's folder, instead of the one that the settings name.")]
Fps = Annotated[float, Option(min=1, max=240, help="The frame rate of image folders.")]
MOST_SEED, MOST_STEPS = 2**31 - 1, 10_000_000
Seed = Annotated[int, Option(min=0, max=MOST_SEED)]
Report = Annotated[Path | None, Option(help="Write one self-contained .html page here.")]
Replace = Annotated[bool, Option("--replace", help="Replace output files that exist.")]
Cluster = Annotated[str | None, Option(help="A Dask scheduler's address, to use instead of the local cores.")]

EXTRAS = {
    "train": ("torch", "torchvision", "timm", "onnxscript", "sklearn", "optuna"),
    "carla": ("carla",),
    "cluster": ("distributed",),
}


class StrictCommand(TyperCommand):
    """Refuses an option that is given twice but takes one value, and a number that is not finite."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        for option in given:
            value = ctx.params.get(option.name)
            if given.count(option) > 1 and not option.multiple and not isinstance(value, bool):
                ctx.fail(f"{option.opts[0]} is given more than once, and takes one value")
            if isinstance(value, float) and not math.isfinite(value):
                ctx.fail(f"{option.opts[0]} must be a finite number")
        return rest


def require_extra(extra: str) -> None:
    if not all(find_spec(name) for name in EXTRAS[extra]):
        raise UserError(f"this command needs the `{extra}` extra; install it with:\n  {install_line(extra)}")


def install_line(extra: str) -> str:
    """From wherever this copy came from: the project is in no package index."""
    origin = json.loads(distribution("drivewatch").read_text("direct_url.json") or "{}")
    url, python = origin.get("url", "."), shlex.quote(sys.executable)
    if origin.get("dir_info", {}).get("editable"):
        return f"{python} -m pip install -e {shlex.quote(f'{unquote(urlparse(url).path)}[{extra}]')}"
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"{python} -m pip install {shlex.quote(f'drivewatch[{extra}] @ {url}' if origin else f'.[{extra}]')}"


def end_on_sigterm() -> None:
    """As on Ctrl-C, so that a simulator is left as it was found."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
