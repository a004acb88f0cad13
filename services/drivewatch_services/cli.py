"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from drivewatch.errors import UserError
from drivewatch_services.bench import cli as bench
from drivewatch_services.carla import cli as carla
from drivewatch_services.evaluation import cli as evaluation
from drivewatch_services.live import cli as live
from drivewatch_services.objects import cli as objects
from drivewatch_services.offline import cli as offline
from drivewatch_services.options import StrictCommand

app = typer.Typer(
    help="Watches a simulated vehicle's camera, and says when and why it shows something unfamiliar.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for group in (live, offline, evaluation, carla, bench):
    app.add_typer(group.app)
app.add_typer(objects.app, name="objects")
for group in (live, offline, evaluation, carla, bench, objects):
    for command in group.app.registered_commands:
        command.cls = StrictCommand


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
    # Services and workers share few cores, and OpenCV's pool costs more than it saves on pictures this small.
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
