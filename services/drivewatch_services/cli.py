"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from drivewatch.errors import UserError
from drivewatch_services.commands import bench, carla, evaluation, fitting, live, objects, replay
from drivewatch_services.commands.options import StrictCommand, with_logging

app = typer.Typer(
    help="Watches a simulated vehicle's camera, and says when and why it shows something unfamiliar.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for group in (live, fitting, replay, evaluation, carla, bench, objects):
    for command in group.app.registered_commands:
        assert command.callback
        command.cls, command.callback = StrictCommand, with_logging(command.callback)
    app.add_typer(group.app, name="objects" if group is objects else "")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"drivewatch {version('drivewatch')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Runs the command line, and prints a user's error as a message without a traceback."""
    # Services and workers share few cores, and OpenCV's pool costs more than it saves on images this small.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # names and help must print in any locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (UserError, OSError) as error:
        sys.exit(f"drivewatch: {error}")
