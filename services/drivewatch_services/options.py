"""What the groups of commands share."""

import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from drivewatch.errors import UserError

Config = Annotated[
    Path | None, Option(envvar="DRIVEWATCH_CONFIG", help="A settings file; it needs only the keys that it changes.")
]
Seconds = Annotated[float | None, Option(min=0, help="End after this much simulation time.")]
Record = Annotated[Path | None, Option(help="Record the run to this new .mcap file.")]
BundleFolder = Annotated[Path | None, Option(help="A bundle's folder, instead of the one that the settings name.")]
Fps = Annotated[float, Option(min=1, max=240, help="The frame rate of image folders.")]
Seed = Annotated[int, Option(min=0)]

EXTRAS = {"train": ("torch", "torchvision", "timm", "onnxscript", "sklearn", "optuna"), "carla": ("carla",)}


def require_extra(extra: str) -> None:
    if not all(find_spec(name) for name in EXTRAS[extra]):
        raise UserError(f'this command needs the `{extra}` extra; in the checkout, run: pip install ".[{extra}]"')


def end_on_sigterm() -> None:
    """As on Ctrl-C, so that a simulator is left as it was found."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
