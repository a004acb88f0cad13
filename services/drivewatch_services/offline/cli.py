"""The commands that make bundles, and that judge drives with them."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from drivewatch.errors import UserError
from drivewatch_services.options import (
    MOST_STEPS,
    BundleFolder,
    Cluster,
    Config,
    Fps,
    Replace,
    Report,
    Seed,
    end_on_sigterm,
    require_extra,
)

app = typer.Typer()
ALARM_STATUS = 3


class Method(StrEnum):
    default = "default"
    paper = "paper"


@app.command()
def collect(out: Annotated[Path, Option(help="The folder for the recordings.")], config: Config = None) -> None:
    """Record nominal autopilot drives, with steering, factor and box labels."""
    from drivewatch.settings import load_settings
    from drivewatch_services.offline.collect import collect

    end_on_sigterm()
    print(f"Recorded {len(collect(load_settings(config), out))} drives in {out}.")


@app.command()
def fit(
    drives: Annotated[list[Path], Argument(help="Nominal recordings, videos, image folders or Udacity logs.")],
    out: Annotated[Path, Option(help="The bundle's folder.")],
    controller: Annotated[bool, Option("--controller", help="Also train DAVE-II on the drives' steering.")] = False,
    method: Method = Method.default,
    false_alarms_per_hour: Annotated[float | None, Option(min=0.001, max=600, help="The budget. [default: 2]")] = None,
    example: Annotated[
        list[str] | None, Option(metavar="NAME=CLIP", help="A short clip of a shift, which teaches its name.")
    ] = None,
    mask: Annotated[
        list[str] | None,
        Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="A region to ignore, in shares of the picture: 0,0.8,1,1."),
    ] = None,
    steps: Annotated[
        int | None, Option(min=20, max=MOST_STEPS, help="Training steps per network; fewer give a rougher fit.")
    ] = None,
    encoder_size: Annotated[int | None, Option(min=32, max=224, help="Paper: input side. [default: 64]")] = None,
    full_search: Annotated[bool, Option("--full-search", help="Paper: search its whole grid of n and β.")] = False,
    cluster: Cluster = None,
    seed: Seed = 0,
    fps: Fps = 20,
    replace: Annotated[bool, Option("--replace", help="Replace a bundle that is already at --out.")] = False,
) -> None:
    """Learn what is nominal from drives, and write a bundle."""
    if method is Method.paper and false_alarms_per_hour is not None:
        raise UserError("the paper's method has fixed thresholds, so it takes no --false-alarms-per-hour")
    if method is Method.default and (encoder_size or full_search or cluster):
        raise UserError("--encoder-size, --full-search and --cluster go with --method paper")
    if method is Method.paper and (example or mask):
        raise UserError("--example and --mask go with the default method")
    require_extra("train")
    from drivewatch.drives import open_drives
    from drivewatch.drives.paths import passed_over
    from drivewatch_services.offline.arguments import parse_example, parse_masks
    from drivewatch_services.outputs import refuse_input
    from drivewatch_services.terminal import warn

    opened, masks = open_drives(drives, fps), parse_masks(mask or [])
    named = [(name, clip) for name, path in map(parse_example, example or []) for clip in open_drives([path], fps)]
    warn(passed_over(drives))
    for drive in [*opened, *(clip for _, clip in named)]:
        refuse_input(out, [drive.path])
    for _, clip in named:
        if clip.path.resolve() in (drive.path.resolve() for drive in opened):
            raise UserError(f"{clip.path} is given both as a nominal drive and as an example of a shift")
    from drivewatch_controller import dave2
    from drivewatch_monitor.scene.calibration import BUDGET_PER_HOUR
    from drivewatch_monitor.scene.training import default, paper
    from drivewatch_monitor.scene.training.examples import ExampleClip
    from drivewatch_services.offline.fit import fit, report
    from drivewatch_services.parallel import workers_at

    with workers_at(cluster) as workers:
        if method is Method.paper:
            search = paper.FULL_SEARCH if full_search else paper.SMALL_SEARCH
            size = encoder_size or paper.SIZE
            fit_scene = partial(
                paper.fit_paper, call=workers.call, size=size, search=search, steps=steps or paper.STEPS
            )
        else:
            fit_scene = partial(
                default.fit_default,
                budget_per_hour=false_alarms_per_hour or BUDGET_PER_HOUR,
                steps=steps or default.STEPS,
                clips=[ExampleClip(name, clip) for name, clip in named],
                masks=masks,
            )
        manifest = fit(opened, out, fit_scene, (steps or dave2.STEPS) if controller else None, seed, replace)
    warn(f"{drive.path}: {note}" for drive in [*opened, *(clip for _, clip in named)] for note in drive.notes)
    print(f"{report(manifest)}\nWrote {out}.")


@app.command()
def calibrate(
    bundle: Annotated[Path, Argument(help="The folder of the bundle to start from.")],
    out: Annotated[Path, Option(help="The new bundle's folder.")],
    nominal: Annotated[
        list[str] | None,
        Option(metavar="DRIVE[@START-END]", help="A nominal drive, or a stretch of one in seconds: lap.mp4@12.5-18."),
    ] = None,
    false_alarms_per_hour: Annotated[float | None, Option(min=0.001, max=600, help="The new budget.")] = None,
    fps: Fps = 20,
    replace: Annotated[bool, Option("--replace", help="Replace a bundle that is already at --out.")] = False,
) -> None:
    """Write a bundle with another budget, or one that accepts more driving as nominal."""
    if not nominal and false_alarms_per_hour is None:
        raise UserError("give --nominal, --false-alarms-per-hour or both")
    from drivewatch_services.offline.calibrate import calibrate

    print(calibrate(bundle, out, nominal or [], false_alarms_per_hour, fps, replace))


@app.command()
def replay(
    drives: Annotated[list[Path], Argument(help="Recordings, videos, image folders or Udacity logs.")],
    bundle: BundleFolder = None,
    jsonl: Annotated[bool, Option("--jsonl", help="Print each frame's verdict as a line of JSON.")] = False,
    objects: Annotated[bool, Option("--objects", help="With --jsonl: the object checker's verdicts instead.")] = False,
    live: Annotated[bool, Option("--live", help="Play it in real time on the bus, with the dashboard.")] = False,
    as_run: Annotated[bool, Option("--as-run", help="Judge just the frames that the live monitor judged.")] = False,
    start: Annotated[float | None, Option("--from", min=0, help="Start at this time, in seconds.")] = None,
    from_alarm: Annotated[int | None, Option(min=1, help="Start 2 s before this scene alarm, from 1.")] = None,
    report: Report = None,
    alarms: Annotated[Path | None, Option(help="Write the alarms to this .json or .csv file.")] = None,
    fail_on_alarm: Annotated[
        bool, Option("--fail-on-alarm", help="Status 3 unless everything was judged, and was clear.")
    ] = False,
    replace: Replace = False,
    cluster: Cluster = None,
    fps: Fps = 20,
    config: Config = None,
) -> None:
    """Judge drives, frame by frame."""
    from drivewatch.bundle import bundle_files
    from drivewatch.drives import open_drive
    from drivewatch.drives.paths import drive_paths, files_read_for, passed_over
    from drivewatch.messages import ObjectVerdict
    from drivewatch.settings import load_settings
    from drivewatch_services.offline.replay import Choices, Replay, before_alarm
    from drivewatch_services.offline.telling import tell, tell_all
    from drivewatch_services.outputs import check_output
    from drivewatch_services.sources import bundle_for
    from drivewatch_services.terminal import warn

    first, *others = paths = drive_paths(drives)
    if live and (jsonl or as_run or report or alarms or fail_on_alarm):
        raise UserError("--live goes with neither --jsonl, --as-run, --report, --alarms nor --fail-on-alarm")
    if (others or cluster) and (live or jsonl or from_alarm):
        raise UserError("--live, --jsonl and --from-alarm take one drive, on this machine")
    if from_alarm and start is not None:
        raise UserError("give either --from or --from-alarm")
    source = {"kind": "replay", "drive": first, "start_s": start}
    settings = load_settings(config, bundle=bundle and bundle.absolute(), source=source, camera={"fps": fps})
    inputs = [config, *bundle_files(settings.bundle_path), *(file for path in paths for file in files_read_for(path))]
    check_output(report, replace, (".html",), inputs)
    check_output(alarms, replace, (".json", ".csv"), inputs)
    warn(left_out := passed_over(drives))
    if objects and not (jsonl and settings.checks_objects and not as_run):
        raise UserError("--objects needs --jsonl and a bundle with an object detector, and goes without --as-run")
    if from_alarm:
        settings.source.start_s = before_alarm(from_alarm, first, settings, as_run)
    if live:
        from drivewatch_services.live.launcher import launch

        bundle_for(open_drive(first, fps), settings)
        launch(settings)
        return
    checks_objects = fail_on_alarm or (not as_run and bool(objects or report or alarms or not jsonl))
    choices = Choices(as_run, checks_objects, illustrated=report is not None)
    if jsonl:
        played = Replay(first, str(first), settings, choices)
        for verdict in played.verdicts():
            if isinstance(verdict, ObjectVerdict) == objects:
                print(verdict.model_dump_json())
        accounts = [played.accountant.account]
        tell(accounts, [], report, alarms)
    else:
        accounts = tell_all(paths, settings, choices, cluster, report, alarms)
    doubts = [f"{account.name} is not all clear: {doubt}" for account in accounts if (doubt := account.doubt())]
    if fail_on_alarm and (doubts or left_out):
        warn(doubts)
        raise typer.Exit(ALARM_STATUS)
