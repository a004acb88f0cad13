"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from drivewatch.errors import UserError
from drivewatch_services.carla import cli as carla_cli
from drivewatch_services.objects import cli as objects_cli
from drivewatch_services.options import BundleFolder, Config, Fps, Record, Seconds, Seed, end_on_sigterm, require_extra

if TYPE_CHECKING:
    from drivewatch.settings import Settings

app = typer.Typer(
    help="Watches a simulated vehicle's camera, and says when and why it shows something unfamiliar.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

app.add_typer(objects_cli.app, name="objects")
app.add_typer(carla_cli.app)


class Method(StrEnum):
    default = "default"
    paper = "paper"


def _launch(settings: "Settings") -> None:
    from drivewatch_services.live.launcher import launch
    from drivewatch_services.live.runner import stop_on_signals

    launch(settings, stop_on_signals())


@app.command()
def demo(seconds: Seconds = None, record: Record = None, config: Config = None) -> None:
    """Drive in the embedded world through rain and darkness, with the shipped bundle."""
    up(config, seconds, record)


@app.command()
def up(
    config: Config = None,
    seconds: Seconds = None,
    record: Record = None,
    bundle: BundleFolder = None,
    scenario: Annotated[str | None, Option(help="A shipped scenario's name, or a .toml file.")] = None,
) -> None:
    """Start every service as its own process, on the source that the settings name."""
    from drivewatch.settings import load_settings

    source = {"seconds": seconds, "scenario": scenario}
    _launch(load_settings(config, bundle=bundle, source=source, recording={"path": record}))


@app.command()
def run(
    service: Annotated[str, Argument(help="Such as proxy, bridge or scene-monitor.")], config: Config = None
) -> None:
    """Run one service, under a process manager of your own."""
    from drivewatch.settings import load_settings
    from drivewatch_services.live.processes import PROCESSES
    from drivewatch_services.live.runner import serve, stop_on_signals

    settings = load_settings(config)
    if service not in PROCESSES:
        raise UserError(f"'{service}' is not a service; choose from {', '.join(PROCESSES)}")
    if not PROCESSES[service].wanted(settings):
        print(f"{service} has nothing to do under these settings")
        return
    serve(PROCESSES[service], settings, stop_on_signals(), lambda: print(f"{service} is ready", flush=True))


@app.command()
def check(service: str, config: Config = None) -> None:
    """Succeed if a running service is heard on the bus: a container's health check."""
    from drivewatch.settings import load_settings
    from drivewatch_services.live.health import await_heartbeat

    await_heartbeat(service, load_settings(config))


@app.command()
def listen(
    address: Annotated[str | None, Option(help="The gateway, instead of the one that the settings name.")] = None,
    jsonl: Annotated[bool, Option("--jsonl", help="Print every alarm message as a line of JSON.")] = False,
    config: Config = None,
) -> None:
    """Print a running system's alarms as they change."""
    from drivewatch.client import alarms
    from drivewatch.settings import load_settings
    from drivewatch.topics import TOPIC_OF
    from drivewatch_services.live.narrator import Narrator

    narrator = Narrator()
    for alarm in alarms(address or load_settings(config).bus.gateway):
        if jsonl:
            print(f'{{"topic":"{TOPIC_OF[type(alarm)]}",{alarm.model_dump_json()[1:]}', flush=True)
        else:
            narrator.show([alarm])


@app.command()
def collect(out: Annotated[Path, Option(help="The folder for the recordings.")], config: Config = None) -> None:
    """Record nominal autopilot drives, with steering, factor and box labels."""
    from drivewatch.settings import load_settings
    from drivewatch_services.offline.collect import collect

    end_on_sigterm()
    print(f"Recorded {len(collect(load_settings(config), out))} drives in {out}.")


@app.command()
def fit(
    drives: Annotated[list[Path], Argument(help="Nominal recordings, videos or image folders.")],
    out: Annotated[Path, Option(help="The bundle's folder.")],
    controller: Annotated[bool, Option("--controller", help="Also train DAVE-II on the drives' steering.")] = False,
    method: Method = Method.default,
    false_alarms_per_hour: Annotated[float | None, Option(min=0.001, max=600, help="The budget. [default: 2]")] = None,
    steps: Annotated[int | None, Option(min=20, help="Training steps per network; fewer give a rougher fit.")] = None,
    encoder_size: Annotated[int | None, Option(min=32, max=224, help="Paper: input side. [default: 64]")] = None,
    full_search: Annotated[bool, Option("--full-search", help="Paper: search its whole grid of n and β.")] = False,
    seed: Seed = 0,
    fps: Fps = 20,
    replace: Annotated[bool, Option("--replace", help="Replace a bundle that is already at --out.")] = False,
) -> None:
    """Learn what is nominal from drives, and write a bundle."""
    if method is Method.paper and false_alarms_per_hour is not None:
        raise UserError("the paper's method has fixed thresholds, so it takes no --false-alarms-per-hour")
    if method is Method.default and (encoder_size or full_search):
        raise UserError("--encoder-size and --full-search go with --method paper")
    require_extra("train")
    from drivewatch.drives import open_drives

    opened = open_drives(drives, fps)
    from drivewatch_controller import dave2
    from drivewatch_monitor.scene.training import default, paper
    from drivewatch_services.offline.fit import fit, report
    from drivewatch_services.terminal import warn

    if method is Method.paper:
        search = paper.FULL_SEARCH if full_search else paper.SMALL_SEARCH
        fit_scene = partial(paper.fit_paper, size=encoder_size or paper.SIZE, search=search, steps=steps or paper.STEPS)
    else:
        budget = false_alarms_per_hour or default.BUDGET_PER_HOUR
        fit_scene = partial(default.fit_default, budget_per_hour=budget, steps=steps or default.STEPS)
    manifest = fit(opened, out, fit_scene, (steps or dave2.STEPS) if controller else None, seed, replace)
    warn(f"{drive.path}: {note}" for drive in opened for note in drive.notes)
    print(f"{report(manifest)}\nWrote {out}.")


@app.command()
def replay(
    drive: Annotated[Path, Argument(help="A recording, video or image folder.")],
    bundle: BundleFolder = None,
    jsonl: Annotated[bool, Option("--jsonl", help="Print each frame's verdict as a line of JSON.")] = False,
    objects: Annotated[bool, Option("--objects", help="With --jsonl: the object checker's verdicts.")] = False,
    live: Annotated[bool, Option("--live", help="Play it in real time on the bus.")] = False,
    as_run: Annotated[bool, Option("--as-run", help="Judge just the frames that the live monitor judged.")] = False,
    fps: Fps = 20,
    config: Config = None,
) -> None:
    """Judge a drive, frame by frame."""
    from drivewatch.drives import open_drive
    from drivewatch.settings import load_settings
    from drivewatch_services.offline.replay import Replay
    from drivewatch_services.sources import bundle_for
    from drivewatch_services.terminal import warn

    if live and (jsonl or as_run or objects):
        raise UserError("--live goes with neither --jsonl, --objects nor --as-run")
    if objects and not jsonl:
        raise UserError("--objects goes with --jsonl; the summary lists object alarms anyway")
    settings = load_settings(config, bundle=bundle, source={"kind": "replay", "drive": drive}, camera={"fps": fps})
    opened = open_drive(drive, fps)
    if live:
        bundle_for(opened, settings)
        _launch(settings)
        return
    played = Replay(opened, settings, as_run)
    if jsonl:
        lines = (verdict.model_dump_json() for verdict in (played.objects() if objects else played.scene()))
    else:
        lines = (line for line in played.summary())
    for line in lines:
        print(line)
    warn(f"{drive}: {note}" for note in played.notes)


@app.command()
def evaluate(
    cases: Annotated[list[str] | None, Argument(help="Labelled drives, scenario files or scenario names.")] = None,
    bundle: BundleFolder = None,
    nominal: Annotated[bool, Option("--nominal", help="Take unlabelled frames as nominal.")] = False,
    nominal_hours: Annotated[float, Option(min=0, help="Add this many hours of new nominal embedded drives.")] = 0,
    safety: Annotated[int, Option(min=0, help="Drive this many worsening scenarios, supervisor off and on.")] = 0,
    seed: Annotated[int, Option(min=0, help="The first road layout of the generated scenarios.")] = 10_000,
    json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    fps: Fps = 20,
    config: Config = None,
) -> None:
    """Score a bundle's alarms, and whether they keep the car in its lane."""
    from drivewatch.settings import load_settings
    from drivewatch_services.evaluation.evaluate import evaluate
    from drivewatch_services.evaluation.tables import print_evaluation

    if not (cases or nominal_hours or safety):
        raise UserError("name some drives or scenarios, or give --nominal-hours or --safety")
    result = evaluate(load_settings(config, bundle=bundle), cases or [], nominal, nominal_hours, safety, seed, fps)
    if json:
        print(result.model_dump_json(indent=1))
    else:
        print_evaluation(result)


@app.command()
def paper(
    out: Annotated[Path, Option(help="The folder for the drives, the bundle and the figures.")],
    bundle: Annotated[Path | None, Option(help="Use this bundle instead of collecting and fitting one.")] = None,
    config: Config = None,
) -> None:
    """Reproduce the β-VAE paper's four experiments in the embedded world."""
    from drivewatch.settings import load_settings
    from drivewatch_services.evaluation.experiments import reproduce

    if bundle is None:
        bundle, drives = out / "bundle", out / "drives"
        require_extra("train")
        collect(drives, config)
        fit([drives], bundle, method=Method.paper)
    reproduce(load_settings(config, bundle=bundle), out)


def main() -> None:
    try:
        app()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (UserError, OSError) as error:
        sys.exit(f"drivewatch: {error}")
