"""The options and helpers that the commands share."""

import functools
import inspect
import math
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

from drivewatch.around_alarms import MOST_AROUND_S
from drivewatch_services.logs import FILE_VARIABLE, VERBOSE_VARIABLE, configure_logging, failure_logged

Config = Annotated[
    Path | None, Option(envvar="DRIVEWATCH_CONFIG", help="A settings file; it needs only the keys that it changes.")
]
Seconds = Annotated[float | None, Option(min=0, help="End after this much simulation time.")]
Record = Annotated[Path | None, Option(help="Record the run to this new .mcap file.")]
BundleFolder = Annotated[Path | None, Option(help="A bundle's folder, instead of the one that the settings name.")]
Fps = Annotated[
    float, Option(min=1, max=240, help="The frame rate of a drive without a clock, such as a folder of images.")
]
Camera = Annotated[
    str,
    Option(
        help="Of several cameras, take this one: its name, topic, subfolder or series of files.", show_default=False
    ),
]
ALARM_STATUS = 3
Around = Annotated[
    float | None, Option(min=0, max=MOST_AROUND_S, help="Record just this many seconds before and after each alarm.")
]
MOST_SEED, MOST_STEPS = 2**31 - 1, 10_000_000
Seed = Annotated[int, Option(min=0, max=MOST_SEED)]
Report = Annotated[Path | None, Option(help="Write one self-contained .html page here.")]
Replace = Annotated[bool, Option("--replace", help="Replace output files that exist.")]
Verbose = Annotated[bool, Option("--verbose", envvar=VERBOSE_VARIABLE, help="Log everything, with time and level.")]
LogFile = Annotated[Path | None, Option(envvar=FILE_VARIABLE, help="Also add the log to this .log file.")]
Cluster = Annotated[str | None, Option(help="A Dask scheduler's address, to use instead of the local cores.")]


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


def bundle_override(bundle: Path | None, camera: str) -> dict[str, Any]:
    """Returns the changes to the settings that make `--bundle` judge, also in place of that camera's own bundle."""
    from drivewatch.messages import NAME_PATTERN

    folder = bundle and str(bundle.absolute())
    return {
        "bundle": folder,
        "cameras": {camera: {"bundle": folder}} if folder and re.match(NAME_PATTERN, camera) else None,
    }


def end_on_sigterm() -> None:
    """Makes SIGTERM unwind the stack as Ctrl-C does, so that a simulator is left as it was found."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def with_logging(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options `--verbose` and `--log-file`, and sets up logging before it runs."""

    @functools.wraps(command)
    def logged(*, verbose: bool, log_file: Path | None, **arguments: Any) -> None:
        # A service under a process manager writes full lines. Any other command writes for a person.
        service = arguments["service"] if command.__name__ == "run" else None
        configure_logging(service or command.__name__, verbose, log_file, plain=service is None)
        with failure_logged():
            command(**arguments)

    signature, keyword = inspect.signature(command), inspect.Parameter.KEYWORD_ONLY
    added = [
        inspect.Parameter("verbose", keyword, default=False, annotation=Verbose),
        inspect.Parameter("log_file", keyword, default=None, annotation=LogFile),
    ]
    logged.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *added])  # type: ignore[attr-defined]
    return logged
